#include "ops/arithmetic.h"

#include "ops/broadcast.h"
#include "tensor/transfer.h"

#include <reel/activation.h>
#include <reel/create.h>
#include <reel/tensor.h>

// ---- Two tensors

static reel_status binary_forward(Call *call) {
    const BinaryKind kind = *(const BinaryKind *)call->attributes;
    Operand *a = &call->operands[0], *b = &call->operands[1];
    if (kind == BINARY_MUL || kind == BINARY_WEIGH) {
        a->keep = b->needs_gradient;
        b->keep = a->needs_gradient;
    } else if (kind == BINARY_DIV) {
        b->keep = true;
        call->keep_output = b->needs_gradient;
    } else if (kind != BINARY_ADD && kind != BINARY_SUB) {
        a->keep = b->keep = true;
        call->keep_output = kind == BINARY_POW && b->needs_gradient;
    }
    TRY(broadcast_output(call, call->dtype));
    return array_combine(call->context, kind, &call->output, &a->array, &b->array, 0);
}

// The gradient of a quotient with respect to its divisor.
static reel_tensor divisor_gradient(const Backward *pass, reel_tensor divisor) {
    const reel_tape tape = pass->tape;
    return reel_neg(tape, reel_mul(tape, pass->gradient, reel_div(tape, pass->output, divisor)));
}

reel_tensor number_like(reel_tape tape, reel_tensor like, double value) {
    if (id_is_failed(like.id)) return like;
    return reel_full(tape, REEL_SCALAR, value, reel_tensor_dtype(like), reel_tensor_device(like));
}

static reel_tensor where_zero(reel_tape tape, reel_tensor test, reel_tensor yes, reel_tensor no) {
    return reel_where(tape, reel_compare_scalar(tape, test, REEL_EQUAL, 0), yes, no);
}

// A power of zero is a constant, as is zero to a power that is not negative. Their slopes are zero,
// where the formulas would give NaN.
static reel_tensor power_slope(const Backward *pass, bool of_base) {
    const reel_tape tape = pass->tape;
    const reel_tensor a = pass->operands[0].value, b = pass->operands[1].value;
    const reel_tensor one = number_like(tape, a, 1);
    if (of_base) {
        const reel_tensor base = where_zero(tape, a, where_zero(tape, b, one, a), a);
        return reel_mul(tape, b, reel_pow(tape, base, reel_sub_scalar(tape, b, 1)));
    }
    const reel_tensor for_zero =
        reel_where(tape, reel_compare_scalar(tape, b, REEL_LESS, 0), a, one);
    return reel_mul(tape, pass->output, reel_log(tape, where_zero(tape, a, for_zero, a)));
}

static reel_tensor winner_gradient(const Backward *pass, reel_comparison loses, bool of_first) {
    const reel_tape tape = pass->tape;
    const reel_tensor g = pass->gradient, own = pass->operands[!of_first].value,
                      other = pass->operands[of_first].value;
    return reel_where(tape, reel_compare(tape, own, loses, other), number_like(tape, g, 0),
                      reel_where(tape, reel_compare(tape, own, REEL_EQUAL, other),
                                 reel_mul_scalar(tape, g, 0.5), g));
}

static reel_tensor binary_gradient(const Backward *pass, bool of_first) {
    const reel_tape tape = pass->tape;
    const reel_tensor g = pass->gradient, a = pass->operands[0].value, b = pass->operands[1].value;
    switch (*(const BinaryKind *)pass->attributes) {
    case BINARY_ADD: break;
    case BINARY_SUB: return of_first ? g : reel_neg(tape, g);
    case BINARY_MUL: return reel_mul(tape, g, of_first ? b : a);
    case BINARY_DIV: return of_first ? reel_div(tape, g, b) : divisor_gradient(pass, b);
    case BINARY_POW: return reel_mul(tape, g, power_slope(pass, of_first));
    case BINARY_MIN: return winner_gradient(pass, REEL_GREATER, of_first);
    case BINARY_MAX: return winner_gradient(pass, REEL_LESS, of_first);
    case BINARY_WEIGH: return of_first ? reel_mul(tape, g, b) : weigh(tape, a, g);
    }
    return g;
}

static reel_status binary_backward(Backward *pass) {
    for (size_t i = 0; i < 2; i++) {
        BackwardOperand *operand = &pass->operands[i];
        if (operand->needed)
            operand->gradient =
                sum_to_shape(pass->tape, binary_gradient(pass, i == 0), &operand->shape);
    }
    return REEL_OK;
}

#define BINARY(rule)                                                                               \
    {                                                                                              \
        .name = "arithmetic",                                                                      \
        .operands = {{"the first operand", OPERAND_FLOAT}, {"the second operand", OPERAND_FLOAT}}, \
        .precision = (rule), .attribute_bytes = sizeof(BinaryKind), .forward = binary_forward,     \
        .backward = binary_backward                                                                \
    }

static const Operation binary = BINARY(PRECISION_FOLLOW), steep_binary = BINARY(PRECISION_FULL);

reel_tensor reel_add(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_ADD}, a, b);
}

reel_tensor reel_sub(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_SUB}, a, b);
}

reel_tensor reel_mul(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_MUL}, a, b);
}

reel_tensor reel_div(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_DIV}, a, b);
}

reel_tensor reel_pow(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &steep_binary, &(BinaryKind){BINARY_POW}, a, b);
}

reel_tensor reel_minimum(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_MIN}, a, b);
}

reel_tensor reel_maximum(reel_tape tape, reel_tensor a, reel_tensor b) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_MAX}, a, b);
}

reel_tensor weigh(reel_tape tape, reel_tensor weight, reel_tensor value) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_WEIGH}, weight, value);
}

// ---- A tensor and a number

static reel_status scalar_forward(Call *call) {
    const WithScalar *with = call->attributes;
    const Array *x = &call->operands[0].array;
    const BinaryKind kind = with->kind;
    call->keep_output = (kind == BINARY_DIV || kind == BINARY_POW) && with->number_first;
    call->operands[0].keep =
        call->keep_output || kind == BINARY_POW || kind == BINARY_MIN || kind == BINARY_MAX;
    TRY(call_output(call, &x->shape, layout_of(x)));
    return array_combine(call->context, with->kind, &call->output, with->number_first ? NULL : x,
                         with->number_first ? x : NULL, with->number);
}

static reel_tensor scalar_power_gradient(const Backward *pass, const WithScalar *with) {
    const reel_tape tape = pass->tape;
    const double number = with->number;
    if (number == 0) return reel_mul_scalar(tape, pass->gradient, 0);
    const reel_tensor slope =
        with->number_first
            ? reel_mul_scalar(tape, pass->output, log(number))
            : reel_mul_scalar(tape, reel_pow_scalar(tape, pass->operands[0].value, number - 1),
                              number);
    return reel_mul(tape, pass->gradient, slope);
}

static reel_tensor scalar_gradient(const Backward *pass, const WithScalar *with) {
    const reel_tape tape = pass->tape;
    const reel_tensor g = pass->gradient, x = pass->operands[0].value;
    const reel_comparison passes = with->kind == BINARY_MIN ? REEL_LESS_EQUAL : REEL_GREATER_EQUAL;
    switch (with->kind) {
    case BINARY_SUB: return with->number_first ? reel_neg(tape, g) : g;
    case BINARY_MUL: return reel_mul_scalar(tape, g, with->number);
    case BINARY_DIV:
        return with->number_first ? divisor_gradient(pass, x)
                                  : reel_div_scalar(tape, g, with->number);
    case BINARY_POW: return scalar_power_gradient(pass, with);
    case BINARY_MIN:
    case BINARY_MAX:
        return reel_where(tape, reel_compare_scalar(tape, x, passes, with->number), g,
                          number_like(tape, g, 0));
    default: return g;
    }
}

static reel_status scalar_backward(Backward *pass) {
    pass->operands[0].gradient = scalar_gradient(pass, pass->attributes);
    return REEL_OK;
}

#define WITH_SCALAR(rule)                                                                          \
    {                                                                                              \
        .name = "scalar arithmetic", .operands = {{"the input", OPERAND_FLOAT}},                   \
        .precision = (rule), .attribute_bytes = sizeof(WithScalar), .forward = scalar_forward,     \
        .backward = scalar_backward                                                                \
    }

static const Operation with_scalar = WITH_SCALAR(PRECISION_FOLLOW),
                       steep_with_scalar = WITH_SCALAR(PRECISION_FULL);

reel_tensor reel_add_scalar(reel_tape tape, reel_tensor a, double b) {
    return RUN(tape, &with_scalar, (&(WithScalar){BINARY_ADD, b}), a);
}

reel_tensor reel_sub_scalar(reel_tape tape, reel_tensor a, double b) {
    return RUN(tape, &with_scalar, (&(WithScalar){BINARY_SUB, b}), a);
}

reel_tensor reel_mul_scalar(reel_tape tape, reel_tensor a, double b) {
    return RUN(tape, &with_scalar, (&(WithScalar){BINARY_MUL, b}), a);
}

reel_tensor reel_div_scalar(reel_tape tape, reel_tensor a, double b) {
    return RUN(tape, &with_scalar, (&(WithScalar){BINARY_DIV, b}), a);
}

reel_tensor reel_scalar_sub(reel_tape tape, double a, reel_tensor b) {
    return RUN(tape, &with_scalar, (&(WithScalar){BINARY_SUB, a, .number_first = true}), b);
}

reel_tensor reel_scalar_div(reel_tape tape, double a, reel_tensor b) {
    return RUN(tape, &with_scalar, (&(WithScalar){BINARY_DIV, a, .number_first = true}), b);
}

reel_tensor reel_scalar_pow(reel_tape tape, double a, reel_tensor b) {
    return RUN(tape, &steep_with_scalar, (&(WithScalar){BINARY_POW, a, .number_first = true}), b);
}

static reel_tensor power(reel_tape tape, const Call *call) {
    const double exponent = *(const double *)call->attributes;
    const reel_tensor x = call->operands[0].handle;
    if (exponent == 1) return x;
    if (exponent == 2) return reel_square(tape, x);
    return RUN(tape, &steep_with_scalar, (&(WithScalar){BINARY_POW, exponent}), x);
}

reel_tensor reel_pow_scalar(reel_tape tape, reel_tensor a, double b) {
    static const Operation operation = {.name = "pow",
                                        .operands = {{"the input", OPERAND_FLOAT}},
                                        .precision = PRECISION_FULL,
                                        .compose = power};
    return RUN(tape, &operation, &b, a);
}

static reel_tensor clamp(reel_tape tape, const Call *call) {
    const double *bounds = call->attributes, low = bounds[0], high = bounds[1];
    if (!(low <= high)) {
        reel_fail(REEL_ERROR_ARGUMENT, "no number lies from %g to %g", low, high);
        return REEL_NONE;
    }
    reel_tensor x = call->operands[0].handle;
    if (low > -INFINITY) x = RUN(tape, &with_scalar, (&(WithScalar){BINARY_MAX, low}), x);
    if (high < INFINITY) x = RUN(tape, &with_scalar, (&(WithScalar){BINARY_MIN, high}), x);
    return x;
}

reel_tensor reel_clamp(reel_tape tape, reel_tensor x, double low, double high) {
    static const Operation operation = {
        .name = "clamp", .operands = {{"the input", OPERAND_FLOAT}}, .compose = clamp};
    return RUN(tape, &operation, ((double[]){low, high}), x);
}
