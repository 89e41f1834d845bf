#include "support/shared_tape.h"

#include <math.h>
#include <stdlib.h>

START_TEST(arithmetic_broadcasts) {
    const reel_tensor column = VALUES(tape, REEL_SHAPE(2, 1), 10, 20);
    const reel_tensor row = VALUES(tape, REEL_SHAPE(3), 1, 2, 4);
    ASSERT_VALUES(reel_add(tape, column, row), REEL_SHAPE(2, 3), 11, 12, 14, 21, 22, 24);
    ASSERT_VALUES(reel_sub(tape, row, column), REEL_SHAPE(2, 3), -9, -8, -6, -19, -18, -16);
    ASSERT_VALUES(reel_mul(tape, column, row), REEL_SHAPE(2, 3), 10, 20, 40, 20, 40, 80);
    ASSERT_VALUES(reel_div(tape, column, row), REEL_SHAPE(2, 3), 10, 5, 2.5, 20, 10, 5);
    ASSERT_VALUES(reel_scalar_sub(tape, 1, row), REEL_SHAPE(3), 0, -1, -3);
    ASSERT_VALUES(reel_scalar_div(tape, 2, row), REEL_SHAPE(3), 2, 1, 0.5);
    ASSERT_VALUES(reel_sub_scalar(tape, reel_div_scalar(tape, row, 2), 1), REEL_SHAPE(3), -0.5, 0,
                  1);
    ASSERT_SHAPE(reel_add(tape, ones(REEL_SHAPE(0, 1)), row), REEL_SHAPE(0, 3));
}
END_TEST

START_TEST(nothing_converts_silently) {
    const reel_tensor x = ones(REEL_SHAPE(2, 3));
    ASSERT_REFUSED(reel_add(tape, x, ones(REEL_SHAPE(4))), REEL_ERROR_SHAPE,
                   "reel_add: the shapes [2, 3] and [4] do not broadcast");
    ASSERT_REFUSED(reel_mul(tape, x, reel_cast(tape, x, REEL_FLOAT64)), REEL_ERROR_DTYPE,
                   "is float32, but the second operand is float64: convert one with reel_cast");
    ASSERT_REFUSED(reel_relu(tape, reel_cast(tape, x, REEL_UINT8)), REEL_ERROR_DTYPE,
                   "reel_relu: the input must be floating, not uint8");
    ASSERT_REFUSED(reel_where(tape, x, x, x), REEL_ERROR_DTYPE, "the condition must be bool");
    ASSERT_REFUSED(reel_add(tape, x, REEL_NONE), REEL_ERROR_HANDLE, "the second operand is none");
}
END_TEST

START_TEST(comparisons_take_every_dtype) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(4), 1, 2, 3, NAN);
    ASSERT_VALUES(reel_compare_scalar(tape, x, REEL_LESS_EQUAL, 2), REEL_SHAPE(4), 1, 1, 0, 0);
    ASSERT_VALUES(reel_compare(tape, x, REEL_NOT_EQUAL, x), REEL_SHAPE(4), 0, 0, 0, 1);
    const int64_t large[] = {INT64_MAX, INT64_MAX - 1};
    const reel_tensor pair =
        reel_constant(tape, large, sizeof large, REEL_SHAPE(2), REEL_INT64, test_device());
    const reel_tensor greater =
        reel_compare(tape, pair, REEL_GREATER, reel_select(tape, pair, 0, 1));
    ck_assert_int_eq(reel_tensor_dtype(greater), REEL_BOOL);
    ASSERT_VALUES(greater, REEL_SHAPE(2), 1, 0);
    ASSERT_REFUSED(reel_compare_scalar(tape, pair, REEL_LESS, 0.5), REEL_ERROR_DTYPE,
                   "int64 cannot hold 0.5");
    ASSERT_REFUSED(reel_compare(tape, x, (reel_comparison)6, x), REEL_ERROR_ARGUMENT,
                   "6 is not a comparison");
}
END_TEST

START_TEST(activations_have_their_values) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(2), -1, 2);
    const reel_shape two = REEL_SHAPE(2);
    ASSERT_VALUES(reel_relu(tape, x), two, 0, 2);
    ASSERT_VALUES(reel_activate(tape, x, (reel_activation){REEL_LEAKY_RELU}), two, -0.01, 2);
    ASSERT_VALUES(reel_leaky_relu(tape, x, 0), two, 0, 2);
    ASSERT_VALUES(reel_elu(tape, x, 2), two, 2 * expm1(-1), 2);
    ASSERT_VALUES(reel_gelu(tape, x), two, -0.15865525393145707, 1.9544997361036416);
    ASSERT_VALUES(reel_silu(tape, x), two, -1 / (1 + exp(1)), 2 / (1 + exp(-2)));
    ASSERT_VALUES(reel_sigmoid(tape, x), two, 1 / (1 + exp(1)), 1 / (1 + exp(-2)));
    ASSERT_VALUES(reel_tanh(tape, x), two, tanh(-1), tanh(2));
    ASSERT_VALUES(reel_tanhshrink(tape, x), two, -1 - tanh(-1), 2 - tanh(2));
    ASSERT_VALUES(reel_softplus(tape, x), two, log1p(exp(-1)), log1p(exp(2)));
    ASSERT_VALUES(reel_exp(tape, x), two, exp(-1), exp(2));
    ASSERT_VALUES(reel_log(tape, x), two, NAN, log(2));
    ASSERT_VALUES(reel_sqrt(tape, x), two, NAN, sqrt(2));
    ASSERT_VALUES(reel_abs(tape, x), two, 1, 2);
    ASSERT_VALUES(reel_neg(tape, x), two, 1, -2);
    ASSERT_VALUES(reel_square(tape, x), two, 1, 4);
    ASSERT_VALUES(reel_erf(tape, x), two, erf(-1), erf(2));
    ASSERT_REFUSED(reel_activate(tape, x, (reel_activation){REEL_RELU, 2}), REEL_ERROR_ARGUMENT,
                   "relu takes no parameter");
    ASSERT_REFUSED(reel_activate(tape, x, (reel_activation){(reel_activation_kind)999}),
                   REEL_ERROR_ARGUMENT, "999 is not an activation");
}
END_TEST

START_TEST(activations_survive_extremes) {
    for (reel_activation_kind kind = REEL_IDENTITY; reel_activation_name(kind); kind++) {
        const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(3), NAN, 200, -200));
        const reel_tensor y = reel_activate(tape, x, (reel_activation){kind});
        ASSERT_OK(reel_backward(tape, total(y)));
        double *values = values_of(y), *slopes = values_of(reel_gradient(tape, x));
        ck_assert_msg(isnan(values[0]), "%s", reel_activation_name(kind));
        const bool overflows = kind == REEL_EXP || kind == REEL_EXPM1;
        const bool positive_only =
            kind == REEL_LOG || kind == REEL_LOG1P || kind == REEL_SQRT || kind == REEL_RSQRT;
        for (int i = 1 + overflows; i < 3 - positive_only; i++)
            ck_assert_msg(isfinite(values[i]) && isfinite(slopes[i]), "%s",
                          reel_activation_name(kind));
        free(values);
        free(slopes);
    }
}
END_TEST

START_TEST(clamping_passes_the_gradient_at_its_bounds) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(5), -2, -1, 0, 1, NAN));
    const reel_tensor y = reel_clamp(tape, x, -1, 0);
    ASSERT_VALUES(y, REEL_SHAPE(5), -1, -1, 0, 0, NAN);
    ASSERT_OK(reel_backward(tape, total(y)));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(5), 0, 1, 1, 0, 0);
    ASSERT_VALUES(reel_hardtanh(tape, x, 0), REEL_SHAPE(5), 0, 0, 0, 0, NAN);
    ASSERT_REFUSED(reel_clamp(tape, x, NAN, 1), REEL_ERROR_ARGUMENT, "reel_clamp: no number");
}
END_TEST

START_TEST(rrelu_draws_its_slopes_only_in_training) {
    const reel_tensor x = reel_neg(tape, ones(REEL_SHAPE(1000)));
    double *values = values_of(reel_rrelu(tape, NULL, x, 0.25, 0.75)), sum = 0;
    for (int i = 0; i < 1000; i++) {
        ck_assert(values[i] <= -0.25 && values[i] >= -0.75);
        sum += fabs(values[i] + 0.5);
    }
    ck_assert_double_eq_tol(sum / 1000, 0.125, 0.02);
    free(values);
    const reel_tape plain = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_VALUES(reel_rrelu(plain, NULL, VALUES(plain, REEL_SHAPE(2), -1, 2), 0.25, 0.75),
                  REEL_SHAPE(2), -0.5, 2);
    reel_tape_free(plain);
}
END_TEST

START_TEST(derivatives_go_to_any_order) {
    const reel_tensor x = watched(TYPED(tape, REEL_FLOAT64, REEL_SCALAR, 0));
    reel_tensor derivative = reel_tanh(tape, x);
    static const double taylor[] = {1, 0, -2, 0, 16};
    for (size_t order = 0; order < REEL_COUNT(taylor); order++) {
        ASSERT_OK(reel_backward_with(tape, derivative, &(reel_backward_config){.record = true}));
        derivative = reel_gradient(tape, x);
        ASSERT_OK(reel_set_gradient(tape, x, REEL_NONE));
        ck_assert_double_eq_tol(value_of(derivative), taylor[order], 1e-12);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, arithmetic_broadcasts);
    tcase_add_test(tests, nothing_converts_silently);
    tcase_add_test(tests, comparisons_take_every_dtype);
    tcase_add_test(tests, activations_have_their_values);
    tcase_add_test(tests, activations_survive_extremes);
    tcase_add_test(tests, clamping_passes_the_gradient_at_its_bounds);
    tcase_add_test(tests, rrelu_draws_its_slopes_only_in_training);
    tcase_add_test(tests, derivatives_go_to_any_order);
}
