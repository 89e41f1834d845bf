// Checkpoints of a whole training run, and of modules.
#include "core/memory.h"
#include "support/files.h"

#include <hdf5.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 10, BATCH = 4, BATCHES = 3, STEPS = 8, ENTRIES = 9, MOST_NUMBERS = 64 };

// version_1.h5 is a save of this, after 4 steps from seed 1 with Adam, so none of it may change.
typedef struct {
    reel_module model;
    reel_optimizer optimizer;
    reel_schedule schedule;
    reel_tape tape;
    reel_loader loader;
    reel_tensor mask;
    int64_t step;
    double loss;
    char note[16];
    reel_entry entries[ENTRIES];
} Run;

static reel_loader loader_new(uint64_t seed) {
    float inputs[SAMPLES * 2 * 4 * 4];
    int64_t labels[SAMPLES];
    Draws draws = {.key = 1};
    for (size_t i = 0; i < REEL_COUNT(inputs); i++) inputs[i] = (float)draw_normal(&draws);
    for (size_t i = 0; i < SAMPLES; i++) labels[i] = draw_between(&draws, 0, 2);
    const reel_tensor x = reel_tensor_from(inputs, sizeof inputs, REEL_SHAPE(SAMPLES, 2, 4, 4),
                                           REEL_FLOAT32, REEL_CPU);
    const reel_tensor y =
        reel_tensor_from(labels, sizeof labels, REEL_SHAPE(SAMPLES), REEL_INT64, REEL_CPU);
    const reel_dataset dataset = reel_dataset_new(x, y, NULL);
    const reel_loader loader = reel_loader_new(
        dataset, BATCH,
        &(reel_loader_config){.seed = seed, .device = test_device(), .shuffle = true});
    reel_dataset_free(dataset);
    reel_tensor_free(x);
    reel_tensor_free(y);
    return loader;
}

// Everything that a checkpoint holds depends on the seed. With seed 0 the model has no values.
static void run_start(Run *run, uint64_t seed, bool adam) {
    *run = (Run){.model = reel_chain(reel_conv_new(2, 3, &(reel_conv_config){.kernel = {3, 3}}),
                                     reel_batch_norm_new(3, NULL), reel_dropout_new(0.3),
                                     reel_flatten_new(), reel_dense_new(12, 3, NULL))};
    ASSERT_OK(reel_module_to(run->model, test_device()));
    if (seed) ASSERT_OK(reel_module_init(run->model, seed));
    const double rate = 0.1 / (double)(seed + 1);
    run->optimizer = adam ? reel_adam_new(run->model, rate, NULL)
                          : reel_sgd_new(run->model, rate,
                                         &(reel_sgd_config){.momentum = 0.9, .nesterov = true});
    run->schedule = reel_one_cycle_schedule_new(run->optimizer, STEPS, NULL);
    run->tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.seed = seed});
    run->loader = loader_new(seed);
    run->mask = reel_tensor_from((bool[]){seed == 1, seed != 1}, 2, REEL_SHAPE(2), REEL_BOOL,
                                 test_device());
    snprintf(run->note, sizeof run->note, "seed %d", (int)seed);
    const reel_entry entries[ENTRIES] = {reel_module_entry("model", run->model),
                                         reel_optimizer_entry("optimizer", run->optimizer),
                                         reel_schedule_entry("schedule", run->schedule),
                                         reel_tape_entry("tape", run->tape),
                                         reel_loader_entry("loader", run->loader),
                                         reel_tensor_entry("mask", run->mask),
                                         reel_int_entry("step", &run->step),
                                         reel_real_entry("loss", &run->loss),
                                         reel_text_entry("note", run->note, sizeof run->note)};
    memcpy(run->entries, entries, sizeof entries);
}

static void run_free(const Run *run) {
    reel_tensor_free(run->mask);
    reel_loader_free(run->loader);
    reel_tape_free(run->tape);
    reel_schedule_free(run->schedule);
    reel_optimizer_free(run->optimizer);
    reel_module_free(run->model);
}

static void train_until(Run *run, int64_t step) {
    for (reel_batch batch; run->step < step;) {
        if (!reel_loader_next(run->loader, run->tape, &batch)) continue;
        const reel_tensor logits = reel_forward(run->tape, run->model, batch.input);
        const reel_tensor loss = reel_cross_entropy(run->tape, logits, batch.target, NULL);
        ASSERT_OK(reel_item(loss, &run->loss));
        ASSERT_OK(reel_backward(run->tape, loss));
        ASSERT_OK(reel_optimizer_step(run->optimizer, run->tape));
        ASSERT_OK(reel_schedule_step(run->schedule));
        reel_tape_reset(run->tape);
        run->step++;
    }
}

static reel_status save(const Run *run, const char *path) {
    return reel_checkpoint_save(path, run->entries, ENTRIES);
}

static reel_status load(const Run *run, const char *path) {
    return reel_checkpoint_load(path, run->entries, ENTRIES, NULL);
}

static bool is_as_saved(const Run *run, const char *path) {
    ASSERT_OK(save(run, "now.h5"));
    return files_are_equal("now.h5", path);
}

// The stops are before the first step, within an epoch, and at an epoch's very end.
START_TEST(a_resumed_run_repeats_bit_for_bit) {
    Run whole, resumed;
    run_start(&whole, 1, _i);
    train_until(&whole, STEPS);
    ASSERT_OK(save(&whole, "end.h5"));
    run_free(&whole);
    for (int64_t stop = 0; stop <= BATCHES + 1; stop++) {
        Run first;
        run_start(&first, 1, _i);
        train_until(&first, stop);
        ASSERT_OK(save(&first, "stop.h5"));
        // The objects loaded into are new, or have been trained already.
        run_start(&resumed, stop % 2 ? 0 : 2, _i);
        if (stop % 2 == 0) train_until(&resumed, 2);
        const reel_tensor weight = reel_module_tensor(resumed.model, "0.weight");
        ASSERT_OK(load(&resumed, "stop.h5"));
        ck_assert(reel_module_tensor(resumed.model, "0.weight").id == weight.id);
        ck_assert(!is_as_saved(&resumed, "end.h5"));
        train_until(&resumed, STEPS);
        train_until(&first, STEPS);
        ck_assert(is_as_saved(&resumed, "end.h5") && is_as_saved(&first, "end.h5"));
        run_free(&first);
        run_free(&resumed);
    }
}
END_TEST

START_TEST(a_file_holds_no_trace_of_the_time) {
    Run run;
    run_start(&run, 1, true);
    ASSERT_OK(save(&run, "run.h5"));
    for (const time_t then = time(NULL); time(NULL) == then;) usleep(10000);
    ck_assert(is_as_saved(&run, "run.h5"));
    run_free(&run);
}
END_TEST

START_TEST(any_allocation_of_a_save_or_a_load_may_fail) {
    Run old, new;
    run_start(&old, 1, true);
    run_start(&new, 2, true);
    train_until(&new, 1);
    ASSERT_OK(save(&old, "old.h5"));
    ASSERT_OK(save(&new, "new.h5"));
    ASSERT_OK(save(&old, "run.h5"));
    for (int64_t n = 1;; n++) {
        memory_fail_after(n);
        const reel_status status = _i ? load(&old, "new.h5") : save(&new, "run.h5");
        if (memory_fail_after(0) > 0) {
            ASSERT_OK(status);
            break;
        }
        ASSERT_FAILS(status, REEL_ERROR_MEMORY, "out of memory");
        ck_assert(_i ? is_as_saved(&old, "old.h5")
                     : count_files(".") == 3 && files_are_equal("run.h5", "old.h5"));
    }
    ck_assert(_i ? is_as_saved(&old, "new.h5") : files_are_equal("run.h5", "new.h5"));
    run_free(&old);
    run_free(&new);
}
END_TEST

START_TEST(a_refused_load_changes_nothing) {
    Run saved, target;
    run_start(&saved, 1, true);
    run_start(&target, 2, true);
    train_until(&saved, 2);
    ASSERT_OK(save(&target, "before.h5"));
    // Everything fits but the last entry.
    ASSERT_OK(reel_checkpoint_save("run.h5", saved.entries, ENTRIES - 1));
    ASSERT_FAILS(
        load(&target, "run.h5"), REEL_ERROR_MISMATCH,
        "missing: note (the file has loader, loss, mask, model, optimizer, schedule, step, tape)");
    ck_assert(is_as_saved(&target, "before.h5"));

    const reel_entry swapped[] = {reel_loader_entry("optimizer", target.loader),
                                  reel_real_entry("step", &target.loss)};
    ASSERT_FAILS(reel_checkpoint_load("run.h5", swapped, 2, NULL), REEL_ERROR_MISMATCH,
                 "optimizer is of kind optimizer in the file, but loader here\n"
                 "  mismatched: step is of kind int in the file, but real here");
    run_free(&target);
    run_start(&target, 2, false);
    ASSERT_FAILS(load(&target, "before.h5"), REEL_ERROR_MISMATCH,
                 "optimizer/kind is adam in the file");
    run_free(&target);
    run_free(&saved);
}
END_TEST

// Reads a dataset of numbers, of any type, and returns their count; 0 for any other object.
static size_t read_numbers(hid_t file, const char *path, double numbers[MOST_NUMBERS]) {
    const hid_t object = H5Oopen(file, path, H5P_DEFAULT);
    ck_assert_msg(object >= 0, "%s is missing", path);
    hssize_t count = 0;
    if (H5Iget_type(object) == H5I_DATASET) {
        const hid_t type = H5Dget_type(object), space = H5Dget_space(object);
        if (H5Tget_class(type) != H5T_STRING) count = H5Sget_simple_extent_npoints(space);
        ck_assert(count <= MOST_NUMBERS);
        if (count)
            ck_assert(!H5Dread(object, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers));
        H5Sclose(space);
        H5Tclose(type);
    }
    H5Oclose(object);
    return (size_t)count;
}

static herr_t compare_with_other(hid_t file, const char *path, const H5L_info_t *link,
                                 void *other) {
    (void)link;
    double expected[MOST_NUMBERS], found[MOST_NUMBERS];
    const size_t count = read_numbers(file, path, expected);
    ck_assert_uint_eq(read_numbers(*(hid_t *)other, path, found), count);
    // The schedule computes the rate anew, with this system's cosine.
    for (size_t i = 0; i < count; i++)
        ck_assert_msg(fabs(found[i] - expected[i]) <= 1e-14 * fabs(expected[i]), "%s differs",
                      path);
    return 0;
}

// Every release must load this file. Its numbers are compared with those of a new save.
START_TEST(a_file_of_version_1_loads_whole) {
    const char *path = TESTS_FOLDER "/io/version_1.h5";
    Run run;
    run_start(&run, 0, true);
    ASSERT_OK(load(&run, path));
    ck_assert_str_eq(run.note, "seed 1");
    ck_assert(run.step == 4 && reel_schedule_position(run.schedule) == 4);
    ck_assert(reel_loader_epoch(run.loader) == 1 && reel_loader_position(run.loader) == 1);
    ASSERT_OK(save(&run, "now.h5"));
    const hid_t old = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t now = H5Fopen("now.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    ck_assert_int_eq(H5Lvisit(old, H5_INDEX_NAME, H5_ITER_INC, compare_with_other, &now), 0);
    H5Fclose(now);
    H5Fclose(old);
    train_until(&run, STEPS);
    run_free(&run);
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
    tcase_add_loop_test(tests, any_allocation_of_a_save_or_a_load_may_fail, 0, 2);
    tcase_add_test(tests, a_refused_load_changes_nothing);
    tcase_add_test(tests, a_file_of_version_1_loads_whole);
    tcase_add_test(tests, one_message_lists_every_misfit);
    tcase_add_test(tests, a_long_list_of_misfits_is_not_cut_short);
    tcase_add_test(tests, tied_weights_are_saved_under_each_name_and_must_agree);
    tcase_add_test(tests, a_backward_pass_notices_a_load);
}
