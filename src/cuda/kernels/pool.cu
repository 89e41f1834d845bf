// Pooling. Gradients are gathered: each input looks for the windows that hold it, so no two threads
// add to one place.
#include "cuda/kernels/elements.cuh"

namespace {

// A thread's channels at one position of the tensor that it writes.
template <reel_dtype D, bool PLAIN> struct Site {
    static constexpr int V = PLAIN ? WIDTH<D> : 1;
    using Index = std::conditional_t<PLAIN, int32_t, int64_t>;
    using Values = Pack<Wide<D>, V>;
    using Taps = Pack<Index, V>;

    const PoolLaunch &launch;
    PoolGeometry pool;
    Index own, sample, channel, position[SPATIAL_AXES];

    __device__ __forceinline__ explicit Site(const PoolLaunch &given)
        : launch(given), pool(given.pool) {
        // As constants, these take a loop and all of pool_window()'s divisions out of the kernel.
        if (PLAIN) {
            pool.adaptive = false;
            pool.input[0] = pool.output[0] = pool.kernel[0] = pool.stride[0] = 1;
            pool.dilation[0] = pool.dilation[1] = pool.dilation[2] = 1;
            pool.pad[0] = 0;
        }
        sample = (Index)thread_number();
        own = sample * V;
        channel = peel(sample, launch.channels) * V;
        position[2] = peel(sample, launch.size[2]);
        position[1] = peel(sample, launch.size[1]);
        position[0] = PLAIN ? 0 : peel(sample, launch.size[0]);
    }

    __device__ __forceinline__ Index offset(const int64_t (&size)[SPATIAL_AXES], Index d, Index h,
                                            Index w) const {
        const Index pixel =
            ((sample * Index(size[0]) + d) * Index(size[1]) + h) * Index(size[2]) + w;
        return pixel * Index(pool.channels) + channel;
    }

    __device__ __forceinline__ Index tap(Index d, Index h, Index w) const {
        return (d * Index(pool.kernel[1]) + h) * Index(pool.kernel[2]) + w;
    }

    // Calls use(x's offset, tap) over this output's window, and gives the mean's divisor.
    template <class Use> __device__ __forceinline__ Wide<D> each_input(Use use) const {
        const PoolWindow a = pool_window(&pool, 0, position[0]),
                         b = pool_window(&pool, 1, position[1]),
                         c = pool_window(&pool, 2, position[2]);
        for (Index d = Index(a.first); d < Index(a.end); d++) {
            for (Index h = Index(b.first); h < Index(b.end); h++) {
                _Pragma("unroll 1") for (Index w = Index(c.first); w < Index(c.end); w++) {
                    use(offset(pool.input, Index(a.origin + d * spacing(0)),
                               Index(b.origin + h * spacing(1)), Index(c.origin + w * spacing(2))),
                        tap(d, h, w));
                }
            }
        }
        return Wide<D>(Index(a.divisor)) * Wide<D>(Index(b.divisor)) * Wide<D>(Index(c.divisor));
    }

    __device__ __forceinline__ Index spacing(int axis) const {
        return pool.adaptive ? 1 : Index(pool.dilation[axis]);
    }

    // Calls use(output, tap, divisor) for the windows along one axis that hold this input.
    template <int AXIS, class Use> __device__ __forceinline__ void along(Use use) const {
        const Index input = position[AXIS], outputs = Index(pool.output[AXIS]);
        Index first = 0, end = 1;
        if (pool.adaptive) {
            first = Index(input * pool.output[AXIS] / pool.input[AXIS]);
            end = Index(divide_up((input + 1) * pool.output[AXIS], pool.input[AXIS]));
        } else if (!PLAIN || AXIS > 0) {
            const Index padded = input + Index(pool.pad[AXIS]);
            const Index before = padded - Index(pool.kernel[AXIS] - 1) * spacing(AXIS) - 1;
            first = before < 0 ? 0 : quotient(before, launch.stride[AXIS]) + 1;
            end = quotient(padded, launch.stride[AXIS]) + 1;
        }
        _Pragma("unroll 1") for (Index output = first; output < end && output < outputs; output++) {
            const PoolWindow window = pool_window(&pool, AXIS, output);
            const Index distance = input - Index(window.origin);
            if (distance % spacing(AXIS) == 0)
                use(output, distance / spacing(AXIS), Wide<D>(Index(window.divisor)));
        }
    }

    // Calls use(y's offset, tap, the mean's divisor) for every window that holds this input.
    template <class Use> __device__ __forceinline__ void each_output(Use use) const {
        along<0>([&](Index d, Index tap_d, Wide<D> depth) {
            along<1>([&](Index h, Index tap_h, Wide<D> height) {
                along<2>([&](Index w, Index tap_w, Wide<D> width) {
                    use(offset(pool.output, d, h, w), tap(tap_d, tap_h, tap_w),
                        depth * height * width);
                });
            });
        });
    }

    __device__ __forceinline__ Values read(Buffer buffer, Index i) const {
        return fetch<D, V>(buffer, i).wide();
    }

    __device__ __forceinline__ void write(Buffer buffer, const Values &values) const {
        put<D>(buffer, own, values);
    }

    __device__ __forceinline__ bool has_byte_winners() const {
        return PLAIN || pool_winner_dtype(&pool) == REEL_UINT8;
    }

    __device__ __forceinline__ Taps read_winners(Index i) const {
        if (!has_byte_winners()) return pack_of<V>(Index(elements<int64_t>(launch.winners)[i]));
        const auto bytes = fetch<REEL_UINT8, V>(launch.winners, i).raw;
        Taps taps;
        FOR_PACK(v, V) taps.at[v] = bytes.at[v];
        return taps;
    }

    __device__ __forceinline__ void write_winners(const Taps &taps) const {
        Pack<uint8_t, V> bytes;
        FOR_PACK(v, V) bytes.at[v] = (uint8_t)taps.at[v];
        if (has_byte_winners())
            store_pack(elements<uint8_t>(launch.winners) + own, bytes);
        else
            elements<int64_t>(launch.winners)[own] = taps.at[0];
    }
};

template <reel_dtype D, PoolPass PASS, bool PLAIN> KERNEL pool(GIVEN(PoolLaunch) launch) {
    using Here = Site<D, PLAIN>;
    using Index = typename Here::Index;
    constexpr int V = Here::V;
    if (thread_number() >= launch.threads) return;
    const Here site(launch);
    typename Here::Values out = {};
    if constexpr (PASS == POOL_MAX) {
        auto winners = pack_of<V>(Index(-1));
        site.each_input([&](Index i, Index tap) {
            const auto x = site.read(launch.x, i);
            FOR_PACK(v, V) {
                if (winners.at[v] < 0 || x.at[v] > out.at[v] || x.at[v] != x.at[v]) {
                    out.at[v] = x.at[v];
                    winners.at[v] = tap;
                }
            }
        });
        if (launch.winners.address) site.write_winners(winners);
    } else if constexpr (PASS == POOL_GATHER) {
        const auto winners = site.read_winners(site.own);
        site.each_input([&](Index i, Index tap) {
            FOR_PACK(v, V) {
                if (winners.at[v] == tap) out.at[v] = load<D>(launch.x, i + v);
            }
        });
    } else if constexpr (PASS == POOL_MEAN) {
        const Wide<D> divisor = site.each_input([&](Index i, Index) {
            const auto x = site.read(launch.x, i);
            FOR_PACK(v, V) out.at[v] += x.at[v];
        });
        FOR_PACK(v, V) out.at[v] /= divisor;
    } else if constexpr (PASS == POOL_SCATTER) {
        site.each_output([&](Index i, Index tap, Wide<D>) {
            const auto winners = site.read_winners(i);
            const auto y = site.read(launch.y, i);
            FOR_PACK(v, V) out.at[v] += winners.at[v] == tap ? y.at[v] : 0;
        });
    } else {
        site.each_output([&](Index i, Index, Wide<D> divisor) {
            const auto y = site.read(launch.y, i);
            FOR_PACK(v, V) out.at[v] += y.at[v] / divisor;
        });
    }
    site.write(PASS >= POOL_SCATTER ? launch.x : launch.y, out);
}

template <PoolPass PASS> Kernel pass_kernel(reel_dtype dtype, bool plain) {
    return for_float(dtype, [=](auto D) {
        return plain ? kernel_of(pool<D, PASS, true>) : kernel_of(pool<D, PASS, false>);
    });
}

} // namespace

Kernel pool_kernel(reel_dtype dtype, PoolPass pass, bool plain) {
    switch (pass) {
    case POOL_MAX: return pass_kernel<POOL_MAX>(dtype, plain);
    case POOL_GATHER: return pass_kernel<POOL_GATHER>(dtype, plain);
    case POOL_MEAN: return pass_kernel<POOL_MEAN>(dtype, plain);
    case POOL_SCATTER: return pass_kernel<POOL_SCATTER>(dtype, plain);
    default: return pass_kernel<POOL_MEAN_GRADIENT>(dtype, plain);
    }
}
