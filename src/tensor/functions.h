// The elementwise functions, each defined once for both back ends and for the tape.
#ifndef TENSOR_FUNCTIONS_H
#define TENSOR_FUNCTIONS_H

#include "core/checked.h"

#include <reel/activation.h>

// Which value a function's gradient is computed from. A layer can fuse an activation that needs
// only its output, since the input then never has to exist.
typedef enum {
    FROM_INPUT,
    FROM_OUTPUT,
    FROM_SIGN // the output has the input's sign, unless the parameter is negative
} GradientSource;

// F(kind, name, default parameter, gradient source, value, gradient)
//
// The value is C over `x` and the parameter `p`. Whoever expands it supplies NUM(c), a constant
// of x's type, and EXP, EXPM1, LOG, LOG1P, TANH, ERF, ERFC, SQRT and FABS.
//
// The gradient is over the incoming gradient `g`, the source `s` and `p`, and is written only with
// NUM, ADD, SUB, MUL, DIV, OF(name, v) for another row's value, and IF_POSITIVE(v, a, b), which
// takes `a` for a NaN. Kernels expand these to arithmetic. The tape expands them to operations,
// from which derivatives of every order follow.
// clang-format off
#define UNARY_FUNCTIONS(F)                                                                         \
    F(REEL_IDENTITY, identity, 0, FROM_OUTPUT, x, g)                                               \
    F(REEL_RELU, relu, 0, FROM_OUTPUT, x < 0 ? NUM(0) : x, IF_POSITIVE(s, g, NUM(0)))              \
    F(REEL_LEAKY_RELU, leaky_relu, 0.01, FROM_SIGN, x < 0 ? p * x : x,                             \
      IF_POSITIVE(s, g, MUL(g, p)))                                                                \
    F(REEL_ELU, elu, 1, FROM_INPUT, x < 0 ? p * EXPM1(x) : x,                                      \
      IF_POSITIVE(s, g, MUL(MUL(g, p), OF(exp, IF_POSITIVE(s, NUM(0), s)))))                       \
    F(REEL_GELU, gelu, 0, FROM_INPUT, NUM(0.5) * x * ERFC(x * NUM(-0.70710678118654752)),          \
      MUL(g, ADD(MUL(NUM(0.5), ADD(NUM(1), OF(erf, MUL(s, NUM(0.70710678118654752))))),            \
                 MUL(MUL(s, NUM(0.39894228040143268)), OF(exp, MUL(NUM(-0.5), MUL(s, s)))))))      \
    F(REEL_SILU, silu, 0, FROM_INPUT, x / (NUM(1) + EXP(-x)),                                      \
      MUL(MUL(g, OF(sigmoid, s)), ADD(NUM(1), MUL(s, OF(sigmoid, OF(neg, s))))))                   \
    F(REEL_SIGMOID, sigmoid, 0, FROM_OUTPUT, NUM(1) / (NUM(1) + EXP(-x)),                          \
      MUL(g, MUL(s, SUB(NUM(1), s))))                                                              \
    F(REEL_TANH, tanh, 0, FROM_OUTPUT, TANH(x), MUL(g, SUB(NUM(1), MUL(s, s))))                    \
    F(REEL_TANHSHRINK, tanhshrink, 0, FROM_INPUT, x - TANH(x), MUL(g, OF(square, OF(tanh, s))))    \
    F(REEL_SOFTPLUS, softplus, 0, FROM_INPUT, (x < 0 ? NUM(0) : x) + LOG1P(EXP(-FABS(x))),         \
      MUL(g, OF(sigmoid, s)))                                                                      \
    F(REEL_EXP, exp, 0, FROM_OUTPUT, EXP(x), MUL(g, s))                                            \
    F(REEL_LOG, log, 0, FROM_INPUT, LOG(x), DIV(g, s))                                             \
    F(REEL_SQRT, sqrt, 0, FROM_OUTPUT, SQRT(x), DIV(g, ADD(s, s)))                                 \
    F(REEL_ABS, abs, 0, FROM_INPUT, FABS(x),                                                       \
      IF_POSITIVE(s, g, IF_POSITIVE(OF(neg, s), OF(neg, g), NUM(0))))                              \
    F(REEL_NEG, neg, 0, FROM_OUTPUT, -x, OF(neg, g))                                               \
    F(REEL_SQUARE, square, 0, FROM_INPUT, x * x, MUL(g, ADD(s, s)))                                \
    F(REEL_ERF, erf, 0, FROM_INPUT, ERF(x),                                                        \
      MUL(g, MUL(NUM(1.1283791670955126), OF(exp, OF(neg, MUL(s, s))))))

// F(kind, value over `a` and `b`), for floating dtypes.
#define BINARY_FUNCTIONS(F)                                                                        \
    F(BINARY_ADD, a + b)                                                                           \
    F(BINARY_SUB, a - b)                                                                           \
    F(BINARY_MUL, a * b)                                                                           \
    F(BINARY_DIV, a / b)                                                                           \
    F(BINARY_WEIGH, a == 0 ? a : a * b) /* a weight of zero cancels even an infinity */

// F(reel_comparison, value over `a` and `b`), for every dtype.
#define COMPARISONS(F)                                                                             \
    F(REEL_EQUAL, a == b)                                                                          \
    F(REEL_NOT_EQUAL, a != b)                                                                      \
    F(REEL_LESS, a < b)                                                                            \
    F(REEL_LESS_EQUAL, a <= b)                                                                     \
    F(REEL_GREATER, a > b)                                                                         \
    F(REEL_GREATER_EQUAL, a >= b)
// clang-format on

#define BINARY_KIND(kind, value) kind,
typedef enum { BINARY_FUNCTIONS(BINARY_KIND) } BinaryKind;
#undef BINARY_KIND

// A reel_activation that has been checked, with its parameter filled in. Zeroed, the identity.
typedef struct {
    reel_activation_kind kind;
    double parameter;
} Activation;

#endif
