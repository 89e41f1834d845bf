#include "ops/arithmetic.h"

#include "ops/broadcast.h"
#include "tensor/transfer.h"

#include <reel/activation.h>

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
    }
    TRY(broadcast_output(call, call->dtype));
    return array_combine(call->context, kind, &call->output, &a->array, &b->array, 0);
}

// The gradient of a quotient with respect to its divisor.
static reel_tensor divisor_gradient(const Backward *pass, reel_tensor divisor) {
    const reel_tape tape = pass->tape;
    return reel_neg(tape, reel_mul(tape, pass->gradient, reel_div(tape, pass->output, divisor)));
}

static reel_tensor binary_gradient(const Backward *pass, bool of_first) {
    const reel_tape tape = pass->tape;
    const reel_tensor g = pass->gradient, a = pass->operands[0].value, b = pass->operands[1].value;
    switch (*(const BinaryKind *)pass->attributes) {
    case BINARY_ADD: break;
    case BINARY_SUB: return of_first ? g : reel_neg(tape, g);
    case BINARY_MUL: return reel_mul(tape, g, of_first ? b : a);
    case BINARY_DIV: return of_first ? reel_div(tape, g, b) : divisor_gradient(pass, b);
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

static const Operation binary = {
    .name = "arithmetic",
    .operands = {{"the first operand", OPERAND_FLOAT}, {"the second operand", OPERAND_FLOAT}},
    .attribute_bytes = sizeof(BinaryKind),
    .forward = binary_forward,
    .backward = binary_backward};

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

reel_tensor weigh(reel_tape tape, reel_tensor weight, reel_tensor value) {
    return RUN(tape, &binary, &(BinaryKind){BINARY_WEIGH}, weight, value);
}

// ---- A tensor and a number

typedef struct {
    BinaryKind kind;
    double number;
    bool number_first;
} WithScalar;

static reel_status scalar_forward(Call *call) {
    const WithScalar *with = call->attributes;
    const Array *x = &call->operands[0].array;
    call->operands[0].keep = call->keep_output = with->kind == BINARY_DIV && with->number_first;
    TRY(call_output(call, &x->shape, layout_of(x)));
    return array_combine(call->context, with->kind, &call->output, with->number_first ? NULL : x,
                         with->number_first ? x : NULL, with->number);
}

static reel_status scalar_backward(Backward *pass) {
    const WithScalar *with = pass->attributes;
    BackwardOperand *x = &pass->operands[0];
    if (with->number_first)
        x->gradient = with->kind == BINARY_SUB ? reel_neg(pass->tape, pass->gradient)
                                               : divisor_gradient(pass, x->value);
    else if (with->kind == BINARY_MUL)
        x->gradient = reel_mul_scalar(pass->tape, pass->gradient, with->number);
    else if (with->kind == BINARY_DIV)
        x->gradient = reel_div_scalar(pass->tape, pass->gradient, with->number);
    else
        x->gradient = pass->gradient;
    return REEL_OK;
}

static const Operation with_scalar = {.name = "scalar arithmetic",
                                      .operands = {{"the input", OPERAND_FLOAT}},
                                      .attribute_bytes = sizeof(WithScalar),
                                      .forward = scalar_forward,
                                      .backward = scalar_backward};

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
