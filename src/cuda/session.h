// A context's state on the GPU. It is made when a kernel first needs it, so that a context opened
// for one copy costs nothing. Handles and plans are slow to make, so when the context closes its
// session waits for the next one.
#ifndef CUDA_SESSION_H
#define CUDA_SESSION_H

#include "cuda/device.h"
#include "cuda/kernels/arguments.h"
#include "tensor/indexing_kernels.h"

typedef struct Session {
    struct Session *next_idle;

    Buffer faulted, record; // as in Faults
    volatile FaultRecord *host_record;
    bool may_fault, fault_raised;

    cudaStream_t capture_stream;
    Buffer step_offset; // one uint64, for the random numbers of a replay
    bool capturing, capture_draws;
    bool has_captured; // a graph may be using the plans

    struct cublasContext *blas;
    void *blas_workspace;
    struct cudnnContext *dnn;
    struct PlanCache *plans;
} Session;

reel_status session_of(Context *context, Session **session);

// The same, and then begins a visit.
reel_status session_visit(Context *context, Session **session, Visit *visit);

// Where the context's kernels go.
cudaStream_t context_stream(const Context *context, const Visit *visit);

// For a kernel that may note a fault, which `names` describe.
reel_status session_faults(Context *context, const IndexNames *names, Faults *faults);

// A key that moves on with each replay, if the context is capturing.
DeviceKey device_key(Context *context, RandomKey key);

// The context's fault flag; absent if none of its kernels could have set one.
Buffer context_faulted(const Context *context);

#endif
