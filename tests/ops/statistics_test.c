// Minima, variance, norms, logsumexp and running sums.
#include "ops/cases.h"

CASE(statistic) {
    const reel_axes axes = REEL_AXES(0, -1);
    switch (variant) {
    case 0: return reel_min(tape, in[0], axes, true);
    case 1: return reel_variance(tape, in[0], 1, axes, true);
    case 2: return reel_std(tape, in[0], 0, axes, false);
    case 3: return reel_logsumexp(tape, in[0], axes, true);
    default: return reel_cumsum(tape, in[0], variant - 4);
    }
}

CASE(norm) {
    return reel_vector_norm(tape, in[0], variant, REEL_AXES(1), variant % 2);
}

static const OperationCase cases[] = {
    ROW(statistic, 0, 1, S(2, 3, 4)), ROW(statistic, 1, 1, S(2, 3, 4)),
    ROW(statistic, 2, 1, S(2, 3, 4)), ROW(statistic, 3, 1, S(2, 3, 4)),
    ROW(statistic, 4, 1, S(40, 2)),   ROW(statistic, 5, 1, S(3, 4)),
    ROW(norm, 1, 1, S(3, 4)),         ROW(norm, 2, 1, S(3, 4)),
    ROW(norm, 3, 1, S(3, 4)),         ROW(norm, -1, 1, S(3, 4)),
};

#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

START_TEST(minima_mirror_maxima) {
    const reel_shape shapes[] = {REEL_SHAPE(3, 200, 1), REEL_SHAPE(2, 70, 9),
                                 REEL_SHAPE(1, 33000, 1)};
    const reel_tensor x = reel_add_scalar(tape, noise(tape, shapes[_i], 1), 10),
                      negated = reel_neg(tape, x);
    const reel_tensor largest = reel_max(tape, negated, REEL_AXES(1), false);
    ck_assert(tensor_hash(reel_min(tape, x, REEL_AXES(1), false)) ==
              tensor_hash(reel_neg(tape, largest)));
    ck_assert(tensor_hash(reel_argmin(tape, x, 1, false)) ==
              tensor_hash(reel_argmax(tape, negated, 1, false)));
}
END_TEST

START_TEST(a_nan_is_the_minimum_and_the_first_tie_wins) {
    const reel_dtype dtypes[] = {REEL_FLOAT32, REEL_FLOAT64, REEL_BFLOAT16};
    const reel_tensor x =
        TYPED(tape, dtypes[_i], REEL_SHAPE(2, 3), -INFINITY, NAN, NAN, 2, 0.0, -0.0);
    ASSERT_VALUES(reel_min(tape, x, REEL_AXES(1), false), REEL_SHAPE(2), NAN, 0);
    ASSERT_VALUES(reel_argmin(tape, x, 1, false), REEL_SHAPE(2), 1, 1);
    ASSERT_VALUES(reel_argmin(tape, x, 0, true), REEL_SHAPE(1, 3), 0, 0, 0);
}
END_TEST

START_TEST(integers_have_an_argmin) {
    const reel_tensor x = TYPED(tape, REEL_INT64, REEL_SHAPE(3), INFINITY, 0, -INFINITY);
    ASSERT_VALUES(reel_argmin(tape, x, 0, false), REEL_SCALAR, 2);
    ASSERT_VALUES(reel_argmin(tape, reel_cast(tape, x, REEL_UINT8), 0, false), REEL_SCALAR, 1);
}
END_TEST

// The mean, 2^24 + 1, is no float32.
START_TEST(the_variance_survives_a_large_mean) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(2), 0x1p24, 0x1p24 + 2);
    ASSERT_VALUES(reel_variance(tape, x, 0, REEL_ALL_AXES, false), REEL_SCALAR, 1);
    const reel_tensor constant =
        reel_full(tape, REEL_SHAPE(999), 1e6 / 3, REEL_FLOAT32, test_device());
    ck_assert_double_eq(value_of(reel_std(tape, constant, 1, REEL_ALL_AXES, false)), 0);
}
END_TEST

START_TEST(sixteen_bit_statistics_do_not_overflow_on_the_way) {
    const reel_tensor x = TYPED(tape, REEL_FLOAT16, REEL_SHAPE(2), 300, -400);
    const reel_tensor length = reel_vector_norm(tape, x, 2, REEL_ALL_AXES, false);
    ck_assert_int_eq(reel_tensor_dtype(length), REEL_FLOAT16);
    ASSERT_VALUES(length, REEL_SCALAR, 500);
    ASSERT_VALUES(reel_std(tape, x, 0, REEL_ALL_AXES, false), REEL_SCALAR, 350);
}
END_TEST

START_TEST(a_long_running_sum_keeps_its_accuracy) {
    const reel_tensor x = reel_full(tape, REEL_SHAPE(10000), 0.1, REEL_FLOAT32, test_device());
    const reel_tensor sums = reel_slice(tape, reel_cumsum(tape, x, 0), 0, 4999, REEL_END, 5000);
    ck_assert_double_eq(largest_difference(sums, VALUES(tape, REEL_SHAPE(2), 500, 1000)), 0);
}
END_TEST

START_TEST(statistics_of_nothing) {
    const reel_tensor x = ones(REEL_SHAPE(1, 0));
    const reel_axes axis = REEL_AXES(1);
    ASSERT_VALUES(reel_variance(tape, x, 1, axis, false), REEL_SHAPE(1), NAN);
    ASSERT_VALUES(reel_variance(tape, VALUES(tape, REEL_SHAPE(1, 2), 0, 1), 3, axis, false),
                  REEL_SHAPE(1), INFINITY);
    ASSERT_VALUES(reel_vector_norm(tape, x, 3, axis, false), REEL_SHAPE(1), 0);
    ASSERT_VALUES(reel_logsumexp(tape, x, axis, false), REEL_SHAPE(1), -INFINITY);
    ASSERT_SHAPE(reel_logsumexp(tape, x, REEL_AXES(0), false), REEL_SHAPE(0));
    ASSERT_SHAPE(reel_cumsum(tape, x, 1), REEL_SHAPE(1, 0));
    ASSERT_REFUSED(reel_min(tape, x, axis, false), REEL_ERROR_SHAPE, "no elements");
    ASSERT_REFUSED(reel_vector_norm(tape, x, INFINITY, axis, false), REEL_ERROR_SHAPE,
                   "reel_vector_norm: the input [1, 0] has no elements");
}
END_TEST

START_TEST(bad_parameters_are_refused) {
    const reel_tensor x = ones(REEL_SHAPE(2));
    ASSERT_BAD_ARGUMENT(reel_std(tape, x, NAN, REEL_ALL_AXES, false), "reel_std: the correction");
    ASSERT_BAD_ARGUMENT(reel_vector_norm(tape, x, NAN, REEL_ALL_AXES, false),
                        "reel_vector_norm: p is");
    ASSERT_BAD_ARGUMENT(reel_logsumexp(tape, x, REEL_AXES(1), false),
                        "reel_logsumexp: the shape [2] has no axis 1");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, minima_mirror_maxima, 0, 3);
    tcase_add_loop_test(tests, a_nan_is_the_minimum_and_the_first_tie_wins, 0, 3);
    tcase_add_test(tests, integers_have_an_argmin);
    tcase_add_test(tests, the_variance_survives_a_large_mean);
    tcase_add_test(tests, sixteen_bit_statistics_do_not_overflow_on_the_way);
    tcase_add_test(tests, a_long_running_sum_keeps_its_accuracy);
    tcase_add_test(tests, statistics_of_nothing);
    tcase_add_test(tests, bad_parameters_are_refused);
    add_operation_checks(tests, cases, REEL_COUNT(cases));
}
