#include "core/error.h"
#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static reel_tensor new_tensor(void) {
    return reel_tensor_new(REEL_SHAPE(3), REEL_FLOAT32, REEL_CPU);
}

START_TEST(a_freed_handle_stays_stale_when_its_slot_is_reused) {
    const reel_tensor first = new_tensor();
    ASSERT_OK(reel_tensor_free(first));
    const reel_tensor second = new_tensor();
    ASSERT_FAILS(reel_tensor_free(first), REEL_ERROR_HANDLE,
                 "reel_tensor_free: the handle is stale");
    ASSERT_OK(reel_check(second));
    ASSERT_FAILS(reel_tape_free((reel_tape){second.id}), REEL_ERROR_HANDLE, "tensor, not tape");
    ASSERT_OK(reel_tensor_free(second));
    ASSERT_OK(reel_tensor_free(REEL_NONE));
    ASSERT_FAILS(reel_check(REEL_NONE), REEL_ERROR_HANDLE, "is none");
}
END_TEST

START_TEST(forged_handles_are_refused) {
    const reel_tensor real = new_tensor();
    for (int bit = 0; bit < 64; bit++) {
        const uint64_t forged = real.id ^ UINT64_C(1) << bit;
        ASSERT_FAILS(reel_handle_status(forged), REEL_ERROR_HANDLE, "the handle");
        ASSERT_FAILS(reel_tape_reset((reel_tape){forged}), REEL_ERROR_HANDLE, "the tape");
    }
    Draws draws = {.key = 1};
    for (int i = 0; i < 2000; i++)
        ck_assert(reel_handle_status((uint64_t)draw_between(&draws, 1, INT64_MAX - 1) << 1));
    ASSERT_OK(reel_tensor_free(real));
}
END_TEST

START_TEST(a_failed_handle_keeps_its_status_for_ever) {
    const reel_tensor failed = reel_tensor_new(REEL_SHAPE(-1), REEL_FLOAT32, REEL_CPU);
    for (int i = 0; i < 1000; i++) {
        ASSERT_FAILS(reel_check(reel_keep(REEL_NONE)), REEL_ERROR_HANDLE, "none");
        if (i == 100) ASSERT_FAILS(reel_check(failed), REEL_ERROR_SHAPE, "negative size");
    }
    ASSERT_FAILS(reel_check(failed), REEL_ERROR_SHAPE, "too many failures ago");
}
END_TEST

START_TEST(a_message_may_be_long_and_quote_the_last) {
    ck_assert_int_eq(reel_fail(REEL_OK, "%5000s", "end"), REEL_ERROR_USER);
    error_locate("inner");
    error_locate("outer");
    ck_assert_uint_eq(strlen(reel_last_error()), strlen("inner: ") + 5000);
    reel_fail(REEL_ERROR_IO, "%.6s and more", reel_last_error());
    ck_assert_str_eq(reel_last_error(), "inner: and more");
    ck_assert_str_eq(reel_status_name(reel_last_status()), "REEL_ERROR_IO");
}
END_TEST

static _Atomic uint64_t current;
static _Atomic int wrong;

static void *swap_tensors(void *unused) {
    for (int i = 0; i < 5000; i++) {
        const int64_t count = reel_tensor_count((reel_tensor){atomic_load(&current)});
        const reel_tensor old = {atomic_exchange(&current, new_tensor().id)};
        wrong += (count != 3 && count != -1) || reel_tensor_free(old);
    }
    return unused;
}

START_TEST(a_handle_may_be_freed_while_another_thread_uses_it) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, swap_tensors, NULL), 0);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(wrong, 0);
    ASSERT_OK(reel_tensor_free((reel_tensor){current}));
}
END_TEST

TESTS {
    tcase_add_test(tests, a_freed_handle_stays_stale_when_its_slot_is_reused);
    tcase_add_test(tests, forged_handles_are_refused);
    tcase_add_test(tests, a_failed_handle_keeps_its_status_for_ever);
    tcase_add_test(tests, a_message_may_be_long_and_quote_the_last);
    tcase_add_test(tests, a_handle_may_be_freed_while_another_thread_uses_it);
}
