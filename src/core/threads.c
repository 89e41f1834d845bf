#include "core/threads.h"

#include "core/checked.h"
#include "core/memory.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

// Threads wait for each other by spinning this long, and then sleep. The caller never waits for a
// worker to wake, only for chunks that have been started, so a busy machine costs its share and no
// more.
enum { SPIN_NANOSECONDS = 200000, CACHE_LINE = 64 };

// A stretch of unclaimed chunks: the first in the high half, and the end in the low.
typedef _Atomic uint64_t Stretch;
enum { MAX_CHUNKS = INT32_MAX };

typedef struct {
    Stretch stretch;
    ThreadPool *pool;
    pthread_t thread;
    char apart[CACHE_LINE];
} Worker;

struct ThreadPool {
    int size, started;
    pid_t process; // threads do not survive a fork

    // The job. A thread reads it only while it holds a chunk, which keeps it from changing.
    ChunkFunction function;
    const void *job;
    int64_t first_chunk;
    fenv_t environment; // the caller's rounding and denormal modes, which decide results too

    _Atomic int64_t unfinished, jobs;
    _Atomic int sleepers;
    _Atomic bool caller_sleeps, stopping;
    pthread_mutex_t lock;
    pthread_cond_t job_posted, job_finished;
    Worker workers[];
};

static _Atomic int limit = MAX_THREADS;

void threads_limit(int threads) {
    limit = (int)min64(threads, MAX_THREADS);
}

int threads_available(void) {
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) ? MAX_THREADS : CPU_COUNT(&cores);
    return (int)min64(count, limit);
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Whether `value` left (or, with `until_equal`, reached) `target` within the spinning time.
static bool spin(_Atomic int64_t *value, int64_t target, bool until_equal) {
    for (int64_t deadline = 0;;) {
        for (int i = 0; i < 32; i++) {
            if ((atomic_load(value) == target) == until_equal) return true;
            relax();
        }
        if (!deadline) deadline = nanoseconds() + SPIN_NANOSECONDS;
        if (nanoseconds() > deadline) return false;
    }
}

// Owners take from the front of a stretch, and helpers from the back.
static bool claim(Stretch *stretch, bool own, int64_t *chunk) {
    uint64_t seen = atomic_load(stretch);
    for (;;) {
        const uint32_t first = (uint32_t)(seen >> 32), end = (uint32_t)seen;
        if (first >= end) return false;
        *chunk = own ? first : end - 1;
        const uint64_t rest = own ? seen + (UINT64_C(1) << 32) : seen - 1;
        if (atomic_compare_exchange_weak(stretch, &seen, rest)) return true;
    }
}

static void work(ThreadPool *pool, int self) {
    int64_t done = 0;
    for (int offset = 0; offset < pool->size; offset++) {
        Stretch *stretch = &pool->workers[(self + offset) % pool->size].stretch;
        for (int64_t chunk; claim(stretch, offset == 0, &chunk); done++) {
            if (self && !done) fesetenv(&pool->environment);
            pool->function(pool->job, pool->first_chunk + chunk, self);
        }
    }
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done &&
        atomic_load(&pool->caller_sleeps)) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_signal(&pool->job_finished);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void *worker_main(void *argument) {
    Worker *worker = argument;
    ThreadPool *pool = worker->pool;
    for (int64_t seen = 0;;) {
        if (!spin(&pool->jobs, seen, false)) {
            pthread_mutex_lock(&pool->lock);
            atomic_fetch_add(&pool->sleepers, 1);
            while (atomic_load(&pool->jobs) == seen)
                pthread_cond_wait(&pool->job_posted, &pool->lock);
            atomic_fetch_sub(&pool->sleepers, 1);
            pthread_mutex_unlock(&pool->lock);
        }
        seen = atomic_load(&pool->jobs);
        if (atomic_load(&pool->stopping)) return NULL;
        work(pool, (int)(worker - pool->workers));
    }
}

// If the system refuses a thread, the others take its share.
static void start_workers(ThreadPool *pool) {
    sigset_t all, previous; // the host's signals are for the host's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pool->process = getpid();
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        if (pthread_create(&worker->thread, NULL, worker_main, worker)) break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void post(ThreadPool *pool) {
    atomic_fetch_add(&pool->jobs, 1);
    if (!atomic_load(&pool->sleepers) || pool->process != getpid()) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->job_posted);
    pthread_mutex_unlock(&pool->lock);
}

static void wait_until_finished(ThreadPool *pool) {
    if (spin(&pool->unfinished, 0, true)) return;
    pthread_mutex_lock(&pool->lock);
    atomic_store(&pool->caller_sleeps, true);
    while (atomic_load(&pool->unfinished)) pthread_cond_wait(&pool->job_finished, &pool->lock);
    atomic_store(&pool->caller_sleeps, false);
    pthread_mutex_unlock(&pool->lock);
}

void thread_pool_run(ThreadPool *pool, int64_t chunks, ChunkFunction function, const void *job) {
    if (thread_pool_size(pool) == 1 || chunks <= 1) {
        for (int64_t chunk = 0; chunk < chunks; chunk++) function(job, chunk, 0);
        return;
    }
    if (!pool->started) start_workers(pool);
    pool->function = function;
    pool->job = job;
    fegetenv(&pool->environment);
    for (int64_t first = 0; first < chunks; first += MAX_CHUNKS) {
        const int64_t count = min64(chunks - first, MAX_CHUNKS);
        pool->first_chunk = first;
        atomic_store(&pool->unfinished, count);
        for (int i = 0; i < pool->size; i++) {
            const uint64_t start = (uint64_t)divide_up(count * i, pool->size);
            const uint64_t end = (uint64_t)divide_up(count * (i + 1), pool->size);
            atomic_store(&pool->workers[i].stretch, start << 32 | end);
        }
        post(pool);
        work(pool, 0);
        wait_until_finished(pool);
    }
}

ThreadPool *thread_pool_new(int threads) {
    ThreadPool *pool = memory_allocate(1, sizeof *pool + (size_t)threads * sizeof(Worker));
    if (!pool) return NULL;
    pool->size = threads;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->job_posted, NULL);
    pthread_cond_init(&pool->job_finished, NULL);
    return pool;
}

void thread_pool_free(ThreadPool *pool) {
    if (!pool) return;
    if (!pool->started || pool->process == getpid()) {
        atomic_store(&pool->stopping, true);
        post(pool);
        for (int i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
        pthread_cond_destroy(&pool->job_finished);
        pthread_cond_destroy(&pool->job_posted);
        pthread_mutex_destroy(&pool->lock);
    }
    memory_free(pool);
}

int thread_pool_size(const ThreadPool *pool) {
    return pool ? pool->size : 1;
}
