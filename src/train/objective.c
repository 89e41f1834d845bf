#include "train/objective.h"

#include "tensor/types.h"

#include <math.h>
#include <reel/distributed.h>
#include <reel/reel.h>

enum { LOSS, SAMPLES, HITS, LABELS, SUMS };

static bool is_integer(reel_tensor tensor) {
    const reel_dtype dtype = reel_tensor_dtype(tensor);
    return dtype == REEL_INT64 || dtype == REEL_UINT8;
}

bool are_labels_of(reel_tensor scores, reel_tensor targets) {
    const reel_shape shape = reel_tensor_shape(scores), labels = reel_tensor_shape(targets);
    if (!is_integer(targets) || shape.rank < 2 || labels.rank != shape.rank - 1) return false;
    for (int axis = 0; axis < labels.rank; axis++) {
        if (labels.size[axis] != shape.size[axis + (axis > 0)]) return false;
    }
    return true;
}

// Cross-entropy would take a regression's targets without complaint, and learn nonsense.
static reel_status check_default_loss(reel_tape tape, reel_tensor target) {
    if (is_integer(target)) return REEL_OK;
    const reel_shape shape = reel_tensor_shape(target);
    double worst = INFINITY;
    if (shape.rank >= 2 && shape.size[1] > 1 && shape_count(&shape)) {
        const reel_tensor sums =
            reel_sum(tape, reel_cast(tape, target, REEL_FLOAT64), REEL_AXES(1), false);
        const reel_tensor gaps = reel_abs(tape, reel_sub_scalar(tape, sums, 1));
        TRY(reel_item(reel_max(tape, gaps, REEL_ALL_AXES, false), &worst));
    }
    if (worst < 0.01) return REEL_OK;
    return fail(
        REEL_ERROR_ARGUMENT,
        "the targets, %s %s, are neither integer labels nor probabilities, so cross-entropy "
        "does not suit them: set the config's `loss`",
        reel_dtype_name(reel_tensor_dtype(target)), SHAPE_TEXT(&shape));
}

reel_status objective_next_batch(Objective *objective, reel_loader loader, reel_tape tape,
                                 reel_batch *batch) {
    if (!reel_loader_next(loader, tape, batch))
        return fail(REEL_ERROR_STATE, "something else has moved the loader on");
    TRY(reel_check(batch->input));
    if (reel_is_none(batch->target) && !objective->loss)
        return fail(REEL_ERROR_ARGUMENT, "the data set has no targets: set the config's `loss`");
    if (reel_is_none(batch->target)) batch->target = batch->input;
    if (objective->loss || objective->checked || batch->size == 0) return REEL_OK;
    TRY(check_default_loss(tape, batch->target));
    objective->checked = true;
    return REEL_OK;
}

static reel_tensor cross_entropy(reel_tape tape, reel_tensor output, reel_tensor target) {
    if (!is_integer(target)) return reel_soft_cross_entropy(tape, output, target, NULL);
    return reel_cross_entropy(tape, output, reel_cast(tape, target, REEL_INT64), NULL);
}

static reel_tensor count_true(reel_tape tape, reel_tensor flags) {
    const reel_tensor ones = reel_flatten(tape, reel_cast(tape, flags, REEL_FLOAT64), 0);
    return reel_sum(tape, ones, REEL_ALL_AXES, true);
}

static reel_tensor sums_of(reel_tape tape, const Outcome *outcome, reel_tensor target) {
    const reel_tensor mean = reel_reshape(
        tape, reel_cast(tape, reel_detach(tape, outcome->loss), REEL_FLOAT64), REEL_SHAPE(1));
    const double samples = (double)reel_tensor_size(target, 0);
    reel_tensor sums[SUMS] = {[SAMPLES] = reel_full_like(tape, mean, samples)};
    // A rank's share may be empty, and its mean is then NaN.
    sums[LOSS] = samples > 0 ? reel_mul_scalar(tape, mean, samples) : sums[SAMPLES];
    if (are_labels_of(outcome->output, target)) {
        const reel_tensor labels = reel_cast(tape, target, REEL_INT64);
        const reel_tensor guesses = reel_argmax(tape, outcome->output, 1, false);
        const double classes = (double)reel_tensor_size(outcome->output, 1);
        sums[HITS] = count_true(tape, reel_compare(tape, guesses, REEL_EQUAL, labels));
        sums[LABELS] =
            reel_sub(tape, count_true(tape, reel_compare_scalar(tape, labels, REEL_LESS, classes)),
                     count_true(tape, reel_compare_scalar(tape, labels, REEL_LESS, 0)));
    } else {
        sums[HITS] = sums[LABELS] = reel_full_like(tape, mean, 0);
    }
    return reel_concat(tape, sums, SUMS, 0);
}

reel_status objective_run(const Objective *objective, reel_tape tape, reel_tensor input,
                          reel_tensor target, Outcome *outcome) {
    outcome->output = reel_forward(tape, objective->model, input);
    TRY(reel_check(outcome->output));
    outcome->loss = objective->loss
                        ? objective->loss(tape, outcome->output, target, objective->user)
                        : cross_entropy(tape, outcome->output, target);
    if (reel_is_none(outcome->loss)) return fail(REEL_ERROR_HANDLE, "the loss function gave none");
    const reel_shape shape = reel_tensor_shape(outcome->loss);
    TRY(check_rank(&shape));
    if (shape_count(&shape) != 1)
        return fail(REEL_ERROR_SHAPE, "the loss is %s, but must be one number: the batch's mean",
                    SHAPE_TEXT(&shape));
    outcome->sums = sums_of(tape, outcome, target);
    return reel_check(outcome->sums);
}

reel_tensor tally_new(void) {
    return reel_tensor_new(REEL_SHAPE(SUMS), REEL_FLOAT64, REEL_CPU);
}

reel_status tally_add(reel_tensor *tally, reel_tape tape, reel_tensor sums) {
    sums = reel_sum_over_ranks(tape, sums);
    TRY(reel_check(sums));
    const reel_tensor total =
        reel_keep(reel_add(tape, reel_to(tape, *tally, reel_tensor_device(sums)), sums));
    TRY(reel_check(total));
    reel_tensor_free(*tally);
    *tally = total;
    return REEL_OK;
}

reel_status tally_read(reel_tensor tally, reel_score *score) {
    double sums[SUMS];
    TRY(reel_read(tally, sums, sizeof sums));
    *score = (reel_score){sums[SAMPLES] > 0 ? sums[LOSS] / sums[SAMPLES] : NAN,
                          sums[LABELS] > 0 ? sums[HITS] / sums[LABELS] : NAN};
    return REEL_OK;
}
