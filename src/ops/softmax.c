#include "ops/softmax.h"

#include "ops/reduce.h"
#include "tensor/transfer.h"

static reel_status softmax_forward(Call *call) {
    Softmax *softmax = call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(resolve_axis(softmax->axis, &x->shape, &softmax->axis));
    TRY(call_lanes(call, 0, 1U << softmax->axis, &softmax->layout, &softmax->lanes));
    call->keep_output = true;
    TRY(call_output(call, &x->shape, softmax->layout));
    if (array_count(x) == 0) return REEL_OK;
    return call->context->backend->softmax(call->context, &softmax->lanes, call->dtype,
                                           softmax->logarithm, array_buffer(&call->output),
                                           array_buffer(x));
}

static reel_tensor fused_gradient(Backward *pass, const Softmax *softmax) {
    Context *context = pass->context;
    const Array *y = backward_array(pass->output);
    Array g, out = {0};
    reel_status status =
        array_densify(context, backward_array(pass->gradient), y->dtype, softmax->layout, &g);
    if (!status) status = array_new(context, &y->shape, y->dtype, softmax->layout, &out);
    if (!status && array_count(y))
        status = context->backend->softmax_gradient(context, &softmax->lanes, y->dtype,
                                                    softmax->logarithm, array_buffer(&out),
                                                    array_buffer(&g), array_buffer(y));
    array_release(&g);
    return backward_result(pass, status, &out);
}

static reel_status softmax_backward(Backward *pass) {
    const Softmax *softmax = pass->attributes;
    const reel_tape tape = pass->tape;
    const reel_axes axis = REEL_AXES(softmax->axis);
    const reel_tensor g = pass->gradient, y = pass->output;
    reel_tensor *gradient = &pass->operands[0].gradient;
    if (!pass->recorded) {
        *gradient = fused_gradient(pass, softmax);
    } else if (softmax->logarithm) {
        const reel_tensor total = reel_sum(tape, g, axis, true);
        *gradient = reel_sub(tape, g, reel_mul(tape, reel_exp(tape, y), total));
    } else {
        const reel_tensor total = reel_sum(tape, reel_mul(tape, g, y), axis, true);
        *gradient = reel_mul(tape, y, reel_sub(tape, g, total));
    }
    return REEL_OK;
}

static const Operation along_axis = {.name = "softmax",
                                     .operands = {{"the input", OPERAND_FLOAT}},
                                     .precision = PRECISION_FULL,
                                     .attribute_bytes = sizeof(Softmax),
                                     .forward = softmax_forward,
                                     .backward = softmax_backward};

reel_tensor reel_softmax(reel_tape tape, reel_tensor x, int axis) {
    return RUN(tape, &along_axis, &(Softmax){axis}, x);
}

reel_tensor reel_log_softmax(reel_tape tape, reel_tensor x, int axis) {
    return RUN(tape, &along_axis, (&(Softmax){axis, .logarithm = true}), x);
}
