// The losses for two classes.
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/loss.h"
#include "ops/reduce.h"
#include "tensor/transfer.h"

#include <reel/activation.h>
#include <reel/shape.h>

// target * if_yes + (1 - target) * if_no
static reel_tensor blend(reel_tape tape, reel_tensor target, reel_tensor if_yes,
                         reel_tensor if_no) {
    const reel_tensor for_yes = weigh(tape, target, if_yes);
    return reel_add(tape, for_yes, weigh(tape, reel_scalar_sub(tape, 1, target), if_no));
}

// ---- From logits

static reel_status check_positive_weight(const Operand *operands) {
    const reel_shape *weight = &operands[LOSS_WEIGHT].array.shape;
    const reel_shape *target = &operands[LOSS_TARGET].array.shape;
    reel_shape joint;
    if (broadcast_shapes(weight, target, &joint) && shape_equal(&joint, target)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the weight %s does not broadcast to the target %s",
                SHAPE_TEXT(weight), SHAPE_TEXT(target));
}

// Both terms are positive, so nothing cancels however sure the prediction is.
static reel_tensor logit_entropy(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const reel_tensor logits = operands[LOSS_PREDICTION].handle;
    if (loss->weight.id && check_positive_weight(operands)) return REEL_NONE;
    reel_tensor if_yes = reel_softplus(tape, reel_neg(tape, logits));
    if (loss->weight.id) if_yes = weigh(tape, operands[LOSS_WEIGHT].handle, if_yes);
    return blend(tape, operands[LOSS_TARGET].handle, if_yes, reel_softplus(tape, logits));
}

reel_tensor reel_bce_with_logits(reel_tape tape, reel_tensor logits, reel_tensor target,
                                 const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, logits, target, (PairLoss){logit_entropy, config});
}

reel_tensor reel_weighted_bce_with_logits(reel_tape tape, reel_tensor logits, reel_tensor target,
                                          reel_tensor positive_weight,
                                          const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, logits, target,
                         (PairLoss){logit_entropy, config, .weight = positive_weight});
}

static reel_tensor focal(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const double alpha = loss->numbers[0], gamma = loss->numbers[1];
    const reel_tensor logits = operands[LOSS_PREDICTION].handle,
                      target = operands[LOSS_TARGET].handle;
    if (check_loss_parameter("gamma", gamma)) return REEL_NONE;
    if (!(alpha <= 1)) {
        reel_fail(REEL_ERROR_ARGUMENT, "`alpha` must be from 0 to 1, or negative for none, not %g",
                  alpha);
        return REEL_NONE;
    }
    const reel_tensor no = reel_sigmoid(tape, reel_neg(tape, logits));
    const reel_tensor miss = blend(tape, target, no, reel_sigmoid(tape, logits));
    const reel_tensor factor = focal_factor(tape, miss, gamma);
    const reel_tensor each = reel_mul(tape, factor, logit_entropy(tape, operands, loss));
    if (alpha < 0) return each;
    const reel_tensor share = reel_mul_scalar(tape, target, 2 * alpha - 1);
    return reel_mul(tape, each, reel_add_scalar(tape, share, 1 - alpha));
}

reel_tensor reel_binary_focal_loss(reel_tape tape, reel_tensor logits, reel_tensor target,
                                   double alpha, double gamma, const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, logits, target, (PairLoss){focal, config, {alpha, gamma}});
}

// ---- From probabilities

#define LEAST_LOGARITHM (-100)
#define LEAST_VARIANCE 1e-12F

static reel_tensor variance_of(reel_tape tape, reel_tensor p) {
    return reel_mul(tape, p, reel_scalar_sub(tape, 1, p));
}

// x = weight * max(logarithm(x), LEAST_LOGARITHM)
static reel_status weigh_logarithm(Context *context, reel_activation_kind logarithm, const Array *x,
                                   const Array *weight) {
    TRY(array_apply(context, (Activation){logarithm}, x, x));
    TRY(array_combine(context, BINARY_MAX, x, x, NULL, LEAST_LOGARITHM));
    return array_combine(context, BINARY_MUL, x, x, weight, 0);
}

static reel_status write_entropy(Call *call, Array *other) {
    Context *context = call->context;
    const Array *p = &call->operands[LOSS_PREDICTION].array, *out = &call->output;
    const Array *target = &call->operands[LOSS_TARGET].array;
    TRY(call_output(call, &p->shape, layout_of(p)));
    TRY(array_new(context, &p->shape, call->dtype, layout_of(p), other));
    TRY(array_combine(context, BINARY_SUB, other, target, NULL, 1));
    TRY(array_apply(context, (Activation){REEL_NEG}, out, p));
    TRY(weigh_logarithm(context, REEL_LOG1P, out, other));
    TRY(array_copy(context, other, p));
    TRY(weigh_logarithm(context, REEL_LOG, other, target));
    return array_combine(context, BINARY_SUB, out, out, other, 0);
}

static reel_status entropy_forward(Call *call) {
    call->operands[LOSS_PREDICTION].keep = call->operands[LOSS_TARGET].keep = true;
    Array other = {0};
    const reel_status status = write_entropy(call, &other);
    array_release(&other);
    return status;
}

static reel_tensor bounded(reel_tape tape, reel_tensor logarithm) {
    return reel_clamp(tape, logarithm, LEAST_LOGARITHM, INFINITY);
}

// The derivative of the bounded logarithms would be zero just where a prediction is most wrong.
static reel_status entropy_backward(Backward *pass) {
    const reel_tape tape = pass->tape;
    BackwardOperand *p = &pass->operands[LOSS_PREDICTION], *target = &pass->operands[LOSS_TARGET];
    if (p->needed) {
        const reel_tensor divisor =
            reel_clamp(tape, variance_of(tape, p->value), LEAST_VARIANCE, INFINITY);
        const reel_tensor slope = reel_div(tape, reel_sub(tape, p->value, target->value), divisor);
        p->gradient = reel_mul(tape, pass->gradient, slope);
    }
    if (target->needed) {
        const reel_tensor log_no = bounded(tape, reel_log1p(tape, reel_neg(tape, p->value)));
        const reel_tensor slope = reel_sub(tape, log_no, bounded(tape, reel_log(tape, p->value)));
        target->gradient = reel_mul(tape, pass->gradient, slope);
    }
    return REEL_OK;
}

// A 16-bit float cannot hold the least variance or its inverse.
static reel_tensor probability_entropy(reel_tape tape, const Operand *operands,
                                       const PairLoss *loss) {
    (void)loss;
    static const IndexNames names = {
        "bce", "the prediction",
        .fault = "is not from 0 to 1: for logits, use reel_bce_with_logits"};
    static const Operation entropy = {
        .name = "bce",
        .operands = {{"the prediction", OPERAND_FLOAT}, {"the target", OPERAND_FLOAT}},
        .forward = entropy_forward,
        .backward = entropy_backward};
    const reel_dtype dtype = operands[LOSS_PREDICTION].array.dtype;
    const reel_tensor p = reel_cast(tape, operands[LOSS_PREDICTION].handle, dtype_wide(dtype));
    const reel_tensor target = reel_cast(tape, operands[LOSS_TARGET].handle, dtype_wide(dtype));
    const reel_tensor variance = variance_of(tape, reel_detach(tape, p));
    const reel_tensor checked =
        require_none(tape, reel_compare_scalar(tape, variance, REEL_LESS, 0), &names);
    return id_is_failed(checked.id) ? checked
                                    : reel_cast(tape, RUN(tape, &entropy, NULL, p, target), dtype);
}

reel_tensor reel_bce(reel_tape tape, reel_tensor probabilities, reel_tensor target,
                     const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, probabilities, target,
                         (PairLoss){probability_entropy, config});
}

static reel_tensor dice(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const Array *given = &operands[LOSS_PREDICTION].array;
    const reel_tensor p = operands[LOSS_PREDICTION].handle, target = operands[LOSS_TARGET].handle;
    const double smooth = loss->numbers[0];
    if (check_loss_parameter("smooth", smooth)) return REEL_NONE;
    if (given->shape.rank < 2) {
        reel_fail(REEL_ERROR_SHAPE,
                  "the prediction must be [batch, ...] with two axes or more, not %s",
                  SHAPE_TEXT(&given->shape));
        return REEL_NONE;
    }
    // As one fraction, so that nothing cancels when the two nearly agree.
    const reel_axes axes = axes_except(given->shape.rank, 0);
    const reel_tensor apart = sum_wide(tape, reel_square(tape, reel_sub(tape, p, target)), axes);
    const reel_tensor shared = sum_wide(tape, reel_mul(tape, p, target), axes);
    const reel_tensor rest = reel_add_scalar(tape, reel_mul_scalar(tape, shared, 2), smooth);
    return reel_cast(tape, reel_div(tape, apart, reel_add(tape, apart, rest)), given->dtype);
}

reel_tensor reel_dice_loss(reel_tape tape, reel_tensor probabilities, reel_tensor target,
                           double smooth, const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, probabilities, target, (PairLoss){dice, config, {smooth}});
}

// ---- With a margin

static reel_tensor shortfall(reel_tape tape, double margin, reel_tensor x) {
    return reel_relu(tape, reel_scalar_sub(tape, margin, x));
}

static reel_tensor hinge(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    (void)loss;
    return shortfall(
        tape, 1, reel_mul(tape, operands[LOSS_PREDICTION].handle, operands[LOSS_TARGET].handle));
}

reel_tensor reel_hinge_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                            const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, prediction, target, (PairLoss){hinge, config});
}

static reel_tensor squared_hinge(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    return reel_square(tape, hinge(tape, operands, loss));
}

reel_tensor reel_squared_hinge_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                                    const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, prediction, target, (PairLoss){squared_hinge, config});
}

static reel_tensor contrastive(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const reel_tensor distance = operands[LOSS_PREDICTION].handle;
    if (check_loss_parameter("margin", loss->numbers[0])) return REEL_NONE;
    const reel_tensor too_near = reel_square(tape, shortfall(tape, loss->numbers[0], distance));
    return blend(tape, operands[LOSS_TARGET].handle, too_near, reel_square(tape, distance));
}

reel_tensor reel_contrastive_loss(reel_tape tape, reel_tensor distance, reel_tensor target,
                                  double margin, const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, distance, target,
                         (PairLoss){contrastive, config, {margin}});
}
