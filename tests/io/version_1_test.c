// Files of format version 1, which every release must load. None of them may ever be written again,
// and nothing here that they were made from may change.
#include "io/run.h"
#include "support/batches.h"
#include "support/values.h"

#include <hdf5.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FILE_NAMED(ending) TESTS_FOLDER "/io/version_1" ending ".h5"

enum { MOST_NUMBERS = 64 };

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

typedef struct {
    hid_t file;
    double tolerance;
} Other;

static herr_t compare_with_other(hid_t file, const char *path, const H5L_info_t *link, void *user) {
    (void)link;
    const Other *other = user;
    double expected[MOST_NUMBERS], found[MOST_NUMBERS];
    const size_t count = read_numbers(file, path, expected);
    ck_assert_uint_eq(read_numbers(other->file, path, found), count);
    for (size_t i = 0; i < count; i++) {
        const bool same = found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]));
        ck_assert_msg(same || fabs(found[i] - expected[i]) <= other->tolerance * fabs(expected[i]),
                      "%s is %.17g, not %.17g", path, found[i], expected[i]);
    }
    return 0;
}

// A schedule computes the rate anew, with this system's cosine. Steps round differently too.
static const double as_loaded = 1e-14, as_computed = 1e-9;

// Every number of the first file is in the second, as HDF5 itself reads them.
static void assert_same_numbers(const char *expected, const char *found, double tolerance) {
    const hid_t file = H5Fopen(expected, H5F_ACC_RDONLY, H5P_DEFAULT);
    Other other = {H5Fopen(found, H5F_ACC_RDONLY, H5P_DEFAULT), tolerance};
    ck_assert_int_eq(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, compare_with_other, &other), 0);
    H5Fclose(other.file);
    H5Fclose(file);
}

START_TEST(a_run_loads_whole) {
    Run run;
    run_start(&run, 0, true);
    ASSERT_OK(run_load(&run, FILE_NAMED("")));
    ck_assert_str_eq(run.note, "seed 1");
    ck_assert(run.step == 4 && reel_schedule_position(run.schedule) == 4);
    ck_assert(reel_loader_epoch(run.loader) == 1 && reel_loader_position(run.loader) == 1);
    ASSERT_OK(run_save(&run, "now.h5"));
    assert_same_numbers(FILE_NAMED(""), "now.h5", as_loaded);
    run_until(&run, STEPS);
    run_free(&run);
}
END_TEST

// h5py 3.16 made it from a copy of that file, opened "r+":
//     file["model/4.bias"][...] = [1, 2, 3]
//     del file["model/0.bias"], file["note"]
//     file["model/0.bias"] = [0.5, 0.25, -4.0]
//     file["note"] = "édité"
//     file["step"][()] = 6
START_TEST(an_edit_by_h5py_loads_on_purpose) {
    const char *path = FILE_NAMED("_edited");
    Run run;
    run_start(&run, 0, true);
    ASSERT_FAILS(run_load(&run, path), REEL_ERROR_FORMAT, "If you edited a checkpoint on purpose");
    if (_i) ASSERT_OK(reel_checkpoint_reseal(path, "sealed.h5"));
    reel_load_config config = {.unsealed = !_i};
    path = _i ? "sealed.h5" : path;
    ASSERT_FAILS(
        reel_checkpoint_load(path, run.entries, ENTRIES, &config), REEL_ERROR_MISMATCH,
        "model/0.bias is float64 [3] in the file, but float32 [3] here (the config's `convert`");
    config.convert = true;
    ASSERT_OK(reel_checkpoint_load(path, run.entries, ENTRIES, &config));
    ASSERT_VALUES(reel_module_tensor(run.model, "4.bias"), REEL_SHAPE(3), 1, 2, 3);
    ASSERT_VALUES(reel_module_tensor(run.model, "0.bias"), REEL_SHAPE(3), 0.5, 0.25, -4);
    ck_assert(run.step == 6 && strcmp(run.note, "édité") == 0);
    ASSERT_OK(run_save(&run, "now.h5"));
    assert_same_numbers(FILE_NAMED("_edited"), "now.h5", as_loaded);
    run_free(&run);
}
END_TEST

// ---- Every optimiser, schedule and dtype, and the rest of what has a state

static reel_optimizer optimizer_of(int kind, reel_module model) {
    reel_adam_config adam = reel_adam_defaults();
    reel_rmsprop_config rmsprop = reel_rmsprop_defaults();
    adam.amsgrad = rmsprop.centered = true;
    rmsprop.momentum = 0.5;
    switch (kind) {
    case 0: return reel_sgd_new(model, 0.1, &(reel_sgd_config){0.9, 0.01, true});
    case 1: return reel_adam_new(model, 0.1, &adam);
    case 2: return reel_adamw_new(model, 0.1, NULL);
    case 3: return reel_adamax_new(model, 0.1, NULL);
    case 4: return reel_nadam_new(model, 0.1, NULL);
    case 5: return reel_radam_new(model, 0.1, NULL);
    case 6: return reel_rmsprop_new(model, 0.01, &rmsprop);
    case 7: return reel_adagrad_new(model, 0.1, NULL);
    case 8: return reel_adadelta_new(model, 1, NULL);
    case 9: return reel_lion_new(model, 0.1, NULL);
    default: return reel_muon_new(model, 0.1, NULL);
    }
}

static reel_schedule schedule_of(int kind, reel_optimizer optimizer) {
    const reel_schedule_config config = {.warmup = 1, .floor = 0.001};
    switch (kind) {
    case 0: return reel_one_cycle_schedule_new(optimizer, 9, NULL);
    case 1: return reel_warmup_schedule_new(optimizer, 9);
    case 2: return reel_step_schedule_new(optimizer, 2, 0.5, &config);
    case 3: return reel_cosine_schedule_new(optimizer, 9, &config);
    case 4: return reel_warm_restart_schedule_new(optimizer, 2, 2, &config);
    default:
        return reel_plateau_schedule_new(optimizer, 1, 0.5, &(reel_plateau_config){.cooldown = 2});
    }
}

enum { OPTIMIZERS = 11, SCHEDULES = 6, DTYPES = 7 };

// The optimisers take turns at one model.
typedef struct {
    reel_module model;
    reel_optimizer optimizers[OPTIMIZERS];
    reel_schedule schedules[SCHEDULES];
    reel_average average;
    reel_tape tape, scaled;
    reel_loader streams;
    reel_tensor tensors[DTYPES];
    reel_entry entries[5 + OPTIMIZERS + SCHEDULES + DTYPES];
    char names[5 + OPTIMIZERS + SCHEDULES + DTYPES][16];
    size_t count;
} All;

static void add_entry(All *all, int number, reel_entry entry) {
    snprintf(all->names[all->count], sizeof all->names[0], "%s%d", entry.name, number);
    entry.name = all->names[all->count];
    all->entries[all->count++] = entry;
}

// Two layers in float64 with one weight, and values that no random numbers decide.
static reel_module tied_model(double sign) {
    const reel_module model = reel_chain(reel_dense_new(2, 2, NULL), reel_dense_new(2, 2, NULL));
    ASSERT_OK(reel_module_tie(model, "1.weight", reel_module_tensor(model, "0.weight")));
    ASSERT_OK(reel_module_init(model, 1));
    ASSERT_OK(reel_module_cast(model, REEL_FLOAT64));
    ASSERT_OK(
        reel_write(reel_module_tensor(model, "0.weight"), (double[]){sign, 0.5, -0.25, 2}, 32));
    ASSERT_OK(reel_write(reel_module_tensor(model, "0.bias"), (double[]){0.125, sign}, 16));
    ASSERT_OK(reel_write(reel_module_tensor(model, "1.bias"), (double[]){-sign, 3}, 16));
    return model;
}

// The file is from a seed of 1.
static void all_start(All *all, uint64_t seed) {
    *all = (All){.model = tied_model(seed ? 1 : -1)};
    add_entry(all, 0, reel_module_entry("model", all->model));
    for (int i = 0; i < OPTIMIZERS; i++) all->optimizers[i] = optimizer_of(i, all->model);
    ASSERT_OK(reel_optimizer_set_group_rate(all->optimizers[2], "0.bias", 0.05));
    ASSERT_OK(reel_optimizer_set_group_decay(all->optimizers[2], "1.bias", 0.2));
    ASSERT_OK(reel_muon_use_adamw(all->optimizers[OPTIMIZERS - 1], "1.bias"));
    for (int i = 0; i < OPTIMIZERS; i++)
        add_entry(all, i, reel_optimizer_entry("optimizer", all->optimizers[i]));
    for (int i = 0; i < SCHEDULES; i++) {
        all->schedules[i] = schedule_of(i, all->optimizers[i]);
        add_entry(all, i, reel_schedule_entry("schedule", all->schedules[i]));
    }
    all->average = reel_average_new(all->model, 0.75, &(reel_average_config){.warmup = true});
    all->tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.seed = -seed});
    all->scaled = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = REEL_MIXED_FLOAT16});
    const reel_dataset counting = counting_dataset(5, NULL);
    all->streams =
        reel_loader_new(counting, 2, &(reel_loader_config){.seed = seed, .streams = true});
    reel_dataset_free(counting);
    add_entry(all, 0, reel_average_entry("average", all->average));
    add_entry(all, 0, reel_tape_entry("tape", all->tape));
    add_entry(all, 1, reel_tape_entry("tape", all->scaled));
    add_entry(all, 0, reel_loader_entry("loader", all->streams));
    for (int i = 0; i < DTYPES; i++) {
        const reel_tensor given =
            TYPED(all->scaled, (reel_dtype)i, REEL_SHAPE(2, 2), 0, 1, 3, seed ? 200 : 0);
        all->tensors[i] = reel_keep(reel_to(all->scaled, given, REEL_CPU));
        add_entry(all, i, reel_tensor_entry("tensor", all->tensors[i]));
    }
    ASSERT_OK(reel_tape_reset(all->scaled));
}

static void all_free(const All *all) {
    for (int i = 0; i < DTYPES; i++) reel_tensor_free(all->tensors[i]);
    for (int i = 0; i < SCHEDULES; i++) reel_schedule_free(all->schedules[i]);
    for (int i = 0; i < OPTIMIZERS; i++) reel_optimizer_free(all->optimizers[i]);
    reel_loader_free(all->streams);
    reel_tape_free(all->scaled);
    reel_tape_free(all->tape);
    reel_average_free(all->average);
    reel_module_free(all->model);
}

static void learn(reel_tape tape, reel_module model, reel_optimizer optimizer, reel_dtype dtype,
                  double size) {
    const reel_tensor x =
        reel_to(tape, TYPED(tape, dtype, REEL_SHAPE(2, 2), size, -2, 0.5, 3), REEL_CPU);
    ASSERT_OK(reel_backward(
        tape, reel_mse(tape, reel_cast(tape, reel_forward(tape, model, x), dtype), x, NULL)));
    ASSERT_OK(reel_optimizer_step(optimizer, tape));
}

// Gradients that overflow float16 at any scale, so that the scale halves.
static void overflow(reel_tape scaled) {
    const reel_module model = tied_model(1);
    ASSERT_OK(reel_module_cast(model, REEL_FLOAT32));
    const reel_optimizer sgd = reel_sgd_new(model, 0.1, NULL);
    learn(scaled, model, sgd, REEL_FLOAT32, 1e4);
    ASSERT_OK(reel_tape_reset(scaled));
    reel_optimizer_free(sgd);
    reel_module_free(model);
}

static void take_three_rounds(All *all) {
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < OPTIMIZERS; i++) {
            learn(all->tape, all->model, all->optimizers[i], REEL_FLOAT64, 1 + i % 3);
            if (i == 0) ASSERT_OK(reel_average_update(all->average, all->tape));
            if (i < SCHEDULES) ASSERT_OK(reel_schedule_step(all->schedules[i]));
            ASSERT_OK(reel_tape_reset(all->tape));
        }
        ASSERT_OK(reel_schedule_report(all->schedules[SCHEDULES - 1], 5 + round));
        overflow(all->scaled);
        while (!reel_loader_next(all->streams, all->tape, &(reel_batch){0})) continue;
        ASSERT_OK(reel_tape_reset(all->tape));
    }
}

// The numbers must also still mean the same: the run goes on as one that was never saved does.
START_TEST(every_kind_of_state_loads_and_goes_on) {
    All loaded, uncut;
    all_start(&loaded, 0);
    all_start(&uncut, 1);
    take_three_rounds(&uncut);
    ASSERT_OK(reel_checkpoint_load(FILE_NAMED("_all"), loaded.entries, loaded.count, NULL));
    ASSERT_OK(reel_checkpoint_save("loaded.h5", loaded.entries, loaded.count));
    assert_same_numbers(FILE_NAMED("_all"), "loaded.h5", as_loaded);
    for (int i = 0; i < DTYPES; i++) {
        const bool is_bool = reel_tensor_dtype(loaded.tensors[i]) == REEL_BOOL;
        ASSERT_VALUES(loaded.tensors[i], REEL_SHAPE(2, 2), 0, 1, is_bool ? 1 : 3,
                      is_bool ? 1 : 200);
    }

    take_three_rounds(&loaded);
    take_three_rounds(&uncut);
    ASSERT_OK(reel_checkpoint_save("loaded.h5", loaded.entries, loaded.count));
    ASSERT_OK(reel_checkpoint_save("uncut.h5", uncut.entries, uncut.count));
    assert_same_numbers("uncut.h5", "loaded.h5", as_computed);
    all_free(&loaded);
    all_free(&uncut);
}
END_TEST

// ---- reel_fit()

// The file is from a first call with a limit of 4 steps, in the second epoch.
static void fit(const char *path, int64_t max_steps) {
    const double inputs[] = {1, 2, -1, 0.5, 0, 3, 2, -2, -3, 1};
    const reel_dataset data =
        dataset_of((Samples){inputs, REEL_SHAPE(5, 2), REEL_FLOAT64},
                   (Samples){(int64_t[]){0, 1, 1, 0, 1}, REEL_SHAPE(5), REEL_INT64});
    const reel_loader train = reel_loader_new(data, 2, NULL),
                      validation = reel_loader_new(data, 5, NULL);
    const reel_module model = tied_model(1);
    const reel_optimizer sgd = optimizer_of(0, model);
    const reel_fit_config config = {.epochs = 2,
                                    .max_steps = max_steps,
                                    .schedule = schedule_of(3, sgd),
                                    .validation = validation,
                                    .resume = true,
                                    .checkpoint = path};
    ASSERT_OK(reel_fit(model, sgd, train, &config, NULL));
    reel_schedule_free(config.schedule);
    reel_optimizer_free(sgd);
    reel_module_free(model);
    reel_loader_free(validation);
    reel_loader_free(train);
    reel_dataset_free(data);
}

START_TEST(a_fit_resumes) {
    const Bytes old = read_bytes(FILE_NAMED("_fit"));
    write_bytes("resumed.h5", old.data, old.size);
    free(old.data);
    fit("resumed.h5", 0);
    fit("uncut.h5", 0);
    assert_same_numbers("uncut.h5", "resumed.h5", as_computed);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, a_run_loads_whole);
    tcase_add_loop_test(tests, an_edit_by_h5py_loads_on_purpose, 0, 2);
    tcase_add_test(tests, every_kind_of_state_loads_and_goes_on);
    tcase_add_test(tests, a_fit_resumes);
}
