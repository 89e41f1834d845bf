// Batch normalisation. A lane is a channel, so a thread keeps its channels' factors in registers
// and each kernel passes over the data once.
#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/teams.cuh"

namespace {

// Merged by the formula of Chan, Golub and LeVeque (1979), in which nothing large cancels.
template <class T> struct Moments {
    T count, mean, squares; // the last is the sum of squared distances from the mean

    DEVICE_INLINE Moments none() {
        return {0, 0, 0};
    }

    __device__ __forceinline__ void merge(const Moments &other) {
        if (other.count == 0) return;
        const T share = other.count / (count + other.count), distance = other.mean - mean;
        squares += other.squares + distance * (distance * (count * share));
        mean += distance * share;
        count += other.count;
    }
};

// The means in a state are measured from the channel's first element, to keep their low digits.
template <reel_dtype D> struct Statistics {
    using T = Wide<D>;
    using Launch = NormLaunch;
    using State = Moments<T>;

    // A thread's own few rows are summed as distances from the first of them.
    template <int V>
    DEVICE_INLINE void gather(const Launch &launch, const Member<V> &member, State (&states)[V]) {
        const auto read = [&](int64_t row) {
            return fetch<D, V>(launch.norm.x, member.offset(row));
        };
        const auto pivot = read(member.first).wide();
        T count = 0, sum[V] = {}, squares[V] = {};
        member.template each_read<4>(read, [&](int64_t, const Fetched<D, V> &fetched) {
            const auto x = fetched.wide();
            count += 1;
            FOR_PACK(v, V) {
                const T distance = x.at[v] - pivot.at[v];
                sum[v] += distance;
                squares[v] += distance * distance;
            }
        });
        const auto origin = read(0).wide();
        FOR_PACK(v, V) {
            const T mean = sum[v] / count, spread = squares[v] - mean * sum[v];
            states[v] = {count, pivot.at[v] - origin.at[v] + mean, spread < 0 ? 0 : spread};
        }
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t channel, const State &moments) {
        const NormArguments &norm = launch.norm;
        elements<T>(norm.mean)[channel] = load<D>(norm.x, channel) + moments.mean;
        elements<T>(norm.variance)[channel] = moments.squares / T(norm.rows);
    }
};

template <class T> DEVICE_INLINE T inverse_deviation(const NormArguments &norm, int64_t channel) {
    return 1 / sqrt(elements<T>(norm.variance)[channel] + T(norm.eps));
}

// The affine map of a thread's channels.
template <reel_dtype D, int V> struct Channels {
    using T = Wide<D>;
    T mean[V], scale[V], bias[V];

    __device__ __forceinline__ Channels(const NormArguments &norm, int64_t first) {
        FOR_PACK(v, V) {
            mean[v] = elements<T>(norm.mean)[first + v];
            scale[v] = inverse_deviation<T>(norm, first + v);
            if (norm.weight.address) scale[v] *= elements<T>(norm.weight)[first + v];
            bias[v] = norm.bias.address ? elements<T>(norm.bias)[first + v] : 0;
        }
    }

    // The fused multiply-add is spelt out, so that every kernel gets the same bits from this.
    __device__ __forceinline__ Pack<T, V> map(const Pack<T, V> &x) const {
        Pack<T, V> y;
        FOR_PACK(v, V) y.at[v] = fma(x.at[v] - mean[v], scale[v], bias[v]);
        return y;
    }
};

template <reel_dtype D, int V> KERNEL norm_apply(GIVEN(NormLaunch) launch) {
    struct Row {
        Fetched<D, V> x, residual;
    };
    const Member<V> member(launch.teams);
    if (member.first >= member.end) return;
    const Channels<D, V> channels(launch.norm, member.lane);
    member.template each_read<4>(
        [&](int64_t row) {
            Row data = {fetch<D, V>(launch.norm.x, member.offset(row)), {}};
            if (launch.residual.address)
                data.residual = fetch<D, V>(launch.residual, member.offset(row));
            return data;
        },
        [&](int64_t row, const Row &data) {
            auto y = channels.map(data.x.wide());
            if (launch.residual.address) {
                const auto residual = data.residual.wide();
                FOR_PACK(v, V) y.at[v] += residual.at[v];
            }
            activate(launch.norm.activation, y);
            put<D>(launch.out, member.offset(row), y);
        });
}

// Calls use(row, d, x - mean) for each of the thread's rows, with d as NormGradient defines it.
template <reel_dtype D, int V, class Use>
DEVICE_INLINE void each_gradient(const NormLaunch &launch, const Member<V> &member,
                                 const Channels<D, V> &channels, Use use) {
    struct Row {
        Fetched<D, V> x, gradient, y;
    };
    const Activation &activation = launch.norm.activation;
    // ReLU's gradient needs only the sign of y, which is cheaper to find again than to read.
    const bool recompute = activation.kind == REEL_RELU && !launch.gradient.had_residual;
    const bool read_y = activation.kind != REEL_IDENTITY && !recompute;
    member.template each_read<3>(
        [&](int64_t row) {
            const int64_t i = member.offset(row);
            Row data = {
                fetch<D, V>(launch.norm.x, i), fetch<D, V>(launch.gradient.gradient, i), {}};
            if (read_y) data.y = fetch<D, V>(launch.gradient.y, i);
            return data;
        },
        [&](int64_t row, const Row &data) {
            auto d = data.gradient.wide(), centred = data.x.wide();
            pull_back(activation, d,
                      recompute ? widen<D>(narrow<D>(channels.map(centred))) : data.y.wide());
            FOR_PACK(v, V) centred.at[v] -= channels.mean[v];
            use(row, d, centred);
        });
}

template <class T> struct TwoSums {
    T sum, product_sum;

    DEVICE_INLINE TwoSums none() {
        return {0, 0};
    }

    __device__ __forceinline__ void merge(const TwoSums &other) {
        sum += other.sum;
        product_sum += other.product_sum;
    }
};

template <reel_dtype D> struct GradientSums {
    using T = Wide<D>;
    using Launch = NormLaunch;
    using State = TwoSums<T>;

    template <int V>
    DEVICE_INLINE void gather(const Launch &launch, const Member<V> &member, State (&sums)[V]) {
        each_gradient(launch, member, Channels<D, V>(launch.norm, member.lane),
                      [&](int64_t, const Pack<T, V> &d, const Pack<T, V> &centred) {
                          FOR_PACK(v, V) sums[v].merge({d.at[v], d.at[v] * centred.at[v]});
                      });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t channel, const State &sums) {
        elements<T>(launch.gradient.sum)[channel] = sums.sum;
        elements<T>(launch.gradient.product_sum)[channel] =
            sums.product_sum * inverse_deviation<T>(launch.norm, channel);
    }
};

template <reel_dtype D, int V> KERNEL norm_gradient_apply(GIVEN(NormLaunch) launch) {
    using T = Wide<D>;
    const Member<V> member(launch.teams);
    if (member.first >= member.end) return;
    const Channels<D, V> channels(launch.norm, member.lane);
    T mean_d[V] = {}, slope[V] = {};
    if (launch.count) {
        FOR_PACK(v, V) {
            const int64_t channel = member.lane + v;
            mean_d[v] = elements<T>(launch.gradient.sum)[channel] / T(launch.count);
            slope[v] = elements<T>(launch.gradient.product_sum)[channel] / T(launch.count) *
                       inverse_deviation<T>(launch.norm, channel);
        }
    }
    each_gradient(launch, member, channels,
                  [&](int64_t row, Pack<T, V> d, const Pack<T, V> &centred) {
                      const int64_t i = member.offset(row);
                      if (launch.residual.address) put<D>(launch.residual, i, d);
                      if (launch.count)
                          FOR_PACK(v, V) d.at[v] -= mean_d[v] + centred.at[v] * slope[v];
                      FOR_PACK(v, V) d.at[v] *= channels.scale[v];
                      if (launch.out.address) put<D>(launch.out, i, d);
                  });
}

} // namespace

Reduction norm_statistics_kernels(reel_dtype dtype, bool packed) {
    return for_float_width(dtype, packed,
                           [](auto D, auto V) { return reduction_of<Statistics<D>, V>(); });
}

Kernel norm_apply_kernel(reel_dtype dtype, bool packed) {
    return for_float_width(dtype, packed,
                           [](auto D, auto V) { return kernel_of(norm_apply<D, V>); });
}

Reduction norm_gradient_sums_kernels(reel_dtype dtype, bool packed) {
    return for_float_width(dtype, packed,
                           [](auto D, auto V) { return reduction_of<GradientSums<D>, V>(); });
}

Kernel norm_gradient_apply_kernel(reel_dtype dtype, bool packed) {
    return for_float_width(dtype, packed,
                           [](auto D, auto V) { return kernel_of(norm_gradient_apply<D, V>); });
}
