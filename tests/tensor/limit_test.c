#include "core/budget.h"
#include "core/machine.h"
#include "core/memory.h"
#include "support/files.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <string.h>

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

// These parameters are a few bytes each: it is their bookkeeping that would pass the limit.
START_TEST(small_blocks_count_and_make_way) {
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, (int64_t)memory_held() + 2 * MIB));
    ASSERT_REFUSED(reel_gpt_new(1, 1, &(reel_gpt_config){.layers = 1000, 1, 1, 1}),
                   REEL_ERROR_MEMORY, "of reel_memory_set_limit");
    ASSERT_OK(reel_check(reel_full(tape, REEL_SHAPE(MIB_OF_FLOATS), 1, REEL_FLOAT32, REEL_CPU)));

    reel_tensor x = reel_full(tape, REEL_SCALAR, 1, REEL_FLOAT32, REEL_CPU);
    for (int i = 0; i < MIB && !reel_check(x); i++) x = reel_detach(tape, x);
    ASSERT_REFUSED(x, REEL_ERROR_MEMORY, "of reel_memory_set_limit");
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 0));
}
END_TEST

static reel_module absurd(int which) {
    const int64_t huge = INT64_C(1) << 40;
    switch (which) {
    case 0: return reel_gpt_new(8, 8, &(reel_gpt_config){.layers = huge});
    case 1: return reel_gpt_new(8, 8, &(reel_gpt_config){.heads = huge});
    case 2: return reel_gpt_new(8, 8, &(reel_gpt_config){.width = huge, .heads = huge});
    case 3: return reel_gpt_new(huge, huge, NULL);
    case 4: return reel_multihead_attention_new(huge, huge, NULL);
    case 5: return reel_lstm_new(8, 8, &(reel_recurrent_config){.layers = INT32_MAX});
    case 6: return reel_gru_new(8, 1 << 24, NULL);
    case 7: return reel_unet_new(1, 1, &(reel_unet_config){.depth = INT32_MAX});
    case 8: return reel_resnet_new(INT32_MAX, 10, NULL);
    case 9: return reel_dense_new(huge, huge, NULL);
    case 10: return reel_conv_new(8, 8, &(reel_conv_config){.kernel = {1 << 24, 1 << 24}});
    case 11: return reel_batch_norm_new(huge << 4, NULL);
    default: return reel_embedding_new(huge, 64, NULL);
    }
}

// "At once" is counted in allocations.
START_TEST(an_absurd_model_is_refused_at_once) {
    memory_fail_after(100);
    const reel_status status = reel_check(absurd(_i));
    ck_assert(memory_fail_after(0) > 0 && status);
}
END_TEST

static void write_text(const char *path, const char *text) {
    write_bytes(path, text, strlen(text));
}

static size_t share_listed_as(const char *listing) {
    write_text("listing", listing);
    return machine_share((Machine){.memory = 8000, .swap = 500}, "listing", "groups");
}

START_TEST(a_control_groups_limit_is_the_default) {
    write_text("groups/pod/memory.max", "3000\n");
    write_text("groups/pod/task/memory.max", "max\n");
    write_text("groups/pod/task/memory.swap.max", "0\n");
    write_text("groups/roomy/memory.max", "9000\n");
    ck_assert_uint_eq(share_listed_as("0::/pod/task\n"), 3000);
    ck_assert_uint_eq(share_listed_as("0::/pod\n"), 3500);
    ck_assert_uint_eq(share_listed_as("0::/roomy\n"), 8500);
    ck_assert_uint_eq(share_listed_as("0::/\n"), 8500);

    // Version 1, in a container, whose group is at the top of what it sees.
    const char *listing = "8:cpu,cpuacct:/pod\n7:memory:/docker/1f\n0::/\n";
    write_text("groups/memory/memory.limit_in_bytes", "2000\n");
    ck_assert_uint_eq(share_listed_as(listing), 2500);
    write_text("groups/memory/memory.memsw.limit_in_bytes", "2100\n");
    ck_assert_uint_eq(share_listed_as(listing), 2100);
    ck_assert_uint_eq(machine_share((Machine){8000, 500}, "absent", "groups"), 8500);
    ck_assert_uint_eq(budget_used(0) + budget_left(0), machine_bytes());
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_limit_counts_what_is_in_use);
    tcase_add_test(tests, large_buffers_count_on_the_cpu);
    tcase_add_test(tests, more_than_the_machine_has_is_refused);
    tcase_add_test(tests, small_blocks_count_and_make_way);
    tcase_add_loop_test(tests, an_absurd_model_is_refused_at_once, 0, 13);
    tcase_add_test(tests, a_control_groups_limit_is_the_default);
}
