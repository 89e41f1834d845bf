// What befalls a run's checkpoint: a kill, a full disk, a read-only folder, a damaged medium.
#include "io/run.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// `run` starts one step ahead of `other`.
static Run run, other;

static void setup(void) {
    scratch_enter();
    run_start(&run, 1, true);
    run_start(&other, 1, true);
    run_until(&run, 1);
    ck_assert_int_eq(mkdir("disk", ACCESSPERMS), 0);
}

static void teardown(void) {
    run_free(&run);
    run_free(&other);
    scratch_leave();
}

static pid_t fork_or_fail(void) {
    const pid_t child = fork();
    if (child < 0) ck_abort_msg("cannot fork");
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static int status_of(pid_t child) {
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

static void assert_same_weights(void) {
    const char *const paths[] = {"0.weight",       "0.bias",        "1.weight", "1.bias",
                                 "1.running_mean", "1.running_var", "4.weight", "4.bias"};
    for (size_t i = 0; i < REEL_COUNT(paths); i++) {
        float a[64] = {0}, b[64] = {0};
        const reel_tensor tensor = reel_module_tensor(run.model, paths[i]);
        const size_t bytes = (size_t)reel_tensor_count(tensor) * sizeof *a;
        ASSERT_OK(reel_read(tensor, a, bytes));
        ASSERT_OK(reel_read(reel_module_tensor(other.model, paths[i]), b, bytes));
        ck_assert_mem_eq(a, b, bytes);
    }
}

// ---- kill -9

typedef struct {
    _Atomic int64_t saved; // the step of the latest save that has returned
    _Atomic bool saving;
} Witness;

// With few entries, more of a save's time goes on the disk.
static reel_status save_model(const char *path) {
    const reel_entry entry = reel_module_entry("model", run.model);
    return reel_checkpoint_save(path, &entry, 1);
}

static int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// It tells how long its first step and save took.
static void train_and_save_for_ever(Witness *witness, int report) {
    const int64_t start = microseconds(), first = run.step + 1;
    while (!run_step(&run)) {
        witness->saving = true;
        if (save_model("disk/run.h5")) break;
        witness->saved = run.step;
        witness->saving = false;
        const int64_t taken = microseconds() - start;
        if (run.step == first && write(report, &taken, sizeof taken) < 0) break;
    }
    _exit(EXIT_FAILURE);
}

// The moment is drawn from about the next step and save, however fast the disk is.
static void start_and_kill(Witness *witness, Draws *draws) {
    int report[2];
    ck_assert_int_eq(pipe(report), 0);
    const pid_t child = fork_or_fail();
    if (child == 0) train_and_save_for_ever(witness, report[1]);
    close(report[1]);
    int64_t taken;
    ck_assert_int_eq(read(report[0], &taken, sizeof taken), sizeof taken);
    close(report[0]);
    usleep((useconds_t)draw_between(draws, 0, taken));
    kill(child, SIGKILL);
    ck_assert_int_eq(status_of(child), SIGKILL);
}

static bool is_undisturbed_save_of(int64_t step) {
    run_until(&run, step);
    ASSERT_OK(save_model("sound.h5"));
    return files_are_equal("sound.h5", "disk/run.h5");
}

// Each process goes on from the step that the last one left, which this one then takes too. It goes
// past 200 if too few kills have come between a draft's making and its renaming.
START_TEST(a_run_killed_200_times_loses_no_save_and_leaves_no_litter) {
    if (test_device() != REEL_CPU) return; // a GPU does not survive a fork
    Witness *witness =
        mmap(NULL, sizeof *witness, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const reel_entry loaded = reel_module_entry("model", other.model);
    Draws draws = {.key = 1};
    int kills = 0, in_saves = 0, drafts = 0;
    for (; kills < 200 || (drafts < 5 && kills < 2000); kills++) {
        start_and_kill(witness, &draws);
        in_saves += witness->saving;
        drafts += count_files("disk") > 1;
        ck_assert_int_le(count_files("disk"), 2);
        ck_assert(is_undisturbed_save_of(witness->saved) ||
                  is_undisturbed_save_of(witness->saved + 1));
        if (kills % 20) continue; // a load starts a process, and equal bytes load alike
        ASSERT_OK(reel_checkpoint_load("disk/run.h5", &loaded, 1, NULL));
        assert_same_weights();
    }
    printf("%d kills in %d steps: %d inside a save, %d of them with its draft on the disk\n", kills,
           (int)run.step, in_saves, drafts);
    fflush(stdout);
    ASSERT_OK(save_model("disk/run.h5"));
    ck_assert_int_eq(count_files("disk"), 1);
    munmap(witness, sizeof *witness);
}
END_TEST

// ---- A save that fails

// The folder holds the checkpoint of step 1, which `run` has gone past, and `files` in all.
static void assert_last_save_stands(int files) {
    ck_assert_int_eq(count_files("disk"), files);
    ASSERT_OK(run_load(&run, "disk/run.h5"));
    run_until(&other, 1);
    ck_assert_int_eq(run.step, 1);
    assert_same_weights();
}

static bool put_setting(const char *path, const char *text) {
    const int file = open(path, O_WRONLY);
    return write(file, text, strlen(text)) > 0 && close(file) == 0;
}

// It stops, with the disk as its current folder. No other process has the mount.
static void hold_small_disk(void) {
    char user[32], group[32];
    snprintf(user, sizeof user, "0 %u 1", geteuid());
    snprintf(group, sizeof group, "0 %u 1", getegid());
    if (!unshare(CLONE_NEWUSER | CLONE_NEWNS) && put_setting("/proc/self/setgroups", "deny") &&
        put_setting("/proc/self/uid_map", user) && put_setting("/proc/self/gid_map", group) &&
        !mount("small", "disk", "tmpfs", 0, "size=256k") && !chdir("disk"))
        raise(SIGSTOP);
    _exit(EXIT_FAILURE);
}

static void fill_disk(const char *path) {
    static const char zeros[4096];
    const int file = open(path, O_WRONLY | O_CREAT, DEFFILEMODE);
    while (write(file, zeros, sizeof zeros) > 0) continue;
    ck_assert_int_eq(errno, ENOSPC);
    close(file);
}

START_TEST(a_full_disk_keeps_the_last_checkpoint) {
    const pid_t holder = fork_or_fail();
    if (holder == 0) hold_small_disk();
    int status;
    ck_assert_int_eq(waitpid(holder, &status, WUNTRACED), holder);
    if (!WIFSTOPPED(status)) {
        puts("This system has no user namespaces, so a full disk is only simulated.");
        return;
    }
    char disk[32];
    snprintf(disk, sizeof disk, "/proc/%d/cwd", holder);
    ck_assert(!rename("disk", "mount") && !symlink(disk, "disk"));
    ASSERT_OK(run_save(&run, "disk/run.h5"));
    run_until(&run, 2);

    // There is no room at all, and then room for the start of the file.
    fill_disk("disk/filler");
    struct stat filler;
    ck_assert_int_eq(stat("disk/filler", &filler), 0);
    for (int pages = 0; pages < 4; pages++) {
        ck_assert_int_eq(truncate("disk/filler", filler.st_size - pages * 4096), 0);
        ASSERT_FAILS(run_save(&run, "disk/run.h5"), REEL_ERROR_IO, "No space left on device");
    }
    assert_last_save_stands(2);

    // A killed process's draft gives its room back first.
    ck_assert_int_eq(rename("disk/filler", "disk/.reel-0123456789abcdef.partial"), 0);
    ASSERT_OK(run_save(&run, "disk/run.h5"));
    ck_assert_int_eq(count_files("disk"), 1);
    kill(holder, SIGKILL);
    status_of(holder);
}
END_TEST

static bool make_call_fail(unsigned call, unsigned error) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){REEL_COUNT(filter), filter});
}

// Some file systems report a full disk only at the flush or the renaming. The last case is the
// folder's own protection, which does not bind root, who therefore becomes nobody.
START_TEST(a_save_that_is_refused_at_any_stage_keeps_the_last_checkpoint) {
    if (test_device() != REEL_CPU) return;
    const unsigned calls[] = {SYS_write, SYS_fsync, SYS_renameat};
    const bool read_only = _i == REEL_COUNT(calls);
    ASSERT_OK(run_save(&run, "disk/run.h5"));
    run_until(&run, 2);
    if (read_only)
        ck_assert(!chmod(".", 0755) && !chmod("disk/run.h5", 0666) && !chmod("disk", 0555));
    const pid_t child = fork_or_fail();
    if (child == 0) {
        const bool ready =
            read_only ? geteuid() || !setuid(65534) : make_call_fail(calls[_i], ENOSPC);
        _exit(!ready || run_save(&run, "disk/run.h5") != REEL_ERROR_IO ||
              !strstr(reel_last_error(),
                      read_only ? "in the folder: Permission denied" : "No space left"));
    }
    ck_assert_int_eq(status_of(child), 0);
    assert_last_save_stands(1);
    chmod("disk", S_IRWXU);
}
END_TEST

// ---- Damage

START_TEST(none_of_2000_flips_and_2000_cuts_reaches_the_run) {
    ASSERT_OK(run_save(&other, "before.h5"));
    ASSERT_OK(run_save(&run, "run.h5"));
    const Bytes sound = read_bytes("run.h5");
    const int file = open("run.h5", O_WRONLY);
    Draws draws = {.key = 2};
    for (int i = 0; i < 4000; i++) {
        const off_t at = draw_between(&draws, 1, (int64_t)sound.size - 1);
        const uint8_t flipped = sound.data[at] ^ (uint8_t)(1 << draw_between(&draws, 0, 7));
        const bool cut = i % 2;
        const size_t lost = cut ? sound.size - (size_t)at : 1;
        if (cut ? ftruncate(file, at) != 0 : pwrite(file, &flipped, 1, at) != 1) ck_abort();
        ASSERT_FAILS(run_load(&other, "run.h5"), REEL_ERROR_FORMAT, cut ? "truncated" : "seal");
        if (pwrite(file, sound.data + at, lost, at) != (ssize_t)lost) ck_abort();
    }
    close(file);
    free(sound.data);
    ck_assert(run_is_as_saved(&other, "before.h5"));
    ASSERT_OK(run_load(&other, "run.h5"));
    assert_same_weights();
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_test(tests, a_run_killed_200_times_loses_no_save_and_leaves_no_litter);
    tcase_add_test(tests, a_full_disk_keeps_the_last_checkpoint);
    tcase_add_loop_test(tests, a_save_that_is_refused_at_any_stage_keeps_the_last_checkpoint, 0, 4);
    tcase_add_test(tests, none_of_2000_flips_and_2000_cuts_reaches_the_run);
}
