// Elementary functions under the names that a template uses. The float32 ones, sine and cosine
// aside, have no branches, calls or tables, so loops over them vectorise. Their polynomials are
// minimax fits of the relative error. The others are the C library's.
#ifndef CPU_KERNELS_ELEMENTARY_H
#define CPU_KERNELS_ELEMENTARY_H

#include "cpu/kernels/simd.h"
#include "tensor/convert.h"

#include <float.h>

#define exp_f64 exp
#define expm1_f64 expm1
#define log_f64 log
#define log1p_f64 log1p
#define tanh_f64 tanh
#define erf_f64 erf
#define erfc_f64 erfc
#define sin_f64 sin
#define cos_f64 cos
#define sin_f32 sinf
#define cos_f32 cosf
#define sqrt_f64 sqrt
#define fabs_f64 fabs
#define sqrt_f32 sqrtf
#define fabs_f32 fabsf

// a * b + c, rounded the same way wherever it is used.
#if defined(__FMA__) || defined(__FP_FAST_FMA) || defined(__ARM_FEATURE_FMA)
#define multiply_add_f32 fmaf
#define multiply_add_f64 fma
#else
#define multiply_add_f32(a, b, c) ((a) * (b) + (c))
#define multiply_add_f64 multiply_add_f32
#endif

// ln 2 in two parts, the first so short that its product with an exponent is exact.
#define LN2_HEAD 0x1.62e4p-1F
#define LN2_TAIL 0x1.7f7d1cp-20F

// The constant term comes first.
#define POLYNOMIAL(x, terms) horner(x, terms, sizeof(terms) / sizeof *(terms))

ALWAYS_INLINE float horner(float x, const float *terms, int count) {
    float sum = terms[count - 1];
    for (int i = count - 2; i >= 0; i--) sum = sum * x + terms[i];
    return sum;
}

// Where `?:` would give the compiler branches, which it multiplies until it cannot vectorise them.
ALWAYS_INLINE float pick(bool condition, float yes, float no) {
    const uint32_t mask = -(uint32_t)condition;
    return float_of_bits((bits_of_float(yes) & mask) | (bits_of_float(no) & ~mask));
}

// Both keep a NaN.
ALWAYS_INLINE float at_most(float x, float limit) {
    return pick(x > limit, limit, x);
}

ALWAYS_INLINE float at_least(float x, float limit) {
    return pick(x < limit, limit, x);
}

ALWAYS_INLINE float power_of_two(int32_t exponent) {
    return float_of_bits(((uint32_t)exponent + 127) << 23);
}

// In two steps, so that the result may overflow or be denormal.
ALWAYS_INLINE float times_power_of_two(float x, int32_t exponent) {
    return x * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

// (1 + excess) * 2^exponent
typedef struct {
    float excess;
    int32_t exponent;
} Exponential;

// Of x + tail, for |x| up to 105 and a small tail.
ALWAYS_INLINE Exponential exponential(float x, float tail) {
    static const float terms[] = {0.49999997F, 0.16666546F, 0.041667435F, 0.008366259F,
                                  0.0013870646F};
    const float rounder = 0x1.8p23F; // adding it leaves the nearest integer in the low bits
    const float shifted = (x + tail) * 1.44269504F + rounder, n = shifted - rounder;
    const float r = x - n * LN2_HEAD + tail - n * LN2_TAIL;
    const float curve = POLYNOMIAL(r, terms);
    return (Exponential){r + r * r * curve,
                         (int32_t)(bits_of_float(shifted) - bits_of_float(rounder))};
}

// Adding this changes nothing, not even the sign of a zero, so the compiler drops it.
#define NO_TAIL (-0.0F)

ALWAYS_INLINE float exp_f32(float x) {
    const Exponential e = exponential(at_least(at_most(x, 89), -104), NO_TAIL);
    return times_power_of_two(1 + e.excess, e.exponent);
}

ALWAYS_INLINE float expm1_f32(float x) {
    const Exponential e = exponential(at_least(at_most(x, 89), -18), NO_TAIL);
    // The whole power may overflow when the result does not.
    const float half = power_of_two(e.exponent - 1);
    const float result = 2 * (half * e.excess + (half - 0.5F));
    return pick(fabsf(x) < 0x1p-25F, x, result);
}

ALWAYS_INLINE float log_f32(float x) {
    static const float terms[] = {-0.49999988F, 0.33333325F,  -0.250016F,
                                  0.20002F,     -0.16608763F, 0.14181219F,
                                  -0.13244689F, 0.12908499F,  -0.07622862F};
    const bool denormal = x < FLT_MIN;
    const uint32_t bits = bits_of_float(pick(denormal, x * 0x1p24F, x));
    // x = (1 + f) * 2^n, with 1 + f between the roots of 1/2 and 2.
    const uint32_t step = (bits - bits_of_float(0.70710678F)) & 0xFF800000;
    const float f = float_of_bits(bits - step) - 1;
    const float n = (float)((int32_t)step >> 23) - pick(denormal, 24, 0);
    const float curve = POLYNOMIAL(f, terms);
    const float result = n * LN2_HEAD + (f + (f * f * curve + n * LN2_TAIL));
    const float unusual = pick(x == 0, -INFINITY, pick(x < 0, NAN, x));
    return pick((x > 0) & (x < INFINITY), result, unusual);
}

ALWAYS_INLINE float log1p_f32(float x) {
    const float sum = 1 + x, lost = x - (sum - 1);
    const float result = log_f32(sum) + pick(lost == 0, 0, lost / sum);
    return pick((sum == 1) | (x == INFINITY), x, result);
}

ALWAYS_INLINE float tanh_f32(float x) {
    const Exponential e = exponential(2 * at_most(fabsf(x), 10), NO_TAIL);
    const float scale = power_of_two(e.exponent), grown = scale * e.excess + (scale - 1);
    return copysignf(grown / (grown + 2), x);
}

// For x from 0 to 10.1. It is exp(-x^2) / (x + 2) times a gentle function of x / (x + 2).
ALWAYS_INLINE float positive_erfc(float x) {
    static const float terms[] = {1.0215827F,  -1.3743218F, 1.1178799F,   -0.29148722F, -0.3437629F,
                                  0.20606466F, 0.19086474F, -0.09687018F, -0.11877133F};
    const float head = float_of_bits(bits_of_float(x) & 0xFFFFF000); // whose square is exact
    const Exponential e = exponential(-head * head, (head - x) * (head + x));
    const float inverse = 1 / (x + 2);
    const float rest = inverse * POLYNOMIAL(x * inverse - 0.5F, terms);
    return times_power_of_two(rest + rest * e.excess, e.exponent);
}

ALWAYS_INLINE float erfc_f32(float x) {
    const float beyond = positive_erfc(at_most(fabsf(x), 10.1F));
    return pick(x < 0, 2 - beyond, beyond);
}

ALWAYS_INLINE float erf_f32(float x) {
    static const float terms[] = {0.12837917F,  -0.37612626F,   0.11283579F,  -0.026853347F,
                                  0.005187162F, -0.0007997853F, 7.806903e-05F};
    const float size = at_most(fabsf(x), 4);
    const float near = size + size * POLYNOMIAL(size * size, terms);
    const float far = 1 - positive_erfc(size);
    return copysignf(pick(size < 1, near, far), x);
}

#endif
