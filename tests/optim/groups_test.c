#include "support/files.h"
#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

static reel_module model;
static reel_optimizer sgd;

static reel_module holding(const char *name) {
    return reel_named(name, holder_of((double[]){8}, 1));
}

static void set_up(void) {
    model = reel_chain(holding("body1"), holding("body2"), holding("head"));
    sgd = reel_sgd_new(model, 1, &(reel_sgd_config){.weight_decay = 0.25});
}

static void tear_down(void) {
    reel_optimizer_free(sgd);
    reel_module_free(model);
}

static reel_status give_gradient(const char *path, reel_tensor w, reel_role role, void *user) {
    (void)path, (void)role, (void)user;
    return reel_set_gradient(tape, w, reel_full_like(tape, w, 1));
}

static void assert_weight(const char *path, double expected) {
    ck_assert_double_eq(value_of(reel_module_tensor(model, path)), expected);
}

START_TEST(groups_overlap_follow_the_schedule_and_take_in_new_parameters) {
    const reel_schedule warmup = reel_warmup_schedule_new(sgd, 2);
    ASSERT_OK(reel_optimizer_set_group_rate(sgd, "body*", 4));
    ASSERT_OK(reel_optimizer_set_group_rate(sgd, "body1.w", 2));
    ASSERT_OK(reel_optimizer_set_group_decay(sgd, "*[1d].w", 0));
    ASSERT_OK(reel_module_add_child(model, "body3", holding("body3")));
    ASSERT_OK(reel_module_visit(model, give_gradient, NULL));
    ASSERT_OK(reel_optimizer_step(sgd, tape));
    assert_weight("body1.w", 8 - 1 * 1);
    assert_weight("body2.w", 8 - 2 * (1 + 2));
    assert_weight("body3.w", 8 - 2 * (1 + 2));
    assert_weight("head.w", 8 - 0.5 * 1);

    ASSERT_OK(reel_schedule_step(warmup));
    ck_assert_double_eq(reel_optimizer_parameter_rate(sgd, "body1.w"), 2);
    ASSERT_OK(reel_optimizer_set_group_rate(sgd, "body*", 3));
    ck_assert_double_eq(reel_optimizer_parameter_rate(sgd, "body1.w"), 3);
    reel_schedule_free(warmup);
}
END_TEST

START_TEST(a_tied_parameter_matches_by_any_name) {
    ASSERT_OK(reel_module_tie(model, "head.w", reel_module_tensor(model, "body1.w")));
    ASSERT_OK(reel_optimizer_set_group_rate(sgd, "head.*", 0.5));
    ck_assert_double_eq(reel_optimizer_parameter_rate(sgd, "body1.w"), 0.5);
    ck_assert_double_eq(reel_optimizer_parameter_rate(sgd, "head.w"), 0.5);
    ck_assert_double_eq(reel_optimizer_parameter_rate(sgd, "body2.w"), 1);
}
END_TEST

START_TEST(a_checkpoint_must_have_the_same_patterns) {
    const reel_optimizer other = reel_sgd_new(model, 1, NULL);
    const reel_entry saved = reel_optimizer_entry("sgd", sgd);
    const reel_entry loaded = reel_optimizer_entry("sgd", other);
    ASSERT_OK(reel_optimizer_set_group_rate(sgd, "head.*", 0.5));
    ASSERT_OK(reel_checkpoint_save("run.h5", &saved, 1));
    ASSERT_FAILS(reel_checkpoint_load("run.h5", &loaded, 1, NULL), REEL_ERROR_MISMATCH, "groups/0");
    ASSERT_OK(reel_optimizer_set_group_rate(other, "*", 0.5));
    ASSERT_FAILS(reel_checkpoint_load("run.h5", &loaded, 1, NULL), REEL_ERROR_MISMATCH, "head.*");
    reel_optimizer_free(other);
}
END_TEST

START_TEST(bad_groups_are_refused) {
    ASSERT_OK(reel_module_add_buffer(model, "count", REEL_SCALAR, NULL));
    ASSERT_FAILS(reel_optimizer_set_group_rate(sgd, "head", 1), REEL_ERROR_NOT_FOUND, "body1.w");
    ASSERT_FAILS(reel_optimizer_set_group_decay(sgd, "count", 1), REEL_ERROR_NOT_FOUND, "count");
    ASSERT_FAILS(reel_optimizer_set_group_decay(sgd, NULL, 1), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_optimizer_set_group_decay(sgd, "*", -1), REEL_ERROR_ARGUMENT, "decay");
    ASSERT_FAILS(reel_optimizer_set_group_rate(sgd, "*", NAN), REEL_ERROR_ARGUMENT, "rate");
    ck_assert_double_nan(reel_optimizer_parameter_rate(sgd, "count"));
    const reel_optimizer still = reel_sgd_new(model, 0, NULL);
    ASSERT_FAILS(reel_optimizer_set_group_rate(still, "*", 1), REEL_ERROR_ARGUMENT, "above 0");
    reel_optimizer_free(still);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, groups_overlap_follow_the_schedule_and_take_in_new_parameters);
    tcase_add_test(tests, a_tied_parameter_matches_by_any_name);
    tcase_add_test(tests, a_checkpoint_must_have_the_same_patterns);
    tcase_add_test(tests, bad_groups_are_refused);
}
