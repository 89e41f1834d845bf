#ifndef CPU_KERNELS_ELEMENTARY_H
#define CPU_KERNELS_ELEMENTARY_H

#include "cpu/kernels/simd.h"

#include <math.h>

#define exp_f32 expf
#define exp_f64 exp
#define expm1_f32 expm1f
#define expm1_f64 expm1
#define log_f32 logf
#define log_f64 log
#define log1p_f32 log1pf
#define log1p_f64 log1p
#define tanh_f32 tanhf
#define tanh_f64 tanh
#define erf_f32 erff
#define erf_f64 erf
#define erfc_f32 erfcf
#define erfc_f64 erfc
#define sqrt_f32 sqrtf
#define sqrt_f64 sqrt
#define fabs_f32 fabsf
#define fabs_f64 fabs

// a * b + c, rounded the same way wherever it is used.
#if defined(__FMA__) || defined(__FP_FAST_FMA) || defined(__ARM_FEATURE_FMA)
#define multiply_add_f32 fmaf
#define multiply_add_f64 fma
#else
#define multiply_add_f32(a, b, c) ((a) * (b) + (c))
#define multiply_add_f64 multiply_add_f32
#endif

#endif
