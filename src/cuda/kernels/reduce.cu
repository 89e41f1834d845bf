// Sums, extremes and the places of extremes, along lanes.
#include "cuda/kernels/teams.cuh"
#include "tensor/indexing_kernels.h"

namespace {

// Calls use(state, position, element) for each of the thread's elements.
template <reel_dtype D, int V, class State, class Use>
DEVICE_INLINE void each_element(Buffer x, const Member<V> &member, State (&states)[V], Use use) {
    member.template each_read<4>(
        [&](int64_t position) { return fetch<D, V>(x, member.offset(position)); },
        [&](int64_t position, const Fetched<D, V> &fetched) {
            const auto pack = fetched.wide();
            FOR_PACK(v, V) use(states[v], position, pack.at[v]);
        });
}

template <reel_dtype D> struct Sums {
    using Launch = ReduceLaunch;
    using State = Sum<Wide<D>>;

    template <int V>
    DEVICE_INLINE void gather(const Launch &launch, const Member<V> &member, State (&states)[V]) {
        const bool squares = launch.kind == REDUCE_SUM_OF_SQUARES;
        each_element<D>(launch.x, member, states,
                        [&](State &sum, int64_t, Wide<D> x) { sum.value += squares ? x * x : x; });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t lane, State sum) {
        const Wide<D> divisor = Wide<D>(launch.kind == REDUCE_MEAN ? launch.length : 1);
        elements<Wide<D>>(launch.out)[lane] = sum.value / divisor;
    }
};

// The first NaN, or else the first maximum.
template <class T> struct Best {
    T value;
    int64_t position; // negative for none

    DEVICE_INLINE Best none() {
        return {0, -1};
    }

    __device__ __forceinline__ void merge(const Best &other) {
        if (other.position < 0) return;
        const bool nan = value != value, other_nan = other.value != other.value;
        const bool ties = nan ? other_nan : other.value == value;
        const bool wins = ties ? other.position < position : other_nan || other.value > value;
        if (wins || position < 0) *this = other;
    }
};

// A minimum is the maximum in the reverse order.
template <class T> DEVICE_INLINE T oriented(ReduceKind kind, T value) {
    if (kind != REDUCE_MIN && kind != REDUCE_ARGMIN) return value;
    if constexpr (std::is_integral_v<T>)
        return ~value;
    else
        return -value;
}

template <reel_dtype D> struct Maxima {
    using Launch = ReduceLaunch;
    using State = Best<Wide<D>>;

    DEVICE_INLINE void gather(const Launch &launch, const Member<1> &member, State (&states)[1]) {
        each_element<D>(launch.x, member, states, [&](State &best, int64_t position, Wide<D> x) {
            best.merge({oriented(launch.kind, x), position});
        });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t lane, State best) {
        if (finds_position(launch.kind))
            elements<int64_t>(launch.out)[lane] = best.position;
        else
            elements<Wide<D>>(launch.out)[lane] = oriented(launch.kind, best.value);
    }
};

} // namespace

Reduction reduce_kernels(reel_dtype dtype, ReduceKind kind, bool packed) {
    if (is_search(kind)) return for_dtype(dtype, [](auto D) { return reduction_of<Maxima<D>>(); });
    return for_float_width(dtype, packed,
                           [](auto D, auto V) { return reduction_of<Sums<D>, V>(); });
}
