// Activations, arithmetic, logic and casts.
#include "deploy/onnx/operators/operators.h"

#include <math.h>
#include <reel/arithmetic.h>

// ---- Activations

static reel_status activate(Run *run) {
    const reel_activation activation = {(reel_activation_kind)variant(run)};
    return give_tensor(run, reel_activate(run->tape, input_tensor(run, 0), activation));
}

reel_activation_kind plain_activation(const Operator *op) {
    return op->run == activate ? (reel_activation_kind)op->variant : REEL_IDENTITY;
}

static reel_status with_alpha(Run *run) {
    const int kind = variant(run);
    const double alpha = real_attribute(run, "alpha", kind == REEL_LEAKY_RELU ? 0.01F : 1);
    const reel_activation activation = {alpha == 0 ? REEL_RELU : (reel_activation_kind)kind, alpha};
    return give_tensor(run, reel_activate(run->tape, input_tensor(run, 0), activation));
}

static reel_status selu(Run *run) {
    const reel_tensor elu =
        reel_elu(run->tape, input_tensor(run, 0), real_attribute(run, "alpha", 1.67326324F));
    return give_tensor(run,
                       reel_mul_scalar(run->tape, elu, real_attribute(run, "gamma", 1.05070099F)));
}

static reel_status gelu(Run *run) {
    const bool approximate = attribute_is(run, "approximate", "tanh");
    return give_tensor(run,
                       (approximate ? reel_gelu_tanh : reel_gelu)(run->tape, input_tensor(run, 0)));
}

static reel_status swish(Run *run) {
    const reel_tape tape = run->tape;
    const reel_tensor x = input_tensor(run, 0);
    const double alpha = real_attribute(run, "alpha", 1);
    if (alpha == 1) return give_tensor(run, reel_silu(tape, x));
    return give_tensor(run, reel_mul(tape, x, reel_sigmoid(tape, reel_mul_scalar(tape, x, alpha))));
}

static reel_status hard_sigmoid(Run *run) {
    const reel_tape tape = run->tape;
    const reel_tensor x = input_tensor(run, 0);
    const double alpha = real_attribute(run, "alpha", 0.2F),
                 beta = real_attribute(run, "beta", 0.5);
    if (alpha == 1.0F / 6 && beta == 0.5) return give_tensor(run, reel_hardsigmoid(tape, x));
    const reel_tensor line = reel_add_scalar(tape, reel_mul_scalar(tape, x, alpha), beta);
    return give_tensor(run, reel_clamp(tape, line, 0, 1));
}

static reel_status shrink(Run *run) {
    const Datum x = input(run, 0);
    const double edge = real_attribute(run, "lambd", 0.5), bias = real_attribute(run, "bias", 0);
    const Datum above =
        datum_where(run, datum_compare_number(run, x, REEL_GREATER, edge),
                    datum_combine_number(run, x, BINARY_SUB, bias), datum_scalar(run, x.dtype, 0));
    return give(run, datum_where(run, datum_compare_number(run, x, REEL_LESS, -edge),
                                 datum_combine_number(run, x, BINARY_ADD, bias), above));
}

static reel_status prelu(Run *run) {
    const Datum x = input(run, 0);
    return give(run, datum_where(run, datum_compare_number(run, x, REEL_GREATER, 0), x,
                                 datum_combine(run, x, BINARY_MUL, input(run, 1))));
}

static Datum clip_bound(Run *run, size_t index, const char *attribute) {
    if (!find_attribute(run->instruction->node, attribute)) return input(run, index);
    return datum_scalar(run, input(run, 0).dtype, real_attribute(run, attribute, 0));
}

static bool is_number(const Datum *datum, double number) {
    return datum->host && datum->shape.rank == 0 && *datum->host == number;
}

static reel_status clip(Run *run) {
    Datum x = input(run, 0);
    const Datum low = clip_bound(run, 1, "min"), high = clip_bound(run, 2, "max");
    if (dtype_is_float(x.dtype) && !x.host && is_number(&low, 0) && is_number(&high, 6))
        return give_tensor(run, reel_relu6(run->tape, x.tensor));
    if (datum_present(&low)) x = datum_combine(run, x, BINARY_MAX, low);
    if (datum_present(&high)) x = datum_combine(run, x, BINARY_MIN, high);
    return give(run, x);
}

// ---- Arithmetic

static Datum negated(Run *run, Datum x) {
    if (x.host || !dtype_is_float(x.dtype)) return datum_combine_number(run, x, BINARY_MUL, -1);
    return datum_of(reel_neg(run->tape, x.tensor));
}

static reel_status neg(Run *run) {
    return give(run, negated(run, input(run, 0)));
}

static reel_status absolute(Run *run) {
    const Datum x = input(run, 0);
    if (!x.host && dtype_is_float(x.dtype)) return give_tensor(run, reel_abs(run->tape, x.tensor));
    return give(run, datum_combine(run, x, BINARY_MAX, negated(run, x)));
}

static reel_status reciprocal(Run *run) {
    const Datum x = input(run, 0);
    return give(run, datum_combine(run, datum_scalar(run, x.dtype, 1), BINARY_DIV, x));
}

static reel_status round_down(Run *run) {
    return give(run, datum_floor(run, input(run, 0)));
}

static reel_status round_upwards(Run *run) {
    return give(run, negated(run, datum_floor(run, negated(run, input(run, 0)))));
}

static reel_status sign(Run *run) {
    const Datum x = input(run, 0);
    const Datum low = datum_where(run, datum_compare_number(run, x, REEL_LESS, 0),
                                  datum_scalar(run, x.dtype, -1), x);
    return give(run, datum_where(run, datum_compare_number(run, x, REEL_GREATER, 0),
                                 datum_scalar(run, x.dtype, 1), low));
}

static Datum fold(Run *run) {
    Datum result = input(run, 0);
    for (size_t i = 1; i < input_count(run); i++)
        result = datum_combine(run, result, (BinaryKind)variant(run), input(run, i));
    return result;
}

static reel_status combine(Run *run) {
    return give(run, fold(run));
}

static reel_status mean(Run *run) {
    return give(run, datum_combine_number(run, fold(run), BINARY_DIV, (double)input_count(run)));
}

// The exponent has a type of its own.
static reel_status power(Run *run) {
    const Datum x = input(run, 0);
    const reel_dtype dtype = dtype_is_float(x.dtype) ? x.dtype : REEL_FLOAT64;
    const Datum result = datum_combine(run, datum_cast(run, x, dtype), BINARY_POW,
                                       datum_cast(run, input(run, 1), dtype));
    return give(run, datum_cast(run, result, x.dtype));
}

// Of integers. It has the sign of `a` if the quotient is truncated, and otherwise that of `b`.
static Datum remainder_of(Run *run, Datum a, Datum b, bool truncated) {
    const Datum x = datum_cast(run, a, REEL_FLOAT64), y = datum_cast(run, b, REEL_FLOAT64);
    const Datum ratio = datum_combine(run, x, BINARY_DIV, y);
    const Datum quotient = truncated
                               ? datum_cast(run, datum_cast(run, ratio, REEL_INT64), REEL_FLOAT64)
                               : datum_floor(run, ratio);
    const Datum rest =
        datum_combine(run, x, BINARY_SUB, datum_combine(run, quotient, BINARY_MUL, y));
    return datum_cast(run, rest, a.dtype);
}

static reel_status mod(Run *run) {
    if (dtype_is_float(input(run, 0).dtype))
        return fail(REEL_ERROR_UNSUPPORTED, "only the remainder of integers is supported");
    return give(run,
                remainder_of(run, input(run, 0), input(run, 1), integer_attribute(run, "fmod", 0)));
}

// ---- Logic

static reel_status compare(Run *run) {
    return give(run,
                datum_compare(run, input(run, 0), (reel_comparison)variant(run), input(run, 1)));
}

static reel_status is_nan(Run *run) {
    return give(run, datum_compare(run, input(run, 0), REEL_NOT_EQUAL, input(run, 0)));
}

static reel_status logical_not(Run *run) {
    return give(run, datum_compare_number(run, input(run, 0), REEL_EQUAL, 0));
}

static reel_status logical_and(Run *run) {
    return give(run, datum_where(run, input(run, 0), input(run, 1), input(run, 0)));
}

static reel_status logical_or(Run *run) {
    return give(run, datum_where(run, input(run, 0), input(run, 0), input(run, 1)));
}

static reel_status where(Run *run) {
    return give(run, datum_where(run, input(run, 0), input(run, 1), input(run, 2)));
}

// ---- Casts

// An integer wraps around to a narrower one.
static reel_status give_as(Run *run, reel_dtype dtype) {
    Datum x = input(run, 0);
    if (x.dtype == REEL_INT64 && dtype == REEL_UINT8)
        x = remainder_of(run, x, datum_scalar(run, x.dtype, UINT8_MAX + 1), false);
    return give(run, datum_cast(run, x, dtype));
}

static reel_status cast(Run *run) {
    return give_as(run, output_dtype(run, dtype_from_onnx(integer_attribute(run, "to", 0))));
}

static reel_status check_cast(const Program *program, const Instruction *instruction) {
    (void)program;
    return check_tensor_type(find_attribute(instruction->node, "to")->integer, 0);
}

static reel_status cast_like(Run *run) {
    return give_as(run, input(run, 1).dtype);
}

// These bear only on the 8-bit floats, which are not supported.
#define NARROWING INTEGER("saturate"), CHOICE("round_mode", "up|down|nearest")

const Operator elementwise_operators[] = {
    {"Relu", activate, 1, 1, REEL_RELU},
    {"Sigmoid", activate, 1, 1, REEL_SIGMOID},
    {"Tanh", activate, 1, 1, REEL_TANH},
    {"Softplus", activate, 1, 1, REEL_SOFTPLUS},
    {"Softsign", activate, 1, 1, REEL_SOFTSIGN},
    {"HardSwish", activate, 1, 1, REEL_HARDSWISH},
    {"Mish", activate, 1, 1, REEL_MISH},
    {"Exp", activate, 1, 1, REEL_EXP},
    {"Log", activate, 1, 1, REEL_LOG},
    {"Sqrt", activate, 1, 1, REEL_SQRT},
    {"Erf", activate, 1, 1, REEL_ERF},
    {"Sin", activate, 1, 1, REEL_SIN},
    {"Cos", activate, 1, 1, REEL_COS},
    {"LeakyRelu", with_alpha, 1, 1, REEL_LEAKY_RELU, ATTRIBUTES(REAL("alpha"))},
    {"Elu", with_alpha, 1, 1, REEL_ELU, ATTRIBUTES(REAL("alpha"))},
    {"Celu", with_alpha, 1, 1, REEL_CELU, ATTRIBUTES(REAL("alpha"))},
    {"ThresholdedRelu", with_alpha, 1, 1, REEL_TRELU, ATTRIBUTES(REAL("alpha"))},
    {"Selu", selu, 1, 1, ATTRIBUTES(REAL("alpha"), REAL("gamma"))},
    {"Gelu", gelu, 1, 1, ATTRIBUTES(CHOICE("approximate", "none|tanh"))},
    {"Swish", swish, 1, 1, ATTRIBUTES(REAL("alpha"))},
    {"HardSigmoid", hard_sigmoid, 1, 1, ATTRIBUTES(REAL("alpha"), REAL("beta"))},
    {"Shrink", shrink, 1, 1, ATTRIBUTES(REAL("lambd"), REAL("bias"))},
    {"PRelu", prelu, 2, 2},
    {"Clip", clip, 1, 3, ATTRIBUTES(REAL("min"), REAL("max"))},
    {"Neg", neg, 1, 1},
    {"Abs", absolute, 1, 1},
    {"Reciprocal", reciprocal, 1, 1},
    {"Floor", round_down, 1, 1},
    {"Ceil", round_upwards, 1, 1},
    {"Sign", sign, 1, 1},
    {"Add", combine, 2, 2, BINARY_ADD},
    {"Sub", combine, 2, 2, BINARY_SUB},
    {"Mul", combine, 2, 2, BINARY_MUL},
    {"Div", combine, 2, 2, BINARY_DIV},
    {"Sum", combine, 1, MANY, BINARY_ADD},
    {"Min", combine, 1, MANY, BINARY_MIN},
    {"Max", combine, 1, MANY, BINARY_MAX},
    {"Mean", mean, 1, MANY, BINARY_ADD},
    {"Pow", power, 2, 2},
    {"Mod", mod, 2, 2, ATTRIBUTES(INTEGER("fmod"))},
    {"Equal", compare, 2, 2, REEL_EQUAL},
    {"Less", compare, 2, 2, REEL_LESS},
    {"LessOrEqual", compare, 2, 2, REEL_LESS_EQUAL},
    {"Greater", compare, 2, 2, REEL_GREATER},
    {"GreaterOrEqual", compare, 2, 2, REEL_GREATER_EQUAL},
    {"Xor", compare, 2, 2, REEL_NOT_EQUAL},
    {"IsNaN", is_nan, 1, 1},
    {"Not", logical_not, 1, 1},
    {"And", logical_and, 2, 2},
    {"Or", logical_or, 2, 2},
    {"Where", where, 3, 3},
    {"Cast", cast, 1, 1, ATTRIBUTES(REQUIRED("to", ATTRIBUTE_INTEGER), NARROWING), check_cast},
    {"CastLike", cast_like, 2, 2, SETTINGS_FROM(1), ATTRIBUTES(NARROWING)},
    {NULL}};
