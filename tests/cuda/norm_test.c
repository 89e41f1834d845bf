#include "cuda/twin.h"

typedef struct {
    NormArguments arguments;
    Datum x, mean, variance, weight, bias;
} Norm;

static const NormArguments *placed(const Twin *twin, Norm *norm) {
    NormArguments *arguments = &norm->arguments;
    arguments->dtype = twin->dtype;
    arguments->x = twin_buffer(twin, norm->x);
    arguments->mean = twin_buffer(twin, norm->mean);
    arguments->variance = twin_buffer(twin, norm->variance);
    arguments->weight = twin_buffer(twin, norm->weight);
    arguments->bias = twin_buffer(twin, norm->bias);
    return arguments;
}

static Norm draw_norm(Twin *twin, int64_t rows, int64_t channels) {
    Norm norm = {{.rows = rows, .channels = channels, .eps = 0.125},
                 twin_normal(twin, rows * channels)};
    norm.mean = twin_typed(twin, twin_wide(twin), channels);
    norm.variance = twin_typed(twin, twin_wide(twin), channels);
    return norm;
}

START_TEST(both_passes_match) {
    static const int64_t shapes[][2] = {{1, 1}, {2, 8}, {33, 5}, {70, 136}, {4500, 16}, {700, 37}};
    for (Twin twin = {.cases = 16 * REEL_COUNT(shapes)}; twin_next(&twin);) {
        const int64_t *shape = shapes[twin.number / 16], rows = shape[0], channels = shape[1];
        if (rows > 100 && twin.number % 16 >= 8) continue;
        Norm norm = draw_norm(&twin, rows, channels);
        norm.arguments.activation =
            (Activation){(reel_activation_kind)PICK(REEL_IDENTITY, REEL_RELU, REEL_RELU,
                                                    REEL_LEAKY_RELU, REEL_TANH),
                         0.2};
        norm.weight = DRAW(0, 3) ? twin_wide_normal(&twin, channels) : NULL;
        norm.bias = DRAW(0, 3) ? twin_wide_normal(&twin, channels) : NULL;
        Datum residual = DRAW(0, 1) ? twin_normal(&twin, rows * channels) : NULL;
        Datum y = twin_output(&twin, rows * channels);
        twin.roundings = 32;
        BOTH(norm_statistics, placed(&twin, &norm));
        BOTH(norm_apply, placed(&twin, &norm), AT(y), AT(residual));

        // The CPU would find a smooth activation's y again in float32, and not as it was rounded.
        const reel_activation_kind kind = norm.arguments.activation.kind;
        const bool had_residual = residual || kind == REEL_TANH;
        Datum gradient = twin_normal(&twin, rows * channels),
              source = kind == REEL_IDENTITY ? NULL : y;
        Datum sum = twin_typed(&twin, twin_wide(&twin), channels);
        Datum product_sum = twin_typed(&twin, twin_wide(&twin), channels);
#define GRADIENT &(NormGradient){AT(gradient), AT(source), had_residual, AT(sum), AT(product_sum)}
        twin.roundings = 8 * sqrt((double)rows);
        BOTH(norm_gradient_sums, placed(&twin, &norm), GRADIENT);
        const int64_t count = PICK(rows, rows, 0), destination = DRAW(residual ? 0 : 1, 2);
        Datum out = destination == 2 ? twin_output(&twin, rows * channels)
                    : destination    ? gradient
                                     : NULL;
        twin.roundings = 32;
        BOTH(norm_gradient_apply, placed(&twin, &norm), GRADIENT, count, AT(out), AT(residual));
    }
}
END_TEST

// The CPU's variance is accurate only to a rounding of the mean, so this has a reference of its
// own.
START_TEST(statistics_survive_a_huge_mean_and_an_outlier_in_the_first_row) {
    enum { ROWS = 20000, CHANNELS = 4, MEAN = 100000 };
    for (Twin twin = {.cases = 2, .roundings = MEAN}; twin_next(&twin);) {
        Norm norm = draw_norm(&twin, ROWS, CHANNELS);
        for (int64_t i = 0; i < norm.x->count; i++)
            datum_set(norm.x, i, MEAN + (i ? datum_get(norm.x, i) : 300));
        BOTH(norm_statistics, placed(&twin, &norm));
        const double tolerance = 16 * (twin.dtype == REEL_FLOAT32 ? FLT_EPSILON : DBL_EPSILON);
        for (int c = 0; c < CHANNELS; c++) {
            long double sum = 0, squares = 0;
            for (int row = 0; row < ROWS; row++) {
                const long double distance = datum_get(norm.x, row * CHANNELS + c) - MEAN;
                sum += distance / ROWS;
                squares += distance * distance / ROWS;
            }
            const double variance = (double)(squares - sum * sum);
            ck_assert_double_eq_tol(datum_get(norm.mean, c), (double)(MEAN + sum),
                                    tolerance * MEAN);
            ck_assert_double_eq_tol(datum_get(norm.variance, c), variance, tolerance * variance);
        }
    }
}
END_TEST

START_TEST(running_statistics_match) {
    for (Twin twin = {.cases = 8, .roundings = 2}; twin_next(&twin);) {
        const int64_t channels = PICK(3, 300);
        const reel_dtype wide = twin_wide(&twin), running = twin.dtype;
        Datum mean = twin_wide_normal(&twin, channels),
              variance = twin_wide_normal(&twin, channels);
        Datum old_mean = twin_typed(&twin, running, channels),
              old_variance = twin_typed(&twin, running, channels);
        Datum count = twin.number < 4 ? twin_typed(&twin, REEL_INT64, 1) : NULL;
        for (int64_t c = 0; c < channels; c++) {
            datum_set(old_mean, c, (double)c);
            datum_set(old_variance, c, 2);
        }
        BOTH(update_statistics,
             &(StatisticsUpdate){wide, running, channels, 0.1, 1.5, AT(mean), AT(variance),
                                 AT(old_mean), AT(old_variance), AT(count)});
    }
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, both_passes_match);
    tcase_add_test(tests, statistics_survive_a_huge_mean_and_an_outlier_in_the_first_row);
    tcase_add_test(tests, running_statistics_match);
}
