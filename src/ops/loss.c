// The losses whose target has the prediction's shape.
#include "ops/loss.h"

#include "autograd/operation.h"
#include "ops/arithmetic.h"

#include <reel/create.h>
#include <reel/reduce.h>
#include <reel/shape.h>

reel_status check_reduction(reel_reduction reduction) {
    if ((size_t)reduction <= REEL_REDUCE_NONE) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "%d is not a reduction", (int)reduction);
}

reel_status check_logits(const reel_shape *shape) {
    if (shape->rank >= 2 && shape->size[1] > 0) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the logits must be [batch, classes, ...], not %s",
                SHAPE_TEXT(shape));
}

// By doubling, since a captured step can take nothing from the host.
reel_tensor count_up(reel_tape tape, int64_t end, reel_device device) {
    reel_tensor numbers = reel_full(tape, REEL_SHAPE(1), 0, REEL_FLOAT64, device);
    for (int64_t count = 1; count < end; count *= 2) {
        const reel_tensor halves[] = {numbers, reel_add_scalar(tape, numbers, (double)count)};
        numbers = reel_concat(tape, halves, 2, 0);
    }
    return reel_cast(tape, reel_slice(tape, numbers, 0, 0, end, 1), REEL_INT64);
}

typedef struct {
    // The losses before their reduction; or none, with an error.
    reel_tensor (*each)(reel_tape tape, const Operand *prediction, reel_tensor target);
    const reel_loss_config *config;
} Loss;

static reel_status check_loss(const Call *call, const reel_loss_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_reduction(config->reduction));
    const reel_shape *prediction = &call->operands[0].array.shape;
    const reel_shape *target = &call->operands[1].array.shape;
    if (shape_equal(prediction, target)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "the prediction is %s, but the target is %s, and losses do not broadcast",
                SHAPE_TEXT(prediction), SHAPE_TEXT(target));
}

static reel_tensor compose_loss(reel_tape tape, const Call *call) {
    const Loss *loss = call->attributes;
    const reel_loss_config config = loss->config ? *loss->config : (reel_loss_config){0};
    if (check_loss(call, &config)) return REEL_NONE;
    const reel_tensor each = loss->each(tape, &call->operands[0], call->operands[1].handle);
    if (!each.id || config.reduction == REEL_REDUCE_NONE) return each;
    return (config.reduction == REEL_REDUCE_SUM ? reel_sum : reel_mean)(tape, each, REEL_ALL_AXES,
                                                                        false);
}

static const Operation pairwise = {
    .name = "loss",
    .operands = {{"the prediction", OPERAND_FLOAT}, {"the target", OPERAND_FLOAT}},
    .precision = PRECISION_FULL,
    .compose = compose_loss};

static reel_tensor squared_error(reel_tape tape, const Operand *prediction, reel_tensor target) {
    return reel_square(tape, reel_sub(tape, prediction->handle, target));
}

reel_tensor reel_mse(reel_tape tape, reel_tensor prediction, reel_tensor target,
                     const reel_loss_config *config) {
    return RUN(tape, &pairwise, (&(Loss){squared_error, config}), prediction, target);
}

// Both terms are positive, so nothing cancels however sure the prediction is.
static reel_tensor binary_entropy(reel_tape tape, const Operand *logits, reel_tensor target) {
    const reel_tensor if_yes = reel_softplus(tape, reel_neg(tape, logits->handle));
    const reel_tensor if_no = reel_softplus(tape, logits->handle);
    const reel_tensor for_yes = weigh(tape, target, if_yes);
    return reel_add(tape, for_yes, weigh(tape, reel_scalar_sub(tape, 1, target), if_no));
}

reel_tensor reel_bce_with_logits(reel_tape tape, reel_tensor logits, reel_tensor target,
                                 const reel_loss_config *config) {
    return RUN(tape, &pairwise, (&(Loss){binary_entropy, config}), logits, target);
}

static reel_tensor soft_entropy(reel_tape tape, const Operand *logits, reel_tensor target) {
    if (check_logits(&logits->array.shape)) return REEL_NONE;
    const reel_tensor terms = weigh(tape, target, reel_log_softmax(tape, logits->handle, 1));
    return reel_neg(tape, reel_sum(tape, terms, REEL_AXES(1), false));
}

reel_tensor reel_soft_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor target,
                                    const reel_loss_config *config) {
    return RUN(tape, &pairwise, (&(Loss){soft_entropy, config}), logits, target);
}
