#include "support/shared_tape.h"

#include <math.h>
#include <stdlib.h>

static reel_tensor plain(reel_tensor x, reel_tensor weight, reel_conv_config config) {
    return reel_conv(tape, x, weight, REEL_NONE, &config);
}

START_TEST(a_large_strided_image_can_be_convolved_again_and_again) {
    Draws draws = {.key = 1};
    const reel_tensor image =
        reel_keep(drawn_tensor(tape, &draws, REEL_FLOAT32, REEL_SHAPE(1, 3, 224, 224)));
    const reel_tensor weight =
        reel_keep(drawn_tensor(tape, &draws, REEL_FLOAT32, REEL_SHAPE(64, 3, 3, 3)));
    double *x = values_of(image), *w = values_of(weight), corner = 0;
    for (int tap = 0; tap < 27; tap++) // the last output of the last filter
        corner += w[63 * 27 + tap] * x[(tap / 9 * 224 + 220 + tap / 3 % 3) * 224 + 220 + tap % 3];
    free(x);
    free(w);

    double first = NAN;
    for (int round = 0; round < 4; round++) {
        const reel_tensor y =
            plain(watched(image), watched(weight), (reel_conv_config){.stride = {2, 2}});
        ck_assert_int_eq(reel_tensor_count(y), 64 * 111 * 111);
        const double last = value_of(reel_select(tape, reel_flatten(tape, y, 0), 0, -1));
        ck_assert_double_eq_tol(last, corner, 1e-4);
        ASSERT_OK(reel_backward(tape, total(y)));
        const double sum = value_of(total(reel_gradient(tape, image))) +
                           value_of(total(reel_gradient(tape, weight)));
        if (round == 0) first = sum;
        ck_assert(sum == first);
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_tensor_free(image);
    reel_tensor_free(weight);
}
END_TEST

START_TEST(negative_padding_crops_at_every_size) {
    Draws draws = {.key = 2};
    for (int64_t size = 4; size <= 40; size++) {
        const reel_tensor x =
            watched(drawn_tensor(tape, &draws, REEL_FLOAT32, REEL_SHAPE(1, 1, size, size)));
        const reel_tensor w = watched(VALUES(tape, REEL_SHAPE(1, 1, 2, 2), 1, 2, 3, 4));
        const reel_tensor y = plain(x, w, (reel_conv_config){.pad = {-1, -1}});
        const int64_t out = size - 3;
        ASSERT_SHAPE(y, REEL_SHAPE(1, 1, out, out));
        ASSERT_OK(reel_backward(tape, total(y)));

        double *in = values_of(x), *got = values_of(y), *dx = values_of(reel_gradient(tape, x));
        double *dw = values_of(reel_gradient(tape, w)), error = 0;
        for (int64_t i = 0; i < out * out; i++) {
            for (int tap = 0; tap < 4; tap++) {
                const int64_t at = (i / out + 1 + tap / 2) * size + i % out + 1 + tap % 2;
                got[i] -= (tap + 1) * in[at];
                dx[at] -= tap + 1;
                dw[tap] -= in[at];
            }
            error += fabs(got[i]);
        }
        for (int64_t i = 0; i < size * size; i++) error += fabs(dx[i]) + (i < 4 ? fabs(dw[i]) : 0);
        ck_assert_double_lt(error, 2e-6 * (double)(size * size));
        free(in);
        free(got);
        free(dx);
        free(dw);
        ASSERT_OK(reel_tape_reset(tape));
    }
}
END_TEST

START_TEST(same_padding_fits_any_kernel_and_stride) {
    for (int64_t i = 0; i < 5 * 4 * 3 * 2; i++) {
        const int64_t size = 1 + i % 5, kernel = 1 + i / 5 % 4, stride = 1 + i / 20 % 3;
        const reel_conv_config config = {
            .stride = {stride}, .dilation = {1 + i / 60}, .same = true};
        const reel_tensor x = ones(REEL_SHAPE(1, 1, size)), w = ones(REEL_SHAPE(1, 1, kernel));
        ASSERT_SHAPE(plain(x, w, config), REEL_SHAPE(1, 1, (size + stride - 1) / stride));
        ASSERT_SHAPE(reel_conv_transpose(tape, x, w, REEL_NONE, &config),
                     REEL_SHAPE(1, 1, size * stride));
    }
    const reel_tensor x = VALUES(tape, REEL_SHAPE(1, 1, 3), 1, 2, 3);
    ASSERT_VALUES(
        plain(x, VALUES(tape, REEL_SHAPE(1, 1, 2), 1, 10), (reel_conv_config){.same = true}),
        REEL_SHAPE(1, 1, 3), 21, 32, 3);
}
END_TEST

START_TEST(transposed_convolution_has_its_values) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(1, 1, 2), 1, 2);
    const reel_tensor w = VALUES(tape, REEL_SHAPE(1, 1, 3), 1, 2, 3);
    const reel_conv_config cropped = {.stride = {2}, .pad = {1}, .output_padding = {1}};
    ASSERT_VALUES(reel_conv_transpose(tape, x, w, REEL_NONE, &cropped), REEL_SHAPE(1, 1, 4), 2, 5,
                  4, 6);
    const reel_conv_config widened = {.pad_lo = {-1}, .activation = {REEL_RELU}};
    ASSERT_VALUES(reel_conv_transpose(tape, x, w, VALUES(tape, REEL_SHAPE(1), -2), &widened),
                  REEL_SHAPE(1, 1, 5), 0, 0, 2, 5, 4);
}
END_TEST

START_TEST(an_empty_batch_has_zero_gradients) {
    const reel_tensor w = watched(ones(REEL_SHAPE(1, 2, 1))), b = watched(ones(REEL_SHAPE(1)));
    const reel_tensor y = reel_conv(tape, watched(ones(REEL_SHAPE(0, 2, 5))), w, b, NULL);
    ASSERT_SHAPE(y, REEL_SHAPE(0, 1, 5));
    ASSERT_OK(reel_backward(tape, total(y)));
    ASSERT_VALUES(reel_gradient(tape, w), REEL_SHAPE(1, 2, 1), 0, 0);
    ASSERT_VALUES(reel_gradient(tape, b), REEL_SHAPE(1), 0);
}
END_TEST

START_TEST(bad_convolutions_are_named) {
    static const struct {
        reel_conv_config config;
        reel_status status;
        const char *words;
    } bad[] = {
        {{.stride = {2}}, REEL_ERROR_ARGUMENT, "stride is {2, 0, 0}, but with 2 spatial axes"},
        {{.dilation = {1, 1, 1}}, REEL_ERROR_ARGUMENT, "too many entries"},
        {{.stride = {1, -1}}, REEL_ERROR_ARGUMENT, "cannot be negative"},
        {{.pad = {INT64_MIN, 0}}, REEL_ERROR_ARGUMENT, "too large"},
        {{.pad = {INT32_MAX, 0}}, REEL_ERROR_SHAPE, "would be longer"},
        {{.pad = {1, 1}, .same = true}, REEL_ERROR_ARGUMENT, "only one of"},
        {{.output_padding = {1, 1}}, REEL_ERROR_ARGUMENT, "only for a transposed"},
        {{.kernel = {2, 2}}, REEL_ERROR_SHAPE, "not that of the weight"},
        {{.pad = {-2, 0}}, REEL_ERROR_SHAPE, "too small along spatial axis 0"},
        {{.dilation = {1, 3}}, REEL_ERROR_SHAPE, "too small along spatial axis 1"},
        {{.groups = 2}, REEL_ERROR_SHAPE, "input [1, 2, 5, 5] has 2 channels"},
        {{.groups = 3}, REEL_ERROR_SHAPE, "does not divide into 3 groups"},
        {{.groups = -1}, REEL_ERROR_ARGUMENT, "groups is -1"},
        {{.reserved = {1}}, REEL_ERROR_ARGUMENT, "reserved"},
    };
    const reel_tensor x = ones(REEL_SHAPE(1, 2, 5, 5)), w = ones(REEL_SHAPE(4, 2, 3, 3));
    for (size_t i = 0; i < REEL_COUNT(bad); i++)
        ASSERT_REFUSED(plain(x, w, bad[i].config), bad[i].status, bad[i].words);
    ASSERT_REFUSED(reel_conv(tape, ones(REEL_SHAPE(2, 5, 5)), w, REEL_NONE, NULL), REEL_ERROR_SHAPE,
                   "input [2, 5, 5] has 3 axes");
    ASSERT_REFUSED(reel_conv(tape, x, w, ones(REEL_SHAPE(2)), NULL), REEL_ERROR_SHAPE,
                   "the bias is [2], but there are 4 channels");
    ASSERT_REFUSED(reel_conv_grad_data(tape, x, w, REEL_SHAPE(1, 2, 5, 5), NULL), REEL_ERROR_SHAPE,
                   "give [1, 4, 3, 3]");
    ASSERT_REFUSED(reel_conv_grad_filter(tape, x, x, (reel_shape){9}, NULL), REEL_ERROR_SHAPE,
                   "not 9");
}
END_TEST

START_TEST(pooling_has_its_values) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(1, 1, 5), 1, 5, 3, 4, 2);
    reel_pool_config config = {.kernel = {2}};
    ASSERT_VALUES(reel_max_pool(tape, x, &config), REEL_SHAPE(1, 1, 2), 5, 4);
    config.ceil_mode = true;
    ASSERT_VALUES(reel_mean_pool(tape, x, &config), REEL_SHAPE(1, 1, 3), 3, 3.5, 2);
    config.pad[0] = 1;
    ASSERT_VALUES(reel_mean_pool(tape, x, &config), REEL_SHAPE(1, 1, 3), 0.5, 4, 3);
    config.exclude_padding = true;
    ASSERT_VALUES(reel_mean_pool(tape, x, &config), REEL_SHAPE(1, 1, 3), 1, 4, 3);
    ASSERT_VALUES(reel_adaptive_mean_pool(tape, x, REEL_SHAPE(2)), REEL_SHAPE(1, 1, 2), 3, 3);
    ASSERT_VALUES(reel_adaptive_max_pool(tape, x, REEL_SHAPE(3)), REEL_SHAPE(1, 1, 3), 5, 5, 4);
    ASSERT_VALUES(reel_global_mean_pool(tape, x), REEL_SHAPE(1, 1), 3);
    ASSERT_VALUES(reel_global_max_pool(tape, x), REEL_SHAPE(1, 1), 5);
}
END_TEST

START_TEST(bad_pooling_is_named) {
    static const struct {
        reel_pool_config config;
        reel_status status;
        const char *words;
    } bad[] = {
        {{.kernel = {2, 2}}, REEL_ERROR_ARGUMENT, "for input [1, 1, 1], kernel is {2, 2, 0}"},
        {{.kernel = {2}}, REEL_ERROR_SHAPE, "smaller than the window"},
        {{.kernel = {2}, .pad = {2}}, REEL_ERROR_ARGUMENT, "over half the window"},
        {{.kernel = {1}, .pad = {-1}}, REEL_ERROR_ARGUMENT, "cannot be negative"},
        {{.kernel = {2}, .dilation = {2}, .pad = {1}}, REEL_ERROR_SHAPE, "holds only padding"},
    };
    const reel_tensor x = ones(REEL_SHAPE(1, 1, 1));
    for (size_t i = 0; i < REEL_COUNT(bad); i++)
        ASSERT_REFUSED(reel_max_pool(tape, x, &bad[i].config), bad[i].status, bad[i].words);
    ASSERT_REFUSED(reel_mean_pool(tape, x, NULL), REEL_ERROR_ARGUMENT, "needs a config");
    ASSERT_REFUSED(reel_adaptive_mean_pool(tape, x, REEL_SHAPE(0)), REEL_ERROR_SHAPE, "empty");
    ASSERT_REFUSED(reel_global_max_pool(tape, ones(REEL_SHAPE(2, 2))), REEL_ERROR_SHAPE,
                   "reel_global_max_pool: the input must have");
}
END_TEST

START_TEST(global_max_pooling_sends_the_gradient_to_the_first_maximum) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(1, 1, 2, 2), 1, 3, 3, 3));
    ASSERT_OK(reel_backward(tape, reel_global_max_pool(tape, x)));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(1, 1, 2, 2), 0, 1, 0, 0);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_large_strided_image_can_be_convolved_again_and_again);
    tcase_add_test(tests, negative_padding_crops_at_every_size);
    tcase_add_test(tests, same_padding_fits_any_kernel_and_stride);
    tcase_add_test(tests, transposed_convolution_has_its_values);
    tcase_add_test(tests, an_empty_batch_has_zero_gradients);
    tcase_add_test(tests, bad_convolutions_are_named);
    tcase_add_test(tests, pooling_has_its_values);
    tcase_add_test(tests, bad_pooling_is_named);
    tcase_add_test(tests, global_max_pooling_sends_the_gradient_to_the_first_maximum);
}
