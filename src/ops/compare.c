// Comparing elements, and choosing by the outcome.
#include "ops/compare.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"

static reel_status compare_forward(Call *call) {
    const Comparison *with = call->attributes;
    const Array *a = &call->operands[0].array;
    const Array *b = call->count > 1 ? &call->operands[1].array : NULL;
    if ((size_t)with->comparison > REEL_GREATER_EQUAL)
        return fail(REEL_ERROR_ARGUMENT, "%d is not a comparison", (int)with->comparison);
    Pair operands = {array_buffer(a), array_buffer(b)};
    TRY(scalar_from(with->number, call->dtype, &operands.scalar));
    TRY(broadcast_output(call, REEL_BOOL));
    if (array_count(&call->output) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(&call->output, a, b);
    return call->context->backend->compare(call->context, &loop, call->dtype, with->comparison,
                                           array_buffer(&call->output), &operands);
}

reel_tensor reel_compare(reel_tape tape, reel_tensor a, reel_comparison comparison, reel_tensor b) {
    static const Operation compare = {
        .name = "compare",
        .operands = {{"the first operand", OPERAND_ANY}, {"the second operand", OPERAND_ANY}},
        .attribute_bytes = sizeof(Comparison),
        .forward = compare_forward};
    return RUN(tape, &compare, &(Comparison){comparison}, a, b);
}

reel_tensor reel_compare_scalar(reel_tape tape, reel_tensor a, reel_comparison comparison,
                                double b) {
    static const Operation compare = {.name = "compare",
                                      .operands = {{"the input", OPERAND_ANY}},
                                      .attribute_bytes = sizeof(Comparison),
                                      .forward = compare_forward};
    return RUN(tape, &compare, (&(Comparison){comparison, b}), a);
}

static reel_status where_forward(Call *call) {
    const Array *condition = &call->operands[0].array;
    const Array *a = &call->operands[1].array, *b = &call->operands[2].array;
    call->operands[0].keep = true;
    TRY(broadcast_output(call, call->dtype));
    if (array_count(&call->output) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(&call->output, condition, a, b);
    return call->context->backend->where(call->context, &loop, call->dtype,
                                         array_buffer(&call->output), array_buffer(condition),
                                         array_buffer(a), array_buffer(b));
}

static reel_status where_backward(Backward *pass) {
    const reel_tape tape = pass->tape;
    const reel_tensor g = pass->gradient, condition = pass->operands[0].value;
    const reel_tensor zero = number_like(tape, g, 0);
    BackwardOperand *a = &pass->operands[1], *b = &pass->operands[2];
    if (a->needed)
        a->gradient = sum_to_shape(tape, reel_where(tape, condition, g, zero), &a->shape);
    if (b->needed)
        b->gradient = sum_to_shape(tape, reel_where(tape, condition, zero, g), &b->shape);
    return REEL_OK;
}

reel_tensor reel_where(reel_tape tape, reel_tensor condition, reel_tensor a, reel_tensor b) {
    static const Operation where = {.name = "where",
                                    .operands = {{"the condition", OPERAND_BOOL},
                                                 {"the first choice", OPERAND_ANY},
                                                 {"the second choice", OPERAND_ANY}},
                                    .forward = where_forward,
                                    .backward = where_backward};
    return RUN(tape, &where, NULL, condition, a, b);
}
