// How a save treats the file system.
#include "support/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static reel_status save_step(const char *path, int64_t step) {
    const reel_entry entry = reel_int_entry("step", &step);
    return reel_checkpoint_save(path, &entry, 1);
}

// -1 on failure.
static int64_t load_step(const char *path) {
    int64_t step = -1;
    const reel_entry entry = reel_int_entry("step", &step);
    return reel_checkpoint_load(path, &entry, 1, NULL) ? -1 : step;
}

static mode_t mode_of(const char *path) {
    struct stat facts;
    ck_assert_int_eq(lstat(path, &facts), 0);
    return facts.st_mode;
}

START_TEST(a_write_cut_short_leaves_the_old_file_and_nothing_else) {
    ASSERT_OK(save_step("run.h5", 1));
    const Bytes old = read_bytes("run.h5");
    free(old.data);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlim_t limits[] = {0, 1, 512, old.size - 1, old.size};
    for (size_t i = 0; i < REEL_COUNT(limits); i++) {
        // SIGXFSZ would end the test. Check writes to a file too, so the limit is lifted at once.
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limits[i], usual.rlim_max});
        const reel_status status = save_step("run.h5", 2);
        setrlimit(RLIMIT_FSIZE, &usual);
        const bool fits = limits[i] == old.size;
        ASSERT_FAILS(status, fits ? REEL_OK : REEL_ERROR_IO, "File too large");
        ck_assert_int_eq(load_step("run.h5"), fits ? 2 : 1);
        ck_assert_int_eq(count_files("."), 1);
    }
}
END_TEST

START_TEST(a_path_that_cannot_be_a_file_is_refused) {
    ck_assert(!mkdir("folder", ACCESSPERMS) && !mkfifo("pipe", DEFFILEMODE) &&
              !symlink("loop", "loop"));
    ASSERT_FAILS(save_step("absent/run.h5", 1), REEL_ERROR_NOT_FOUND,
                 "absent/run.h5: cannot open the file's folder");
    ASSERT_FAILS(save_step("absent/", 1), REEL_ERROR_NOT_FOUND, "folder");
    ASSERT_FAILS(save_step("folder", 1), REEL_ERROR_IO, "cannot replace a folder");
    ASSERT_FAILS(save_step("pipe", 1), REEL_ERROR_IO, "cannot replace a pipe");
    ASSERT_FAILS(save_step("loop", 1), REEL_ERROR_IO, "symbolic links");
    ASSERT_FAILS(save_step("", 1), REEL_ERROR_ARGUMENT, "the path is empty");
    ASSERT_FAILS(save_step(NULL, 1), REEL_ERROR_ARGUMENT, "the path is NULL");
    ck_assert_int_eq(count_files("."), 3);
    ck_assert_int_eq(count_files("folder"), 0);
}
END_TEST

START_TEST(links_are_followed_and_stay) {
    ck_assert(!mkdir("store", ACCESSPERMS) && !symlink("store/latest", "run.h5") &&
              !symlink("real.h5", "store/latest"));
    for (int64_t step = 1; step <= 2; step++) { // at first the links lead to nothing
        ASSERT_OK(save_step("run.h5", step));
        ck_assert_int_eq(load_step("store/real.h5"), step);
        ck_assert(S_ISLNK(mode_of("run.h5")) && S_ISLNK(mode_of("store/latest")));
    }
}
END_TEST

START_TEST(permissions_are_kept_and_obeyed) {
    const mode_t usual = umask(027);
    ASSERT_OK(save_step("run.h5", 1));
    ck_assert_int_eq(mode_of("run.h5") & ACCESSPERMS, 0640);
    chmod("run.h5", 0606);
    ASSERT_OK(save_step("run.h5", 2));
    ck_assert_int_eq(mode_of("run.h5") & ACCESSPERMS, 0606);
    umask(usual);

    // Permissions do not bind root, who therefore acts as nobody here.
    const uid_t user = geteuid(), bound = user ? user : 65534;
    ck_assert(!chmod(".", 0777) && !chmod("run.h5", 0444) && !seteuid(bound));
    ASSERT_FAILS(save_step("run.h5", 3), REEL_ERROR_IO, "cannot replace the file: Permission");
    ck_assert(!seteuid(user) && !chmod(".", 0555) && !chmod("run.h5", 0666) && !seteuid(bound));
    ASSERT_FAILS(save_step("run.h5", 3), REEL_ERROR_IO, "in the folder: Permission");
    ck_assert(!seteuid(user) && !chmod(".", 0700));
    ck_assert_int_eq(load_step("run.h5"), 2);
    ck_assert_int_eq(count_files("."), 1);
}
END_TEST

START_TEST(only_abandoned_drafts_are_removed) {
    const char *live = ".reel-0123456789abcdef.partial", *dead = ".reel-fedcba9876543210.partial";
    write_bytes(live, "x", 1);
    write_bytes(dead, "x", 1);
    write_bytes(".reel-notes.partial", "x", 1);
    const int writer = open(live, O_WRONLY);
    ck_assert_int_eq(flock(writer, LOCK_EX), 0);
    ASSERT_OK(save_step("run.h5", 1));
    close(writer);
    ck_assert_int_ne(access(dead, F_OK), 0);
    ck_assert_int_eq(count_files("."), 3);
}
END_TEST

// Returns NULL if all went well.
static void *save_and_load(void *own) {
    for (int64_t step = 0; step < 10; step++) {
        if (save_step(own, step) || save_step("shared.h5", step) || load_step(own) != step ||
            load_step("shared.h5") < 0)
            return own;
    }
    return NULL;
}

START_TEST(threads_save_and_load_at_once) {
    char paths[4][8] = {"a.h5", "b.h5", "c.h5", "d.h5"};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, save_and_load, paths[i]), 0);
    for (int i = 0; i < 4; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
    ck_assert_int_eq(count_files("."), 5);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, a_write_cut_short_leaves_the_old_file_and_nothing_else);
    tcase_add_test(tests, a_path_that_cannot_be_a_file_is_refused);
    tcase_add_test(tests, links_are_followed_and_stay);
    tcase_add_test(tests, permissions_are_kept_and_obeyed);
    tcase_add_test(tests, only_abandoned_drafts_are_removed);
    tcase_add_test(tests, threads_save_and_load_at_once);
}
