// Functions of one element. Any of them can be a layer's activation. NaN in gives NaN out.
#ifndef REEL_ACTIVATION_H
#define REEL_ACTIVATION_H

#include <reel/types.h>

// Numbered without gaps; later releases add to the end.
typedef enum reel_activation_kind {
    REEL_IDENTITY = 0,
    REEL_RELU,
    REEL_LEAKY_RELU, // the parameter is the slope below zero, by default 0.01
    REEL_ELU,        // the parameter is alpha, by default 1
    REEL_GELU,       // the exact form, with erf
    REEL_SILU,
    REEL_SIGMOID,
    REEL_TANH,
    REEL_TANHSHRINK,
    REEL_SOFTPLUS,
    REEL_EXP,
    REEL_LOG,
    REEL_SQRT,
    REEL_ABS,
    REEL_NEG,
    REEL_SQUARE,
    REEL_ERF,
    REEL_RELU6,
    REEL_SELU,
    REEL_CELU, // the parameter is alpha, by default 1
    REEL_MISH,
    REEL_SOFTSIGN,
    REEL_LOGSIGMOID,
    REEL_LOGCOSH,
    REEL_HARDTANH, // from -parameter to parameter, by default 1; for other bounds, see reel_clamp()
    REEL_HARDSIGMOID,
    REEL_HARDSWISH,
    REEL_SOFTSHRINK, // the parameter is lambda, by default 0.5
    REEL_GELU_TANH,  // the approximation with tanh
    REEL_TRELU,      // x above the parameter, by default 1, and otherwise 0
    REEL_LISHT,      // x * tanh(x)
    REEL_SIN,
    REEL_COS,
    REEL_EXPM1,
    REEL_LOG1P,
    REEL_RSQRT
} reel_activation_kind;

// {REEL_RELU}, or {REEL_LEAKY_RELU, 0.2}. A zero parameter is the kind's default.
typedef struct reel_activation {
    reel_activation_kind kind;
    double parameter;
} reel_activation;
REEL_FIXED_SIZE(reel_activation, 16);

// "relu" and so on, or NULL past the last kind.
REEL_API const char *reel_activation_name(reel_activation_kind kind);

REEL_API reel_tensor reel_activate(reel_tape tape, reel_tensor x, reel_activation activation);

// Shorthands for reel_activate(). Here a parameter of zero is zero.
REEL_API reel_tensor reel_relu(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_leaky_relu(reel_tape tape, reel_tensor x, double slope);
REEL_API reel_tensor reel_elu(reel_tape tape, reel_tensor x, double alpha);
REEL_API reel_tensor reel_gelu(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_silu(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_sigmoid(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_tanh(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_tanhshrink(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_softplus(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_exp(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_log(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_sqrt(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_abs(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_neg(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_square(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_erf(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_relu6(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_selu(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_mish(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_softsign(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_logsigmoid(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_logcosh(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_hardsigmoid(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_hardswish(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_gelu_tanh(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_lisht(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_sin(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_cos(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_expm1(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_log1p(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_rsqrt(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_celu(reel_tape tape, reel_tensor x, double alpha);
REEL_API reel_tensor reel_hardtanh(reel_tape tape, reel_tensor x, double bound);
REEL_API reel_tensor reel_softshrink(reel_tape tape, reel_tensor x, double lambda);
REEL_API reel_tensor reel_trelu(reel_tape tape, reel_tensor x, double threshold);

// A leaky ReLU whose slope is drawn for each element, from `lower` to `upper`, on a tape that drops
// out, and is otherwise their mean. `name` is as for reel_dropout().
REEL_API reel_tensor reel_rrelu(reel_tape tape, const char *name, reel_tensor x, double lower,
                                double upper);

// The first half of x along an axis, times the sigmoid of the second.
REEL_API reel_tensor reel_glu(reel_tape tape, reel_tensor x, int axis);

// x where it is positive, and otherwise x * slopes, which are [channels] for axis 1, or [1].
REEL_API reel_tensor reel_prelu(reel_tape tape, reel_tensor x, reel_tensor slopes);

// Along one axis. Large inputs do not overflow.
REEL_API reel_tensor reel_softmax(reel_tape tape, reel_tensor x, int axis);
REEL_API reel_tensor reel_log_softmax(reel_tape tape, reel_tensor x, int axis);

#endif
