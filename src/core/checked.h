// Integer arithmetic for sizes. The functions that return bool return false on overflow.
#ifndef CORE_CHECKED_H
#define CORE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

// Headers that both back ends compile mark their functions with this.
#ifdef __CUDACC__
#define SHARED_INLINE static inline __host__ __device__
#else
#define SHARED_INLINE static inline
#endif

static inline bool checked_add(int64_t a, int64_t b, int64_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool checked_multiply(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

SHARED_INLINE int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

SHARED_INLINE int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// For a positive divisor, and any dividend.
SHARED_INLINE int64_t divide_up(int64_t dividend, int64_t divisor) {
    return dividend / divisor + (dividend % divisor > 0);
}

SHARED_INLINE int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

#endif
