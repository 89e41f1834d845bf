// When the running statistics that a forward pass has updated stand, and when they are taken back.
#include "core/memory.h"
#include "support/modules.h"
#include "support/shared_tape.h"

static reel_module norm;
static reel_optimizer sgd;

static void set_up(void) {
    norm = prepared(reel_batch_norm_new(2, NULL), 1);
    sgd = reel_sgd_new(norm, 0, NULL);
}

static void tear_down(void) {
    reel_optimizer_free(sgd);
    reel_module_free(norm);
}

static reel_tensor forward(reel_tape on) {
    return reel_forward(on, norm, noise(on, REEL_SHAPE(4, 2), 1));
}

static void mark(reel_tape on) {
    ASSERT_FAILS(reel_check(reel_neg(on, REEL_NONE)), REEL_ERROR_HANDLE, "none");
}

static double batches(void) {
    return value_of(reel_module_tensor(norm, "num_batches_tracked"));
}

START_TEST(a_failure_takes_back_every_batch_of_the_step) {
    const uint64_t before = module_hash(norm);
    backward_through(tape, norm, noise(tape, REEL_SHAPE(4, 2), 2));
    ASSERT_OK(reel_tape_reset_keeping_gradients(tape));
    const reel_tensor y = forward(tape);
    ck_assert(batches() == 2);
    ASSERT_FAILS(reel_backward(tape, y), REEL_ERROR_SHAPE, "not one number");
    ck_assert_uint_eq(module_hash(norm), before);
    ASSERT_OK(reel_check(forward(tape))); // no optimiser will take this tape
    ck_assert_uint_eq(module_hash(norm), before);
}
END_TEST

START_TEST(so_does_an_optimiser_that_fails) {
    const uint64_t before = module_hash(norm);
    const reel_tensor loss = total(forward(tape));
    ASSERT_FAILS(reel_optimizer_step(sgd, tape), REEL_ERROR_STATE, "no gradient");
    ck_assert_uint_eq(module_hash(norm), before);
    // A second attempt would have the weights go on without the statistics.
    ck_assert(reel_backward(tape, loss) || reel_optimizer_step(sgd, tape));
    ASSERT_OK(reel_tape_reset(tape));
    ASSERT_OK(reel_check(forward(tape)));
    ck_assert(batches() == 1);
}
END_TEST

START_TEST(they_stand_after_a_reset_or_a_step) {
    ASSERT_OK(reel_backward(tape, total(forward(tape))));
    ASSERT_OK(_i ? reel_optimizer_step(sgd, tape) : reel_tape_reset(tape));
    const uint64_t after = module_hash(norm);
    ASSERT_OK(reel_check(forward(tape)));
    mark(tape);
    ck_assert(batches() == 1 && module_hash(norm) == after);
}
END_TEST

START_TEST(they_stand_on_a_tape_that_does_not_record) {
    const reel_tape own = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.record = REEL_OFF});
    ASSERT_OK(reel_check(forward(own)));
    mark(own);
    ck_assert(batches() == 1);
    reel_tape_free(own);
}
END_TEST

START_TEST(what_was_written_meanwhile_stands) {
    const reel_tensor mean = reel_module_tensor(norm, "running_mean");
    ASSERT_OK(reel_check(forward(tape)));
    ASSERT_OK(reel_assign(mean, VALUES(tape, REEL_SHAPE(2), 3, 4)));
    if (_i) ASSERT_OK(reel_check(forward(tape)));
    mark(tape);
    ASSERT_VALUES(mean, REEL_SHAPE(2), 3, 4);
    ck_assert(batches() == 0);
}
END_TEST

START_TEST(views_of_one_tensor_all_go_back) {
    const reel_tensor all = reel_tensor_new(REEL_SHAPE(4, 2), REEL_FLOAT32, test_device());
    for (int i = 0; i < 4; i += 2) {
        const reel_batch_norm_tensors tensors = {.running_mean = reel_select(tape, all, 0, i),
                                                 .running_var = reel_select(tape, all, 0, i + 1)};
        ASSERT_OK(
            reel_check(reel_batch_norm(tape, noise(tape, REEL_SHAPE(4, 2), 1), &tensors, NULL)));
    }
    mark(tape);
    ASSERT_VALUES(all, REEL_SHAPE(4, 2), 0, 0, 0, 0, 0, 0, 0, 0);
    reel_tensor_free(all);
}
END_TEST

// The second call needs a new copy. It may fail, and the module succeed all the same.
static reel_status call_twice(const reel_call *call) {
    *call->outputs = reel_forward(call->tape, norm, *call->inputs);
    ASSERT_OK(reel_tensor_changed(reel_module_tensor(norm, "running_mean")));
    memory_fail_after(*(int64_t *)call->user);
    reel_forward(call->tape, norm, *call->inputs);
    *(int64_t *)call->user *= memory_fail_after(0) == 0;
    return REEL_OK;
}

START_TEST(a_second_copy_may_fail) {
    int64_t failing = 0;
    const reel_module twice = reel_module_new("Twice", &(reel_module_config){call_twice, &failing});
    const uint64_t before = module_hash(norm);
    do {
        failing++;
        reel_forward(tape, twice, noise(tape, REEL_SHAPE(4, 2), 1));
        mark(tape);
        ck_assert_uint_eq(module_hash(norm), before);
        ASSERT_OK(reel_tape_reset(tape));
    } while (failing);
    reel_module_free(twice);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_failure_takes_back_every_batch_of_the_step);
    tcase_add_test(tests, so_does_an_optimiser_that_fails);
    tcase_add_loop_test(tests, they_stand_after_a_reset_or_a_step, 0, 2);
    tcase_add_test(tests, they_stand_on_a_tape_that_does_not_record);
    tcase_add_test(tests, views_of_one_tensor_all_go_back);
    tcase_add_test(tests, a_second_copy_may_fail);
    tcase_add_loop_test(tests, what_was_written_meanwhile_stands, 0, 2);
}
