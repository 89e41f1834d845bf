#include "cuda/device.h"

_Thread_local struct Session *capturing_session;

static Device devices[1 + REEL_CUDA_LAST - REEL_CUDA];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

// The runtime's way to put a device back, cudaSetDevice(), would claim memory on device 0 for a
// thread that had none. The driver's way does not.
static __typeof__(cuCtxGetCurrent) *get_current;
static __typeof__(cuCtxSetCurrent) *set_current;

static reel_status find_driver_function(const char *name, void *function) {
    enum cudaDriverEntryPointQueryResult found = cudaDriverEntryPointSymbolNotFound;
    TRY(cuda_check(
        cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, &found),
        "reach the driver"));
    if (found == cudaDriverEntryPointSuccess) return REEL_OK;
    return fail(REEL_ERROR_DEVICE, "the NVIDIA driver lacks %s", name);
}

reel_status find_driver_functions(void) {
    TRY(find_driver_function("cuCtxGetCurrent", &get_current));
    return find_driver_function("cuCtxSetCurrent", &set_current);
}

static reel_status check_driver(CUresult result) {
    if (result == CUDA_SUCCESS) return REEL_OK;
    return fail(REEL_ERROR_DEVICE, "CUDA cannot select the GPU: driver error %d", (int)result);
}

static reel_status open_device(Device *device, int index) {
    if (device->open) return REEL_OK;
    TRY(cuda_check(cudaSetDevice(index), "open the GPU"));
    TRY(check_driver(get_current(&device->primary)));
    TRY(cuda_check(cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking),
                   "make a stream"));
    pthread_mutex_init(&device->lock, NULL);
    device->open = true;
    return REEL_OK;
}

reel_status visit_begin(reel_device device, Visit *visit) {
    const int index = (int)device - REEL_CUDA;
    *visit = (Visit){.device = &devices[index], .mode = cudaStreamCaptureModeRelaxed};
    TRY(check_driver(get_current(&visit->previous)));
    reel_status status = REEL_OK;
    if (!visit->device->open) {
        pthread_mutex_lock(&opening);
        status = open_device(visit->device, index);
        pthread_mutex_unlock(&opening);
    }
    if (!status && visit->previous != visit->device->primary)
        status = check_driver(set_current(visit->device->primary));
    if (status) return visit_end(visit, status);
    // A capture bars calls such as cudaMalloc() in case they were meant to be replayed. Ours are
    // not. This comes last, since with no device current the runtime would open device 0 for it.
    if (capturing_session)
        visit->relaxed = cudaThreadExchangeStreamCaptureMode(&visit->mode) == cudaSuccess;
    return REEL_OK;
}

reel_status visit_end(Visit *visit, reel_status status) {
    if (visit->relaxed) cudaThreadExchangeStreamCaptureMode(&visit->mode);
    if (status || visit->previous != visit->device->primary) set_current(visit->previous);
    return status;
}

reel_status check_not_capturing(const char *what) {
    if (!capturing_session) return REEL_OK;
    return fail(REEL_ERROR_STATE, "a step that is being captured cannot %s", what);
}

reel_status device_finish(const Device *device) {
    return cuda_check(cudaStreamSynchronize(device->stream), "finish its work");
}
