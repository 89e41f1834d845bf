// The table of tensor/functions.h as inline functions of one element: relu_value_f32(x, p),
// relu_gradient_f32(g, s, p) and so on.
#ifndef CPU_KERNELS_FORMULAS_H
#define CPU_KERNELS_FORMULAS_H

#include "cpu/kernels/elementary.h"
#include "tensor/functions.h"

#define NUM(c) ((Real)(c))
#define EXP TYPED(exp)
#define EXPM1 TYPED(expm1)
#define LOG TYPED(log)
#define LOG1P TYPED(log1p)
#define TANH TYPED(tanh)
#define ERF TYPED(erf)
#define ERFC TYPED(erfc)
#define SIN TYPED(sin)
#define COS TYPED(cos)
#define SQRT TYPED(sqrt)
#define FABS TYPED(fabs)

#define ADD(a, b) ((a) + (b))
#define SUB(a, b) ((a) - (b))
#define MUL(a, b) ((a) * (b))
#define DIV(a, b) ((a) / (b))
#define OF(name, v) TYPED(name##_value)(v, 0)
#define IF_POSITIVE(v, a, b) ((v) <= 0 ? (b) : (a))

#define DEFINE_VALUE(kind, name, parameter, source, value, gradient)                               \
    ALWAYS_INLINE Real TYPED(name##_value)(Real x, Real p) {                                       \
        (void)p;                                                                                   \
        return value;                                                                              \
    }

#define DEFINE_GRADIENT(kind, name, parameter, source, value, gradient)                            \
    ALWAYS_INLINE Real TYPED(name##_gradient)(Real g, Real s, Real p) {                            \
        (void)s, (void)p;                                                                          \
        return gradient;                                                                           \
    }

#define TEMPLATE "cpu/kernels/formulas.inc"
#include "cpu/kernels/each_real.h"

#endif
