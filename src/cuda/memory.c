// Device memory for the caching allocator, and copies to and from the host.
#include "cuda/device.h"
#include "cuda/table.h"

#include <string.h>

// Tensors never take the last of a GPU. CUDA's libraries allocate for themselves as they go, and
// must still be able to once the cache has filled up.
#define HEADROOM_BYTES ((size_t)512 << 20)

static reel_status reserve(reel_device device, size_t bytes, Buffer *segment) {
    size_t available = 0, total = 0;
    TRY(cuda_check(cudaMemGetInfo(&available, &total), "measure the GPU's memory"));
    void *memory = NULL;
    const cudaError_t error = available >= HEADROOM_BYTES && bytes <= available - HEADROOM_BYTES
                                  ? cudaMalloc(&memory, bytes)
                                  : cudaErrorMemoryAllocation;
    if (error == cudaErrorMemoryAllocation)
        return fail(REEL_ERROR_MEMORY,
                    "out of memory on cuda:%d: %zu bytes could not be allocated, with %zu MiB of "
                    "%zu free and %zu kept for CUDA itself",
                    (int)device - REEL_CUDA, bytes, available >> 20, total >> 20,
                    HEADROOM_BYTES >> 20);
    *segment = (Buffer){(uintptr_t)memory};
    return cuda_check(error, "allocate memory");
}

reel_status cuda_reserve(reel_device device, size_t bytes, Buffer *segment) {
    Visit visit;
    TRY(visit_begin(device, &visit));
    return visit_end(&visit, reserve(device, bytes, segment));
}

void cuda_release(reel_device device, Buffer segment, size_t bytes) {
    (void)bytes;
    Visit visit;
    if (visit_begin(device, &visit)) return;
    cudaStreamSynchronize(visit.device->stream);
    cudaFree(device_pointer(segment));
    visit_end(&visit, REEL_OK);
}

// An upload goes through pinned buffers, so that it need not wait for the kernels before it. The
// host waits only when it is a whole ring ahead.
enum { SMALL_STAGE_BYTES = 64 << 10, LARGE_STAGE_BYTES = 4 << 20, RING_STAGES = 64 };

typedef struct Stage {
    struct Stage *next;
    void *memory;
    cudaEvent_t copied;
} Stage;

static reel_status add_stage(StageRing *ring, size_t bytes) {
    Stage *stage = services->allocate(1, sizeof *stage);
    if (!stage) return REEL_ERROR_MEMORY;
    cudaError_t error = cudaEventCreateWithFlags(&stage->copied, cudaEventDisableTiming);
    if (!error) error = cudaHostAlloc(&stage->memory, bytes, cudaHostAllocDefault);
    if (error) {
        if (stage->copied) cudaEventDestroy(stage->copied);
        services->free(stage);
        return cuda_check(error, "pin host memory");
    }
    stage->next = ring->newest ? ring->newest->next : stage;
    if (ring->newest) ring->newest->next = stage;
    ring->newest = stage;
    ring->count++;
    return REEL_OK;
}

// Makes the ring's newest stage one that no copy is reading.
static reel_status advance(StageRing *ring, size_t bytes) {
    Stage *oldest = ring->newest ? ring->newest->next : NULL;
    if (!oldest ||
        (ring->count < RING_STAGES && cudaEventQuery(oldest->copied) == cudaErrorNotReady))
        return add_stage(ring, bytes);
    ring->newest = oldest;
    return cuda_check(cudaEventSynchronize(oldest->copied), "finish a copy to the GPU");
}

static reel_status upload_piece(Device *device, Buffer to, const void *from, size_t bytes) {
    const bool small = bytes <= SMALL_STAGE_BYTES;
    StageRing *ring = small ? &device->small_stages : &device->large_stages;
    TRY(advance(ring, small ? SMALL_STAGE_BYTES : LARGE_STAGE_BYTES));
    const Stage *stage = ring->newest;
    memcpy(stage->memory, from, bytes);
    cudaError_t error = cudaMemcpyAsync(device_pointer(to), stage->memory, bytes,
                                        cudaMemcpyHostToDevice, device->stream);
    if (!error) error = cudaEventRecord(stage->copied, device->stream);
    return cuda_check(error, "copy to the GPU");
}

reel_status cuda_upload(Context *context, Buffer to, const void *from, size_t bytes) {
    TRY(check_not_capturing("copy from the host"));
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    reel_status status = REEL_OK;
    pthread_mutex_lock(&visit.device->lock);
    for (int64_t done = 0; done < (int64_t)bytes && !status; done += LARGE_STAGE_BYTES) {
        status = upload_piece(visit.device, buffer_plus(to, done), (const char *)from + done,
                              (size_t)min64((int64_t)bytes - done, LARGE_STAGE_BYTES));
    }
    pthread_mutex_unlock(&visit.device->lock);
    return visit_end(&visit, status);
}

reel_status cuda_download(Context *context, void *to, Buffer from, size_t bytes) {
    TRY(check_not_capturing("read a tensor on the host"));
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    const cudaError_t error = cudaMemcpyAsync(to, device_pointer(from), bytes,
                                              cudaMemcpyDeviceToHost, visit.device->stream);
    return visit_end(&visit,
                     error ? cuda_check(error, "copy from the GPU") : device_finish(visit.device));
}
