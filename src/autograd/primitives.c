// The three operations that the tape itself needs.
#include "autograd/operation.h"

#include "tensor/transfer.h"

// The backward pass converts each gradient to its operand's dtype.
reel_status pass_gradient_on(Backward *pass) {
    for (size_t i = 0; i < pass->count; i++) pass->operands[i].gradient = pass->gradient;
    return REEL_OK;
}

static reel_status identity_forward(Call *call) {
    return call_view(call, &call->operands[0].array);
}

reel_tensor run_identity(reel_tape tape, const char *caller, reel_tensor x) {
    static const Operation identity = {.name = "identity",
                                       .operands = {{"the input", OPERAND_ANY}},
                                       .precision = PRECISION_MOVE,
                                       .forward = identity_forward,
                                       .backward = pass_gradient_on};
    return operation_run(tape, caller, &identity, NULL, OPERANDS(x));
}

static reel_status cast_forward(Call *call) {
    const reel_dtype dtype = *(const reel_dtype *)call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(check_dtype(dtype));
    if (dtype == x->dtype) return call_view(call, x);
    return array_clone(call->context, x, dtype, layout_of(x), &call->output);
}

reel_tensor run_cast(reel_tape tape, const char *caller, reel_tensor x, reel_dtype dtype) {
    static const Operation cast = {.name = "cast",
                                   .operands = {{"the input", OPERAND_ANY}},
                                   .precision = PRECISION_MOVE,
                                   .attribute_bytes = sizeof dtype,
                                   .forward = cast_forward,
                                   .backward = pass_gradient_on};
    return operation_run(tape, caller, &cast, &dtype, OPERANDS(x));
}

static reel_status accumulate_forward(Call *call) {
    const Array *a = &call->operands[0].array, *b = &call->operands[1].array;
    if (!shape_equal(&a->shape, &b->shape))
        return fail(REEL_ERROR_SHAPE, "gradients of shapes %s and %s meet", SHAPE_TEXT(&a->shape),
                    SHAPE_TEXT(&b->shape));
    TRY(call_output(call, &a->shape, layout_of(array_may_overlap(a) ? b : a)));
    return array_combine(call->context, BINARY_ADD, &call->output, a, b, 0);
}

reel_tensor run_accumulate(reel_tape tape, reel_tensor a, reel_tensor b) {
    static const Operation accumulate = {
        .name = "accumulate",
        .operands = {{"the gradient so far", OPERAND_FLOAT}, {"the new one", OPERAND_FLOAT}},
        .forward = accumulate_forward,
        .backward = pass_gradient_on};
    return operation_run(tape, NULL, &accumulate, NULL, OPERANDS(a, b));
}
