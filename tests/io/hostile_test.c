// HDF5 files that would crash or hang their reader, or lead it to other files, given to each call
// that reads HDF5. Every one has a forged seal, and is about the "model" of a Dense from 3 to 2.
#include "io/foreign.h"
#include "io/hdf5/seal.h"
#include "support/modules.h"

#include <fcntl.h>
#include <reel/hdf5.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

static reel_module model;
static uint64_t hash;

static void setup(void) {
    scratch_enter();
    model = prepared(reel_dense_new(3, 2, NULL), 1);
    hash = module_hash(model);
}

static void teardown(void) {
    reel_module_free(model);
    unsetenv("HDF5_PLUGIN_PATH");
    scratch_leave();
}

static void forge(const char *path) {
    const Bytes file = read_bytes(path);
    seal_write(file.data, file.size, CHECKPOINT_VERSION);
    write_bytes("in.h5", file.data, file.size);
    free(file.data);
}

enum { LOAD, IMPORT, RESEAL, WEIGHTS, CONVERT, ARCHIVE, DATASET, CALLS };

static reel_status read_by(int call) {
    const reel_entry entry = reel_module_entry("model", model);
    if (call <= IMPORT)
        return reel_checkpoint_load("in.h5", &entry, 1,
                                    &(reel_load_config){.unsealed = call == IMPORT});
    if (call == RESEAL) return reel_checkpoint_reseal("in.h5", "out.h5");
    if (call == WEIGHTS) return reel_weights_load("in.h5", model, NULL, NULL);
    if (call == CONVERT) return reel_weights_convert("in.h5", "out.h5", NULL);
    if (call == ARCHIVE) {
        const reel_archive archive = reel_archive_open("in.h5", NULL);
        const reel_tensor weight = reel_archive_tensor(archive, "model/weight");
        const reel_status status = reel_check(weight);
        reel_tensor_free(weight);
        reel_archive_free(archive);
        return status;
    }
    const reel_hdf5_config config = {.inputs = "model/weight", .target_kind = REEL_TARGETS_NONE};
    const reel_dataset dataset = reel_hdf5_dataset_read("in.h5", REEL_SPLIT_TRAIN, &config);
    const reel_status status = reel_check(dataset);
    reel_dataset_free(dataset);
    return status;
}

static void assert_refused(reel_status status, const char *words) {
    ASSERT_FAILS(status, REEL_ERROR_FORMAT, words);
    ck_assert(module_hash(model) == hash && access("out.h5", F_OK) != 0);
}

// Each is a file of h5py's with a few bytes changed. What they do is known for HDF5 1.10.8; with
// another release it is enough to come back. The loop takes the helper's whole allowance of time.
START_TEST(a_file_that_hdf5_does_not_survive_is_an_error) {
    static const struct {
        const char *path, *words;
        int calls;
    } files[] = {{TESTS_FOLDER "/io/hostile/crashes_listing.h5", "HDF5 crashed", CALLS},
                 {TESTS_FOLDER "/io/hostile/crashes_reading.h5", "HDF5 crashed", CALLS},
                 {TESTS_FOLDER "/io/hostile/loops.h5", "HDF5 ran out of time", 1}};
    forge(files[_i].path);
    for (int call = 0; call < files[_i].calls; call++) {
        const reel_status status = read_by(call);
        if (H5_VERSION_GE(1, 10, 8) && H5_VERSION_LE(1, 10, 8))
            assert_refused(status, files[_i].words);
    }
}
END_TEST

enum { LINK, STORAGE, VIRTUAL, PLUGIN, LEADS };

static void put_weight_that_leads_away(hid_t file, int lead) {
    const char *name = "model/weight", *other = "others/other.h5";
    H5Ldelete(file, name, H5P_DEFAULT);
    if (lead == LINK) {
        H5Lcreate_external(other, name, file, name, H5P_DEFAULT, H5P_DEFAULT);
        return;
    }
    const hsize_t size[] = {2, 3};
    const hid_t space = H5Screate_simple(2, size, NULL), creation = H5Pcreate(H5P_DATASET_CREATE);
    if (lead == STORAGE) H5Pset_external(creation, other, 0, sizeof(float[6]));
    if (lead == VIRTUAL) H5Pset_virtual(creation, space, other, name, space);
    if (lead == PLUGIN && H5Pset_chunk(creation, 2, size) >= 0)
        H5Pset_filter(creation, 32015, H5Z_FLAG_OPTIONAL, 0, NULL);
    const hid_t dataset =
        H5Dcreate2(file, name, H5T_NATIVE_FLOAT, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    ck_assert_int_ge(dataset, 0);
    const hid_t ids[] = {dataset, creation, space};
    for (size_t i = 0; i < REEL_COUNT(ids); i++) H5Idec_ref(ids[i]);
}

// The system reports whenever any process opens the folder "others", or a file in it.
START_TEST(no_other_file_is_opened) {
    static const char *const words[LEADS] = {"an external link", "external storage",
                                             "a virtual dataset", "filter 32015"};
    const reel_entry entry = reel_module_entry("model", model);
    ck_assert_int_eq(mkdir("others", ACCESSPERMS), 0);
    ASSERT_OK(reel_checkpoint_save("others/other.h5", &entry, 1));
    ASSERT_OK(reel_checkpoint_save("in.h5", &entry, 1));
    const hid_t file = H5Fopen("in.h5", H5F_ACC_RDWR, H5P_DEFAULT);
    put_weight_that_leads_away(file, _i);
    H5Fclose(file);
    forge("in.h5");
    setenv("HDF5_PLUGIN_PATH", "others", true);

    const int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    ck_assert_int_ge(inotify_add_watch(watch, "others", IN_OPEN), 0);
    for (int call = 0; call < CALLS; call++) assert_refused(read_by(call), words[_i]);
    char events[4096];
    ck_assert_int_lt(read(watch, events, sizeof events), 0);
    close(open("others/other.h5", O_RDONLY));
    ck_assert_int_gt(read(watch, events, sizeof events), 0);
    close(watch);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, a_file_that_hdf5_does_not_survive_is_an_error, 0, 3);
    tcase_add_loop_test(tests, no_other_file_is_opened, 0, LEADS);
}
