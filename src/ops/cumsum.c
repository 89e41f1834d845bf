// Running sums. Those from the far end are their gradient, and the reverse.
#include "ops/reduce.h"
#include "tensor/indexing_kernels.h"

static reel_status cumsum_forward(Call *call) {
    Cumsum *cumsum = call->attributes;
    const Array *x = &call->operands[0].array;
    Layout layout;
    Lanes lanes;
    TRY(resolve_axis(cumsum->axis, &x->shape, &cumsum->axis));
    TRY(call_lanes(call, 0, 1U << cumsum->axis, &layout, &lanes));
    TRY(call_output(call, &x->shape, layout));
    if (array_count(x) == 0) return REEL_OK;
    return call->context->backend->indexing->cumsum(call->context, &lanes, call->dtype,
                                                    cumsum->backwards, array_buffer(&call->output),
                                                    array_buffer(x));
}

static reel_status cumsum_backward(Backward *pass);

static const Operation running_sum = {.name = "cumsum",
                                      .operands = {{"the input", OPERAND_FLOAT}},
                                      .precision = PRECISION_FULL,
                                      .attribute_bytes = sizeof(Cumsum),
                                      .forward = cumsum_forward,
                                      .backward = cumsum_backward};

static reel_status cumsum_backward(Backward *pass) {
    Cumsum cumsum = *(const Cumsum *)pass->attributes;
    cumsum.backwards = !cumsum.backwards;
    pass->operands[0].gradient = RUN(pass->tape, &running_sum, &cumsum, pass->gradient);
    return REEL_OK;
}

reel_tensor reel_cumsum(reel_tape tape, reel_tensor x, int axis) {
    return RUN(tape, &running_sum, &(Cumsum){axis}, x);
}
