// Data sets in HDF5 files.
#include "io/foreign.h"
#include "support/batches.h"
#include "support/sweep.h"
#include "tensor/types.h"

#include <reel/hdf5.h>
#include <unistd.h>

#define PATH "in.h5"
#define CONFIG(...) (&(reel_hdf5_config){__VA_ARGS__})
#define DOUBLES(...) ((const double[]){__VA_ARGS__})

enum { SIZE = 3, CHANNELS = 2, PIXELS = 5 * 6, COUNT = SIZE * CHANNELS * PIXELS };

static void put_floats(const char *name, reel_shape shape, const double *values) {
    put_array(PATH, name, H5T_IEEE_F64LE, shape, values, false);
}

static reel_dataset training_set(const reel_hdf5_config *config) {
    return reel_hdf5_dataset_read(PATH, REEL_SPLIT_TRAIN, config);
}

// It frees both.
static void assert_same(reel_dataset got, reel_dataset wanted) {
    ASSERT_OK(reel_check(got));
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_dataset sets[] = {got, wanted};
    reel_batch batches[2];
    Epoch epochs[2];
    for (int i = 0; i < 2; i++) {
        const reel_loader loader =
            reel_loader_new(sets[i], 2, &(reel_loader_config){.shuffle = true});
        epochs[i] = read_epoch(loader);
        ck_assert(reel_loader_next(loader, tape, &batches[i]));
        reel_loader_free(loader);
        reel_dataset_free(sets[i]);
    }
    ck_assert(epochs_are_equal(epochs[0], epochs[1]));
    ck_assert(reel_is_none(batches[0].target) == reel_is_none(batches[1].target));
    const reel_tensor pairs[][2] = {{batches[0].input, batches[1].input},
                                    {batches[0].target, batches[1].target}};
    for (int i = 0; i < 2 && !reel_is_none(pairs[i][0]); i++) {
        const reel_shape a = reel_tensor_shape(pairs[i][0]), b = reel_tensor_shape(pairs[i][1]);
        ck_assert(shape_equal(&a, &b));
        ck_assert_int_eq(reel_tensor_dtype(pairs[i][0]), reel_tensor_dtype(pairs[i][1]));
    }
    reel_tape_free(tape);
}

static Samples labels(void) {
    static const int64_t values[] = {2, 0, 1};
    return (Samples){values, REEL_SHAPE(SIZE), REEL_INT64};
}

START_TEST(pictures_are_the_same_however_they_are_stored) {
    const bool last = _i & 1, compressed = _i & 2, streamed = _i & 4;
    double stored[COUNT];
    float wanted[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const int sample = i / (CHANNELS * PIXELS), channel = i / PIXELS % CHANNELS;
        stored[last ? (sample * PIXELS + i % PIXELS) * CHANNELS + channel : i] = i;
        wanted[i] = (float)i / 255;
    }
    const reel_shape shape = REEL_SHAPE(SIZE, CHANNELS, 5, 6);
    put_array(PATH, "images", H5T_STD_U8LE, last ? REEL_SHAPE(SIZE, 5, 6, CHANNELS) : shape, stored,
              compressed);
    put_array(PATH, "labels", H5T_STD_I32LE, REEL_SHAPE(SIZE), DOUBLES(2, 0, 1), compressed);
    assert_same(training_set(CONFIG(.memory_bytes = streamed)),
                dataset_of((Samples){wanted, shape, REEL_FLOAT32}, labels()));
}
END_TEST

START_TEST(targets_are_labels_if_they_can_be) {
    const Samples inputs = {(float[]){0.5F, 1, 2}, REEL_SHAPE(SIZE), REEL_FLOAT32};
    put_floats("X", REEL_SHAPE(SIZE), DOUBLES(0.5, 1, 2));
    put_floats("Y", REEL_SHAPE(SIZE, 1), DOUBLES(2, 0, 1));
    assert_same(training_set(NULL), dataset_of(inputs, labels()));
    assert_same(
        training_set(CONFIG(.target_kind = REEL_TARGETS_VALUES, .memory_bytes = 1)),
        dataset_of(inputs, (Samples){(float[]){2, 0, 1}, REEL_SHAPE(SIZE, 1), REEL_FLOAT32}));
    assert_same(training_set(CONFIG(.target_kind = REEL_TARGETS_NONE)),
                dataset_of(inputs, (Samples){0}));

    put_floats("Y", REEL_SHAPE(SIZE, 4), DOUBLES(0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0));
    const reel_dataset one_hot = training_set(NULL);
    ck_assert_int_eq(reel_dataset_classes(one_hot), 4);
    assert_same(one_hot, dataset_of(inputs, labels()));

    put_floats("Y", REEL_SHAPE(SIZE, 2), DOUBLES(0, 1, 1, 0, 1, 1));
    assert_same(training_set(NULL),
                dataset_of(inputs, (Samples){(float[]){0, 1, 1, 0, 1, 1}, REEL_SHAPE(SIZE, 2),
                                             REEL_FLOAT32}));
    put_floats("Y", REEL_SHAPE(SIZE), DOUBLES(2, 0.5, 1));
    ASSERT_FAILS(reel_check(training_set(CONFIG(.target_kind = REEL_TARGETS_LABELS))),
                 REEL_ERROR_FORMAT, "sample 1 of it is neither");
}
END_TEST

START_TEST(splits_are_found_by_their_usual_names) {
    static const char *const names[][4] = {
        {"x_train", "y_train", "x_test", "y_test"},
        {"train_set_x", "train_set_y", "valid_set_x", "valid_set_y"},
        {"train/data", "train/labels", "Test/Images", "Test/Targets"}};
    const int64_t tokens[][SIZE] = {{1, 2, 3}, {4, 5, 6}};
    for (int split = 0; split < 2; split++) {
        if (split)
            ASSERT_FAILS(reel_check(reel_hdf5_dataset_read(PATH, REEL_SPLIT_TEST, NULL)),
                         REEL_ERROR_NOT_FOUND, "no array is named as test");
        put_array(PATH, names[_i][2 * split], H5T_STD_I16LE, REEL_SHAPE(SIZE, 1),
                  split ? DOUBLES(4, 5, 6) : DOUBLES(1, 2, 3), false);
        put_floats(names[_i][2 * split + 1], REEL_SHAPE(SIZE), DOUBLES(2, 0, 1));
    }
    for (int split = 0; split < 2; split++)
        assert_same(
            reel_hdf5_dataset_read(PATH, split ? REEL_SPLIT_TEST : REEL_SPLIT_TRAIN, NULL),
            dataset_of((Samples){tokens[split], REEL_SHAPE(SIZE, 1), REEL_INT64}, labels()));
}
END_TEST

START_TEST(what_is_unclear_is_an_error_that_an_option_settles) {
    put_floats("scans", REEL_SHAPE(SIZE, 1, 1, 2), DOUBLES(2, 4, 6, 8, 10, 12));
    put_floats("grade", REEL_SHAPE(SIZE), DOUBLES(2, 0, 1));
    put_floats("short", REEL_SHAPE(2), DOUBLES(2, 0));
    ASSERT_FAILS(reel_check(training_set(NULL)), REEL_ERROR_NOT_FOUND,
                 "`inputs`. The file has grade (float64 [3]), scans (float64 [3, 1, 1, 2]), short");
    reel_hdf5_config config = {.inputs = "/scans", .input_divisor = 2};
    ASSERT_FAILS(reel_check(training_set(&config)), REEL_ERROR_NOT_FOUND, "`targets`");
    config.targets = "short";
    ASSERT_FAILS(reel_check(training_set(&config)), REEL_ERROR_SHAPE, "samples differ");
    config.targets = "grade";
    ASSERT_FAILS(reel_check(training_set(&config)), REEL_ERROR_FORMAT, "first or last");
    config.channels = REEL_CHANNELS_LAST;
    assert_same(
        training_set(&config),
        dataset_of((Samples){(float[]){1, 2, 3, 4, 5, 6}, REEL_SHAPE(SIZE, 2, 1, 1), REEL_FLOAT32},
                   labels()));
    put_floats("x", REEL_SHAPE(2), DOUBLES(2, 0));
    put_floats("data", REEL_SHAPE(2), DOUBLES(2, 0));
    ASSERT_FAILS(reel_check(training_set(NULL)), REEL_ERROR_FORMAT, "both data and x");
}
END_TEST

START_TEST(a_file_that_shrinks_under_a_stream_fails_the_batch) {
    put_array(PATH, "x", H5T_STD_U8LE, REEL_SHAPE(SIZE, 1, 1), DOUBLES(1, 2, 3), _i);
    const reel_dataset dataset = training_set(CONFIG(.memory_bytes = 1));
    ck_assert_int_eq(reel_dataset_input_shape(dataset).rank, 3);
    ck_assert_int_eq(truncate(PATH, 100), 0);
    const reel_loader loader = reel_loader_new(dataset, 2, NULL);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    reel_batch batch;
    ck_assert(reel_loader_next(loader, tape, &batch));
    ASSERT_FAILS(reel_check(batch.input), _i ? REEL_ERROR_FORMAT : REEL_ERROR_IO, PATH ": x: ");
    reel_tape_free(tape);
    reel_loader_free(loader);
    reel_dataset_free(dataset);
}
END_TEST

START_TEST(any_allocation_may_fail) {
    put_array(PATH, "x", H5T_STD_U8LE, REEL_SHAPE(SIZE), DOUBLES(1, 2, 3), true);
    put_floats("y", REEL_SHAPE(SIZE), DOUBLES(2, 0, 1));
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_dataset dataset = training_set(NULL);
        sweep_failed(&sweep, reel_check(dataset));
        reel_dataset_free(dataset);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, pictures_are_the_same_however_they_are_stored, 0, 8);
    tcase_add_test(tests, targets_are_labels_if_they_can_be);
    tcase_add_loop_test(tests, splits_are_found_by_their_usual_names, 0, 3);
    tcase_add_test(tests, what_is_unclear_is_an_error_that_an_option_settles);
    tcase_add_loop_test(tests, a_file_that_shrinks_under_a_stream_fails_the_batch, 0, 2);
    tcase_add_test(tests, any_allocation_may_fail);
}
