#include "cpu/rig.h"

#include <math.h>

typedef struct {
    CrossEntropyArguments arguments;
    Data logits, labels, weights, loss, slope;
} Loss;

// The labels start as zero.
static Loss loss_of(Rig *rig, Data logits, int64_t rows, reel_reduction reduction) {
    Loss loss = {.logits = logits, .labels = rig_output(rig, REEL_INT64, rows)};
    loss.loss = rig_normal(rig, reduction == REEL_REDUCE_NONE ? rows : 1);
    loss.slope = rig_normal(rig, logits.count);
    loss.arguments = (CrossEntropyArguments){rig->dtype,
                                             rows,
                                             logits.count / rows,
                                             reduction,
                                             .logits = logits.buffer,
                                             .labels = loss.labels.buffer,
                                             .loss = loss.loss.buffer,
                                             .divisor = rig_normal(rig, 1).buffer};
    for (int64_t row = 0; row < rows; row++) data_set(loss.labels, row, 0);
    return loss;
}

// Returns the gradient of the loss that it used.
static Data run_both_ways(Rig *rig, const Loss *loss) {
    const Data gradient = rig_normal(rig, loss->loss.count);
    CrossEntropyArguments backward = loss->arguments;
    backward.loss = gradient.buffer;
    RUN(rig, cross_entropy, &loss->arguments);
    RUN(rig, cross_entropy_gradient, &backward, loss->slope.buffer);
    return gradient;
}

static Loss draw_loss(Rig *rig) {
    const int64_t classes = RIG_PICK(rig, 1, 2, 10, 37, 600), rows = RIG_PICK(rig, 1, 7, 150);
    Loss loss =
        loss_of(rig, rig_normal(rig, rows * classes), rows, (reel_reduction)(rig->number % 3));
    loss.arguments.smoothing = (double)RIG_PICK(rig, 0, 0, 1, 10) / 10;
    loss.arguments.ignore = RIG_PICK(rig, false, true);
    loss.arguments.ignore_index = RIG_PICK(rig, -100, 0);
    for (int64_t row = 0; row < rows; row++) {
        const bool ignored = loss.arguments.ignore && row % 3 == 1;
        data_set(loss.labels, row,
                 (double)(ignored ? loss.arguments.ignore_index
                                  : draw_between(&rig->draws, 0, classes - 1)));
    }
    loss.weights = rig_output(rig, rig->dtype, classes);
    if (RIG_PICK(rig, false, true)) loss.arguments.class_weight = loss.weights.buffer;
    for (int64_t c = 0; c < classes; c++)
        data_set(loss.weights, c,
                 loss.arguments.class_weight.address ? 0.5 + fabs(draw_normal(&rig->draws)) : 1);
    return loss;
}

// The label's weight, or zero if it is ignored.
static double row_weight(const Loss *loss, int64_t row) {
    const int64_t label = (int64_t)data_get(loss->labels, row);
    return loss->arguments.ignore && label == loss->arguments.ignore_index
               ? 0
               : data_get(loss->weights, label);
}

static double target(const Loss *loss, int64_t row, int64_t c) {
    const double smoothing = loss->arguments.smoothing, own = row_weight(loss, row);
    if (own == 0) return 0;
    return (1 - smoothing) * own * (data_get(loss->labels, row) == (double)c) +
           smoothing / (double)loss->arguments.classes * data_get(loss->weights, c);
}

START_TEST(the_loss_and_its_gradient_match_plain_loops) {
    for (Rig rig = {.cases = 90}; rig_next(&rig);) {
        const Loss loss = draw_loss(&rig);
        const Data gradient = run_both_ways(&rig, &loss);
        const int64_t rows = loss.arguments.rows, classes = loss.arguments.classes;
        const bool each = loss.arguments.reduction == REEL_REDUCE_NONE,
                   mean = loss.arguments.reduction == REEL_REDUCE_MEAN;
        const double roundings = rig.dtype == REEL_FLOAT32 ? 4 : 32;
        double divisor = !mean, total = 0;
        for (int64_t row = 0; mean && row < rows; row++) divisor += row_weight(&loss, row);
        for (int64_t row = 0; row < rows; row++) {
            long double sum = 0, mass = 0, value = 0;
            for (int64_t c = 0; c < classes; c++) {
                sum += exp(data_get(loss.logits, row * classes + c));
                mass += target(&loss, row, c);
            }
            const double scale = mass == 0 ? 0 : data_get(gradient, each ? row : 0) / divisor;
            const long double log_sum = logl(sum);
            for (int64_t c = 0; c < classes; c++) {
                const long double log_p = data_get(loss.logits, row * classes + c) - log_sum;
                const double up = exp((double)log_p) * (double)mass, down = target(&loss, row, c);
                value -= down * log_p;
                ASSERT_CLOSE(&rig, loss.slope, row * classes + c, scale * (up - down), roundings,
                             fabs(scale) * (up + down));
            }
            if (each)
                ASSERT_CLOSE(&rig, loss.loss, row, (double)value, roundings, 1 + (double)value);
            total += (double)value;
        }
        if (!each)
            ASSERT_CLOSE(&rig, loss.loss, 0, total / divisor, roundings, 1 + total / divisor);
    }
}
END_TEST

START_TEST(huge_infinite_and_missing_logits_give_what_they_should) {
    const double logits[] = {1e8, 1e8, 0, -INFINITY, -INFINITY, 0, -200, 200, 1, NAN, INFINITY, 0};
    const double losses[] = {M_LN2, 0, INFINITY, 400, NAN, NAN},
                 slopes[] = {0.5, 0, 1, 1, NAN, NAN};
    for (Rig rig = {.cases = 2}; rig_next(&rig);) {
        const Loss loss = loss_of(&rig, rig_values(&rig, logits, 12), 6, REEL_REDUCE_NONE);
        const Data gradient = run_both_ways(&rig, &loss);
        for (int64_t row = 0; row < 6; row++) {
            ASSERT_CLOSE(&rig, loss.loss, row, losses[row], 1, losses[row]);
            ASSERT_SAME(&rig, loss.slope, 2 * row, -slopes[row] * data_get(gradient, row));
            ASSERT_SAME(&rig, loss.slope, 2 * row + 1, slopes[row] * data_get(gradient, row));
        }
    }
}
END_TEST

START_TEST(a_mean_over_no_label_is_nan_with_no_gradient) {
    for (Rig rig = {.cases = 2}; rig_next(&rig);) {
        Loss loss = loss_of(&rig, rig_normal(&rig, 6), 2, REEL_REDUCE_MEAN);
        loss.arguments.ignore = true;
        run_both_ways(&rig, &loss);
        ASSERT_SAME(&rig, loss.loss, 0, NAN);
        for (int64_t i = 0; i < 6; i++) ASSERT_SAME(&rig, loss.slope, i, 0);
    }
}
END_TEST

START_TEST(a_label_out_of_range_is_named) {
    for (Rig rig = {.cases = 2}; rig_next(&rig);) {
        const Backend *backend = rig.context.backend;
        const Loss loss = loss_of(&rig, rig_normal(&rig, 12), 4, REEL_REDUCE_SUM);
        data_set(loss.labels, 2, 3);
        ASSERT_FAILS(backend->cross_entropy(&rig.context, &loss.arguments), REEL_ERROR_ARGUMENT,
                     "label 3 at position 2 is out of range for 3 classes");
        data_set(loss.labels, 1, -1);
        ASSERT_FAILS(
            backend->cross_entropy_gradient(&rig.context, &loss.arguments, loss.slope.buffer),
            REEL_ERROR_ARGUMENT, "label -1 at position 1");
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, the_loss_and_its_gradient_match_plain_loops);
    tcase_add_test(tests, huge_infinite_and_missing_logits_give_what_they_should);
    tcase_add_test(tests, a_mean_over_no_label_is_nan_with_no_gradient);
    tcase_add_test(tests, a_label_out_of_range_is_named);
}
