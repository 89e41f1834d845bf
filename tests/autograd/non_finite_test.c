#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

static void open_searching_tape(void) {
    tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.find_non_finite = true});
}

static reel_module ending_in(reel_activation_kind kind) {
    return prepared(reel_chain(reel_activation_new((reel_activation){REEL_NEG}),
                               reel_named("root", reel_activation_new((reel_activation){kind})),
                               reel_dense_new(2, 1, NULL)),
                    1);
}

START_TEST(the_first_layer_to_make_one_is_named) {
    const reel_module model = ending_in(REEL_LOG);
    ASSERT_REFUSED(reel_forward(tape, model, VALUES(tape, REEL_SHAPE(2), -1, 1)),
                   REEL_ERROR_NOT_FINITE,
                   "model.root (Activation): reel_activate: it made a NaN from finite values");
    ASSERT_REFUSED(reel_forward(tape, model, VALUES(tape, REEL_SHAPE(2), -1, 0)),
                   REEL_ERROR_NOT_FINITE, "model.root (Activation): reel_activate: it made an inf");
    ASSERT_REFUSED(
        reel_forward(tape, model, reel_full(tape, REEL_SHAPE(2), NAN, REEL_FLOAT32, test_device())),
        REEL_ERROR_NOT_FINITE,
        "model.0 (Activation): reel_activate: its result has a NaN, and the input had a NaN");
    reel_module_free(model);
}
END_TEST

START_TEST(so_is_the_first_backward_rule) {
    const reel_module model = ending_in(REEL_SQRT);
    const reel_tensor y = reel_forward(tape, model, watched(VALUES(tape, REEL_SHAPE(2), -1, 0)));
    ASSERT_FAILS(reel_backward(tape, y), REEL_ERROR_NOT_FINITE,
                 "model.root (Activation): backward of activation: reel_activate made an infinity");
    ck_assert(reel_is_none(reel_gradient(tape, reel_module_tensor(model, "2.weight"))));
    reel_module_free(model);
}
END_TEST

START_TEST(a_mask_is_no_fault) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(3), 1, 1, 1));
    const reel_tensor masked = reel_add(tape, x, VALUES(tape, REEL_SHAPE(3), 0, -INFINITY, 0));
    ASSERT_OK(reel_check(reel_full_like(tape, x, -INFINITY)));
    const reel_tensor y = reel_softmax(tape, masked, 0);
    ASSERT_VALUES(y, REEL_SHAPE(3), 0.5, 0, 0.5);
    ASSERT_OK(reel_backward(tape, reel_select(tape, y, 0, 0)));
    ASSERT_REFUSED(reel_sub(tape, masked, masked), REEL_ERROR_NOT_FINITE,
                   "reel_sub: its result has a NaN, and the first operand had an infinity");
}
END_TEST

static reel_status take_log(reel_tape on, const reel_tensor *in, reel_tensor *out, void *user) {
    (void)user;
    *out = reel_log(on, *in);
    return REEL_OK;
}

START_TEST(a_step_is_searched_every_time) {
    const reel_step step = reel_step_new(take_log, NULL, 1, 1, NULL);
    for (int value = 4; value >= 0; value--) {
        reel_tensor x = VALUES(tape, REEL_SHAPE(1), value), y;
        const reel_status status = reel_step_run(step, tape, &x, 1, &y, 1);
        ck_assert_int_eq(status, value ? REEL_OK : REEL_ERROR_NOT_FINITE);
        reel_tape_reset(tape);
    }
    reel_step_free(step);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_searching_tape, close_tape);
    tcase_add_test(tests, the_first_layer_to_make_one_is_named);
    tcase_add_test(tests, so_is_the_first_backward_rule);
    tcase_add_test(tests, a_mask_is_no_fault);
    tcase_add_test(tests, a_step_is_searched_every_time);
}
