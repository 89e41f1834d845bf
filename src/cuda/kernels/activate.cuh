// The table of tensor/functions.h, over packs.
#ifndef CUDA_KERNELS_ACTIVATE_CUH
#define CUDA_KERNELS_ACTIVATE_CUH

#include "cuda/kernels/elements.cuh"

#define NUM(c) T(c)
#define EXP exp
#define EXPM1 expm1
#define LOG log
#define LOG1P log1p
#define TANH tanh
#define ERF erf
#define ERFC erfc
#define SIN sin
#define COS cos
#define POW pow
#define SQRT sqrt
#define FABS fabs
#define ADD(a, b) ((a) + (b))
#define SUB(a, b) ((a) - (b))
#define MUL(a, b) ((a) * (b))
#define DIV(a, b) ((a) / (b))
#define OF(name, v) value_of_##name<T>(v, p)
#define IF_POSITIVE(v, a, b) ((v) <= 0 ? (b) : (a))

#define DEFINE_VALUE(kind, name, parameter, source, value, gradient)                               \
    template <class T> DEVICE_INLINE T value_of_##name(T x, [[maybe_unused]] T p) {                \
        return value;                                                                              \
    }
UNARY_FUNCTIONS(DEFINE_VALUE)

#define DEFINE_GRADIENT(kind, name, parameter, source, value, gradient)                            \
    template <class T>                                                                             \
    DEVICE_INLINE T gradient_of_##name(T g, [[maybe_unused]] T s, [[maybe_unused]] T p) {          \
        return gradient;                                                                           \
    }
UNARY_FUNCTIONS(DEFINE_GRADIENT)

// The whole table is too long to repeat for each element of each kernel, so it is called.
template <class T>
static __device__ __noinline__ T any_value(reel_activation_kind which, T x, T p) {
#define VALUE_CASE(kind, name, ...)                                                                \
    case kind: return value_of_##name(x, p);
    switch (which) { UNARY_FUNCTIONS(VALUE_CASE) }
    return x;
}

template <class T>
static __device__ __noinline__ T any_gradient(reel_activation_kind which, T g, T s, T p) {
#define GRADIENT_CASE(kind, name, ...)                                                             \
    case kind: return gradient_of_##name(g, s, p);
    switch (which) { UNARY_FUNCTIONS(GRADIENT_CASE) }
    return g;
}

template <class T, int V> DEVICE_INLINE void activate(const Activation &function, Pack<T, V> &x) {
    if (function.kind == REEL_RELU) {
        FOR_PACK(v, V) x.at[v] = value_of_relu(x.at[v], T(0));
    } else if (function.kind != REEL_IDENTITY) {
        FOR_PACK(v, V) x.at[v] = any_value(function.kind, x.at[v], T(function.parameter));
    }
}

// Turns the gradient of the function's result into that of its input.
template <class T, int V>
DEVICE_INLINE void pull_back(const Activation &function, Pack<T, V> &g, const Pack<T, V> &source) {
    if (function.kind == REEL_RELU) {
        FOR_PACK(v, V) g.at[v] = gradient_of_relu(g.at[v], source.at[v], T(0));
    } else if (function.kind != REEL_IDENTITY) {
        FOR_PACK(v, V)
        g.at[v] = any_gradient(function.kind, g.at[v], source.at[v], T(function.parameter));
    }
}

#endif
