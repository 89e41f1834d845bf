#include "data/prefetch.h"

#include "core/memory.h"
#include "data/fork_gate.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

// A batch is cut into about this many pieces for each thread, so that they finish together.
enum { PIECES_PER_THREAD = 4 };

typedef struct {
    Request request;
    Array arrays[MAX_FIELDS];
    fenv_t environment; // the caller's rounding and denormal modes
    int64_t started;    // rows that some thread has taken
    int running;        // pieces being made
    bool failed;
} Job;

struct Prefetch {
    uint64_t loader;
    const Dataset *dataset;
    pid_t process;
    pthread_mutex_t lock; // for the rest
    pthread_cond_t added, finished;
    Job jobs[PREFETCH_BATCHES];
    int oldest, count;
    bool stopping;
    int thread_count;
    pthread_t threads[];
};

static Job *job_at(Prefetch *prefetch, int place) {
    return &prefetch->jobs[(prefetch->oldest + place) % PREFETCH_BATCHES];
}

static bool has_work(const Job *job) {
    return !job->failed && job->started < job->request.count;
}

static bool gather_ahead(const Dataset *dataset, const Job *job, int64_t first, const Array *rows) {
    fesetenv(&job->environment);
    fork_gate_enter();
    Context cpu;
    const bool made =
        !context_open(&cpu, REEL_CPU) &&
        !dataset->gather(dataset, &cpu, job->request.key, job->request.indices + first, rows);
    context_close(&cpu);
    fork_gate_leave();
    return made;
}

// Called with the lock, which it gives up meanwhile. Only the caller's thread has a context.
static void make_piece(Prefetch *prefetch, Job *job, Context *cpu) {
    const Dataset *dataset = prefetch->dataset;
    const Request *request = &job->request;
    const int64_t first = job->started;
    const int64_t most =
        divide_up(request->count, PIECES_PER_THREAD * (prefetch->thread_count + 1));
    const int64_t count = min64(most, request->count - first);
    job->started += count;
    job->running++;
    pthread_mutex_unlock(&prefetch->lock);

    Array rows[MAX_FIELDS];
    batch_rows(job->arrays, first, count, rows);
    const bool made =
        cpu ? !dataset->gather(dataset, cpu, request->key, request->indices + first, rows)
            : gather_ahead(dataset, job, first, rows);

    pthread_mutex_lock(&prefetch->lock);
    job->failed |= !made;
    if (--job->running == 0) pthread_cond_signal(&prefetch->finished);
}

static void *work(void *argument) {
    Prefetch *prefetch = argument;
    object_serve(prefetch->loader);
    pthread_mutex_lock(&prefetch->lock);
    while (!prefetch->stopping) {
        int place = 0;
        while (place < prefetch->count && !has_work(job_at(prefetch, place))) place++;
        if (place < prefetch->count)
            make_piece(prefetch, job_at(prefetch, place), NULL);
        else
            pthread_cond_wait(&prefetch->added, &prefetch->lock);
    }
    pthread_mutex_unlock(&prefetch->lock);
    return NULL;
}

// If the system refuses a thread, the others and the caller take its share.
Prefetch *prefetch_new(uint64_t loader, const Dataset *dataset, int threads) {
    Prefetch *prefetch = memory_allocate(1, sizeof *prefetch + (size_t)threads * sizeof(pthread_t));
    if (!prefetch) return NULL;
    prefetch->loader = loader;
    prefetch->dataset = dataset;
    prefetch->process = getpid();
    pthread_mutex_init(&prefetch->lock, NULL);
    pthread_cond_init(&prefetch->added, NULL);
    pthread_cond_init(&prefetch->finished, NULL);
    sigset_t all, previous; // the host's signals are for the host's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    while (prefetch->thread_count < threads &&
           !pthread_create(&prefetch->threads[prefetch->thread_count], NULL, work, prefetch))
        prefetch->thread_count++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return prefetch;
}

bool prefetch_was_forked(const Prefetch *prefetch) {
    return prefetch->process != getpid();
}

void prefetch_clear(Prefetch *prefetch) {
    if (!prefetch) return;
    if (!prefetch_was_forked(prefetch)) {
        pthread_mutex_lock(&prefetch->lock);
        prefetch->count = 0;
        for (int i = 0; i < PREFETCH_BATCHES; i++) {
            while (prefetch->jobs[i].running)
                pthread_cond_wait(&prefetch->finished, &prefetch->lock);
        }
        pthread_mutex_unlock(&prefetch->lock);
    }
    for (int i = 0; i < PREFETCH_BATCHES; i++) batch_release(prefetch->jobs[i].arrays);
}

void prefetch_free(Prefetch *prefetch) {
    if (prefetch && !prefetch_was_forked(prefetch)) {
        pthread_mutex_lock(&prefetch->lock);
        prefetch->stopping = true;
        pthread_cond_broadcast(&prefetch->added);
        pthread_mutex_unlock(&prefetch->lock);
        for (int i = 0; i < prefetch->thread_count; i++) pthread_join(prefetch->threads[i], NULL);
        pthread_cond_destroy(&prefetch->finished);
        pthread_cond_destroy(&prefetch->added);
        pthread_mutex_destroy(&prefetch->lock);
    }
    for (int i = 0; prefetch && i < PREFETCH_BATCHES; i++) batch_release(prefetch->jobs[i].arrays);
    memory_free(prefetch);
}

int prefetch_count(const Prefetch *prefetch) {
    return prefetch->count;
}

reel_status prefetch_add(Prefetch *prefetch, Context *cpu, Request request) {
    Job job = {request};
    fegetenv(&job.environment);
    if (dataset_batches_new(prefetch->dataset, cpu, request.count, job.arrays)) {
        batch_release(job.arrays);
        return last_failure();
    }
    pthread_mutex_lock(&prefetch->lock);
    *job_at(prefetch, prefetch->count++) = job;
    pthread_cond_broadcast(&prefetch->added);
    pthread_mutex_unlock(&prefetch->lock);
    return REEL_OK;
}

bool prefetch_take(Prefetch *prefetch, Context *cpu, Array batch[MAX_FIELDS]) {
    pthread_mutex_lock(&prefetch->lock);
    Job *job = job_at(prefetch, 0);
    while (has_work(job)) make_piece(prefetch, job, cpu);
    while (job->running) pthread_cond_wait(&prefetch->finished, &prefetch->lock);
    const bool made = !job->failed;
    for (int field = 0; field < MAX_FIELDS; field++) batch[field] = job->arrays[field];
    *job = (Job){0};
    prefetch->oldest = (prefetch->oldest + 1) % PREFETCH_BATCHES;
    prefetch->count--;
    pthread_mutex_unlock(&prefetch->lock);
    return made;
}
