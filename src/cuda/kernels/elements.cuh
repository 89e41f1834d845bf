// Dtypes as template arguments, and packs of their elements.
#ifndef CUDA_KERNELS_ELEMENTS_CUH
#define CUDA_KERNELS_ELEMENTS_CUH

#include "core/random.h"
#include "cuda/kernels/arguments.h"
#include "cuda/kernels/dialect.cuh"
#include "tensor/convert.h"

#include <type_traits>

#define DEVICE_INLINE static __device__ __forceinline__

template <class S, class W> struct StoredAndWide {
    using Stored = S;
    using Wide = W;
};
template <reel_dtype D> struct Dtype : StoredAndWide<uint16_t, float> {};
template <> struct Dtype<REEL_FLOAT32> : StoredAndWide<float, float> {};
template <> struct Dtype<REEL_FLOAT64> : StoredAndWide<double, double> {};
template <> struct Dtype<REEL_INT64> : StoredAndWide<int64_t, int64_t> {};
template <> struct Dtype<REEL_UINT8> : StoredAndWide<uint8_t, int32_t> {};
template <> struct Dtype<REEL_BOOL> : StoredAndWide<uint8_t, int32_t> {};

template <reel_dtype D> using Stored = typename Dtype<D>::Stored; // in memory
template <reel_dtype D> using Wide = typename Dtype<D>::Wide;     // in arithmetic
template <reel_dtype D> constexpr int WIDTH = PACK_WIDTH(D);

template <reel_dtype D> DEVICE_INLINE Wide<D> widen(Stored<D> value) {
    if constexpr (D == REEL_BFLOAT16)
        return float_from_bfloat16(value);
    else if constexpr (D == REEL_FLOAT16)
        return widen_float16(value);
    else if constexpr (D == REEL_BOOL)
        return value != 0;
    else
        return value;
}

// For floating dtypes.
template <reel_dtype D> DEVICE_INLINE Stored<D> narrow(Wide<D> value) {
    if constexpr (D == REEL_BFLOAT16)
        return round_to_bfloat16(value);
    else if constexpr (D == REEL_FLOAT16)
        return round_to_float16(value);
    else
        return value;
}

template <reel_dtype D> DEVICE_INLINE Wide<D> load(Buffer buffer, int64_t i) {
    return widen<D>(elements<const Stored<D>>(buffer)[i]);
}

template <reel_dtype D> DEVICE_INLINE void store(Buffer buffer, int64_t i, Wide<D> value) {
    elements<Stored<D>>(buffer)[i] = narrow<D>(value);
}

// A pack's alignment is what makes a copy of it one wide instruction.
template <int BYTES> constexpr int PACK_ALIGNMENT = BYTES < PACK_BYTES ? BYTES : int(PACK_BYTES);

template <class T, int V> struct alignas(PACK_ALIGNMENT<sizeof(T) * V>) Pack { T at[V]; };

// A loop over a pack. Unrolled, it keeps the pack in registers.
#define FOR_PACK(v, V) _Pragma("unroll") for (int v = 0; v < (V); v++)

template <reel_dtype D, int V>
DEVICE_INLINE Pack<Wide<D>, V> widen(const Pack<Stored<D>, V> &pack) {
    Pack<Wide<D>, V> wide;
    FOR_PACK(v, V) wide.at[v] = widen<D>(pack.at[v]);
    return wide;
}

template <reel_dtype D, int V>
DEVICE_INLINE Pack<Stored<D>, V> narrow(const Pack<Wide<D>, V> &wide) {
    Pack<Stored<D>, V> pack;
    FOR_PACK(v, V) pack.at[v] = narrow<D>(wide.at[v]);
    return pack;
}

template <int V, class T> DEVICE_INLINE Pack<T, V> pack_of(T value) {
    Pack<T, V> pack;
    FOR_PACK(v, V) pack.at[v] = value;
    return pack;
}

template <class T, int V> DEVICE_INLINE void store_pack(T *place, const Pack<T, V> &pack) {
    if constexpr (sizeof pack == PACK_BYTES)
        store_pack_bytes(place, &pack);
    else
        *reinterpret_cast<Pack<T, V> *>(place) = pack;
}

// A pack as it was read. While it waits to be used, two 16-bit floats share a register.
template <reel_dtype D, int V> struct Fetched {
    static constexpr bool PAIRED = sizeof(Stored<D>) == 2 && V > 1;
    std::conditional_t<PAIRED, Pack<uint32_t, (V + 1) / 2>, Pack<Stored<D>, V>> raw;

    __device__ __forceinline__ Pack<Wide<D>, V> wide() const {
        Pack<Wide<D>, V> pack;
        FOR_PACK(v, V) {
            if constexpr (PAIRED)
                pack.at[v] = widen<D>(uint16_t(raw.at[v / 2] >> v % 2 * 16));
            else
                pack.at[v] = widen<D>(raw.at[v]);
        }
        return pack;
    }
};

// These take the aligned pack that starts at element `i`.
template <reel_dtype D, int V> DEVICE_INLINE Fetched<D, V> fetch(Buffer buffer, int64_t i) {
    return *reinterpret_cast<const Fetched<D, V> *>(elements<Stored<D>>(buffer) + i);
}

template <reel_dtype D, int V>
DEVICE_INLINE void put(Buffer buffer, int64_t i, const Pack<Wide<D>, V> &wide) {
    store_pack(elements<Stored<D>>(buffer) + i, narrow<D>(wide));
}

// Up to a pack of evenly spaced elements. `whole` says that they are an aligned pack.
template <class T, int V> struct Run {
    T *first;
    int32_t stride, count;
    bool whole;

    // The places beyond `count` repeat the first element.
    __device__ __forceinline__ Pack<T, V> read() const {
        if (whole) return *reinterpret_cast<const Pack<T, V> *>(first);
        Pack<T, V> pack;
        FOR_PACK(v, V) pack.at[v] = first[v < count ? v * stride : 0];
        return pack;
    }

    __device__ __forceinline__ void write(const Pack<T, V> &pack) const {
        if (whole) return store_pack(first, pack);
        FOR_PACK(v, V) {
            if (v < count) first[v * stride] = pack.at[v];
        }
    }
};

// For dividends that are not negative.
DEVICE_INLINE int32_t quotient(int32_t dividend, const Divisor &divisor) {
    const uint32_t bits = (uint32_t)dividend;
    return (int32_t)((bits + (uint32_t)((uint64_t)bits * divisor.multiplier >> 32)) >>
                     divisor.shift);
}

DEVICE_INLINE int64_t quotient(int64_t dividend, const Divisor &divisor) {
    return dividend / divisor.value;
}

// Takes the fastest coordinate off a flat index.
template <class Index> DEVICE_INLINE Index peel(Index &index, const Divisor &size) {
    const Index rest = quotient(index, size), coordinate = index - rest * (Index)size.value;
    index = rest;
    return coordinate;
}

// The key for core/random.h.
DEVICE_INLINE uint64_t resolve_key(const DeviceKey &key) {
    const uint64_t offset = key.step_offset.address ? *elements<uint64_t>(key.step_offset) : 0;
    return random_derive(key.key.stream, key.key.step + offset);
}

DEVICE_INLINE int64_t thread_number() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

// These call `choose` with the dtype as a constant, to pick a kernel's instance.
template <reel_dtype D> using DtypeConstant = std::integral_constant<reel_dtype, D>;

template <class Choose> static auto for_float(reel_dtype dtype, Choose choose) {
    switch (dtype) {
    case REEL_FLOAT64: return choose(DtypeConstant<REEL_FLOAT64>());
    case REEL_BFLOAT16: return choose(DtypeConstant<REEL_BFLOAT16>());
    case REEL_FLOAT16: return choose(DtypeConstant<REEL_FLOAT16>());
    default: return choose(DtypeConstant<REEL_FLOAT32>());
    }
}

template <class Choose> static auto for_dtype(reel_dtype dtype, Choose choose) {
    switch (dtype) {
    case REEL_INT64: return choose(DtypeConstant<REEL_INT64>());
    case REEL_UINT8: return choose(DtypeConstant<REEL_UINT8>());
    case REEL_BOOL: return choose(DtypeConstant<REEL_BOOL>());
    default: return for_float(dtype, choose);
    }
}

// And this with the width too: a pack's, or 1.
template <class Choose> static auto for_float_width(reel_dtype dtype, bool packed, Choose choose) {
    return for_float(dtype, [&](auto D) {
        return packed ? choose(D, std::integral_constant<int, WIDTH<D>>())
                      : choose(D, std::integral_constant<int, 1>());
    });
}

#endif
