// Converting one element between dtypes, by the rules of reel_cast(). Whatever becomes a float is
// rounded once, to nearest even. Both back ends compile this header.
#ifndef TENSOR_CONVERT_H
#define TENSOR_CONVERT_H

#include "core/checked.h"

#include <reel/types.h>

#include <math.h>
#include <string.h>

SHARED_INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED_INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_INLINE float float_from_bfloat16(uint16_t half) {
    return float_of_bits((uint32_t)half << 16);
}

SHARED_INLINE uint16_t bfloat16_from_float(float value) {
    const uint32_t bits = bits_of_float(value);
    const uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1), quiet = bits | 0x400000;
    return (uint16_t)((value == value ? rounded : quiet) >> 16);
}

SHARED_INLINE float float_from_float16(uint16_t half) {
    const uint32_t sign = (half & 0x8000U) << 16, rest = half & 0x7FFFU;
    const uint32_t exponent_gap = rest >= 0x7C00 ? 255 - 31 : 127 - 15;
    const uint32_t denormal = bits_of_float((float)(int32_t)rest * 0x1p-24F);
    return float_of_bits(sign | (rest < 0x400 ? denormal : (rest << 13) + (exponent_gap << 23)));
}

SHARED_INLINE uint16_t float16_from_float(float value) {
    const float size = fabsf(value);
    const uint32_t bits = bits_of_float(size);
    // The last place of 0.5 is worth the least float16, so this addition does the rounding.
    const uint32_t denormal = bits_of_float(size + 0.5F) - bits_of_float(0.5F);
    const uint32_t normal = (bits - ((127U - 15) << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    const uint32_t beyond = size == size ? 0x7C00 : 0x7E00;
    const uint32_t rest = size < 0x1p-14F ? denormal : size < 0x1p16F ? normal : beyond;
    return (uint16_t)((bits_of_float(value) >> 16 & 0x8000) | rest);
}

// These two round to the odd neighbour. Rounding the result again to fewer bits then gives what
// rounding the original would.
SHARED_INLINE float odd_float_from_double(double value) {
    const float nearest = (float)value;
    const uint32_t toward_zero = bits_of_float(nearest) - (fabs((double)nearest) > fabs(value));
    return float_of_bits(toward_zero | ((double)nearest != value));
}

SHARED_INLINE double odd_double_from_int64(int64_t value) {
    const int64_t exact = INT64_C(1) << 53, low = 0x7FF;
    if (value >= -exact && value <= exact) return (double)value;
    return (double)((value | ((value & low) + low)) & ~low);
}

SHARED_INLINE int64_t int64_from_double(double value) {
    if (fabs(value) < 0x1p63) return (int64_t)value;
    return value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0;
}

// Element `i` of an array whose dtype float32 holds exactly: any but float64 and int64.
SHARED_INLINE float read_float(reel_dtype dtype, const void *array, int64_t i) {
    switch (dtype) {
    case REEL_UINT8: return (float)((const uint8_t *)array)[i];
    case REEL_BOOL: return (float)(((const uint8_t *)array)[i] != 0);
    case REEL_BFLOAT16: return float_from_bfloat16(((const uint16_t *)array)[i]);
    case REEL_FLOAT16: return float_from_float16(((const uint16_t *)array)[i]);
    default: return ((const float *)array)[i];
    }
}

// The rest take every dtype.
SHARED_INLINE double read_double(reel_dtype dtype, const void *array, int64_t i) {
    if (dtype == REEL_FLOAT64) return ((const double *)array)[i];
    if (dtype == REEL_INT64) return (double)((const int64_t *)array)[i];
    return (double)read_float(dtype, array, i);
}

SHARED_INLINE void write_float(reel_dtype dtype, void *array, int64_t i, float value) {
    const float positive = value > 0 ? value : 0;
    switch (dtype) {
    case REEL_FLOAT64: ((double *)array)[i] = (double)value; break;
    case REEL_INT64: ((int64_t *)array)[i] = int64_from_double((double)value); break;
    case REEL_UINT8: ((uint8_t *)array)[i] = (uint8_t)(positive < 255 ? positive : 255); break;
    case REEL_BOOL: ((uint8_t *)array)[i] = value != 0; break;
    case REEL_BFLOAT16: ((uint16_t *)array)[i] = bfloat16_from_float(value); break;
    case REEL_FLOAT16: ((uint16_t *)array)[i] = float16_from_float(value); break;
    default: ((float *)array)[i] = value;
    }
}

SHARED_INLINE void write_double(reel_dtype dtype, void *array, int64_t i, double value) {
    switch (dtype) {
    case REEL_FLOAT32: ((float *)array)[i] = (float)value; break;
    case REEL_FLOAT64: ((double *)array)[i] = value; break;
    case REEL_INT64: ((int64_t *)array)[i] = int64_from_double(value); break;
    case REEL_BOOL: ((uint8_t *)array)[i] = value != 0; break;
    default: write_float(dtype, array, i, odd_float_from_double(value));
    }
}

SHARED_INLINE void write_int64(reel_dtype dtype, void *array, int64_t i, int64_t value) {
    switch (dtype) {
    case REEL_FLOAT64: ((double *)array)[i] = (double)value; break;
    case REEL_INT64: ((int64_t *)array)[i] = value; break;
    default: write_double(dtype, array, i, odd_double_from_int64(value));
    }
}

// out[i] = x[j]. With constant dtypes, only the one conversion is left of it.
SHARED_INLINE void convert_element(reel_dtype out_dtype, void *out, int64_t i, reel_dtype dtype,
                                   const void *x, int64_t j) {
    if (dtype == REEL_INT64)
        write_int64(out_dtype, out, i, ((const int64_t *)x)[j]);
    else if (dtype == REEL_FLOAT64)
        write_double(out_dtype, out, i, ((const double *)x)[j]);
    else
        write_float(out_dtype, out, i, read_float(dtype, x, j));
}

#endif
