// Cross-entropy against labels, with the softmax fused in.
#include "autograd/operation.h"
#include "ops/arithmetic.h"
#include "ops/channels.h"
#include "ops/loss.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/reduce.h>
#include <reel/shape.h>
#include <reel/tensor.h>

enum { LOGITS, LABELS, CLASS_WEIGHT };

static reel_status check_config(const reel_cross_entropy_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_reduction(config->reduction));
    if (config->ignore_index && !config->ignore)
        return fail(REEL_ERROR_ARGUMENT, "ignore_index is %" PRId64 ", so set `ignore` too",
                    config->ignore_index);
    if (config->label_smoothing >= 0 && config->label_smoothing <= 1) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "label_smoothing must be from 0 to 1, not %g",
                config->label_smoothing);
}

reel_status check_labelled(const reel_cross_entropy_config *config, const reel_shape *logits,
                           const reel_shape *labels) {
    TRY(check_config(config));
    TRY(check_logits(logits));
    reel_shape expected = REEL_SHAPE(logits->size[0]);
    for (int axis = 2; axis < logits->rank; axis++)
        expected.size[expected.rank++] = logits->size[axis];
    if (shape_equal(labels, &expected)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the logits %s take labels %s, not %s", SHAPE_TEXT(logits),
                SHAPE_TEXT(&expected), SHAPE_TEXT(labels));
}

static CrossEntropyArguments arguments_for(const reel_cross_entropy_config *config,
                                           const Array *logits, const Array *labels,
                                           const Array *class_weight, const Array *loss,
                                           const Array *divisor) {
    return (CrossEntropyArguments){.dtype = logits->dtype,
                                   .rows = array_count(labels),
                                   .classes = logits->shape.size[1],
                                   .reduction = config->reduction,
                                   .ignore = config->ignore,
                                   .ignore_index = config->ignore_index,
                                   .smoothing = config->label_smoothing,
                                   .logits = array_buffer(logits),
                                   .labels = array_buffer(labels),
                                   .class_weight = array_buffer(class_weight),
                                   .loss = array_buffer(loss),
                                   .divisor = array_buffer(divisor)};
}

static reel_status entropy_forward(Call *call) {
    const reel_cross_entropy_config *config = call->attributes;
    Context *context = call->context;
    const Array *logits = &call->operands[LOGITS].array, *labels = &call->operands[LABELS].array;
    const Array *weight = &call->operands[CLASS_WEIGHT].array;
    Array *divisor = &call->extras[0];
    TRY(check_labelled(config, &logits->shape, &labels->shape));
    TRY(check_per_channel(weight, "the class weight", logits->shape.size[1]));
    for (size_t i = LOGITS; i <= CLASS_WEIGHT; i++) {
        call->operands[i].keep = true;
        TRY(call_densify(
            call, i, i == LOGITS ? layout_channels_last(logits->shape.rank) : layout_row_major()));
    }
    call->operands[CLASS_WEIGHT].needs_gradient = false;
    call->recording = call->operands[LOGITS].needs_gradient;

    const bool each = config->reduction == REEL_REDUCE_NONE;
    TRY(call_output(call, each ? &labels->shape : &REEL_SCALAR, layout_row_major()));
    TRY(array_new(context, &REEL_SCALAR, dtype_wide(call->dtype), layout_row_major(), divisor));
    if (array_count(labels) == 0)
        return array_fill(context, &call->output,
                          (Scalar){config->reduction == REEL_REDUCE_MEAN ? NAN : 0});
    const CrossEntropyArguments arguments =
        arguments_for(config, logits, labels, weight, &call->output, divisor);
    return context->backend->cross_entropy(context, &arguments);
}

static reel_tensor fused_gradient(Backward *pass) {
    Context *context = pass->context;
    const Array *logits = backward_array(pass->operands[LOGITS].value);
    Array g, out = {0};
    reel_status status = array_densify(context, backward_array(pass->gradient), logits->dtype,
                                       layout_row_major(), &g);
    if (!status)
        status = array_new(context, &logits->shape, logits->dtype,
                           layout_channels_last(logits->shape.rank), &out);
    if (!status && array_count(logits)) {
        const CrossEntropyArguments arguments =
            arguments_for(pass->attributes, logits, backward_array(pass->operands[LABELS].value),
                          backward_array(pass->operands[CLASS_WEIGHT].value), &g,
                          backward_array(pass->extras[0]));
        status = context->backend->cross_entropy_gradient(context, &arguments, array_buffer(&out));
    }
    array_release(&g);
    return backward_result(pass, status, &out);
}

// The target t of tensor/backend.h, over the divisor. Ignored rows are zero even if that is.
static reel_tensor scaled_target(const Backward *pass, const reel_shape *per_row) {
    const reel_cross_entropy_config *config = pass->attributes;
    const reel_tape tape = pass->tape;
    const int64_t classes = pass->operands[LOGITS].shape.size[1];
    const reel_dtype wide = reel_tensor_dtype(pass->extras[0]);
    const reel_tensor labels = reel_reshape(tape, pass->operands[LABELS].value, *per_row);
    const reel_tensor numbers = along_channels(
        tape, reel_arange(tape, 0, (double)classes, 1, REEL_INT64, pass->context->device),
        per_row->rank);
    reel_tensor t = reel_cast(tape, reel_compare(tape, labels, REEL_EQUAL, numbers), wide);
    // Only an ignored label can fail to be a class, or be one and not count.
    reel_tensor counted = reel_sum(tape, t, REEL_AXES(1), true);
    if (config->ignore && config->ignore_index >= 0 && config->ignore_index < classes)
        counted =
            reel_sub(tape, counted,
                     reel_slice(tape, t, 1, config->ignore_index, config->ignore_index + 1, 1));
    t = reel_mul_scalar(tape, t, 1 - config->label_smoothing);
    t = reel_add_scalar(tape, t, config->label_smoothing / (double)classes);
    const reel_tensor weight = pass->operands[CLASS_WEIGHT].value;
    if (weight.id) t = reel_mul(tape, t, along_channels(tape, weight, per_row->rank));
    return weigh(tape, counted, reel_div(tape, t, pass->extras[0]));
}

static reel_status entropy_backward(Backward *pass) {
    BackwardOperand *logits = &pass->operands[LOGITS];
    if (!pass->recorded || shape_count(&logits->shape) == 0) {
        logits->gradient = fused_gradient(pass);
        return REEL_OK;
    }
    const reel_cross_entropy_config *config = pass->attributes;
    const reel_tape tape = pass->tape;
    reel_shape per_row = logits->shape;
    per_row.size[1] = 1;
    const reel_tensor t = scaled_target(pass, &per_row);
    const reel_dtype wide = reel_tensor_dtype(pass->extras[0]);
    const reel_tensor p = reel_softmax(tape, reel_cast(tape, logits->value, wide), 1);
    const reel_tensor expected = reel_mul(tape, p, reel_sum(tape, t, REEL_AXES(1), true));
    const reel_tensor slope = reel_sub(tape, expected, t);
    reel_tensor g = reel_cast(tape, pass->gradient, wide);
    if (config->reduction == REEL_REDUCE_NONE) g = reel_reshape(tape, g, per_row);
    logits->gradient = reel_mul(tape, slope, g);
    return REEL_OK;
}

reel_tensor reel_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor labels,
                               const reel_cross_entropy_config *config) {
    static const Operation operation = {
        .name = "cross_entropy",
        .operands = {[LOGITS] = {"the prediction", OPERAND_FLOAT},
                     [LABELS] = {"the target", OPERAND_INT64},
                     [CLASS_WEIGHT] = {"the class weight", OPERAND_WIDE, true}},
        .precision = PRECISION_FULL,
        .attribute_bytes = sizeof *config,
        .forward = entropy_forward,
        .backward = entropy_backward};
    reel_cross_entropy_config settings = config ? *config : (reel_cross_entropy_config){0};
    return RUN(tape, &operation, &settings, logits, labels, settings.class_weight);
}
