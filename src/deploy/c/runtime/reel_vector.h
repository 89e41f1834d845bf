// LANES numbers at a time: with AVX2, with SSE2, or one in plain C. Defining REEL_PLAIN_C chooses
// the last. Pointers need only their elements' alignment.
//
// For int8 products, Pairs has two small integers in each lane, and Sums an int32. Widened inputs
// are int16, kept as bytes since the arena is the caller's floats.
#ifndef REEL_VECTOR_H
#define REEL_VECTOR_H

#include <stdint.h>
#include <string.h>

// clang-format off
#if defined(__AVX2__) && defined(__FMA__) && !defined(REEL_PLAIN_C)
#include <immintrin.h>

enum { LANES = 8, WIDEN_LANES = 16 };
typedef __m256 Floats;
typedef __m256i Pairs;
typedef int32_t Sums __attribute__((vector_size(32))); // as __m256i, gcc spills them

static inline Floats floats_of(float x) { return _mm256_set1_ps(x); }
static inline Floats floats_load(const float *x) { return _mm256_loadu_ps(x); }
static inline void floats_store(float *y, Floats x) { _mm256_storeu_ps(y, x); }
static inline Floats floats_add(Floats a, Floats b) { return _mm256_add_ps(a, b); }
static inline Floats floats_mul(Floats a, Floats b) { return _mm256_mul_ps(a, b); }
static inline Floats floats_mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
static inline Floats floats_max(Floats a, Floats b) {
    return _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}
static inline Floats floats_from_sums(Sums x) { return _mm256_cvtepi32_ps((__m256i)x); }
static inline Floats floats_load_int8(const int8_t *x) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)x)));
}
static inline void floats_store_int8(int8_t *y, Floats x) {
    const __m256i whole = _mm256_cvtps_epi32(_mm256_min_ps(floats_of(127), x));
    const __m128i half = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64((void *)y, _mm_packs_epi16(half, half));
}

static inline Pairs pairs_load(const int8_t *x) { return _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)x)); }
static inline Pairs pairs_of(const unsigned char *widened) {
    int32_t pair;
    memcpy(&pair, widened, sizeof pair);
    return _mm256_set1_epi32(pair);
}
static inline Sums sums_zero(void) { return (Sums){0}; }
static inline Sums sums_mul_add(Pairs a, Pairs b, Sums c) { return c + (Sums)_mm256_madd_epi16(a, b); }
static inline void widen(unsigned char *y, const int8_t *x, int32_t zero) {
    _mm256_storeu_si256((void *)y, _mm256_sub_epi16(pairs_load(x), _mm256_set1_epi16((short)zero)));
}

#elif defined(__SSE2__) && !defined(REEL_PLAIN_C)
#include <emmintrin.h>

enum { LANES = 4, WIDEN_LANES = 8 };
typedef __m128 Floats;
typedef __m128i Pairs;
typedef int32_t Sums __attribute__((vector_size(16)));

static inline Floats floats_of(float x) { return _mm_set1_ps(x); }
static inline Floats floats_load(const float *x) { return _mm_loadu_ps(x); }
static inline void floats_store(float *y, Floats x) { _mm_storeu_ps(y, x); }
static inline Floats floats_add(Floats a, Floats b) { return _mm_add_ps(a, b); }
static inline Floats floats_mul(Floats a, Floats b) { return _mm_mul_ps(a, b); }
static inline Floats floats_mul_add(Floats a, Floats b, Floats c) { return _mm_add_ps(_mm_mul_ps(a, b), c); }
static inline Floats floats_max(Floats a, Floats b) { return _mm_or_ps(_mm_max_ps(a, b), _mm_cmpunord_ps(a, a)); }
static inline Floats floats_from_sums(Sums x) { return _mm_cvtepi32_ps((__m128i)x); }
static inline __m128i four_bytes(const void *x) {
    int32_t word;
    memcpy(&word, x, sizeof word);
    return _mm_cvtsi32_si128(word);
}
static inline Floats floats_load_int8(const int8_t *x) {
    const __m128i bytes = four_bytes(x), doubled = _mm_unpacklo_epi8(bytes, bytes);
    return _mm_cvtepi32_ps(_mm_srai_epi32(_mm_unpacklo_epi16(doubled, doubled), 24));
}
static inline void floats_store_int8(int8_t *y, Floats x) {
    const __m128i whole = _mm_cvtps_epi32(_mm_min_ps(floats_of(127), x)), half = _mm_packs_epi32(whole, whole);
    const int32_t word = _mm_cvtsi128_si32(_mm_packs_epi16(half, half));
    memcpy(y, &word, sizeof word);
}

static inline Pairs pairs_load(const int8_t *x) {
    const __m128i bytes = _mm_loadl_epi64((const void *)x);
    return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
}
static inline Pairs pairs_of(const unsigned char *widened) { return _mm_shuffle_epi32(four_bytes(widened), 0); }
static inline Sums sums_zero(void) { return (Sums){0}; }
static inline Sums sums_mul_add(Pairs a, Pairs b, Sums c) { return c + (Sums)_mm_madd_epi16(a, b); }
static inline void widen(unsigned char *y, const int8_t *x, int32_t zero) {
    _mm_storeu_si128((void *)y, _mm_sub_epi16(pairs_load(x), _mm_set1_epi16((short)zero)));
}

#else
#include <math.h>

enum { LANES = 1, WIDEN_LANES = 1 };
typedef float Floats;
typedef struct { int16_t even, odd; } Pairs;
typedef int32_t Sums;

static inline Floats floats_of(float x) { return x; }
static inline Floats floats_load(const float *x) { return *x; }
static inline void floats_store(float *y, Floats x) { *y = x; }
static inline Floats floats_add(Floats a, Floats b) { return a + b; }
static inline Floats floats_mul(Floats a, Floats b) { return a * b; }
static inline Floats floats_mul_add(Floats a, Floats b, Floats c) { return a * b + c; }
static inline Floats floats_max(Floats a, Floats b) { return a > b || a != a ? a : b; }
static inline Floats floats_from_sums(Sums x) { return (float)x; }
static inline Floats floats_load_int8(const int8_t *x) { return (float)*x; }
static inline void floats_store_int8(int8_t *y, Floats x) { *y = (int8_t)(x > 127 ? 127 : x > -128 ? lrintf(x) : -128); }

static inline Pairs pairs_load(const int8_t *x) { return (Pairs){x[0], x[1]}; }
static inline Pairs pairs_of(const unsigned char *widened) {
    Pairs pair;
    memcpy(&pair.even, widened, 2);
    memcpy(&pair.odd, widened + 2, 2);
    return pair;
}
static inline Sums sums_zero(void) { return 0; }
static inline Sums sums_mul_add(Pairs a, Pairs b, Sums c) { return c + (Sums)a.even * b.even + (Sums)a.odd * b.odd; }
static inline void widen(unsigned char *y, const int8_t *x, int32_t zero) {
    const int16_t wide = (int16_t)(*x - zero);
    memcpy(y, &wide, sizeof wide);
}
#endif
// clang-format on

#define FOR_LANES(i) for (int i = 0; (i) < BLOCK; (i) += LANES) // NOLINT(*-macro-parentheses)

#endif
