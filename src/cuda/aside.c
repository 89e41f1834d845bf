// A second stream, on which another library exchanges memory while the first computes.
#include "cuda/device.h"
#include "cuda/table.h"

// A wait is for the event as it was last recorded, so one event serves for all of them.
static cudaError_t follow(const Device *device, cudaStream_t follower, cudaStream_t leader) {
    const cudaError_t error = cudaEventRecord(device->handover, leader);
    return error ? error : cudaStreamWaitEvent(follower, device->handover, 0);
}

static cudaError_t branch_off(Device *device) {
    cudaError_t error = cudaSuccess;
    if (!device->handover)
        error = cudaEventCreateWithFlags(&device->handover, cudaEventDisableTiming);
    if (!error && !device->side_stream)
        error = cudaStreamCreateWithFlags(&device->side_stream, cudaStreamNonBlocking);
    return error ? error : follow(device, device->side_stream, device->stream);
}

reel_status cuda_aside(Context *context, reel_status (*work)(void *stream, void *job), void *job) {
    TRY(check_not_capturing("exchange memory with other GPUs"));
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    pthread_mutex_lock(&visit.device->lock);
    const cudaError_t error = branch_off(visit.device);
    pthread_mutex_unlock(&visit.device->lock);
    return visit_end(&visit, error ? cuda_check(error, "start a second stream")
                                   : work(visit.device->side_stream, job));
}

reel_status cuda_rejoin(Context *context) {
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    pthread_mutex_lock(&visit.device->lock);
    const cudaError_t error = follow(visit.device, visit.device->stream, visit.device->side_stream);
    pthread_mutex_unlock(&visit.device->lock);
    return visit_end(&visit, cuda_check(error, "wait for the second stream"));
}
