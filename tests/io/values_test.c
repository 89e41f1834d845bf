// Checkpoints of the caller's own tensors, numbers and text, and the rules for entries.
#include "support/files.h"
#include "tensor/types.h"

#include <hdf5.h>
#include <math.h>
#include <reel/archive.h>
#include <stdlib.h>
#include <string.h>

static reel_status save_one(reel_entry entry) {
    return reel_checkpoint_save("run.h5", &entry, 1);
}

static reel_status load_one(reel_entry entry) {
    return reel_checkpoint_load("run.h5", &entry, 1, NULL);
}

// The elements are random bits, so NaNs with payloads are among them.
static void assert_round_trip(reel_shape shape, reel_dtype dtype) {
    const size_t bytes = (size_t)shape_count(&shape) * reel_dtype_size(dtype);
    uint8_t *before = malloc(bytes + 1), *after = malloc(bytes + 1);
    Draws draws = {.key = bytes};
    for (size_t i = 0; i < bytes; i++)
        before[i] = (uint8_t)draw_between(&draws, 0, dtype == REEL_BOOL ? 1 : 255);
    const reel_tensor saved = reel_tensor_from(before, bytes, shape, dtype, test_device());
    const reel_tensor loaded = reel_tensor_new(shape, dtype, test_device());
    ASSERT_OK(save_one(reel_tensor_entry("x", saved)));
    ASSERT_OK(load_one(reel_tensor_entry("x", loaded)));
    ASSERT_OK(reel_read(loaded, after, bytes));
    ck_assert_int_eq(memcmp(before, after, bytes), 0);
    ck_assert_int_eq(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
    reel_tensor_free(saved);
    reel_tensor_free(loaded);
    free(before);
    free(after);
}

START_TEST(tensors_of_every_dtype_come_back_bit_for_bit) {
    const reel_shape shapes[] = {REEL_SCALAR, REEL_SHAPE(0), REEL_SHAPE(3, 0, 2),
                                 REEL_SHAPE(50, 41), REEL_SHAPE(2, 1, 3, 1, 2, 2, 1, 3)};
    for (size_t i = 0; i < REEL_COUNT(shapes); i++) assert_round_trip(shapes[i], (reel_dtype)_i);
}
END_TEST

// The third has the most padding that chunks can have.
START_TEST(large_tensors_are_cut_into_chunks) {
    assert_round_trip(REEL_SHAPE(700001), REEL_FLOAT32);
    assert_round_trip(REEL_SHAPE(2, 3, (1 << 20) + 1), REEL_UINT8);
    assert_round_trip(REEL_SHAPE(4, 3, 1 << 19), REEL_UINT8);
}
END_TEST

START_TEST(the_file_has_logical_order_whatever_the_layout) {
    float columns[] = {1, 4, 2, 5, 3, 6}, rows[6];
    const reel_tensor view =
        reel_tensor_wrap(columns, sizeof columns, REEL_SHAPE(2, 3), REEL_FLOAT32,
                         &(reel_wrap_config){.strides = (int64_t[]){1, 2}});
    ASSERT_OK(save_one(reel_tensor_entry("x", view)));
    const hid_t file = H5Fopen("run.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t dataset = H5Dopen2(file, "/x", H5P_DEFAULT);
    ck_assert_int_ge(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows), 0);
    H5Dclose(dataset);
    H5Fclose(file);
    ck_assert_mem_eq(rows, ((float[]){1, 2, 3, 4, 5, 6}), sizeof rows);

    memset(columns, 0, sizeof columns);
    ASSERT_OK(load_one(reel_tensor_entry("x", view)));
    ck_assert_mem_eq(columns, ((float[]){1, 4, 2, 5, 3, 6}), sizeof columns);
    reel_tensor_free(view);

    const reel_tensor repeated =
        reel_tensor_wrap(rows, sizeof rows, REEL_SHAPE(2, 3), REEL_FLOAT32,
                         &(reel_wrap_config){.strides = (int64_t[]){0, 1}});
    ASSERT_FAILS(load_one(reel_tensor_entry("x", repeated)), REEL_ERROR_ARGUMENT, "share memory");
    reel_tensor_free(repeated);
}
END_TEST

START_TEST(floats_convert_only_when_asked) {
    const reel_tensor wide =
        reel_tensor_from((double[]){0.1, -3}, 16, REEL_SHAPE(2), REEL_FLOAT64, test_device());
    const reel_tensor narrow = reel_tensor_new(REEL_SHAPE(2), REEL_FLOAT32, test_device());
    const reel_tensor whole = reel_tensor_new(REEL_SHAPE(2), REEL_INT64, test_device());
    const reel_entry into[] = {reel_tensor_entry("x", narrow), reel_tensor_entry("x", whole)};
    const reel_load_config convert = {.convert = true};
    ASSERT_OK(save_one(reel_tensor_entry("x", wide)));
    ASSERT_FAILS(load_one(into[0]), REEL_ERROR_MISMATCH,
                 "x is float64 [2] in the file, but float32 [2] here (the config's `convert`");
    ASSERT_FAILS(reel_checkpoint_load("run.h5", &into[1], 1, &convert), REEL_ERROR_MISMATCH,
                 "int64");
    ASSERT_OK(reel_checkpoint_load("run.h5", &into[0], 1, &convert));
    float values[2];
    ASSERT_OK(reel_read(narrow, values, sizeof values));
    ck_assert(values[0] == 0.1F && values[1] == -3);
    reel_tensor_free(wide);
    reel_tensor_free(narrow);
    reel_tensor_free(whole);
}
END_TEST

START_TEST(numbers_are_exact_and_other_entries_are_ignored) {
    int64_t count = INT64_MIN + 1;
    double best = -INFINITY, rate = 0.1;
    const reel_entry entries[] = {reel_real_entry("rate", &rate), reel_int_entry("count", &count),
                                  reel_real_entry("best loss (\xc3\xa9)..", &best)};
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 3));
    count = 0, best = 0, rate = 0;
    ASSERT_OK(reel_checkpoint_load("run.h5", entries + 1, 2, NULL));
    ck_assert(count == INT64_MIN + 1 && best == -INFINITY && rate == 0);
    ASSERT_OK(load_one(entries[0]));
    ck_assert(rate == 0.1);

    ASSERT_OK(reel_checkpoint_save("run.h5", NULL, 0));
    ASSERT_FAILS(load_one(entries[0]), REEL_ERROR_MISMATCH,
                 "missing: rate (the file has no entries)");
}
END_TEST

START_TEST(text_comes_back_byte_for_byte) {
    const size_t length = (size_t[]){0, 1, 255, 4095, 4096, 3000000}[_i];
    char *text = calloc(length + 1, 1), *loaded = malloc(length + 1);
    for (size_t i = 0; i < length; i++) text[i] = (char)(i + 1 < length ? i % 255 + 1 : ' ');
    memset(loaded, '?', length + 1);
    ASSERT_FAILS(save_one(reel_text_entry("note", text, length)), REEL_ERROR_ARGUMENT, "no NUL");
    ASSERT_OK(save_one(reel_text_entry("note", text, length + 1)));
    ASSERT_FAILS(load_one(reel_text_entry("note", loaded, length)), REEL_ERROR_MISMATCH,
                 "room for");
    ck_assert(loaded[0] == '?');
    ASSERT_OK(load_one(reel_text_entry("note", loaded, length + 1)));
    ck_assert_int_eq(memcmp(text, loaded, length + 1), 0);
    const reel_archive archive = reel_archive_open("run.h5", NULL);
    ck_assert_int_eq(strcmp(reel_archive_text(archive, "note"), text), 0);
    reel_archive_free(archive);
    free(text);
    free(loaded);
}
END_TEST

// Names, not data, then fill the buffer that is allocated in advance.
START_TEST(many_entries_with_long_names_fit) {
    const size_t count = _i ? 20 : 600, length = _i ? 100000 : 3000;
    char *names = calloc(count, length + 1);
    reel_entry entries[600];
    int64_t values[600];
    for (size_t i = 0; i < count; i++) {
        snprintf(names + i * (length + 1), length + 1, "%-*zu", (int)length, i);
        values[i] = (int64_t)i;
        entries[i] = reel_int_entry(names + i * (length + 1), &values[i]);
    }
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, count));
    memset(values, 0, sizeof values);
    ASSERT_OK(reel_checkpoint_load("run.h5", entries, count, NULL));
    for (size_t i = 0; i < count; i++) ck_assert_int_eq(values[i], (int64_t)i);
    free(names);
}
END_TEST

// Each of the groups on its path has nearly as long a name.
START_TEST(names_that_could_not_be_read_back_are_not_written) {
    enum { BYTES = 12600000 };
    char *name = malloc(BYTES + 32);
    memset(name, 'a', BYTES);
    snprintf(name + BYTES, 32, "/b/c/d/e/f/g/h");
    const reel_tensor x = reel_tensor_from("x", 1, REEL_SCALAR, REEL_UINT8, REEL_CPU);
    const reel_status status = reel_archive_save("out.h5", (const char *[]){name}, &x, 1);
    ck_assert(status == REEL_ERROR_ARGUMENT &&
              strstr(reel_last_error(), "of 100000000 bytes in all"));
    ck_assert_int_eq(count_files("."), 0);
    reel_tensor_free(x);
    free(name);
}
END_TEST

START_TEST(bad_entries_are_refused_by_both_calls) {
    int64_t value = 0;
    const reel_entry good = reel_int_entry("step", &value);
    const reel_tensor failed = reel_tensor_new(REEL_SHAPE(-1), REEL_FLOAT32, REEL_CPU);
    const struct {
        reel_entry entry;
        reel_status status;
        const char *words;
    } cases[] = {
        {reel_int_entry(NULL, &value), REEL_ERROR_ARGUMENT, "entry 1 has no name"},
        {reel_int_entry("", &value), REEL_ERROR_ARGUMENT, "entry 1 has no name"},
        {reel_int_entry(".", &value), REEL_ERROR_ARGUMENT, "cannot be named \".\""},
        {reel_int_entry("a/b", &value), REEL_ERROR_ARGUMENT, "cannot be named \"a/b\""},
        {good, REEL_ERROR_ARGUMENT, "two entries are named \"step\""},
        {reel_real_entry("x", NULL), REEL_ERROR_ARGUMENT, "entry \"x\" is NULL"},
        {{.name = "x"}, REEL_ERROR_ARGUMENT, "entry 1 was not made by"},
        {{.name = "x", .kind = 99}, REEL_ERROR_ARGUMENT, "entry 1 was not made by"},
        {reel_loader_entry("x", (reel_loader){0}), REEL_ERROR_HANDLE, "entry \"x\" is none"},
        {reel_tensor_entry("x", failed), reel_check(failed), "reel_tensor_new"},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        const reel_entry entries[] = {good, cases[i].entry};
        ASSERT_FAILS(reel_checkpoint_save("run.h5", entries, 2), cases[i].status, cases[i].words);
        ASSERT_FAILS(reel_checkpoint_load("run.h5", entries, 2, NULL), cases[i].status,
                     cases[i].words);
    }
    ASSERT_FAILS(reel_checkpoint_save("run.h5", NULL, 1), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_checkpoint_load("run.h5", &good, 1, &(reel_load_config){.reserved = {1}}),
                 REEL_ERROR_ARGUMENT, "reserved");
    ck_assert_int_eq(count_files("."), 0);
}
END_TEST

START_TEST(an_optional_entry_with_nothing_behind_it_is_left_out) {
    int64_t step = 7;
    const reel_entry entries[] = {
        reel_optional_entry(reel_schedule_entry("schedule", (reel_schedule){0})),
        reel_optional_entry(reel_average_entry("average", (reel_average){0})),
        reel_optional_entry(reel_real_entry("best", NULL)),
        reel_optional_entry(reel_int_entry("step", &step))};
    ASSERT_OK(reel_checkpoint_save("all.h5", entries, REEL_COUNT(entries)));
    ASSERT_OK(save_one(reel_int_entry("step", &step)));
    ck_assert(files_are_equal("all.h5", "run.h5"));
    step = 0;
    ASSERT_OK(reel_checkpoint_load("run.h5", entries, REEL_COUNT(entries), NULL));
    ck_assert_int_eq(step, 7);
    ASSERT_FAILS(load_one(reel_optional_entry(reel_int_entry("other", &step))), REEL_ERROR_MISMATCH,
                 "missing: other");
}
END_TEST

START_TEST(an_entry_has_a_live_object_of_its_kind_to_itself) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_entry entries[] = {reel_tape_entry("tape", tape), reel_tape_entry("twice", tape)};
    ASSERT_FAILS(reel_checkpoint_save("any.h5", entries, 2), REEL_ERROR_ARGUMENT, "the same tape");
    ASSERT_FAILS(save_one(reel_average_entry("x", (reel_average){tape.id})), REEL_ERROR_HANDLE,
                 "wrong kind");
    reel_tape_free(tape);
    ASSERT_FAILS(save_one(entries[0]), REEL_ERROR_HANDLE, "freed");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, tensors_of_every_dtype_come_back_bit_for_bit, 0, REEL_FLOAT16 + 1);
    tcase_add_test(tests, large_tensors_are_cut_into_chunks);
    tcase_add_test(tests, the_file_has_logical_order_whatever_the_layout);
    tcase_add_test(tests, floats_convert_only_when_asked);
    tcase_add_test(tests, numbers_are_exact_and_other_entries_are_ignored);
    tcase_add_loop_test(tests, text_comes_back_byte_for_byte, 0, 6);
    tcase_add_loop_test(tests, many_entries_with_long_names_fit, 0, 2);
    tcase_add_test(tests, names_that_could_not_be_read_back_are_not_written);
    tcase_add_test(tests, bad_entries_are_refused_by_both_calls);
    tcase_add_test(tests, an_optional_entry_with_nothing_behind_it_is_left_out);
    tcase_add_test(tests, an_entry_has_a_live_object_of_its_kind_to_itself);
}
