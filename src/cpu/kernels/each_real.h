// Includes the file that TEMPLATE names once for float32 and once for float64. There, `Real` is the
// type, `RealBits` the signed integer of its size, and TYPED(name) is name_f32 or name_f64.
#ifndef BY_DTYPE
#define BY_DTYPE(dtype, name) ((dtype) == REEL_FLOAT32 ? name##_f32 : name##_f64)

// Pastes after expanding, so that the name may come from a macro.
#define TYPED(name) TYPED_PASTE(name, REAL_SUFFIX)
#define TYPED_PASTE(name, suffix) TYPED_PASTED(name, suffix)
#define TYPED_PASTED(name, suffix) name##_##suffix
#endif

#define Real float
#define RealBits int32_t
#define REAL_SUFFIX f32
#include TEMPLATE
#undef Real
#undef RealBits
#undef REAL_SUFFIX

#define Real double
#define RealBits int64_t
#define REAL_SUFFIX f64
#include TEMPLATE // NOLINT(readability-duplicate-include)
#undef Real
#undef RealBits
#undef REAL_SUFFIX

#undef TEMPLATE
