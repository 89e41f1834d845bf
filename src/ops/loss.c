// What the losses share, and those for regression and for distributions.
#include "ops/loss.h"

#include "ops/arithmetic.h"
#include "ops/reduce.h"

#include <float.h>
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

reel_status check_loss_parameter(const char *name, double value) {
    if (value >= 0 && value < INFINITY) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "`%s` must be finite and not negative, but is %g", name,
                value);
}

typedef struct {
    const IndexNames *names;
    int64_t limit;
} Requirement;

static reel_status require_forward(Call *call) {
    const Requirement *requirement = call->attributes;
    TRY(call_check_indices(call, 0, requirement->names, requirement->limit));
    return call_view(call, &call->operands[0].array);
}

reel_tensor require_below(reel_tape tape, reel_tensor values, int64_t limit,
                          const IndexNames *names) {
    static const Operation require = {
        .name = "require", .operands = {{"the input", OPERAND_INT64}}, .forward = require_forward};
    return RUN(tape, &require, (&(Requirement){names, limit}), values);
}

reel_tensor require_none(reel_tape tape, reel_tensor flags, const IndexNames *names) {
    return require_below(tape, reel_cast(tape, flags, REEL_INT64), 1, names);
}

reel_tensor reduce_losses(reel_tape tape, reel_tensor each, reel_reduction reduction) {
    if (!each.id || reduction == REEL_REDUCE_NONE) return each;
    return (reduction == REEL_REDUCE_SUM ? reel_sum : reel_mean)(tape, each, REEL_ALL_AXES, false);
}

reel_tensor focal_factor(reel_tape tape, reel_tensor miss, double gamma) {
    const reel_tensor is_zero = reel_compare_scalar(tape, miss, REEL_LESS, FLT_MIN);
    const reel_tensor base = reel_where(tape, is_zero, reel_full_like(tape, miss, 1), miss);
    const reel_tensor power = reel_pow_scalar(tape, base, gamma);
    return reel_where(tape, is_zero, reel_full_like(tape, miss, gamma == 0), power);
}

// ---- A prediction and a target of one shape

static reel_status check_pair(const Call *call, const reel_loss_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_reduction(config->reduction));
    const reel_shape *prediction = &call->operands[LOSS_PREDICTION].array.shape;
    const reel_shape *target = &call->operands[LOSS_TARGET].array.shape;
    if (shape_equal(prediction, target)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "the prediction is %s, but the target is %s, and losses do not broadcast",
                SHAPE_TEXT(prediction), SHAPE_TEXT(target));
}

static reel_tensor compose_pair(reel_tape tape, const Call *call) {
    const PairLoss *loss = call->attributes;
    const reel_loss_config config = loss->config ? *loss->config : (reel_loss_config){0};
    if (check_pair(call, &config)) return REEL_NONE;
    return reduce_losses(tape, loss->each(tape, call->operands, loss), config.reduction);
}

reel_tensor run_pair_loss(reel_tape tape, const char *caller, reel_tensor prediction,
                          reel_tensor target, PairLoss loss) {
    static const Operation operation = {
        .name = "loss",
        .operands = {[LOSS_PREDICTION] = {"the prediction", OPERAND_FLOAT},
                     [LOSS_TARGET] = {"the target", OPERAND_FLOAT},
                     [LOSS_WEIGHT] = {"the weight", OPERAND_FLOAT, true}},
        .precision = PRECISION_FULL,
        .compose = compose_pair};
    return operation_run(tape, caller, &operation, &loss,
                         OPERANDS(prediction, target, loss.weight));
}

// ---- Regression

static reel_tensor difference(reel_tape tape, const Operand *operands) {
    return reel_sub(tape, operands[LOSS_PREDICTION].handle, operands[LOSS_TARGET].handle);
}

static reel_tensor squared_error(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    (void)loss;
    return reel_square(tape, difference(tape, operands));
}

reel_tensor reel_mse(reel_tape tape, reel_tensor prediction, reel_tensor target,
                     const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, prediction, target, (PairLoss){squared_error, config});
}

static reel_tensor absolute_error(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    (void)loss;
    return reel_abs(tape, difference(tape, operands));
}

reel_tensor reel_l1_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                         const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, prediction, target, (PairLoss){absolute_error, config});
}

// With the slope c = clamp(d), both pieces are c * (d - c / 2).
static reel_tensor huber(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const double delta = loss->numbers[0];
    if (!(delta > 0)) {
        reel_fail(REEL_ERROR_ARGUMENT, "`delta` must be positive, but is %g", delta);
        return REEL_NONE;
    }
    const reel_tensor d = difference(tape, operands), slope = reel_clamp(tape, d, -delta, delta);
    return reel_mul(tape, slope, reel_sub(tape, d, reel_mul_scalar(tape, slope, 0.5)));
}

reel_tensor reel_huber_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                            double delta, const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, prediction, target, (PairLoss){huber, config, {delta}});
}

// log(x) where `wanted` holds, and elsewhere zero with a gradient of zero.
static reel_tensor log_where(reel_tape tape, reel_tensor wanted, reel_tensor x) {
    return reel_log(tape, reel_where(tape, wanted, x, reel_full_like(tape, x, 1)));
}

// (n + 1/2) * log(n) - n + log(2 pi) / 2
static reel_tensor stirling(reel_tape tape, reel_tensor n) {
    const reel_tensor large = reel_compare_scalar(tape, n, REEL_GREATER, 1);
    const reel_tensor logarithm = log_where(tape, large, n);
    reel_tensor sum = reel_mul(tape, reel_add_scalar(tape, n, 0.5), logarithm);
    sum = reel_add_scalar(tape, reel_sub(tape, sum, n), log(2 * M_PI) / 2);
    return reel_where(tape, large, sum, reel_full_like(tape, n, 0));
}

static reel_tensor poisson(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const reel_poisson_config *config = loss->options;
    if (CHECK_RESERVED(config) || check_loss_parameter("eps", config->eps)) return REEL_NONE;
    const reel_tensor x = operands[LOSS_PREDICTION].handle, count = operands[LOSS_TARGET].handle;
    const double eps = config->eps == 0 ? 1e-8 : config->eps;
    const reel_tensor rate = config->rates ? x : reel_exp(tape, x);
    const reel_tensor log_rate = config->rates ? reel_log(tape, reel_add_scalar(tape, x, eps)) : x;
    const reel_tensor each = reel_sub(tape, rate, weigh(tape, count, log_rate));
    return config->full ? reel_add(tape, each, stirling(tape, count)) : each;
}

reel_tensor reel_poisson_loss(reel_tape tape, reel_tensor prediction, reel_tensor target,
                              const reel_poisson_config *config) {
    const reel_poisson_config options = config ? *config : (reel_poisson_config){0};
    return run_pair_loss(
        tape, __func__, prediction, target,
        (PairLoss){poisson, &(reel_loss_config){options.reduction}, .options = &options});
}

// ---- Distributions

static reel_tensor soft_entropy(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    (void)loss;
    const Operand *logits = &operands[LOSS_PREDICTION];
    if (check_logits(&logits->array.shape)) return REEL_NONE;
    const reel_tensor terms =
        weigh(tape, operands[LOSS_TARGET].handle, reel_log_softmax(tape, logits->handle, 1));
    return reel_neg(tape, reel_sum(tape, terms, REEL_AXES(1), false));
}

reel_tensor reel_soft_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor target,
                                    const reel_loss_config *config) {
    return run_pair_loss(tape, __func__, logits, target, (PairLoss){soft_entropy, config});
}

static reel_tensor divergence(reel_tape tape, const Operand *operands, const PairLoss *loss) {
    const reel_kl_config *config = loss->options;
    const Operand *target = &operands[LOSS_TARGET];
    if (CHECK_RESERVED(config)) return REEL_NONE;
    if (config->batch_mean && config->reduction != REEL_REDUCE_MEAN) {
        reel_fail(REEL_ERROR_ARGUMENT, "`batch_mean` needs the reduction REEL_REDUCE_MEAN");
        return REEL_NONE;
    }
    reel_tensor p = target->handle, log_p = target->handle;
    if (config->log_target)
        p = reel_exp(tape, log_p);
    else
        log_p = log_where(tape, reel_compare_scalar(tape, p, REEL_NOT_EQUAL, 0), p);
    const reel_tensor terms =
        weigh(tape, p, reel_sub(tape, log_p, operands[LOSS_PREDICTION].handle));
    if (!config->batch_mean || target->array.shape.rank < 2) return terms;
    return reel_sum(tape, terms, axes_except(target->array.shape.rank, 0), false);
}

reel_tensor reel_kl_div(reel_tape tape, reel_tensor log_probabilities, reel_tensor target,
                        const reel_kl_config *config) {
    const reel_kl_config options = config ? *config : (reel_kl_config){0};
    return run_pair_loss(
        tape, __func__, log_probabilities, target,
        (PairLoss){divergence, &(reel_loss_config){options.reduction}, .options = &options});
}
