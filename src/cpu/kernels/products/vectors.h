// Vector helpers that the products share.
#ifndef CPU_KERNELS_PRODUCTS_VECTORS_H
#define CPU_KERNELS_PRODUCTS_VECTORS_H

#include "cpu/kernels/simd.h"

#include <stdbool.h>

#define NEVER_INLINE __attribute__((noinline))

// Before a loop whose count is known once its function is inlined, so that arrays become registers.
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

// Quicker than memcpy for the short runs that a pixel's channels are.
ALWAYS_INLINE void copy_run(float *to, const float *from, int64_t count) {
    if (count >= LANES) {
        for (int64_t i = 0; i < count - LANES; i += LANES) store(to + i, load(from + i));
        store(to + count - LANES, load(from + count - LANES));
    } else {
        UNROLLED for (int piece = LANES / 2; piece > 0; piece /= 2) {
            const int64_t at = count & -(2 * piece);
            if (count & piece) memcpy(to + at, from + at, (size_t)piece * sizeof *to);
        }
    }
}

// These two move the first `count` lanes, at most a vector. The others are loaded as zero.
ALWAYS_INLINE Floats load_some(const float *from, int64_t count) {
    if (count >= LANES) return load(from);
    float padded[LANES] = {0};
    copy_run(padded, from, count);
    return load(padded);
}

ALWAYS_INLINE void store_some(float *to, Floats value, int64_t count) {
    float padded[LANES];
    store(count >= LANES ? to : padded, value);
    if (count < LANES) copy_run(to, padded, count);
}

// Stays zero for as long as only finite vectors are folded in.
ALWAYS_INLINE Floats watch(Floats watched, Floats value) {
    return (Floats)((Mask)watched | (Mask)(value - value)); // NOLINT(misc-redundant-expression)
}

static inline bool all_finite(Floats watched) {
    float sum = 0;
    for (int i = 0; i < LANES; i++) sum += watched[i];
    return sum == 0;
}

#endif
