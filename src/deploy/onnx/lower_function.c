// The elementwise functions, in ONNX's operators.
#include "deploy/onnx/writer.h"

#include <math.h>

static Name with_alpha(Writer *w, const char *op_type, Name x, double alpha) {
    Name y = EMIT(w, op_type, x);
    with_real(w, "alpha", alpha);
    return y;
}

static Name clip(Writer *w, Name x, reel_dtype dtype, double low, double high) {
    Name lower = emit_number(w, dtype, low);
    return EMIT(w, "Clip", x, lower, emit_number(w, dtype, high));
}

static Name by_number(Writer *w, const char *op_type, Name x, reel_dtype dtype, double number) {
    return EMIT(w, op_type, x, emit_number(w, dtype, number));
}

#define OF(op_type, v) EMIT(w, op_type, v)
#define WITH_X(op_type, v) EMIT(w, op_type, x, v)
#define TIMES(v, number) by_number(w, "Mul", v, dtype, number)
#define PLUS(v, number) by_number(w, "Add", v, dtype, number)

Name lower_function(Writer *w, Name x, reel_dtype dtype, Activation function) {
    static const char *const direct[] = {
        [REEL_RELU] = "Relu",         [REEL_SIGMOID] = "Sigmoid",
        [REEL_TANH] = "Tanh",         [REEL_SOFTPLUS] = "Softplus",
        [REEL_EXP] = "Exp",           [REEL_LOG] = "Log",
        [REEL_SQRT] = "Sqrt",         [REEL_ABS] = "Abs",
        [REEL_NEG] = "Neg",           [REEL_ERF] = "Erf",
        [REEL_SELU] = "Selu",         [REEL_MISH] = "Mish",
        [REEL_SOFTSIGN] = "Softsign", [REEL_HARDSWISH] = "HardSwish",
        [REEL_SIN] = "Sin",           [REEL_COS] = "Cos"};
    const double p = function.parameter;
    if (function.kind < REEL_COUNT(direct) && direct[function.kind])
        return OF(direct[function.kind], x);
    switch (function.kind) {
    case REEL_LEAKY_RELU: return with_alpha(w, "LeakyRelu", x, p);
    case REEL_ELU: return with_alpha(w, "Elu", x, p);
    case REEL_TRELU: return with_alpha(w, "ThresholdedRelu", x, p);
    case REEL_HARDSIGMOID: return with_alpha(w, "HardSigmoid", x, 1.0 / 6);
    case REEL_RELU6: return clip(w, x, dtype, 0, 6);
    case REEL_HARDTANH: return clip(w, x, dtype, -p, p);
    case REEL_SQUARE: return WITH_X("Mul", x);
    case REEL_RSQRT: return OF("Reciprocal", OF("Sqrt", x));
    case REEL_EXPM1: return PLUS(OF("Exp", x), -1);
    case REEL_LOG1P: return OF("Log", PLUS(x, 1));
    case REEL_SILU: return WITH_X("Mul", OF("Sigmoid", x));
    case REEL_LISHT: return WITH_X("Mul", OF("Tanh", x));
    case REEL_TANHSHRINK: return WITH_X("Sub", OF("Tanh", x));
    case REEL_LOGSIGMOID: return OF("Neg", OF("Softplus", OF("Neg", x)));
    case REEL_LOGCOSH: return PLUS(WITH_X("Add", OF("Softplus", TIMES(x, -2))), -M_LN2);
    case REEL_GELU:
        return TIMES(WITH_X("Mul", PLUS(OF("Erf", by_number(w, "Div", x, dtype, M_SQRT2)), 1)),
                     0.5);
    case REEL_GELU_TANH:
        return WITH_X("Mul", OF("Sigmoid", WITH_X("Mul", PLUS(TIMES(WITH_X("Mul", x), GELU_CUBIC),
                                                              GELU_LINEAR))));
    case REEL_CELU: { // ONNX's is for float32 alone
        Name below = TIMES(PLUS(OF("Exp", TIMES(x, 1 / p)), -1), p);
        return EMIT(w, "Where", by_number(w, "Less", x, dtype, 0), below, x);
    }
    case REEL_SOFTSHRINK: return WITH_X("Sub", clip(w, x, dtype, -p, p));
    default:
        if (!w->status)
            w->status = fail(REEL_ERROR_UNSUPPORTED, "the activation %s cannot be exported",
                             reel_activation_name(function.kind));
        return NULL;
    }
}
