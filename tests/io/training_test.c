// Checkpoints of a whole training run, and of modules.
#include "io/run.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

// The stops are before the first step, within an epoch, and at an epoch's very end.
START_TEST(a_resumed_run_repeats_bit_for_bit) {
    Run whole, resumed;
    run_start(&whole, 1, _i);
    run_until(&whole, STEPS);
    ASSERT_OK(run_save(&whole, "end.h5"));
    run_free(&whole);
    for (int64_t stop = 0; stop <= BATCHES + 1; stop++) {
        Run first;
        run_start(&first, 1, _i);
        run_until(&first, stop);
        ASSERT_OK(run_save(&first, "stop.h5"));
        // The objects loaded into are new, or have been trained already.
        run_start(&resumed, stop % 2 ? 0 : 2, _i);
        if (stop % 2 == 0) run_until(&resumed, 2);
        const reel_tensor weight = reel_module_tensor(resumed.model, "0.weight");
        ASSERT_OK(run_load(&resumed, "stop.h5"));
        ck_assert(reel_module_tensor(resumed.model, "0.weight").id == weight.id);
        ck_assert(!run_is_as_saved(&resumed, "end.h5"));
        run_until(&resumed, STEPS);
        run_until(&first, STEPS);
        ck_assert(run_is_as_saved(&resumed, "end.h5") && run_is_as_saved(&first, "end.h5"));
        run_free(&first);
        run_free(&resumed);
    }
}
END_TEST

START_TEST(a_file_holds_no_trace_of_the_time) {
    Run run;
    run_start(&run, 1, true);
    ASSERT_OK(run_save(&run, "run.h5"));
    for (const time_t then = time(NULL); time(NULL) == then;) usleep(10000);
    ck_assert(run_is_as_saved(&run, "run.h5"));
    run_free(&run);
}
END_TEST

START_TEST(a_refused_load_changes_nothing) {
    Run saved, target;
    run_start(&saved, 1, true);
    run_start(&target, 2, true);
    run_until(&saved, 2);
    ASSERT_OK(run_save(&target, "before.h5"));
    // Everything fits but the last entry.
    ASSERT_OK(reel_checkpoint_save("run.h5", saved.entries, ENTRIES - 1));
    ASSERT_FAILS(
        run_load(&target, "run.h5"), REEL_ERROR_MISMATCH,
        "missing: note (the file has loader, loss, mask, model, optimizer, schedule, step, tape)");
    ck_assert(run_is_as_saved(&target, "before.h5"));

    const reel_entry swapped[] = {reel_loader_entry("optimizer", target.loader),
                                  reel_real_entry("step", &target.loss)};
    ASSERT_FAILS(reel_checkpoint_load("run.h5", swapped, 2, NULL), REEL_ERROR_MISMATCH,
                 "optimizer is of kind optimizer in the file, but loader here\n"
                 "  mismatched: step is of kind int in the file, but real here");
    run_free(&target);
    run_start(&target, 2, false);
    ASSERT_FAILS(run_load(&target, "before.h5"), REEL_ERROR_MISMATCH,
                 "optimizer/kind is adam in the file");
    run_free(&target);
    run_free(&saved);
}
END_TEST

// ---- Modules

static reel_status save_module(reel_module module) {
    const reel_entry entry = reel_module_entry("model", module);
    return reel_checkpoint_save("run.h5", &entry, 1);
}

static reel_status load_module(reel_module module) {
    const reel_entry entry = reel_module_entry("model", module);
    return reel_checkpoint_load("run.h5", &entry, 1, NULL);
}

START_TEST(one_message_lists_every_misfit) {
    const reel_module saved =
        reel_chain(reel_dense_new(2, 3, NULL), reel_named("head", reel_dense_new(3, 1, NULL)));
    const reel_module other = reel_chain(reel_dense_new(4, 3, NULL), reel_dense_new(3, 1, NULL));
    ASSERT_FAILS(save_module(saved), REEL_ERROR_STATE, "model/0.weight has no value yet");
    ASSERT_OK(reel_module_init(saved, 1));
    ASSERT_OK(save_module(saved));
    ck_assert_int_eq(load_module(other), REEL_ERROR_MISMATCH);
    ck_assert_str_eq(
        reel_last_error(),
        "reel_checkpoint_load: run.h5: the file does not fit, and nothing was loaded:\n"
        "  mismatched: model/0.weight is float32 [3, 2] in the file, but float32 [3, 4] here\n"
        "  missing: model/1.weight\n"
        "  missing: model/1.bias\n"
        "  unexpected: model/head.bias\n"
        "  unexpected: model/head.weight");
    reel_module_free(saved);
    reel_module_free(other);
}
END_TEST

START_TEST(a_long_list_of_misfits_is_not_cut_short) {
    const reel_module empty = reel_chain_new(NULL, 0), resnet = reel_resnet_new(56, 10, NULL);
    ASSERT_OK(save_module(empty));
    ASSERT_OK(load_module(empty));
    ASSERT_FAILS(load_module(resnet), REEL_ERROR_MISMATCH, "missing: model/fc.bias");
    ck_assert_uint_gt(strlen(reel_last_error()), 10000);
    reel_module_free(empty);
    reel_module_free(resnet);
}
END_TEST

static reel_module pair_new(bool tied, uint64_t seed) {
    const reel_module pair = reel_chain(reel_dense_new(2, 2, NULL), reel_dense_new(2, 2, NULL));
    if (tied) ASSERT_OK(reel_module_tie(pair, "1.weight", reel_module_tensor(pair, "0.weight")));
    ASSERT_OK(reel_module_init(pair, seed));
    return pair;
}

static bool weights_are_equal(reel_module a, const char *path, reel_module b) {
    uint32_t one[4], other[4];
    ASSERT_OK(reel_read(reel_module_tensor(a, path), one, sizeof one));
    ASSERT_OK(reel_read(reel_module_tensor(b, "0.weight"), other, sizeof other));
    return memcmp(one, other, sizeof one) == 0;
}

START_TEST(tied_weights_are_saved_under_each_name_and_must_agree) {
    const reel_module tied = pair_new(true, 1), also_tied = pair_new(true, 2),
                      loose = pair_new(false, 3);
    ASSERT_OK(save_module(loose));
    ASSERT_FAILS(load_module(tied), REEL_ERROR_MISMATCH,
                 "model/1.weight is tied to model/0.weight here, but they differ in the file");
    ASSERT_OK(save_module(tied));
    ASSERT_OK(load_module(loose));
    ck_assert(weights_are_equal(loose, "0.weight", tied) &&
              weights_are_equal(loose, "1.weight", tied));
    ASSERT_OK(save_module(loose));
    ASSERT_OK(load_module(also_tied));
    ck_assert(weights_are_equal(also_tied, "1.weight", tied));

    // A tie may also join two entries.
    reel_entry entries[] = {reel_module_entry("a", loose), reel_module_entry("b", tied)};
    ASSERT_OK(reel_module_init(tied, 4));
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 2));
    entries[0] = reel_module_entry("a", tied);
    ASSERT_FAILS(reel_checkpoint_load("run.h5", entries, 2, NULL), REEL_ERROR_MISMATCH,
                 "b/0.bias is tied to a/0.bias");
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 2));
    ASSERT_OK(reel_checkpoint_load("run.h5", entries, 2, NULL));
    reel_module_free(tied);
    reel_module_free(also_tied);
    reel_module_free(loose);
}
END_TEST

START_TEST(a_backward_pass_notices_a_load) {
    const reel_module pair = pair_new(false, 1);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor x = reel_full(tape, REEL_SHAPE(1, 2), 1, REEL_FLOAT32, REEL_CPU);
    const reel_tensor loss = reel_mse(tape, reel_forward(tape, pair, x), x, NULL);
    ASSERT_OK(save_module(pair));
    ASSERT_OK(load_module(pair));
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_STATE, "changed");
    reel_tape_free(tape);
    reel_module_free(pair);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, a_resumed_run_repeats_bit_for_bit, 0, 2);
    tcase_add_test(tests, a_file_holds_no_trace_of_the_time);
    tcase_add_test(tests, a_refused_load_changes_nothing);
    tcase_add_test(tests, one_message_lists_every_misfit);
    tcase_add_test(tests, a_long_list_of_misfits_is_not_cut_short);
    tcase_add_test(tests, tied_weights_are_saved_under_each_name_and_must_agree);
    tcase_add_test(tests, a_backward_pass_notices_a_load);
}
