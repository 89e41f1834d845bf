#include "cuda/engines.h"

#include "core/random.h"
#include "cuda/session.h"

#include <string.h>

enum { BUCKETS = 256, MAX_PLANS = 4096, TIMED_ENGINES = 8, TIMED_RUNS = 3 };

typedef struct Entry {
    struct Entry *next;
    ConvProblem problem;
    bool timed;
    Plan plan;
} Entry;

typedef struct PlanCache {
    int count;
    Entry *buckets[BUCKETS];
} PlanCache;

// One call, during its visit.
typedef struct {
    Context *context;
    Session *session;
    const Device *device;
    const ConvProblem *problem;
    const Buffer *tensors;
} Call;

static reel_status prepare_session(Session *session, cudaStream_t stream) {
    if (!session->plans) session->plans = services->allocate(1, sizeof(PlanCache));
    if (!session->plans) return REEL_ERROR_MEMORY;
    if (!session->dnn) {
        cudnnHandle_t handle = NULL;
        TRY(dnn_check(cudnnCreate(&handle), "start"));
        session->dnn = handle;
    }
    return dnn_check(cudnnSetStream(session->dnn, stream), "be set up");
}

static reel_status make(const Call *call, int position, Plan *plan) {
    return plan_make(&(PlanTarget){call->session->dnn}, call->problem, position, plan);
}

// Some engines pass planning, and decline only when they are run.
static reel_status run(const Call *call, const Plan *plan, bool *ran) {
    struct Block *block = NULL;
    Buffer workspace = {0};
    if (plan->workspace_bytes)
        TRY(services->scratch_allocate(call->context, (size_t)plan->workspace_bytes, &block,
                                       &workspace));
    const cudnnStatus_t status = plan_run(call->session->dnn, plan, call->tensors, workspace);
    services->scratch_free(block);
    *ran = status == CUDNN_STATUS_SUCCESS;
    return dnn_declined(status) ? REEL_OK : dnn_check(status, "convolve");
}

// The first run loads the engine's code, and is not counted.
static reel_status measure(const Call *call, const Plan *plan, const cudaEvent_t events[2],
                           float *milliseconds) {
    bool ran = false;
    *milliseconds = INFINITY;
    TRY(run(call, plan, &ran));
    if (!ran) return REEL_OK;
    TRY(cuda_check(cudaEventRecord(events[0], call->device->stream), "time an engine"));
    for (int i = 0; i < TIMED_RUNS; i++) TRY(run(call, plan, &ran));
    cudaError_t error = cudaEventRecord(events[1], call->device->stream);
    if (!error) error = cudaEventSynchronize(events[1]);
    if (!error) error = cudaEventElapsedTime(milliseconds, events[0], events[1]);
    return cuda_check(error, "time an engine");
}

static reel_status find_fastest(const Call *call, int *fastest) {
    cudaEvent_t events[2] = {NULL, NULL};
    reel_status status = REEL_OK;
    for (int i = 0; i < 2 && !status; i++)
        status = cuda_check(cudaEventCreate(&events[i]), "time an engine");
    float best = INFINITY;
    for (int tried = 0, position = 0; tried < TIMED_ENGINES && !status; tried++) {
        Plan plan;
        float milliseconds = INFINITY;
        status = make(call, position, &plan);
        if (!plan.executable) break;
        status = measure(call, &plan, events, &milliseconds);
        if (milliseconds < best) {
            best = milliseconds;
            *fastest = plan.position;
        }
        position = plan.position + 1;
        plan_free(&plan);
    }
    for (int i = 0; i < 2; i++) {
        if (events[i]) cudaEventDestroy(events[i]);
    }
    return status;
}

// For a program whose shapes never settle.
static reel_status forget_plans(const Call *call) {
    PlanCache *cache = call->session->plans;
    TRY(device_finish(call->device));
    for (int i = 0; i < BUCKETS; i++) {
        for (Entry *entry = cache->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            plan_free(&entry->plan);
            services->free(entry);
        }
    }
    *cache = (PlanCache){0};
    return REEL_OK;
}

static Entry **bucket_of(PlanCache *cache, const ConvProblem *problem) {
    uint64_t fields[sizeof *problem / sizeof(uint64_t)], hash = 0;
    memcpy(fields, problem, sizeof fields);
    for (size_t i = 0; i < REEL_COUNT(fields); i++) hash = hash * 31 + fields[i];
    return &cache->buckets[random_scramble(hash) % BUCKETS];
}

static reel_status find_plan(const Call *call, Plan **plan) {
    PlanCache *cache = call->session->plans;
    const bool timed = call->context->timed_engines;
    Entry **bucket = bucket_of(cache, call->problem), *entry = *bucket;
    while (entry && (entry->timed != timed ||
                     memcmp(&entry->problem, call->problem, sizeof(ConvProblem)) != 0))
        entry = entry->next;
    if (!entry) {
        if (cache->count >= MAX_PLANS && !call->session->has_captured) TRY(forget_plans(call));
        int position = 0;
        if (timed && !call->session->capturing) TRY(find_fastest(call, &position));
        entry = services->allocate(1, sizeof *entry);
        if (!entry) return REEL_ERROR_MEMORY;
        *entry = (Entry){*bucket, *call->problem, timed};
        const reel_status status = make(call, position, &entry->plan);
        if (status) {
            services->free(entry);
            return status;
        }
        *bucket = entry;
        cache->count++;
    }
    *plan = &entry->plan;
    return REEL_OK;
}

static reel_status convolve(const Call *call, bool *ran) {
    Plan *plan, next;
    TRY(find_plan(call, &plan));
    while (plan->executable) {
        TRY(run(call, plan, ran));
        if (*ran) break;
        TRY(make(call, plan->position + 1, &next));
        plan_free(plan);
        *plan = next;
    }
    return REEL_OK;
}

reel_status engine_convolve(Context *context, const ConvProblem *problem,
                            const Buffer tensors[CONV_TENSORS], bool *ran) {
    Session *session;
    Visit visit;
    *ran = false;
    TRY(session_visit(context, &session, &visit));
    reel_status status = prepare_session(session, context_stream(context, &visit));
    if (!status) status = convolve(&(Call){context, session, visit.device, problem, tensors}, ran);
    return visit_end(&visit, status);
}
