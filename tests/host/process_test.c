// What belongs to the process stays as the host has set it.
#include "host/tour.h"

#include <cblas.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <hdf5.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOTE(...) fprintf(notes, __VA_ARGS__)

static void note_signals(FILE *notes) {
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        NOTE("signal %d: %jx %x %d\n", number, (uintmax_t)(uintptr_t)action.sa_handler,
             (unsigned)action.sa_flags, sigismember(&blocked, number));
    }
}

// A line for each setting, for the caller to free().
static char *settings(void) {
    char *text;
    size_t bytes;
    FILE *notes = open_memstream(&text, &bytes);
    note_signals(notes);
    const volatile float tiny = 0x1p-140F;
    NOTE("rounding %d, traps %d, denormals %d\n", fegetround(), fegetexcept(), tiny / 2 > 0);
    const mode_t mask = umask(0);
    umask(mask);
    char *folder = getcwd(NULL, 0);
    NOTE("umask %o in %s\n", mask, folder);
    free(folder);
    for (char **variable = environ; *variable; variable++) NOTE("%s\n", *variable);
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        NOTE("limit %u: %ju\n", resource, (uintmax_t)limit.rlim_cur);
    }
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    NOTE("%d cores, and %d threads in OpenBLAS\n", CPU_COUNT(&cores), openblas_get_num_threads());
    H5E_auto2_t handler;
    void *user;
    H5Eget_auto2(H5E_DEFAULT, &handler, &user);
    NOTE("HDF5 calls %jx with %p, and has %zd objects open\n", (uintmax_t)(uintptr_t)handler, user,
         H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL));
    fclose(notes);
    return text;
}

static char *before;

static void assert_same_settings(void) {
    char *now = settings();
    size_t same = 0;
    while (now[same] && now[same] == before[same]) same++;
    const bool equal = now[same] == before[same];
    while (same && now[same - 1] != '\n') same--;
    ck_assert_msg(equal, "\"%.60s\" has become \"%.60s\"", before + same, now + same);
    free(now);
}

static herr_t count_error(hid_t stack, void *errors) {
    (void)stack;
    ++*(int *)errors;
    return 0;
}

static void ignore(int number) {
    (void)number;
}

START_TEST(the_settings_stay) {
    tour_prepare();
    int errors = 0;
    H5Eset_auto2(H5E_DEFAULT, count_error, &errors);
    openblas_set_num_threads(3);
    signal(SIGINT, ignore);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    umask(027);
    fesetround(FE_UPWARD);
    srand(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)
    const int first = rand();
    srand(1); // NOLINT(cert-msc32-c,cert-msc51-cpp)

    before = settings();
    tour("out", assert_same_settings);
    assert_same_settings();
    free(before);
    fesetround(FE_TONEAREST);
    ck_assert_int_eq(rand(), first);
    ck_assert_int_eq(errors, 0);
    ck_assert(H5Fopen("absent.h5", H5F_ACC_RDONLY, H5P_DEFAULT) < 0 && errors == 1);
}
END_TEST

// ---- Descriptors, threads and child processes

enum { MOST = 256 };

typedef struct {
    int count, numbers[MOST];
} Numbers;

static bool has(const Numbers *list, int number) {
    for (int i = 0; i < list->count; i++) {
        if (list->numbers[i] == number) return true;
    }
    return false;
}

// The entries of a folder in /proc that are not among the known ones, nor the listing's own.
static Numbers new_in(const char *folder, const Numbers *known) {
    Numbers found = {0};
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const int number = (int)strtol(entry->d_name, NULL, 10);
        if (number && number != dirfd(listing) && !has(known, number) && found.count < MOST)
            found.numbers[found.count++] = number;
    }
    ck_assert(listing && !closedir(listing));
    return found;
}

static unsigned long long blocked_by(int thread) {
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/status", thread);
    FILE *status = fopen(text, "re");
    unsigned long long blocked = ~0ULL; // if it has just ended
    while (status && fgets(text, sizeof text, status)) {
        if (strstr(text, "SigBlk:")) blocked = strtoull(text + strlen("SigBlk:"), NULL, 16);
    }
    if (status) fclose(status);
    return blocked;
}

static Numbers descriptors, threads;

static void assert_nothing_reaches_the_host(void) {
    const Numbers opened = new_in("/proc/self/fd", &descriptors);
    ck_assert_int_ge(opened.count, 3);
    for (int i = 0; i < opened.count; i++)
        ck_assert_int_eq(fcntl(opened.numbers[i], F_GETFD), FD_CLOEXEC);

    const Numbers started = new_in("/proc/self/task", &threads);
    ck_assert_int_ge(started.count, 3); // the tape's and the loader's
    const int signals[] = {SIGHUP, SIGINT, SIGUSR1, SIGALRM, SIGTERM, SIGCHLD, SIGRTMAX};
    for (int i = 0; i < started.count; i++) {
        for (size_t k = 0; k < REEL_COUNT(signals); k++)
            ck_assert(blocked_by(started.numbers[i]) >> (signals[k] - 1) & 1);
    }
}

START_TEST(its_threads_take_no_signal_and_its_descriptors_do_not_leak) {
    tour_prepare();
    descriptors = new_in("/proc/self/fd", &(Numbers){0});
    threads = new_in("/proc/self/task", &(Numbers){0});
    tour("out", assert_nothing_reaches_the_host);
    ck_assert_int_eq(new_in("/proc/self/fd", &descriptors).count, 0);
    ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}
END_TEST

START_TEST(it_prints_nothing_unasked) {
    tour_prepare();
    unsetenv("REEL_PROFILE");
    fflush(NULL);
    const int file = open("said", O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    const int out = dup(STDOUT_FILENO), error = dup(STDERR_FILENO);
    ck_assert(dup2(file, STDOUT_FILENO) >= 0 && dup2(file, STDERR_FILENO) >= 0);
    tour("out", NULL);
    fflush(NULL);
    ck_assert(dup2(out, STDOUT_FILENO) >= 0 && dup2(error, STDERR_FILENO) >= 0);
    ck_assert_int_eq(lseek(file, 0, SEEK_END), 0);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, the_settings_stay);
    tcase_add_test(tests, its_threads_take_no_signal_and_its_descriptors_do_not_leak);
    tcase_add_test(tests, it_prints_nothing_unasked);
}
