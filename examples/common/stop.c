#include "stop.h"

#include "command.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// `timeout` and the like send one signal twice, which is not a second Ctrl-C.
static const double echo_seconds = 0.1;

static atomic_int received; // the first signal
static _Atomic double received_at;
static bool catching;
static reel_tape meeting; // for asking the other ranks, if there are any
static const char *earlier_path;
static struct stat earlier; // the checkpoint that this run found there, and does not continue

static void note_signal(int number) {
    if (!received) {
        received_at = seconds_now();
        received = number;
    } else if (number == SIGINT && seconds_now() - received_at > echo_seconds) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
}

// mpirun passes SIGUSR1 on, and does not then kill the ranks as it does after the first two.
// SIGPIPE comes when Ctrl-C has ended a `tee` that was reading the output.
static void set_handler(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGPIPE, &action, NULL);
}

void catch_stop_signals(reel_group job, const char *checkpoint, bool resume) {
    const bool writes = !job.id || reel_group_rank(job) == 0;
    if (writes && !resume && stat(checkpoint, &earlier) == 0) earlier_path = checkpoint;
    if (job.id && reel_group_size(job) > 1) {
        meeting = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
        must(reel_distribute_tape(job, meeting, 1, reel_group_size(job)));
    }
    catching = true;
    set_handler(note_signal);
}

// It is also a point that no rank passes before all have come.
static bool any_rank_has_a_signal(void) {
    if (reel_is_none(meeting)) return received;
    const reel_tensor own = reel_full(meeting, REEL_SCALAR, received, REEL_FLOAT32, REEL_CPU);
    double sum;
    must(reel_item(reel_sum_over_ranks(meeting, own), &sum));
    must(reel_tape_reset(meeting));
    return sum > 0;
}

static void keep_earlier_run(const char *path) {
    struct stat now;
    if (stat(path, &now) || now.st_ino != earlier.st_ino ||
        memcmp(&now.st_mtim, &earlier.st_mtim, sizeof now.st_mtim) != 0)
        return;
    char file[PATH_MAX], kept[PATH_MAX + 16];
    if (!realpath(path, file)) die("stopped, and left %s as it is: %s", path, strerror(errno));
    int number = 0;
    do snprintf(kept, sizeof kept, "%s.%d", file, ++number);
    while (lstat(kept, &now) == 0);
    // A second name leaves the path whole if the save fails. Not every file system has them.
    if (link(file, kept) && rename(file, kept))
        die("stopped, and left %s as it is: %s", path, strerror(errno));
    printf("\nthe earlier run in %s is kept as %s", path, kept);
}

bool stop_is_asked(void) {
    const bool asked = any_rank_has_a_signal();
    if (asked && earlier_path) keep_earlier_run(earlier_path);
    if (asked) earlier_path = NULL;
    return asked;
}

void exit_if_stopped(const char *checkpoint, int64_t step) {
    if (!catching) return;
    if (stop_is_asked()) {
        printf("\nstopped after step %" PRId64 " and saved %s: --resume continues from there\n",
               step, checkpoint);
        fflush(stdout);
        any_rank_has_a_signal(); // the first rank to exit ends the others
        exit(128 + (received ? received : SIGTERM));
    }
    set_handler(SIG_DFL);
    reel_tape_free(meeting);
}
