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
// of x's type, and EXP, EXPM1, LOG, LOG1P, TANH, ERF, ERFC, SIN, COS, SQRT and FABS.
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
      MUL(g, MUL(NUM(1.1283791670955126), OF(exp, OF(neg, MUL(s, s))))))                           \
    F(REEL_RELU6, relu6, 0, FROM_OUTPUT, x < 0 ? NUM(0) : x > 6 ? NUM(6) : x,                      \
      IF_POSITIVE(s, IF_POSITIVE(SUB(NUM(6), s), g, NUM(0)), NUM(0)))                              \
    F(REEL_SELU, selu, 0, FROM_INPUT,                                                              \
      x < 0 ? NUM(1.7580993408473768) * EXPM1(x) : NUM(1.0507009873554805) * x,                    \
      MUL(g, IF_POSITIVE(s, NUM(1.0507009873554805),                                               \
                         MUL(NUM(1.7580993408473768), OF(exp, IF_POSITIVE(s, NUM(0), s))))))       \
    F(REEL_CELU, celu, 1, FROM_INPUT, x < 0 ? p * EXPM1(x / p) : x,                                \
      MUL(g, OF(exp, IF_POSITIVE(s, NUM(0), DIV(s, p)))))                                          \
    F(REEL_MISH, mish, 0, FROM_INPUT, x * TANH(LOG1P(EXP(x))),                                     \
      MUL(g, ADD(OF(tanh, OF(softplus, s)),                                                        \
                 MUL(MUL(s, OF(sigmoid, s)), SUB(NUM(1), OF(square, OF(tanh, OF(softplus, s))))))))\
    F(REEL_SOFTSIGN, softsign, 0, FROM_INPUT, x / (NUM(1) + FABS(x)),                              \
      DIV(g, OF(square, ADD(NUM(1), OF(abs, s)))))                                                 \
    F(REEL_LOGSIGMOID, logsigmoid, 0, FROM_INPUT, (x > 0 ? NUM(0) : x) - LOG1P(EXP(-FABS(x))),     \
      MUL(g, OF(sigmoid, OF(neg, s))))                                                             \
    F(REEL_LOGCOSH, logcosh, 0, FROM_INPUT, FABS(x) + LOG1P(NUM(0.5) * EXPM1(NUM(-2) * FABS(x))),  \
      MUL(g, OF(tanh, s)))                                                                         \
    F(REEL_HARDTANH, hardtanh, 1, FROM_INPUT, x < -p ? -p : x > p ? p : x,                         \
      IF_POSITIVE(SUB(p, OF(abs, s)), g, NUM(0)))                                                  \
    F(REEL_HARDSIGMOID, hardsigmoid, 0, FROM_INPUT,                                                \
      x < -3 ? NUM(0) : x > 3 ? NUM(1) : (x + NUM(3)) / NUM(6),                                    \
      IF_POSITIVE(SUB(NUM(3), OF(abs, s)), DIV(g, NUM(6)), NUM(0)))                                \
    F(REEL_HARDSWISH, hardswish, 0, FROM_INPUT,                                                    \
      x < -3 ? NUM(0) : x > 3 ? x : x * (x + NUM(3)) / NUM(6),                                     \
      IF_POSITIVE(SUB(NUM(3), OF(abs, s)), MUL(g, ADD(DIV(s, NUM(3)), NUM(0.5))),                  \
                  IF_POSITIVE(s, g, NUM(0))))                                                      \
    F(REEL_SOFTSHRINK, softshrink, 0.5, FROM_INPUT, FABS(x) <= p ? NUM(0) : x < 0 ? x + p : x - p, \
      IF_POSITIVE(SUB(OF(abs, s), p), g, NUM(0)))                                                  \
    F(REEL_GELU_TANH, gelu_tanh, 0, FROM_INPUT,                                                    \
      x / (NUM(1) + EXP(-x * (NUM(GELU_LINEAR) + NUM(GELU_CUBIC) * x * x))),                       \
      MUL(MUL(g, OF(sigmoid, GELU_LOGIT)),                                                         \
          ADD(NUM(1), MUL(MUL(s, OF(sigmoid, OF(neg, GELU_LOGIT))), GELU_CURVE(3)))))              \
    F(REEL_TRELU, trelu, 1, FROM_INPUT, x <= p ? NUM(0) : x, IF_POSITIVE(SUB(s, p), g, NUM(0)))    \
    F(REEL_LISHT, lisht, 0, FROM_INPUT, x * TANH(x),                                               \
      MUL(g, ADD(OF(tanh, s), MUL(s, SUB(NUM(1), OF(square, OF(tanh, s)))))))                      \
    F(REEL_SIN, sin, 0, FROM_INPUT, SIN(x), MUL(g, OF(cos, s)))                                    \
    F(REEL_COS, cos, 0, FROM_INPUT, COS(x), MUL(g, OF(neg, OF(sin, s))))                           \
    F(REEL_EXPM1, expm1, 0, FROM_OUTPUT, EXPM1(x), MUL(g, ADD(s, NUM(1))))                         \
    F(REEL_LOG1P, log1p, 0, FROM_INPUT, LOG1P(x), DIV(g, ADD(NUM(1), s)))                          \
    F(REEL_RSQRT, rsqrt, 0, FROM_OUTPUT, NUM(1) / SQRT(x),                                         \
      MUL(MUL(g, NUM(-0.5)), MUL(s, MUL(s, s))))

// The tanh form of gelu is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x^3).
#define GELU_LINEAR 1.5957691216057308
#define GELU_CUBIC 0.07135481627260025
#define GELU_CURVE(times) ADD(NUM(GELU_LINEAR), MUL(MUL(NUM((times) * GELU_CUBIC), s), s))
#define GELU_LOGIT MUL(s, GELU_CURVE(1))

// F(kind, value over `a` and `b`), for floating dtypes. Whoever expands it supplies POW.
#define BINARY_FUNCTIONS(F)                                                                        \
    F(BINARY_ADD, a + b)                                                                           \
    F(BINARY_SUB, a - b)                                                                           \
    F(BINARY_MUL, a * b)                                                                           \
    F(BINARY_DIV, a / b)                                                                           \
    F(BINARY_POW, POW(a, b))                                                                       \
    F(BINARY_MIN, a < b || a != a ? a : b)                                                         \
    F(BINARY_MAX, a > b || a != a ? a : b)                                                         \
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
