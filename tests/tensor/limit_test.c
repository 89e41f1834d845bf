#include "core/memory.h"
#include "support/shared_tape.h"

enum { MIB = 1 << 20, MIB_OF_FLOATS = MIB / sizeof(float) };

START_TEST(a_limit_counts_what_is_in_use) {
    ASSERT_OK(reel_memory_set_limit(test_device(), 3 * MIB + MIB / 2));
    for (int step = 0; step < 2; step++) {
        const reel_tensor x = ones(REEL_SHAPE(2 * MIB_OF_FLOATS));
        ASSERT_REFUSED(reel_neg(tape, x), REEL_ERROR_MEMORY, "of reel_memory_set_limit");
        ASSERT_OK(reel_check(ones(REEL_SHAPE(MIB_OF_FLOATS))));
        reel_tape_reset(tape);
    }
    ASSERT_OK(reel_memory_set_limit(test_device(), 0));
    ASSERT_OK(reel_check(ones(REEL_SHAPE(4 * MIB_OF_FLOATS))));
    ASSERT_FAILS(reel_memory_set_limit(REEL_CPU, -1), REEL_ERROR_ARGUMENT, "negative");
}
END_TEST

START_TEST(large_buffers_count_on_the_cpu) {
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 3 * MIB));
    void *first = memory_allocate(2, MIB);
    ck_assert(first && !memory_allocate(2, MIB));
    memory_free(first);
    void *second = memory_allocate(2, MIB);
    ck_assert_ptr_nonnull(second);
    memory_free(second);
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 0));
}
END_TEST

START_TEST(more_than_the_machine_has_is_refused) {
    ASSERT_REFUSED(reel_tensor_new(REEL_SHAPE(1 << 22, 1 << 21), REEL_FLOAT32, REEL_CPU),
                   REEL_ERROR_MEMORY, "that this machine has");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_limit_counts_what_is_in_use);
    tcase_add_test(tests, large_buffers_count_on_the_cpu);
    tcase_add_test(tests, more_than_the_machine_has_is_refused);
}
