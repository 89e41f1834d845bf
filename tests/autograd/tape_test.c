#include "autograd/tape.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <pthread.h>

START_TEST(a_failure_travels_with_its_first_message) {
    const reel_tensor x = watched(ones(REEL_SHAPE(2)));
    const reel_tensor broken = reel_add(tape, x, ones(REEL_SHAPE(3)));
    reel_fail(REEL_ERROR_USER, "something else in between");
    const char *message = "reel_add: the shapes [2] and [3] do not broadcast together";
    const reel_tensor later =
        total(reel_reshape(tape, x, reel_tensor_shape(reel_relu(tape, broken))));
    ASSERT_FAILS(reel_backward(tape, later), REEL_ERROR_SHAPE, "");
    ck_assert_str_eq(reel_last_error(), message);
    ASSERT_FAILS(reel_tape_reset_keeping_gradients(tape) ? REEL_OK : reel_tape_status(tape),
                 REEL_ERROR_SHAPE, message);
    ASSERT_OK(reel_tape_reset(tape));
    ASSERT_OK(reel_tape_status(tape));
    ASSERT_OK(reel_tensor_free(broken));
}
END_TEST

START_TEST(results_last_until_the_reset_unless_kept) {
    const reel_tensor x = ones(REEL_SHAPE(2)), early = ones(REEL_SHAPE(2)), kept = reel_keep(x);
    ASSERT_FAILS(reel_tensor_free(x), REEL_ERROR_HANDLE, "belongs to a tape");
    ASSERT_FAILS(reel_release(tape, kept), REEL_ERROR_HANDLE, "not a result of this tape");
    ASSERT_OK(reel_release(tape, early));
    ASSERT_FAILS(reel_release(tape, early), REEL_ERROR_HANDLE, "stale");
    ASSERT_OK(reel_tape_reset(tape));
    ASSERT_REFUSED(reel_relu(tape, x), REEL_ERROR_HANDLE, "its tape was reset");
    ASSERT_VALUES(reel_add(tape, kept, kept), REEL_SHAPE(2), 2, 2);
    ASSERT_OK(reel_tensor_free(kept));
}
END_TEST

START_TEST(gradients_add_up_over_uses_and_passes) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(2), 2, 3));
    const reel_tensor square = watched(reel_mul(tape, x, x));
    const reel_tensor y = total(reel_add(tape, reel_mul(tape, square, x), square));
    ASSERT_OK(reel_backward_with(tape, y, &(reel_backward_config){.retain = true}));
    const reel_tensor first = reel_gradient(tape, x);
    ASSERT_VALUES(reel_gradient(tape, square), REEL_SHAPE(2), 3, 4);
    ASSERT_OK(reel_backward(tape, y));
    ASSERT_VALUES(first, REEL_SHAPE(2), 16, 33);
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(2), 32, 66);
    ASSERT_FAILS(reel_backward(tape, y), REEL_ERROR_STATE, "set `retain`");
}
END_TEST

// Addition hands one gradient to both operands, and the rules after it like to work in place.
START_TEST(a_shared_gradient_is_not_overwritten) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(2), -1, 1));
    const reel_tensor y = reel_add(tape, reel_relu(tape, x), reel_relu(tape, reel_neg(tape, x)));
    const reel_tensor given = VALUES(tape, REEL_SHAPE(2), 3, 5);
    ASSERT_OK(reel_backward_with(tape, y, &(reel_backward_config){.gradient = given}));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SHAPE(2), -3, 5);
    ASSERT_VALUES(given, REEL_SHAPE(2), 3, 5);
}
END_TEST

START_TEST(detaching_and_pausing_stop_gradients) {
    const reel_tensor x = watched(VALUES(tape, REEL_SCALAR, 3)),
                      unused = watched(ones(REEL_SCALAR));
    ASSERT_OK(reel_tape_pause(tape));
    const reel_tensor constant = reel_square(tape, x);
    ASSERT_FAILS(reel_backward(tape, constant), REEL_ERROR_STATE, "paused");
    ASSERT_OK(reel_tape_resume(tape));
    ASSERT_FAILS(reel_tape_resume(tape), REEL_ERROR_STATE, "not paused");
    ASSERT_OK(
        reel_backward(tape, reel_mul(tape, reel_mul(tape, x, constant), reel_detach(tape, x))));
    ASSERT_VALUES(reel_gradient(tape, x), REEL_SCALAR, 27);
    ck_assert(reel_is_none(reel_gradient(tape, unused)));
    ASSERT_REFUSED(reel_gradient(tape, constant), REEL_ERROR_STATE, "call reel_watch");
}
END_TEST

START_TEST(backward_explains_what_it_cannot_do) {
    const reel_tensor x = watched(ones(REEL_SHAPE(2))), y = reel_square(tape, x);
    ASSERT_FAILS(reel_backward(tape, y), REEL_ERROR_SHAPE, "[2] is not one number");
    ASSERT_FAILS(
        reel_backward_with(tape, y, &(reel_backward_config){.gradient = ones(REEL_SHAPE(3))}),
        REEL_ERROR_SHAPE, "config.gradient is float32 [3]");
    ASSERT_FAILS(reel_watch(tape, reel_cast(tape, x, REEL_INT64)), REEL_ERROR_DTYPE, "no gradient");
    ASSERT_OK(reel_write(x, (float[]){2, 2}, 2 * sizeof(float)));
    ASSERT_FAILS(reel_backward(tape, total(y)), REEL_ERROR_STATE,
                 "backward of activation: the input [2] has been changed");

    const reel_tape other = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_REFUSED(reel_relu(other, y), REEL_ERROR_STATE, "recorded on another tape");
    const reel_tensor loose = reel_sum(other, reel_detach(other, y), REEL_ALL_AXES, false);
    ASSERT_VALUES(loose, REEL_SCALAR, 2);
    ASSERT_FAILS(reel_backward(other, loose), REEL_ERROR_STATE, "does not record");
    reel_tape_free(other);
}
END_TEST

START_TEST(only_what_backward_needs_is_kept) {
    enum { BYTES = 4096 };
    const reel_device device = test_device();
    const int64_t before = reel_memory_in_use(device);
    const reel_tensor x = watched(ones(REEL_SHAPE(BYTES / 4)));
    const reel_tensor doubled = reel_add(tape, x, x), y = reel_tanh(tape, doubled);
    const reel_tensor loss = total(y);
    ASSERT_OK(reel_release(tape, doubled));
    ASSERT_OK(reel_release(tape, y));
    ck_assert_int_eq((reel_memory_in_use(device) - before) / BYTES, 2); // x, and y for its slope
    ASSERT_OK(reel_backward(tape, loss));
    ck_assert_int_eq((reel_memory_in_use(device) - before) / BYTES, 2); // x and its gradient
}
END_TEST

START_TEST(a_long_record_does_not_recurse) {
    const reel_tensor x = watched(reel_full(tape, REEL_SCALAR, 0, REEL_FLOAT64, REEL_CPU));
    reel_tensor y = x;
    for (int i = 0; i < 100000; i++) y = reel_add(tape, y, x);
    ASSERT_OK(reel_backward(tape, y));
    ck_assert(value_of(reel_gradient(tape, x)) == 100001);
}
END_TEST

static void *use_from_another_thread(void *status) {
    *(reel_status *)status = reel_tape_pause(tape);
    return NULL;
}

START_TEST(one_thread_uses_a_tape_at_a_time) {
    for (int occupied = 1; occupied >= 0; occupied--) {
        Tape *inside = occupied ? tape_enter(tape) : NULL;
        reel_status status = REEL_ERROR_USER;
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, use_from_another_thread, &status), 0);
        pthread_join(thread, NULL);
        ck_assert_int_eq(status, occupied ? REEL_ERROR_STATE : REEL_OK);
        if (occupied) ASSERT_FAILS(reel_tape_reset(tape), REEL_ERROR_STATE, "inside a call");
        tape_leave(inside);
    }
}
END_TEST

START_TEST(settings_are_checked_and_filled_in) {
    const reel_tape saliency = reel_tape_new(REEL_EVAL, &(reel_tape_config){.record = REEL_ON});
    reel_tape_config settings;
    ASSERT_OK(reel_tape_settings(saliency, &settings));
    ck_assert(settings.record == REEL_ON && settings.dropout == REEL_OFF && settings.threads >= 1);
    ASSERT_OK(reel_tape_free(saliency));
    ASSERT_REFUSED(reel_relu(saliency, ones(REEL_SCALAR)), REEL_ERROR_HANDLE,
                   "reel_relu: the tape has been freed");
    ASSERT_REFUSED(reel_tape_new((reel_mode)0, NULL), REEL_ERROR_ARGUMENT, "not REEL_TRAIN");
    ASSERT_REFUSED(reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = -1}),
                   REEL_ERROR_ARGUMENT, "thread count is -1");
}
END_TEST

static reel_status differentiate_twice(reel_tape on, reel_tensor x, double *result) {
    TRY(reel_watch(on, x));
    const reel_tensor mixed = reel_matmul(on, reel_dropout(on, NULL, x, 0.1), x);
    const reel_tensor normal = reel_batch_norm(on, reel_gelu(on, mixed), NULL, NULL);
    const reel_tensor loss = reel_mse(on, reel_softmax(on, normal, 0), x, NULL);
    TRY(reel_backward_with(on, loss, &(reel_backward_config){.record = true}));
    TRY(reel_backward(on, reel_max(on, reel_gradient(on, x), REEL_ALL_AXES, false)));
    return reel_item(reel_sum(on, reel_gradient(on, x), REEL_ALL_AXES, false), result);
}

START_TEST(any_allocation_may_fail) {
    const reel_tensor x = drawn_tensor(tape, &(Draws){3}, REEL_FLOAT32, REEL_SHAPE(3, 3));
    double wanted = 0, got = 0;
    ASSERT_OK(differentiate_twice(tape, x, &wanted));
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_tape fresh = reel_tape_new(REEL_TRAIN, NULL);
        reel_status status = differentiate_twice(fresh, x, &got);
        if (!status) status = reel_tape_status(fresh);
        sweep_failed(&sweep, status);
        reel_tape_free(fresh);
    }
    ck_assert(got == wanted);
}
END_TEST

START_TEST(the_first_message_outlasts_a_long_loop_of_failures) {
    reel_select(tape, ones(REEL_SHAPE(2)), 0, 7);
    reel_tensor loss = ones(REEL_SHAPE(2));
    for (int i = 3; i < 1000; i++)
        loss = reel_add(tape, loss, reel_mul(tape, ones(REEL_SHAPE(2)), ones(REEL_SHAPE(i))));
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_SHAPE, "reel_mul: the shapes [2] and [3] ");
    ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_ARGUMENT, "has no position 7");
}
END_TEST

typedef struct {
    reel_tensor result;
    _Atomic int reads, wrong;
} Reader;

enum { READS = 20000 };

static void *read_again_and_again(void *argument) {
    Reader *reader = argument;
    for (double value = 0; reader->reads < READS; reader->reads++)
        reader->wrong += reel_item(reader->result, &value) || value != 1;
    return NULL;
}

START_TEST(reading_a_result_elsewhere_does_not_fail_its_tape) {
    Reader reader = {ones(REEL_SCALAR)};
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, read_again_and_again, &reader), 0);
    int64_t refusals = 0;
    while (reader.reads < READS) refusals += reel_release(tape, REEL_NONE) != REEL_OK;
    pthread_join(thread, NULL);
    ck_assert_int_eq(refusals, 0);
    ck_assert_int_eq(reader.wrong, 0);
}
END_TEST

START_TEST(writing_one_gradient_leaves_the_others) {
    const reel_tensor a = watched(ones(REEL_SHAPE(2))), b = watched(ones(REEL_SHAPE(2)));
    const reel_tensor c = watched(ones(REEL_SHAPE(2)));
    ASSERT_OK(
        reel_backward(tape, total(reel_add(tape, reel_square(tape, reel_add(tape, a, b)), c))));
    ASSERT_OK(reel_assign(reel_gradient(tape, a), VALUES(tape, REEL_SHAPE(2), 5, 6)));
    ASSERT_OK(reel_assign(reel_gradient(tape, c), VALUES(tape, REEL_SHAPE(2), 7, 8)));
    ASSERT_VALUES(reel_gradient(tape, a), REEL_SHAPE(2), 5, 6);
    ASSERT_VALUES(reel_gradient(tape, b), REEL_SHAPE(2), 4, 4);
    ASSERT_VALUES(reel_gradient(tape, c), REEL_SHAPE(2), 7, 8);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_failure_travels_with_its_first_message);
    tcase_add_test(tests, results_last_until_the_reset_unless_kept);
    tcase_add_test(tests, gradients_add_up_over_uses_and_passes);
    tcase_add_test(tests, a_shared_gradient_is_not_overwritten);
    tcase_add_test(tests, detaching_and_pausing_stop_gradients);
    tcase_add_test(tests, backward_explains_what_it_cannot_do);
    tcase_add_test(tests, only_what_backward_needs_is_kept);
    tcase_add_test(tests, a_long_record_does_not_recurse);
    tcase_add_test(tests, one_thread_uses_a_tape_at_a_time);
    tcase_add_test(tests, settings_are_checked_and_filled_in);
    tcase_add_test(tests, any_allocation_may_fail);
    tcase_add_test(tests, the_first_message_outlasts_a_long_loop_of_failures);
    tcase_add_test(tests, reading_a_result_elsewhere_does_not_fail_its_tape);
    tcase_add_test(tests, writing_one_gradient_leaves_the_others);
}
