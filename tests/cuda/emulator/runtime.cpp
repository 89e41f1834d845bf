// Stands in for the CUDA runtime's devices, streams, events and graphs.
#include "runtime.h"

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>
#include <unistd.h>

using Work = std::function<void()>;

struct CUctx_st {};

struct CUstream_st {
    int device;
    std::deque<Work> pending;
    uint64_t finished = 0;
};

struct CUevent_st {
    bool timing;
    cudaStream_t stream = nullptr;
    uint64_t position = 0;
    double time = 0;
};

struct CUgraph_st {
    int device;
    std::vector<Work> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

double device_clock;

namespace {

// A GPU may be far behind the host, or, with small kernels, never behind at all.
const size_t queue_depth = size_t(setting("REEL_EMULATOR_QUEUE", 1024));

CUctx_st contexts[PINNED_TAG - 1];

thread_local struct ThreadState {
    CUcontext current = nullptr;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    cudaStream_t capturing = nullptr;
    cudaGraph_t recorded = nullptr;

    ~ThreadState() {
        require(!current, "a thread's current device is put back");
        require(mode == cudaStreamCaptureModeGlobal, "a thread's capture mode is put back");
    }
} thread;

const pid_t opener = getpid();

CUresult get_current(CUcontext *context) {
    if (getpid() != opener) return CUDA_ERROR_NOT_INITIALIZED; // CUDA does not survive a fork
    *context = thread.current;
    return CUDA_SUCCESS;
}

CUresult set_current(CUcontext context) {
    thread.current = context;
    return CUDA_SUCCESS;
}

void require_usable(cudaStream_t stream) {
    require(stream, "no work goes to the null stream");
    require(stream->device == current_device(), "a stream is used with its own GPU current");
}

void run_until(cudaStream_t stream, uint64_t position) {
    running_tag = stream->device + 1;
    for (; stream->finished < position; stream->finished++) {
        stream->pending.front()();
        stream->pending.pop_front();
    }
}

uint64_t end_of(cudaStream_t stream) {
    return stream->finished + stream->pending.size();
}

} // namespace

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, nullptr, 10) : otherwise;
}

Locked::Locked() {
    static std::recursive_mutex lock;
    guard = std::unique_lock<std::recursive_mutex>(lock);
}

int current_device() {
    require(thread.current, "a GPU is made current before it is used");
    return int(thread.current - contexts);
}

void require_unsafe_call_allowed() {
    require(!thread.capturing || thread.mode == cudaStreamCaptureModeRelaxed,
            "a capturing thread allocates and waits only in relaxed mode");
}

void enqueue(cudaStream_t stream, Work work) {
    require_usable(stream);
    if (stream == thread.capturing) return thread.recorded->nodes.push_back(std::move(work));
    stream->pending.push_back(std::move(work));
    if (stream->pending.size() > queue_depth) run_until(stream, stream->finished + 1);
}

void enqueue_computation(cudaStream_t stream, Work work) {
    enqueue(stream, setting("REEL_EMULATOR_DRY", 0) ? [] {} : std::move(work));
}

const char *cudaGetErrorString(cudaError_t) {
    return "an emulated failure";
}

cudaError_t cudaDriverGetVersion(int *version) {
    fputs("reel: EMULATED CUDA, on the CPU, for tests only. Nothing here runs on a GPU.\n", stderr);
    *version = int(setting("REEL_EMULATOR_DRIVER", CUDART_VERSION));
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (setting("REEL_EMULATOR_DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    *count = int(setting("REEL_EMULATOR_DEVICES", 2));
    require(size_t(*count) <= std::size(contexts), "each GPU has a tag");
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult *found) {
    *function = strcmp(symbol, "cuCtxGetCurrent") == 0   ? reinterpret_cast<void *>(get_current)
                : strcmp(symbol, "cuCtxSetCurrent") == 0 ? reinterpret_cast<void *>(set_current)
                                                         : nullptr;
    *found = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    require(device >= 0 && device < setting("REEL_EMULATOR_DEVICES", 2),
            "a GPU's index is in range");
    thread.current = &contexts[device];
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    require(flags == cudaStreamNonBlocking, "streams do not wait for the program's null stream");
    *stream = new CUstream_st{current_device(), {}};
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    const Locked locked;
    require_usable(stream);
    require_unsafe_call_allowed();
    require(stream != thread.capturing, "nothing waits for a capturing stream");
    run_until(stream, end_of(stream));
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    const Locked locked;
    const KernelCode &kernel = *static_cast<const KernelCode *>(function);
    require(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= 65535 && grid.z == 1,
            "a grid is within CUDA's limits");
    require(block.x >= 1 && block.x <= 256 && block.y == 1 && block.z == 1 && shared_bytes == 0,
            "a block is within the kernels' launch bounds");
    require(kernel.argument_bytes <= 4096, "a kernel's argument fits 4 KiB");
    std::vector<char> argument(kernel.argument_bytes);
    memcpy(argument.data(), arguments[0], argument.size());
    enqueue_computation(stream, [=, &kernel] {
        run_grid(kernel, argument.data(), {grid.x, grid.y}, block.x);
    });
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    *event = new CUevent_st{!(flags & cudaEventDisableTiming)};
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    cudaEventSynchronize(event);
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    const Locked locked;
    require(stream != thread.capturing, "an event that the host waits for is not captured");
    enqueue(stream, [event] { event->time = device_clock; });
    event->stream = stream;
    event->position = end_of(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    const Locked locked;
    require(event->stream && event->stream != stream, "a stream waits for another's event");
    enqueue(stream, [other = event->stream, end = event->position] { run_until(other, end); });
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    const Locked locked;
    require_unsafe_call_allowed();
    return !event->stream || event->stream->finished >= event->position ? cudaSuccess
                                                                        : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    const Locked locked;
    require_unsafe_call_allowed();
    if (event->stream) run_until(event->stream, event->position);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    require(start->timing && end->timing && !cudaEventQuery(start) && !cudaEventQuery(end),
            "times are taken between timing events that have passed");
    *milliseconds = float(end->time - start->time);
    return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    require(thread.current, "a GPU is made current before the capture mode is changed");
    std::swap(*mode, thread.mode);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    require_usable(stream);
    require(mode == cudaStreamCaptureModeThreadLocal, "a capture leaves other threads alone");
    require(!thread.capturing && end_of(stream) == 0, "a capture has a stream to itself");
    thread.capturing = stream;
    thread.recorded = new CUgraph_st{stream->device, {}};
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    require_usable(stream);
    require(stream == thread.capturing, "a capture ends on the stream and thread that began it");
    thread.capturing = nullptr;
    *graph = thread.recorded;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long) {
    *executable = new CUgraphExec_st{*graph};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    const Locked locked;
    require(executable->device == current_device(), "a graph runs on the GPU that captured it");
    require(stream != thread.capturing, "a graph is not launched into a capture");
    for (const Work &node : executable->nodes) enqueue(stream, node);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    delete executable;
    return cudaSuccess;
}
