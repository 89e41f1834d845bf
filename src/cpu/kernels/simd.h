// The widest float32 vector of this variant, through the compiler's vector extensions, so that one
// source serves AVX-512, AVX2, SSE2 and NEON.
#ifndef CPU_KERNELS_SIMD_H
#define CPU_KERNELS_SIMD_H

#include <stdint.h>
#include <string.h>

#ifndef VECTOR_BYTES
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

// Before a loop whose iterations do not depend on each other, so that it vectorises without checks
// for overlap. Unlike `restrict`, it lets an output be one of the inputs.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" // the float64 loops that call the C library
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// The same for a short loop of constant length, which GCC would unroll first and then leave scalar.
#ifdef __clang__
#define SIDE_BY_SIDE INDEPENDENT
#else
#define SIDE_BY_SIDE INDEPENDENT _Pragma("GCC unroll 4")
#endif

enum { LANES = VECTOR_BYTES / sizeof(float) };

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Mask __attribute__((vector_size(VECTOR_BYTES))); // what comparing Floats gives

// Neither needs alignment.
ALWAYS_INLINE Floats load(const float *from) {
    Floats vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

ALWAYS_INLINE void store(float *to, Floats vector) {
    memcpy(to, &vector, sizeof vector);
}

ALWAYS_INLINE Floats splat(float value) {
    return value - (Floats){0};
}

ALWAYS_INLINE Floats choose(Mask mask, Floats yes, Floats no) {
    return (Floats)((mask & (Mask)yes) | (~mask & (Mask)no));
}

#endif
