// The losses that pick each label's log-probability.
#include "ops/arithmetic.h"
#include "ops/channels.h"
#include "ops/loss.h"
#include "ops/reduce.h"

#include <reel/activation.h>
#include <reel/create.h>
#include <reel/index.h>
#include <reel/shape.h>

enum { PREDICTION, LABELS, CLASS_WEIGHT };

typedef struct {
    reel_cross_entropy_config config;
    bool focal;
    double gamma;
} LabelLoss;

static reel_status check_operands(const Operand *operands, const LabelLoss *loss) {
    const reel_shape *shape = &operands[PREDICTION].array.shape;
    TRY(check_labelled(&loss->config, shape, &operands[LABELS].array.shape));
    TRY(check_per_channel(&operands[CLASS_WEIGHT].array, "the class weight", shape->size[1]));
    if (loss->config.label_smoothing != 0)
        return fail(REEL_ERROR_ARGUMENT, "label_smoothing is for reel_cross_entropy alone");
    return check_loss_parameter("gamma", loss->gamma);
}

// Not reel_compare_scalar(), whose double cannot hold every int64.
static reel_status counts_forward(Call *call) {
    const Array *labels = &call->operands[0].array;
    TRY(array_new(call->context, &labels->shape, REEL_BOOL, layout_row_major(), &call->output));
    if (array_count(labels) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(&call->output, labels, NULL);
    const Pair pair = {array_buffer(labels), .scalar.integer = *(const int64_t *)call->attributes};
    return call->context->backend->compare(call->context, &loop, REEL_INT64, REEL_NOT_EQUAL,
                                           array_buffer(&call->output), &pair);
}

static reel_tensor differs_from(reel_tape tape, reel_tensor labels, int64_t ignored) {
    static const Operation counts = {.name = "counted labels",
                                     .operands = {{"the target", OPERAND_INT64}},
                                     .forward = counts_forward};
    return RUN(tape, &counts, &ignored, labels);
}

static reel_tensor compose_loss(reel_tape tape, const Call *call) {
    static const IndexNames names[] = {{"nll_loss", "label", "classes"},
                                       {"focal_loss", "label", "classes"}};
    const LabelLoss *loss = call->attributes;
    const Operand *operands = call->operands;
    if (check_operands(operands, loss)) return REEL_NONE;
    const Array *given = &operands[PREDICTION].array;
    const reel_shape shape = operands[LABELS].array.shape;
    const reel_dtype wide = dtype_wide(given->dtype);
    const reel_device device = array_device(given);

    // An ignored label becomes class 0 with a weight of zero.
    reel_tensor labels = operands[LABELS].handle, weights = reel_full(tape, shape, 1, wide, device);
    if (loss->config.ignore) {
        const reel_tensor counts = differs_from(tape, labels, loss->config.ignore_index);
        labels = reel_where(tape, counts, labels, reel_full_like(tape, labels, 0));
        weights = reel_cast(tape, counts, wide);
    }
    labels = require_below(tape, labels, given->shape.size[1], &names[loss->focal]);
    if (operands[CLASS_WEIGHT].handle.id) {
        const reel_tensor table = reel_detach(tape, operands[CLASS_WEIGHT].handle);
        weights = weigh(tape, weights, reel_index_select(tape, table, 0, labels));
    }

    reel_tensor x = operands[PREDICTION].handle;
    if (loss->focal) x = reel_log_softmax(tape, reel_cast(tape, x, wide), 1);
    reel_shape picks = given->shape;
    picks.size[1] = 1;
    x = reel_gather(tape, x, 1, reel_reshape(tape, labels, picks));
    x = reel_cast(tape, reel_reshape(tape, x, shape), wide);
    if (loss->focal) {
        // An infinity at a label that does not count must not reach the gradient.
        x = reel_where(tape, reel_compare_scalar(tape, weights, REEL_NOT_EQUAL, 0), x,
                       reel_full_like(tape, x, 0));
        x = reel_mul(tape, x, focal_factor(tape, reel_neg(tape, reel_expm1(tape, x)), loss->gamma));
    }
    x = weigh(tape, weights, reel_neg(tape, x));
    if (loss->config.reduction != REEL_REDUCE_NONE) x = reel_sum(tape, x, REEL_ALL_AXES, false);
    if (loss->config.reduction == REEL_REDUCE_MEAN)
        x = reel_div(tape, x, reel_sum(tape, weights, REEL_ALL_AXES, false));
    return reel_cast(tape, x, given->dtype);
}

static const Operation by_label = {
    .name = "label loss",
    .operands = {[PREDICTION] = {"the prediction", OPERAND_FLOAT},
                 [LABELS] = {"the target", OPERAND_INT64},
                 [CLASS_WEIGHT] = {"the class weight", OPERAND_WIDE, true}},
    .precision = PRECISION_FULL,
    .compose = compose_loss};

reel_tensor reel_nll_loss(reel_tape tape, reel_tensor log_probabilities, reel_tensor labels,
                          const reel_cross_entropy_config *config) {
    LabelLoss loss = {config ? *config : (reel_cross_entropy_config){0}};
    return RUN(tape, &by_label, &loss, log_probabilities, labels, loss.config.class_weight);
}

reel_tensor reel_focal_loss(reel_tape tape, reel_tensor logits, reel_tensor labels, double gamma,
                            const reel_cross_entropy_config *config) {
    LabelLoss loss = {config ? *config : (reel_cross_entropy_config){0}, true, gamma};
    return RUN(tape, &by_label, &loss, logits, labels, loss.config.class_weight);
}
