#include "support/shared_tape.h"

#include <math.h>

enum { MANY = 20000 };

static double mean_of(reel_tensor x) {
    return value_of(reel_mean(tape, reel_cast(tape, x, REEL_FLOAT64), REEL_ALL_AXES, false));
}

static double share_below(reel_tensor x, double limit) {
    return mean_of(reel_compare_scalar(tape, x, REEL_LESS, limit));
}

static reel_tensor draw(reel_tape on, const char *name) {
    return reel_random_normal(on, name, REEL_SHAPE(8), REEL_FLOAT32, test_device());
}

// The tolerances are four standard errors.
START_TEST(draws_have_their_distributions) {
    const reel_shape shape = REEL_SHAPE(MANY);
    const reel_tensor normal = reel_random_normal(tape, NULL, shape, REEL_FLOAT32, test_device());
    ck_assert_double_eq_tol(mean_of(normal), 0, 0.029);
    ck_assert_double_eq_tol(mean_of(reel_square(tape, normal)), 1, 0.04);
    ck_assert_double_eq_tol(share_below(normal, -1), 0.1587, 0.011);

    static const reel_dtype floats[] = {REEL_FLOAT32, REEL_FLOAT64, REEL_BFLOAT16, REEL_FLOAT16};
    for (size_t i = 0; i < REEL_COUNT(floats); i++) {
        const reel_tensor uniform =
            reel_random_uniform(tape, NULL, shape, floats[i], test_device());
        ck_assert_int_eq(reel_tensor_dtype(uniform), floats[i]);
        ck_assert(share_below(uniform, 0) == 0 && share_below(uniform, 1) == 1);
        ck_assert_double_eq_tol(share_below(uniform, 0.25), 0.25, 0.013);
    }

    const reel_tensor dice = reel_random_integers(tape, NULL, shape, 6, test_device());
    ck_assert(share_below(dice, 0) == 0 && share_below(dice, 6) == 1);
    ck_assert_double_eq_tol(share_below(dice, 5), 5 / 6.0, 0.011);
    ASSERT_REFUSED(reel_random_integers(tape, NULL, shape, 0, test_device()), REEL_ERROR_ARGUMENT,
                   "limit must be positive");
    ASSERT_REFUSED(reel_random_normal(tape, NULL, shape, REEL_INT64, test_device()),
                   REEL_ERROR_DTYPE, "must be floating");
}
END_TEST

START_TEST(draws_depend_on_seed_step_name_and_use_but_not_order) {
    const reel_tape other = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 3});
    const reel_tape reseeded = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.seed = 1});
    ASSERT_OK(reel_tape_reset(other)); // a step that draws nothing does not count
    const reel_tensor a = draw(tape, "a");
    const reel_tensor b = draw(tape, "b");
    ck_assert(distance_between(draw(other, "b"), b) == 0);
    ck_assert(distance_between(draw(other, "a"), a) == 0);
    ck_assert(distance_between(b, a) > 0.1);
    ck_assert(distance_between(draw(other, "a"), a) > 0.1);
    ck_assert(distance_between(draw(reseeded, "a"), a) > 0.1);
    ASSERT_OK(reel_tape_reset(other));
    ck_assert(distance_between(draw(other, "a"), a) > 0.1);
    reel_tape_free(other);
    reel_tape_free(reseeded);
}
END_TEST

START_TEST(dropout_follows_the_mode) {
    const reel_tensor x = watched(ones(REEL_SHAPE(MANY)));
    const reel_tensor y = reel_dropout(tape, NULL, x, 0.25);
    ck_assert_double_eq_tol(share_below(y, 0.5), 0.25, 0.013);
    ASSERT_VALUES(reel_max(tape, y, REEL_ALL_AXES, false), REEL_SCALAR, 1 / 0.75);
    ASSERT_OK(reel_backward(tape, total(y)));
    ck_assert(distance_between(reel_gradient(tape, x), y) == 0);
    ck_assert(mean_of(reel_dropout(tape, NULL, x, 1)) == 0);
    ASSERT_REFUSED(reel_dropout(tape, NULL, x, NAN), REEL_ERROR_ARGUMENT, "from 0 to 1");

    const reel_tape evaluation = reel_tape_new(REEL_EVAL, NULL);
    const reel_tape sampling = reel_tape_new(REEL_EVAL, &(reel_tape_config){.dropout = REEL_ON});
    ck_assert(distance_between(reel_dropout(evaluation, NULL, x, 0.25), x) == 0);
    ck_assert(distance_between(reel_dropout(sampling, NULL, x, 0.25), y) == 0);
    reel_tape_free(evaluation);
    reel_tape_free(sampling);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, draws_have_their_distributions);
    tcase_add_test(tests, draws_depend_on_seed_step_name_and_use_but_not_order);
    tcase_add_test(tests, dropout_follows_the_mode);
}
