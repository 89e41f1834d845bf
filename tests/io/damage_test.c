// Files that a load must refuse: damaged, edited or foreign.
#include "io/hdf5/seal.h"
#include "support/files.h"

#include <hdf5.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 300 };

static reel_entry entry;
static reel_tensor tensor;

// Saves a tensor of ones in "run.h5", and leaves the tensor zero.
static void setup(void) {
    scratch_enter();
    float values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = 1;
    tensor = reel_tensor_from(values, sizeof values, REEL_SHAPE(COUNT), REEL_FLOAT32, REEL_CPU);
    entry = reel_tensor_entry("x", tensor);
    ASSERT_OK(reel_checkpoint_save("run.h5", &entry, 1));
    ASSERT_OK(reel_write(tensor, (float[COUNT]){0}, sizeof values));
}

static void teardown(void) {
    float values[COUNT];
    ASSERT_OK(reel_read(tensor, values, sizeof values));
    for (int i = 0; i < COUNT; i++) ck_assert(values[i] == 0);
    reel_tensor_free(tensor);
    scratch_leave();
}

#define ASSERT_REFUSED(path, words)                                                                \
    ASSERT_FAILS(reel_checkpoint_load(path, &entry, 1, NULL), REEL_ERROR_FORMAT, words)

static void reseal(uint64_t version) {
    const Bytes file = read_bytes("run.h5");
    seal_write(file.data, file.size, version);
    write_bytes("run.h5", file.data, file.size);
    free(file.data);
}

START_TEST(a_flipped_bit_in_any_byte_is_refused) {
    const Bytes file = read_bytes("run.h5");
    Draws draws = {.key = 1};
    for (size_t i = 0; i < file.size; i++) {
        const uint8_t bit = (uint8_t)(1 << draw_between(&draws, 0, 7));
        file.data[i] ^= bit;
        write_bytes("bad.h5", file.data, file.size);
        file.data[i] ^= bit;
        ASSERT_REFUSED("bad.h5", i >= 24 && i < 32 ? "its seal says" : "damaged");
    }
    free(file.data);
}
END_TEST

START_TEST(a_cut_or_zeroed_or_added_tail_is_refused) {
    const Bytes file = read_bytes("run.h5");
    Draws draws = {.key = 2};
    for (size_t kept = 1; kept < file.size; kept += (size_t)draw_between(&draws, 1, 20)) {
        write_bytes("bad.h5", file.data, kept);
        ASSERT_REFUSED("bad.h5", "truncated");
    }
    file.data[file.size] = 0;
    write_bytes("bad.h5", file.data, file.size + 1);
    ASSERT_REFUSED("bad.h5", "edited or damaged");
    memset(file.data + file.size / 2, 0, file.size / 2);
    write_bytes("bad.h5", file.data, file.size);
    ASSERT_REFUSED("bad.h5", "does not match its seal");
    free(file.data);
}
END_TEST

START_TEST(other_files_are_named_for_what_they_are) {
    H5Fclose(H5Fcreate("plain.h5", H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
    ASSERT_REFUSED("plain.h5", "has no seal");
    write_bytes("empty.h5", "", 0);
    ASSERT_REFUSED("empty.h5", "it is empty");
    write_bytes("model.pt", "PK\3\4", 4);
    ASSERT_REFUSED("model.pt", "not a checkpoint: it looks like a zip archive");
    reseal(CHECKPOINT_VERSION + 1);
    ASSERT_REFUSED("run.h5", "format version 2");
    ASSERT_FAILS(reel_checkpoint_load("absent.h5", &entry, 1, NULL), REEL_ERROR_NOT_FOUND,
                 "reel_checkpoint_load: absent.h5: ");
    ASSERT_FAILS(reel_checkpoint_load(".", &entry, 1, NULL), REEL_ERROR_IO, "a folder");
}
END_TEST

START_TEST(an_edit_in_place_is_refused) {
    const hid_t file = H5Fopen("run.h5", H5F_ACC_RDWR, H5P_DEFAULT);
    const hid_t dataset = H5Dopen2(file, "x", H5P_DEFAULT);
    const float edited[COUNT] = {2};
    ck_assert_int_ge(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, edited), 0);
    H5Dclose(dataset);
    H5Fclose(file);
    ASSERT_REFUSED("run.h5", "edited");
}
END_TEST

enum { SOFT_LINK, SCALED, COMPOUND, NO_SHAPE, VAST, UNWRITTEN, ODDITIES };

static void write_odd_dataset(hid_t file, int oddity) {
    const hsize_t size[] = {COUNT}, vast[] = {UINT64_C(1) << 40, UINT64_C(1) << 30};
    const hid_t space = oddity == NO_SHAPE ? H5Screate(H5S_NULL)
                        : oddity == VAST   ? H5Screate_simple(2, vast, NULL)
                                           : H5Screate_simple(1, size, NULL);
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    if (oddity == SCALED && H5Pset_chunk(creation, 1, size) >= 0)
        H5Pset_scaleoffset(creation, H5Z_SO_FLOAT_DSCALE, 2);
    const hid_t type = oddity == COMPOUND ? H5Tcreate(H5T_COMPOUND, 4) : H5Tcopy(H5T_NATIVE_FLOAT);
    if (oddity == COMPOUND) H5Tinsert(type, "a", 0, H5T_NATIVE_FLOAT);
    const hid_t dataset = H5Dcreate2(file, "x", type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    ck_assert_int_ge(dataset, 0);
    const hid_t ids[] = {dataset, type, creation, space};
    for (size_t i = 0; i < REEL_COUNT(ids); i++) H5Idec_ref(ids[i]);
}

START_TEST(a_good_seal_does_not_excuse_odd_contents) {
    static const char *const words[ODDITIES] = {
        "x: it is a soft link", "filter 6", "its type", "its shape", "its shape", "never written"};
    const hid_t file = H5Fopen("run.h5", H5F_ACC_RDWR, H5P_DEFAULT);
    H5Lmove(file, "x", file, "old", H5P_DEFAULT, H5P_DEFAULT);
    if (_i == SOFT_LINK)
        H5Lcreate_soft("old", file, "x", H5P_DEFAULT, H5P_DEFAULT);
    else
        write_odd_dataset(file, _i);
    H5Fclose(file);
    reseal(CHECKPOINT_VERSION);
    ASSERT_REFUSED("run.h5", words[_i]);
    ASSERT_FAILS(reel_checkpoint_load("run.h5", &entry, 1, &(reel_load_config){.unsealed = true}),
                 REEL_ERROR_FORMAT, words[_i]);
}
END_TEST

static herr_t count_call(hid_t stack, void *calls) {
    (void)stack;
    return ++*(int *)calls;
}

START_TEST(the_hosts_error_handler_is_neither_called_nor_lost) {
    write_bytes("run.h5", (uint8_t[2 * SEAL_BYTES]){0}, 2 * SEAL_BYTES);
    reseal(CHECKPOINT_VERSION);
    static int calls;
    H5Eset_auto2(H5E_DEFAULT, count_call, &calls);
    ASSERT_REFUSED("run.h5", "HDF5 cannot open the file");
    ASSERT_OK(reel_checkpoint_save("run.h5", &entry, 1));
    ck_assert_int_eq(calls, 0);
    H5Dclose(H5I_INVALID_HID);
    ck_assert_int_eq(calls, 1);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_test(tests, a_flipped_bit_in_any_byte_is_refused);
    tcase_add_test(tests, a_cut_or_zeroed_or_added_tail_is_refused);
    tcase_add_test(tests, other_files_are_named_for_what_they_are);
    tcase_add_test(tests, an_edit_in_place_is_refused);
    tcase_add_loop_test(tests, a_good_seal_does_not_excuse_odd_contents, 0, ODDITIES);
    tcase_add_test(tests, the_hosts_error_handler_is_neither_called_nor_lost);
}
