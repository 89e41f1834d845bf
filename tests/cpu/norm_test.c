#include "cpu/rig.h"

#include <math.h>

typedef struct {
    NormArguments norm;
    Data x, mean, variance, weight, bias, residual, y;
} Norm;

static Data maybe_normal(Rig *rig, int64_t count) {
    return RIG_PICK(rig, false, true) ? rig_normal(rig, count) : (Data){0};
}

static double get_or(Data data, int64_t i, double otherwise) {
    return data.count ? data_get(data, i) : otherwise;
}

// With its statistics computed.
static Norm draw_norm(Rig *rig, double centre) {
    const int64_t channels = RIG_PICK(rig, 1, 3, 16, 16, 37, 64, 200, 512, 555, 2048);
    const int64_t rows =
        min64(RIG_PICK(rig, 1, 2, 7, 49, 150, 1001, 40003), 60000 / channels + 135);
    Norm drawn = {.x = rig_normal(rig, rows * channels)};
    for (int64_t i = 0; i < drawn.x.count; i++) data_set(drawn.x, i, data_get(drawn.x, i) + centre);
    drawn.mean = rig_output(rig, rig->dtype, channels);
    drawn.variance = rig_output(rig, rig->dtype, channels);
    drawn.weight = maybe_normal(rig, channels);
    drawn.bias = maybe_normal(rig, channels);
    drawn.residual = maybe_normal(rig, rows * channels);
    drawn.y = rig_output(rig, rig->dtype, rows * channels);
    const Activation activation = {
        (reel_activation_kind)RIG_PICK(rig, REEL_IDENTITY, REEL_RELU, REEL_RELU, REEL_LEAKY_RELU),
        0.25};
    drawn.norm = (NormArguments){rig->dtype,
                                 rows,
                                 channels,
                                 0.01,
                                 drawn.x.buffer,
                                 drawn.mean.buffer,
                                 drawn.variance.buffer,
                                 drawn.weight.buffer,
                                 drawn.bias.buffer,
                                 activation};
    RUN(rig, norm_statistics, &drawn.norm);
    return drawn;
}

// Of the activations drawn, each of which is a line on either side of zero.
static double slope_at(const Norm *drawn, double value) {
    return value > 0 ? 1 : (double[]){1, 0, 0.25}[drawn->norm.activation.kind];
}

static double inverse_deviation(const Norm *drawn, int64_t c) {
    return 1 / sqrt(data_get(drawn->variance, c) + drawn->norm.eps);
}

static double standardised(const Norm *drawn, int64_t i) {
    const int64_t c = i % drawn->norm.channels;
    return (data_get(drawn->x, i) - data_get(drawn->mean, c)) * inverse_deviation(drawn, c);
}

START_TEST(the_forward_pass_is_accurate_however_large_the_mean) {
    for (Rig rig = {.cases = 60}; rig_next(&rig);) {
        const double centre = rig.number % 3 ? 0 : 0.01 / rig.epsilon;
        const Norm drawn = draw_norm(&rig, centre);
        const int64_t rows = drawn.norm.rows, channels = drawn.norm.channels;
        const double roundings = rig.dtype == REEL_FLOAT32 ? 1 : 128;
        for (int64_t c = 0; c < channels; c++) {
            long double mean = 0, variance = 0; // about the centre
            for (int64_t i = c; i < drawn.x.count; i += channels)
                mean += (data_get(drawn.x, i) - centre) / (long double)rows;
            for (int64_t i = c; i < drawn.x.count; i += channels) {
                const long double distance = data_get(drawn.x, i) - centre - mean;
                variance += distance * distance / (long double)rows;
            }
            ASSERT_CLOSE(&rig, drawn.mean, c, centre + (double)mean, 1,
                         centre + roundings * (1 + fabs((double)mean)));
            ASSERT_CLOSE(&rig, drawn.variance, c, (double)variance, roundings, (double)variance);
        }
        RUN(&rig, norm_apply, &drawn.norm, drawn.y.buffer, drawn.residual.buffer);
        for (int64_t i = 0; i < drawn.x.count; i++) {
            const double scaled = standardised(&drawn, i) * get_or(drawn.weight, i % channels, 1);
            const double bias = get_or(drawn.bias, i % channels, 0),
                         residual = get_or(drawn.residual, i, 0);
            const double value = scaled + bias + residual;
            ASSERT_CLOSE(&rig, drawn.y, i, value * slope_at(&drawn, value), 4,
                         fabs(scaled) + fabs(bias) + fabs(residual));
        }
    }
}
END_TEST

static void check_backward(Rig *rig, const Norm *drawn) {
    const int64_t channels = drawn->norm.channels,
                  count = drawn->norm.rows * RIG_PICK(rig, 0, 1, 1, 2);
    const Data g = rig_normal(rig, drawn->x.count), d = rig_output(rig, REEL_FLOAT64, g.count);
    const Data sum = rig_normal(rig, channels), product_sum = rig_normal(rig, channels);
    RUN(rig, norm_apply, &drawn->norm, drawn->y.buffer, drawn->residual.buffer);
    for (int64_t i = 0; i < g.count; i++)
        data_set(d, i, data_get(g, i) * slope_at(drawn, data_get(drawn->y, i)));
    NormGradient gradient = {g.buffer, drawn->norm.activation.kind ? drawn->y.buffer : (Buffer){0},
                             drawn->residual.count > 0, sum.buffer, product_sum.buffer};
    RUN(rig, norm_gradient_sums, &drawn->norm, &gradient);
    for (int64_t c = 0; c < channels; c++) {
        long double exact = 0, exact_products = 0;
        double size = 0;
        for (int64_t i = c; i < g.count; i += channels) {
            exact += data_get(d, i);
            exact_products += data_get(d, i) * standardised(drawn, i);
            size += fabs(data_get(d, i)) * (1 + fabs(standardised(drawn, i)));
        }
        ASSERT_CLOSE(rig, sum, c, (double)exact, 4, size);
        ASSERT_CLOSE(rig, product_sum, c, (double)exact_products, 4, size);
    }

    const Data to_x = RIG_PICK(rig, false, true) ? g : maybe_normal(rig, g.count);
    const Data to_residual = gradient.had_residual ? maybe_normal(rig, g.count) : (Data){0};
    if (!count) gradient.sum = gradient.product_sum = (Buffer){0};
    RUN(rig, norm_gradient_apply, &drawn->norm, &gradient, count, to_x.buffer, to_residual.buffer);
    for (int64_t i = 0; i < g.count; i++) {
        const int64_t c = i % channels;
        const double scale = inverse_deviation(drawn, c) * get_or(drawn->weight, c, 1),
                     share = count ? 1 / (double)count : 0;
        const double level = data_get(sum, c) * share,
                     tilt = standardised(drawn, i) * data_get(product_sum, c) * share;
        if (to_residual.count) ASSERT_SAME(rig, to_residual, i, data_get(d, i));
        if (to_x.count)
            ASSERT_CLOSE(rig, to_x, i, (data_get(d, i) - level - tilt) * scale, 6,
                         (fabs(data_get(d, i)) + fabs(level) + fabs(tilt)) * fabs(scale));
    }
}

START_TEST(the_backward_pass_matches_plain_loops) {
    for (Rig rig = {.cases = 80}; rig_next(&rig);) {
        const Norm drawn = draw_norm(&rig, 3);
        check_backward(&rig, &drawn);
    }
}
END_TEST

// Any other way of rounding would put many of these on the other side of zero.
START_TEST(a_recomputed_mask_is_that_of_the_output) {
    for (Rig rig = {.cases = 12}; rig_next(&rig);) {
        Norm drawn = draw_norm(&rig, 0);
        drawn.residual = (Data){0};
        drawn.bias = rig_normal(&rig, drawn.norm.channels);
        drawn.norm.bias = drawn.bias.buffer;
        drawn.norm.activation.kind = REEL_RELU;
        for (int64_t i = 0; i < drawn.x.count; i++) {
            const int64_t c = i % drawn.norm.channels;
            const double root = data_get(drawn.mean, c) -
                                data_get(drawn.bias, c) /
                                    (inverse_deviation(&drawn, c) * get_or(drawn.weight, c, 1));
            data_set(drawn.x, i, root * (1 + rig.epsilon * draw_normal(&rig.draws)));
        }
        check_backward(&rig, &drawn);
    }
}
END_TEST

START_TEST(running_statistics_move_in_every_floating_dtype) {
    const reel_dtype dtypes[] = {REEL_FLOAT32, REEL_FLOAT64, REEL_BFLOAT16, REEL_FLOAT16};
    for (Rig rig = {.cases = 8}; rig_next(&rig);) {
        const Data mean = rig_values(&rig, (double[]){5, -3}, 2),
                   variance = rig_values(&rig, (double[]){2, 6}, 2);
        const Data count = rig_output(&rig, REEL_INT64, 1);
        Data running[2];
        for (int k = 0; k < 2; k++) {
            running[k] = rig_output(&rig, dtypes[rig.number / 2], 2);
            for (int c = 0; c < 2; c++) data_set(running[k], c, 1);
        }
        data_set(count, 0, 6);
        RUN(&rig, update_statistics,
            &(StatisticsUpdate){rig.dtype, running[0].dtype, 2, 0.25, 1.5, mean.buffer,
                                variance.buffer, running[0].buffer, running[1].buffer,
                                rig.number % 3 ? count.buffer : (Buffer){0}});
        for (int i = 0; i < 4; i++)
            ASSERT_SAME(&rig, running[i / 2], i % 2, ((double[]){2, 0, 1.5, 3}[i]));
        ASSERT_SAME(&rig, count, 0, rig.number % 3 ? 7 : 6);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, the_forward_pass_is_accurate_however_large_the_mean);
    tcase_add_test(tests, the_backward_pass_matches_plain_loops);
    tcase_add_test(tests, a_recomputed_mask_is_that_of_the_output);
    tcase_add_test(tests, running_statistics_move_in_every_floating_dtype);
}
