// Counter-based random numbers: a value is a function of a key and an index, so any thread or
// device can compute any of them. Each key selects a stretch of the SplitMix64 sequence (Steele,
// Lea and Flood, 2014). Both back ends compile this header.
#ifndef CORE_RANDOM_H
#define CORE_RANDOM_H

#include "core/checked.h"

#include <math.h>

SHARED_INLINE uint64_t random_scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

SHARED_INLINE uint64_t random_bits(uint64_t key, uint64_t index) {
    return random_scramble(key + (index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

// A key that is unrelated to `key`, and to those derived from it with other values.
SHARED_INLINE uint64_t random_derive(uint64_t key, uint64_t value) {
    return random_bits(random_scramble(key ^ UINT64_C(0x5851f42d4c957f2d)), value);
}

static inline uint64_t random_derive_text(uint64_t key, const char *text) {
    for (; *text; text++) key = random_derive(key, (unsigned char)*text);
    return random_derive(key, 0);
}

// On [0, 1). The float is the double with its low bits dropped, and so never rounds up to 1.
SHARED_INLINE double random_uniform(uint64_t key, uint64_t index) {
    return (double)(int64_t)(random_bits(key, index) >> 11) * 0x1p-53;
}

SHARED_INLINE float random_uniform_float(uint64_t key, uint64_t index) {
    return (float)(int32_t)(random_bits(key, index) >> 40) * 0x1p-24F;
}

// Standard normal, by the Box-Muller transform.
SHARED_INLINE double random_normal(uint64_t key, uint64_t index) {
    const double radius = sqrt(-2 * log(1 - random_uniform(key, 2 * index)));
    return radius * cos(6.283185307179586 * random_uniform(key, 2 * index + 1));
}

// From 0 to limit - 1, with a bias below limit / 2^64.
SHARED_INLINE int64_t random_below(uint64_t key, uint64_t index, int64_t limit) {
    return (int64_t)(random_bits(key, index) % (uint64_t)limit);
}

#endif
