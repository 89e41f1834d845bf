// The values of ordinary inputs are in tests/cases/losses.h5.
#include "ops/cases.h"
#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

#define LABELS(on, shape, ...) TYPED(on, REEL_INT64, shape, __VA_ARGS__)

static const reel_loss_config each = {REEL_REDUCE_NONE};

// ---- Derivatives, layouts and dtypes

static reel_tensor pair(reel_tape on, const reel_tensor *in, int variant) {
    const reel_loss_config config = {(reel_reduction)(variant % 3)};
    const reel_tensor p = reel_sigmoid(on, in[0]), target = reel_sigmoid(on, in[1]);
    switch (variant) {
    case 0: return reel_l1_loss(on, in[0], reel_add_scalar(on, in[1], 1. / 64), &config);
    case 1: return reel_huber_loss(on, in[0], in[1], 0.7, &config);
    case 2: return reel_bce(on, p, target, &config);
    case 3: return reel_binary_focal_loss(on, in[0], target, 0.25, 1.5, &config);
    case 4: return reel_hinge_loss(on, in[0], in[1], &config);
    case 5: return reel_squared_hinge_loss(on, in[0], in[1], &config);
    case 6: return reel_contrastive_loss(on, p, target, 0.6, &config);
    case 7: return reel_dice_loss(on, p, target, 1, &config);
    case 8: return reel_kl_div(on, in[0], target, &(reel_kl_config){.batch_mean = true});
    case 9: return reel_kl_div(on, in[0], in[1], &(reel_kl_config){.log_target = true});
    case 10:
        return reel_poisson_loss(on, p, in[1], &(reel_poisson_config){.rates = true, .full = true});
    case 11: return reel_poisson_loss(on, in[0], target, NULL);
    default: return reel_weighted_bce_with_logits(on, in[0], target, reel_exp(on, in[2]), &config);
    }
}

static reel_tensor labelled(reel_tape on, const reel_tensor *in, int variant) {
    const reel_cross_entropy_config config = {
        (reel_reduction)(variant % 3), true, -100,
        .class_weight = TYPED(on, reel_tensor_dtype(in[0]), REEL_SHAPE(3), 1, 0.5, 2)};
    const reel_tensor labels = LABELS(on, REEL_SHAPE(2, 2), 2, -100, 0, 1);
    return variant < 2 ? reel_nll_loss(on, in[0], labels, &config)
                       : reel_focal_loss(on, in[0], labels, 2, &config);
}

// The gradient is the true one even though the input is not normalised.
static reel_tensor ctc(reel_tape on, const reel_tensor *in, int variant) {
    reel_ctc_config config = {(reel_reduction)variant, .blank = 2};
    if (variant) {
        config.input_lengths = LABELS(on, REEL_SHAPE(2), 4, 5);
        config.label_lengths = LABELS(on, REEL_SHAPE(2), 1, 3);
    }
    return reel_ctc_loss(on, in[0], LABELS(on, REEL_SHAPE(2, 3), 0, 1, 0, 3, 3, 1), &config);
}

#define PAIR(variant) ROW(pair, variant, 2, S(2, 3), S(2, 3))

static const OperationCase cases[] = {
    PAIR(0),
    PAIR(1),
    PAIR(2),
    PAIR(3),
    PAIR(4),
    PAIR(5),
    PAIR(6),
    PAIR(7),
    PAIR(8),
    PAIR(9),
    PAIR(10),
    PAIR(11),
    ROW(pair, 12, 3, S(2, 3), S(2, 3), S(3)),
    ROW(labelled, 0, 1, S(2, 3, 2)),
    ROW(labelled, 2, 1, S(2, 3, 2)),
    {"ctc", ctc, 0, 1, {S(2, 5, 4)}, true},
    {"ctc", ctc, 2, 1, {S(2, 5, 4)}, true},
};

// ---- Extreme inputs

static reel_tensor gradient_of(reel_tensor loss, reel_tensor x) {
    ASSERT_OK(reel_set_gradient(tape, x, REEL_NONE));
    ASSERT_OK(reel_backward(tape, total(loss)));
    return reel_gradient(tape, x);
}

START_TEST(sure_predictions_have_finite_gradients) {
    const reel_tensor logits = watched(VALUES(tape, REEL_SHAPE(2, 2), 200, -200, 200, -200));
    const reel_tensor target = VALUES(tape, REEL_SHAPE(2, 2), 1, 0, 0, 1);
    reel_tensor loss = reel_binary_focal_loss(tape, logits, target, -1, 0.5, &each);
    ASSERT_VALUES(loss, REEL_SHAPE(2, 2), 0, 0, 200, 200);
    ASSERT_VALUES(gradient_of(loss, logits), REEL_SHAPE(2, 2), 0, 0, 1, -1);
    loss = reel_focal_loss(tape, logits, LABELS(tape, REEL_SHAPE(2), 0, 1), 0.5, NULL);
    ASSERT_VALUES(loss, REEL_SCALAR, 200);
    ASSERT_VALUES(gradient_of(loss, logits), REEL_SHAPE(2, 2), 0, 0, 0.5, -0.5);
}
END_TEST

START_TEST(what_has_no_weight_may_be_infinite) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(2, 2), -INFINITY, 0, -INFINITY, 0));
    reel_tensor loss = reel_kl_div(tape, x, VALUES(tape, REEL_SHAPE(2, 2), 0, 1, 0, 1), NULL);
    ASSERT_VALUES(loss, REEL_SCALAR, 0);
    ASSERT_VALUES(gradient_of(loss, x), REEL_SHAPE(2, 2), 0, -0.25, 0, -0.25);
    const reel_cross_entropy_config ignoring = {.ignore = true, .ignore_index = -100};
    const reel_tensor labels = LABELS(tape, REEL_SHAPE(2), -100, 1);
    ASSERT_VALUES(gradient_of(reel_nll_loss(tape, x, labels, &ignoring), x), REEL_SHAPE(2, 2), 0, 0,
                  0, -1);
    ASSERT_VALUES(gradient_of(reel_focal_loss(tape, x, labels, 2, &ignoring), x), REEL_SHAPE(2, 2),
                  0, 0, 0, 0);
    loss = reel_nll_loss(tape, x, LABELS(tape, REEL_SHAPE(2), -100, -100), &ignoring);
    ASSERT_VALUES(loss, REEL_SCALAR, NAN);
    ASSERT_VALUES(gradient_of(loss, x), REEL_SHAPE(2, 2), 0, 0, 0, 0);
}
END_TEST

START_TEST(huber_keeps_its_slope_for_any_outlier) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(3), 1e30, -INFINITY, 2));
    const reel_tensor loss = reel_huber_loss(tape, x, reel_full_like(tape, x, 0), 2, &each);
    ASSERT_VALUES(loss, REEL_SHAPE(3), 2e30, INFINITY, 2);
    ASSERT_VALUES(gradient_of(loss, x), REEL_SHAPE(3), 2, -2, 2);
}
END_TEST

START_TEST(nan_in_gives_nan_out) {
    const reel_tensor in[] = {VALUES(tape, REEL_SHAPE(1, 1), NAN), ones(REEL_SHAPE(1, 1)),
                              ones(REEL_SHAPE(1))};
    ck_assert(isnan(value_of(pair(tape, in, _i))));
}
END_TEST

START_TEST(an_empty_batch_sums_to_zero) {
    const reel_tensor x = watched(ones(REEL_SHAPE(0, 3))),
                      steps = watched(ones(REEL_SHAPE(0, 2, 3)));
    const reel_tensor labels = reel_full(tape, REEL_SHAPE(0), 0, REEL_INT64, test_device());
    const reel_loss_config sum = {REEL_REDUCE_SUM};
    const reel_cross_entropy_config by_label = {REEL_REDUCE_SUM, true,
                                                .class_weight = ones(REEL_SHAPE(3))};
    const reel_tensor losses[] = {reel_bce(tape, x, x, &sum), reel_dice_loss(tape, x, x, 1, &sum),
                                  reel_focal_loss(tape, x, labels, 2, &by_label),
                                  reel_ctc_loss(tape, steps,
                                                reel_reshape(tape, labels, REEL_SHAPE(0, 2)),
                                                &(reel_ctc_config){REEL_REDUCE_SUM})};
    for (size_t i = 0; i < REEL_COUNT(losses); i++) {
        ASSERT_VALUES(losses[i], REEL_SCALAR, 0);
        ASSERT_OK(reel_backward(tape, losses[i]));
    }
}
END_TEST

// ---- CTC

// With two equally likely classes, each path of three steps has a probability of 1/8. Six spell
// "a", one "aa", one nothing, and none "aaa".
START_TEST(ctc_counts_paths) {
    const reel_tensor x = watched(reel_mul_scalar(tape, ones(REEL_SHAPE(4, 3, 2)), log(0.5)));
    const reel_tensor labels = LABELS(tape, REEL_SHAPE(4, 3), 1, -1, 99, 1, 1, 0, 7, 7, 7, 1, 1, 1);
    const reel_ctc_config config = {REEL_REDUCE_NONE, _i,
                                    .label_lengths = LABELS(tape, REEL_SHAPE(4), 1, 2, 0, 3)};
    const reel_tensor loss = reel_ctc_loss(tape, x, labels, &config);
    ASSERT_VALUES(loss, REEL_SHAPE(4), log(8. / 6), log(8), log(8), _i ? 0 : INFINITY);
    const double lost = _i ? 0 : NAN;
    ASSERT_VALUES(reel_select(tape, gradient_of(loss, x), 1, 1), REEL_SHAPE(4, 2), -2. / 6, -4. / 6,
                  -1, 0, -1, 0, lost, lost);
}
END_TEST

START_TEST(ctc_takes_no_steps_and_no_labels) {
    const reel_ctc_config config = {REEL_REDUCE_NONE};
    const reel_tensor none = reel_full(tape, REEL_SHAPE(1, 0), 0, REEL_INT64, test_device());
    const reel_tensor no_steps = watched(ones(REEL_SHAPE(1, 0, 2)));
    ASSERT_VALUES(reel_ctc_loss(tape, no_steps, none, &config), REEL_SHAPE(1), 0);
    const reel_tensor loss =
        reel_ctc_loss(tape, no_steps, LABELS(tape, REEL_SHAPE(1, 1), 1), &config);
    ASSERT_VALUES(loss, REEL_SHAPE(1), INFINITY);
    ASSERT_SHAPE(gradient_of(loss, no_steps), REEL_SHAPE(1, 0, 2));
    ASSERT_VALUES(reel_ctc_loss(tape, VALUES(tape, REEL_SHAPE(1, 2, 1), -1, -2), none, NULL),
                  REEL_SCALAR, 3);
}
END_TEST

// More states and more steps than a GPU's block has threads. Each step's posteriors add up to 1.
START_TEST(ctc_does_not_underflow_in_long_sequences) {
    enum { STEPS = 300, LONGEST = 140 };
    const reel_tensor x =
        watched(reel_log_softmax(tape, noise(tape, REEL_SHAPE(1, STEPS, 9), 1), 2));
    const reel_tensor labels =
        reel_random_integers(tape, NULL, REEL_SHAPE(1, LONGEST), 8, test_device());
    const reel_tensor loss =
        reel_ctc_loss(tape, x, labels, &(reel_ctc_config){REEL_REDUCE_SUM, .blank = 8});
    ck_assert(value_of(loss) > 200 && isfinite(value_of(loss)));
    const reel_tensor sums = reel_sum(tape, gradient_of(loss, x), REEL_AXES(2), false);
    ck_assert_double_le(largest_difference(sums, reel_full_like(tape, sums, -1)), 1e-5);
}
END_TEST

// ---- Mistakes

// On a GPU the error comes with the read.
START_TEST(bad_values_are_named) {
    static const char *const messages[] = {
        "ctc_loss: label 3 at position 1 is out of range for 3 classes",
        "ctc_loss: the label at position 1 is the blank",
        "ctc_loss: the input length at position 0 is negative, or more than the number of steps",
        "ctc_loss: the label length at position 0 is negative",
        "nll_loss: label -1 at position 1 is out of range for 4 classes",
        "bce: the prediction at position 2 is not from 0 to 1"};
    const reel_tensor x = ones(REEL_SHAPE(1, 4, 3)), p = VALUES(tape, REEL_SHAPE(3), 0, 1, 1.001);
    const reel_ctc_config config = {.input_lengths =
                                        LABELS(tape, REEL_SHAPE(1), _i == 2 ? 1e15 : 4),
                                    .label_lengths = LABELS(tape, REEL_SHAPE(1), _i == 3 ? -1 : 2)};
    const reel_tensor labels = LABELS(tape, REEL_SHAPE(1, 3), 1,
                                      _i == 0   ? 3
                                      : _i == 1 ? 0
                                      : _i == 4 ? -1
                                                : 2,
                                      0);
    const reel_tensor loss = _i < 4    ? reel_ctc_loss(tape, x, labels, &config)
                             : _i == 4 ? reel_nll_loss(tape, x, labels, NULL)
                                       : reel_bce(tape, p, p, NULL);
    ASSERT_FAILS(reel_item(loss, &(double){0}), REEL_ERROR_ARGUMENT, messages[_i]);
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    const reel_tensor x = ones(REEL_SHAPE(2, 3)), row = ones(REEL_SHAPE(2));
    const reel_tensor labels = LABELS(tape, REEL_SHAPE(2), 1, 1), steps = ones(REEL_SHAPE(2, 4, 3));
    const reel_tensor column = reel_reshape(tape, labels, REEL_SHAPE(2, 1));
    ASSERT_REFUSED(reel_l1_loss(tape, x, row, NULL), REEL_ERROR_SHAPE,
                   "reel_l1_loss: the prediction is [2, 3]");
    ASSERT_REFUSED(reel_weighted_bce_with_logits(tape, x, x, row, NULL), REEL_ERROR_SHAPE,
                   "the weight [2] does not broadcast");
    ASSERT_REFUSED(reel_dice_loss(tape, row, row, 1, NULL), REEL_ERROR_SHAPE, "[batch, ...]");
    ASSERT_BAD_ARGUMENT(reel_huber_loss(tape, x, x, 0, NULL),
                        "reel_huber_loss: `delta` must be positive");
    ASSERT_BAD_ARGUMENT(reel_binary_focal_loss(tape, x, x, 2, 0.25, NULL), "`alpha`");
    ASSERT_BAD_ARGUMENT(reel_focal_loss(tape, x, labels, NAN, NULL), "`gamma`");
    ASSERT_BAD_ARGUMENT(reel_contrastive_loss(tape, x, x, -1, NULL), "`margin`");
    ASSERT_BAD_ARGUMENT(reel_kl_div(tape, x, x, &(reel_kl_config){REEL_REDUCE_SUM, true}),
                        "`batch_mean`");
    ASSERT_BAD_ARGUMENT(reel_poisson_loss(tape, x, x, &(reel_poisson_config){.reserved = {1}}),
                        "reserved");
    ASSERT_BAD_ARGUMENT(
        reel_nll_loss(tape, x, labels, &(reel_cross_entropy_config){.label_smoothing = 0.1}),
        "label_smoothing");
    ASSERT_REFUSED(reel_ctc_loss(tape, steps, labels, NULL), REEL_ERROR_SHAPE, "[batch, longest]");
    ASSERT_BAD_ARGUMENT(reel_ctc_loss(tape, steps, column, &(reel_ctc_config){.blank = 3}),
                        "the blank, 3,");
    ASSERT_REFUSED(reel_ctc_loss(tape, steps, column, &(reel_ctc_config){.label_lengths = column}),
                   REEL_ERROR_SHAPE, "label_lengths is [2, 1]");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
    tcase_add_test(tests, sure_predictions_have_finite_gradients);
    tcase_add_test(tests, what_has_no_weight_may_be_infinite);
    tcase_add_test(tests, huber_keeps_its_slope_for_any_outlier);
    tcase_add_loop_test(tests, nan_in_gives_nan_out, 0, 13);
    tcase_add_test(tests, an_empty_batch_sums_to_zero);
    tcase_add_loop_test(tests, ctc_counts_paths, 0, 2);
    tcase_add_test(tests, ctc_takes_no_steps_and_no_labels);
    tcase_add_test(tests, ctc_does_not_underflow_in_long_sequences);
    tcase_add_loop_test(tests, bad_values_are_named, 0, 6);
    tcase_add_test(tests, bad_arguments_are_refused);
}
