#include "support/modules.h"

#include <math.h>
#include <stdlib.h>

static reel_tape tape;
static reel_module model;

// The gradients are (3, -4) in float64, under two names, and 12 in float32. A third has none.
static void give_gradients(void) {
    tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_module pair = holder_of((double[]){3, -4}, 2);
    model = reel_chain(pair, holder_of((double[]){12}, 1), reel_module_share(pair),
                       holder_of((double[]){99}, 1));
    ASSERT_OK(reel_module_cast(reel_module_child(model, "1"), REEL_FLOAT32));
    for (int i = 0; i < 2; i++) {
        const reel_tensor w = reel_module_tensor(model, i ? "1.w" : "0.w");
        ASSERT_OK(reel_set_gradient(tape, w, reel_detach(tape, w)));
    }
}

static void free_all(void) {
    reel_tape_free(tape);
    reel_module_free(model);
}

static void assert_gradients(double first, double second, double third) {
    double *pair = values_of(reel_gradient(tape, reel_module_tensor(model, "0.w")));
    ck_assert_double_eq_tol(pair[0], first, 1e-12);
    ck_assert_double_eq_tol(pair[1], second, 1e-12);
    free(pair);
    ck_assert_double_eq_tol(value_of(reel_gradient(tape, reel_module_tensor(model, "1.w"))), third,
                            1e-6);
    ck_assert(reel_is_none(reel_gradient(tape, reel_module_tensor(model, "3.w"))));
}

START_TEST(only_a_norm_above_the_limit_is_scaled) {
    ck_assert_double_eq(value_of(reel_clip_gradient_norm(tape, model, INFINITY)), 13);
    ck_assert_double_eq(value_of(reel_clip_gradient_norm(tape, model, 14)), 13);
    assert_gradients(3, -4, 12);
    ck_assert_double_eq(value_of(reel_clip_gradient_norm(tape, model, 2)), 13);
    const double scale = 2 / (13 + 1e-6);
    assert_gradients(3 * scale, -4 * scale, 12 * scale);
    ck_assert_double_eq(value_of(reel_module_tensor(model, "1.w")), 12);
}
END_TEST

START_TEST(values_are_clamped_on_both_sides) {
    ASSERT_OK(reel_clip_gradient_value(tape, model, 3.5));
    assert_gradients(3, -3.5, 3.5);
}
END_TEST

START_TEST(a_nan_is_not_hidden) {
    const reel_tensor w = reel_module_tensor(model, "1.w");
    ASSERT_OK(reel_set_gradient(tape, w, reel_full_like(tape, w, NAN)));
    ASSERT_OK(reel_clip_gradient_value(tape, model, 1));
    ck_assert_double_nan(value_of(reel_clip_gradient_norm(tape, model, 1)));
}
END_TEST

START_TEST(no_gradients_have_norm_zero) {
    ASSERT_OK(reel_tape_reset(tape));
    ck_assert_double_eq(value_of(reel_clip_gradient_norm(tape, model, 1)), 0);
}
END_TEST

START_TEST(a_failure_marks_the_tape) {
    reel_clip_gradient_norm(tape, model, -1);
    ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_ARGUMENT, "reel_clip_gradient_norm: the limit");
    ASSERT_FAILS(reel_clip_gradient_value(tape, model, NAN), REEL_ERROR_ARGUMENT, "limit");
    ASSERT_FAILS(reel_clip_gradient_value(tape, (reel_module){0}, 1), REEL_ERROR_HANDLE, "module");
    ASSERT_FAILS(reel_check(reel_clip_gradient_norm((reel_tape){0}, model, 1)), REEL_ERROR_HANDLE,
                 "tape");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, give_gradients, free_all);
    tcase_add_test(tests, only_a_norm_above_the_limit_is_scaled);
    tcase_add_test(tests, values_are_clamped_on_both_sides);
    tcase_add_test(tests, a_nan_is_not_hidden);
    tcase_add_test(tests, no_gradients_have_norm_zero);
    tcase_add_test(tests, a_failure_marks_the_tape);
}
