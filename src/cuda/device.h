// The GPUs. Each is opened on first use, and stays open for the life of the process.
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include "cuda/module.h"

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>

// Pinned buffers of one size, in the order in which they were last used.
typedef struct {
    struct Stage *newest; // its `next` is the oldest
    int count;
} StageRing;

typedef struct {
    _Atomic bool open;
    CUcontext primary;
    cudaStream_t stream;  // for all its work, which is why a freed block can be reused at once
    pthread_mutex_t lock; // for what follows
    StageRing small_stages, large_stages;
    struct Session *idle_sessions;
    cudaStream_t side_stream; // see aside.c
    cudaEvent_t handover;
} Device;

// Every call into CUDA is made during a visit, which makes the device current and afterwards puts
// back what the program had.
typedef struct {
    Device *device;
    CUcontext previous;
    bool relaxed;
    enum cudaStreamCaptureMode mode;
} Visit;

reel_status visit_begin(reel_device device, Visit *visit);
reel_status visit_end(Visit *visit, reel_status status); // returns `status`

// The session that this thread is capturing a step in, if any.
extern _Thread_local struct Session *capturing_session;

// Fails if this thread is capturing, since `what` would happen once and not on each replay.
reel_status check_not_capturing(const char *what);

// Waits for everything launched so far. During a visit.
reel_status device_finish(const Device *device);

reel_status find_driver_functions(void);

#endif
