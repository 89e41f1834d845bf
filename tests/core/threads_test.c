#include "core/threads.h"
#include "support/test.h"

#include <fenv.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHUNKS = 1000 };

typedef struct {
    _Atomic int *visits, *occupied, *faults;
    int workers, rounding;
} Job;

static void visit(const void *argument, int64_t chunk, int worker) {
    const Job *job = argument;
    if (worker >= job->workers || atomic_exchange(&job->occupied[worker], 1) ||
        fegetround() != job->rounding)
        atomic_fetch_add(job->faults, 1);
    atomic_fetch_add(&job->visits[chunk], 1);
    atomic_store(&job->occupied[worker], 0);
}

static bool runs_each_chunk_once(ThreadPool *pool, int chunks) {
    _Atomic int visits[CHUNKS] = {0}, occupied[MAX_THREADS] = {0}, faults = 0;
    const Job job = {visits, occupied, &faults, thread_pool_size(pool), fegetround()};
    thread_pool_run(pool, chunks, visit, &job);
    for (int i = 0; i < CHUNKS; i++) faults += visits[i] != (i < chunks);
    return faults == 0;
}

START_TEST(every_chunk_runs_once_on_a_worker_of_its_own) {
    ThreadPool *pool = thread_pool_new(_i);
    Draws draws = {.key = 1};
    for (int round = 0; round < 300; round++) {
        if (round % 100 == 99) usleep(2000); // long enough for the workers to fall asleep
        fesetround(round % 2 ? FE_UPWARD : FE_TONEAREST);
        ck_assert(runs_each_chunk_once(pool, (int)draw_between(&draws, 0, round % 3 ? 9 : CHUNKS)));
    }
    fesetround(FE_TONEAREST);
    thread_pool_free(pool);
}
END_TEST

START_TEST(a_forked_child_finishes_its_jobs_alone) {
    ThreadPool *pool = thread_pool_new(3);
    ck_assert(runs_each_chunk_once(pool, CHUNKS));
    usleep(2000);
    const pid_t child = fork();
    if (child == 0) {
        const bool worked = runs_each_chunk_once(pool, CHUNKS);
        thread_pool_free(pool);
        _exit(!worked);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    thread_pool_free(pool);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, every_chunk_runs_once_on_a_worker_of_its_own, 1, 6);
    tcase_add_test(tests, a_forked_child_finishes_its_jobs_alone);
}
