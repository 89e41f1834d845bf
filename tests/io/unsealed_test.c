// HDF5 files that Reel did not seal, and the process that parses every file.
#include "io/archive.h"
#include "io/foreign.h"
#include "io/hdf5/protocol.h"
#include "programs/program.h"
#include "support/values.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const double numbers[] = {1, 2, 3, 4, 5, 120};

static void teardown(void) {
    ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    unsetenv("REEL_HDF5_READER");
    scratch_leave();
}

static void assert_holds_numbers(reel_archive archive, const char *name, reel_dtype dtype) {
    const reel_tensor x = reel_archive_tensor(archive, name);
    ASSERT_VALUES(x, REEL_SHAPE(3, 2), 1, 2, 3, 4, 5, 120);
    ck_assert_int_eq(reel_tensor_dtype(x), dtype);
    reel_tensor_free(x);
}

static void put_numbers(void) {
    put_array("in.h5", "x", H5T_IEEE_F32LE, REEL_SHAPE(3, 2), numbers, true);
}

static reel_status read_x(void) {
    const reel_archive archive = reel_archive_open("in.h5", NULL);
    const reel_tensor x = reel_archive_tensor(archive, "x");
    const reel_status status = reel_check(x);
    reel_tensor_free(x);
    reel_archive_free(archive);
    return status;
}

START_TEST(types_and_layouts_give_the_same_numbers) {
    const struct {
        hid_t type;
        reel_dtype dtype;
    } cases[] = {{H5T_IEEE_F32LE, REEL_FLOAT32}, {H5T_IEEE_F32BE, REEL_FLOAT32},
                 {H5T_IEEE_F64BE, REEL_FLOAT64}, {H5T_STD_U8LE, REEL_UINT8},
                 {H5T_STD_I8LE, REEL_INT64},     {H5T_STD_U16BE, REEL_INT64},
                 {H5T_STD_I32LE, REEL_INT64},    {H5T_STD_U64LE, REEL_INT64}};
    // A user block moves every offset.
    const hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_userblock(creation, _i ? 2048 : 0);
    H5Fclose(H5Fcreate("in.h5", H5F_ACC_EXCL, creation, H5P_DEFAULT));
    H5Pclose(creation);
    for (size_t i = 0; i < 2 * REEL_COUNT(cases); i++)
        put_array("in.h5", (char[]){(char)('a' + i), 0}, cases[i / 2].type, REEL_SHAPE(3, 2),
                  numbers, i % 2);
    put_array("in.h5", "huge", H5T_STD_U64LE, REEL_SCALAR, (double[]){0x1p63}, false);

    const reel_archive archive = reel_archive_open("in.h5", NULL);
    ASSERT_FAILS(reel_check(reel_archive_tensor(archive, "huge")), REEL_ERROR_FORMAT,
                 "huge: it holds a value beyond the range of int64");
    for (size_t i = 0; i < 2 * REEL_COUNT(cases); i++)
        assert_holds_numbers(archive, (char[]){(char)('a' + i), 0}, cases[i / 2].dtype);
    reel_archive_free(archive);
}
END_TEST

START_TEST(rows_are_read_across_slabs) {
    put_numbers();
    Archive *archive = archive_open("in.h5", (OpenOptions){0});
    Item item = archive->listing.items[0];
    item.slab_rows = 2;
    float rows[4];
    ASSERT_OK(archive_read(archive, &item, 1, 2, rows));
    ck_assert_mem_eq(rows, ((float[]){3, 4, 5, 120}), sizeof rows);
    object_release(archive);
}
END_TEST

START_TEST(an_edited_checkpoint_is_imported_only_on_purpose) {
    int64_t step = 1;
    char note[16] = "before";
    const reel_entry entries[] = {reel_int_entry("step", &step), reel_text_entry("note", note, 16)};
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, 2));
    put_array("run.h5", "step", H5T_STD_I32LE, REEL_SCALAR, (double[]){5}, false);
    put_text("run.h5", "note", "after");
    ASSERT_FAILS(reel_checkpoint_load("run.h5", entries, 2, NULL), REEL_ERROR_FORMAT,
                 "`reel convert --reseal` or the config's `unsealed`");
    ASSERT_FAILS(reel_check(reel_archive_open("run.h5", NULL)), REEL_ERROR_FORMAT, "`unsealed`");
    ASSERT_OK(reel_checkpoint_load("run.h5", entries, 2, &(reel_load_config){.unsealed = true}));
    ck_assert(step == 5 && strcmp(note, "after") == 0);

    step = 0;
    note[0] = 0;
    ASSERT_OK(reel_checkpoint_reseal("run.h5", "run.h5"));
    ASSERT_OK(reel_checkpoint_load("run.h5", entries, 2, NULL));
    ck_assert(step == 5 && strcmp(note, "after") == 0);
    put_numbers();
    ASSERT_FAILS(reel_checkpoint_reseal("in.h5", "run.h5"), REEL_ERROR_FORMAT,
                 "in.h5: this HDF5 file has none");
}
END_TEST

START_TEST(a_checkpoint_with_a_damaged_seal_does_not_pass_for_plain) {
    const reel_entry entry = reel_int_entry("x", &(int64_t){1});
    ASSERT_OK(reel_checkpoint_save("in.h5", &entry, 1));
    const Bytes file = read_bytes("in.h5");
    file.data[3] ^= 1;
    write_bytes("in.h5", file.data, file.size);
    free(file.data);
    ASSERT_FAILS(read_x(), REEL_ERROR_FORMAT, "seal is damaged");
}
END_TEST

START_TEST(a_changed_value_fails_its_checksum) {
    const reel_tensor x = reel_tensor_from("findable", 8, REEL_SHAPE(8), REEL_UINT8, REEL_CPU);
    ASSERT_OK(reel_archive_save("in.h5", (const char *[]){"x"}, &x, 1));
    reel_tensor_free(x);
    const Bytes file = read_bytes("in.h5");
    *(char *)memmem(file.data, file.size, "findable", 8) = 'm';
    write_bytes("in.h5", file.data, file.size);
    ASSERT_FAILS(read_x(), REEL_ERROR_FORMAT, "x: HDF5 cannot read it: data error detected");
    write_bytes("in.h5", file.data, file.size - 1);
    ASSERT_FAILS(read_x(), REEL_ERROR_FORMAT, "truncated");
    free(file.data);
}
END_TEST

START_TEST(the_hosts_signals_and_streams_do_not_matter) {
    put_numbers();
    signal(SIGCHLD, SIG_IGN);
    int streams[3];
    for (int i = 0; i < 3; i++) streams[i] = dup(i);
    for (int i = 0; i < 3; i++) close(i);
    const reel_status status = read_x();
    for (int i = 0; i < 3; i++) close(streams[dup2(streams[i], i)]);
    signal(SIGCHLD, SIG_DFL);
    ASSERT_OK(status);
}
END_TEST

START_TEST(the_hosts_pipes_are_not_held_open) {
    put_numbers();
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
    const reel_archive archive = reel_archive_open("in.h5", NULL);
    close(ends[1]);
    ck_assert_int_eq(read(ends[0], &(char){0}, 1), 0);
    close(ends[0]);
    assert_holds_numbers(archive, "x", REEL_FLOAT32);
    reel_archive_free(archive);
}
END_TEST

START_TEST(a_forked_host_gets_a_helper_of_its_own) {
    put_numbers();
    const reel_archive archive = reel_archive_open("in.h5", NULL);
    const pid_t child = fork();
    if (!child) _exit(reel_check(reel_archive_tensor(archive, "x")) || reel_archive_free(archive));
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    assert_holds_numbers(archive, "x", REEL_FLOAT32);
    reel_archive_free(archive);
}
END_TEST

// A stand-in for the helper, which runs a shell command.
static void use_helper(const char *command) {
    char script[2 * PATH_MAX];
    write_bytes("helper", script,
                (size_t)snprintf(script, sizeof script, "#!/bin/sh\n%s\n", command));
    chmod("helper", S_IRWXU);
    setenv("REEL_HDF5_READER", "./helper", true);
}

START_TEST(a_helper_that_dies_is_an_error) {
    put_numbers();
    use_helper("ulimit -c 0; kill -SEGV $$");
    ASSERT_FAILS(read_x(), REEL_ERROR_FORMAT, "HDF5 crashed");
    use_helper("kill -PROF $$");
    ASSERT_FAILS(read_x(), REEL_ERROR_FORMAT, "ran out of time");
    use_helper("kill -KILL $$");
    ASSERT_FAILS(read_x(), REEL_ERROR_IO, "was killed");
    use_helper("exit 127");
    ASSERT_FAILS(read_x(), REEL_ERROR_IO, "cannot start");
    // It is gone by the time of the first request, or soon after: no SIGPIPE either way.
    write_bytes("replies", &(Reply){REPLY_END}, sizeof(Reply));
    use_helper("exec cat replies >&0");
    ASSERT_FAILS(read_x(), REEL_ERROR_IO, "has ended");
    remove("helper");
    ASSERT_FAILS(read_x(), REEL_ERROR_IO, "cannot start");
}
END_TEST

// Each new file is sound, and has the same length.
START_TEST(a_file_written_over_after_its_seal_was_checked_is_refused) {
    int64_t x = 2;
    const reel_entry entry = reel_int_entry("x", &x);
    ASSERT_OK(reel_checkpoint_save("new.h5", &entry, 1));
    x = 1;
    ASSERT_OK(reel_checkpoint_save("in.h5", &entry, 1));

    // The helper is started after the check, and first does the writing.
    char command[PATH_MAX + 64];
    snprintf(command, sizeof command, "%s new.h5 in.h5; exec '%s/../libexec/reel-hdf5-reader'",
             _i ? "mv" : "cp", programs_folder());
    use_helper(command);
    x = 0;
    ASSERT_FAILS(reel_checkpoint_load("in.h5", &entry, 1, NULL), _i ? REEL_OK : REEL_ERROR_IO,
                 _i ? "" : "the file changed while it was being read");
    ck_assert_int_eq(x, _i ? 1 : 0); // a save renames, and a load under way keeps the old file
}
END_TEST

START_TEST(an_open_checkpoint_notices_an_edit) {
    const reel_entry entry = reel_int_entry("x", &(int64_t){1});
    ASSERT_OK(reel_checkpoint_save("in.h5", &entry, 1));
    const reel_archive archive = reel_archive_open("in.h5", NULL);
    struct stat opened, now;
    const int file = open("in.h5", O_WRONLY);
    ck_assert_int_eq(fstat(file, &opened), 0);
    do { // until the file system's clock has moved
        ck_assert(pwrite(file, "?", 1, 100) == 1 && !fstat(file, &now));
    } while (memcmp(&now.st_ctim, &opened.st_ctim, sizeof now.st_ctim) == 0);
    close(file);
    ASSERT_FAILS(reel_check(reel_archive_tensor(archive, "x")), REEL_ERROR_IO, "the file changed");
    reel_archive_free(archive);
}
END_TEST

START_TEST(nothing_that_a_helper_says_is_believed) {
    put_numbers();
    use_helper("cat replies >&0; exec cat >requests");
    const Form form = {REEL_FLOAT32, REEL_SHAPE(2)};
    const struct {
        Item item;
        uint64_t data_bytes;
        const char *words;
    } cases[] = {
        {{.form = form, .slab_rows = 1}, 8, ""}, // the one that is sound
        {{.form = form, .slab_rows = 1}, 12},
        {{.form = form}, 8},
        {{.form = {REEL_FLOAT32, {9}}, .slab_rows = 1}, 8},
        {{.form = {REEL_FLOAT32, REEL_SHAPE(-2)}, .slab_rows = 1}, 8},
        {{.form = {REEL_FLOAT32, REEL_SHAPE(1 << 30)}, .slab_rows = 1}, 8, "claims to hold"},
        {{.form = {(reel_dtype)99, REEL_SHAPE(2)}, .slab_rows = 1}, 8},
        {{.form = {REEL_UINT8, REEL_SHAPE(2), 4}, .slab_rows = 1}, 8},
        {{.form = form, .extent = {0, 8}, .slab_rows = 1}, 8},
        {{.form = form, .extent = {1 << 30, 4}, .slab_rows = 1}, 8},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        const struct {
            Reply ready, listed;
            Item item;
            char name[8];
            Reply end, data;
            float values[4];
        } replies = {{REPLY_END}, {REPLY_ITEM, 0, 8}, cases[i].item,
                     "x",         {REPLY_END},        {REPLY_DATA, 0, cases[i].data_bytes}};
        write_bytes("replies", &replies, sizeof replies);
        ASSERT_FAILS(read_x(), i ? REEL_ERROR_FORMAT : REEL_OK,
                     cases[i].words ? cases[i].words : "makes no sense");
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, teardown);
    tcase_add_loop_test(tests, types_and_layouts_give_the_same_numbers, 0, 2);
    tcase_add_test(tests, rows_are_read_across_slabs);
    tcase_add_test(tests, an_edited_checkpoint_is_imported_only_on_purpose);
    tcase_add_test(tests, a_checkpoint_with_a_damaged_seal_does_not_pass_for_plain);
    tcase_add_test(tests, a_changed_value_fails_its_checksum);
    tcase_add_test(tests, the_hosts_signals_and_streams_do_not_matter);
    tcase_add_test(tests, the_hosts_pipes_are_not_held_open);
    tcase_add_test(tests, a_forked_host_gets_a_helper_of_its_own);
    tcase_add_test(tests, a_helper_that_dies_is_an_error);
    tcase_add_loop_test(tests, a_file_written_over_after_its_seal_was_checked_is_refused, 0, 2);
    tcase_add_test(tests, an_open_checkpoint_notices_an_edit);
    tcase_add_test(tests, nothing_that_a_helper_says_is_believed);
}
