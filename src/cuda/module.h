// What every part of the CUDA back end shares. It is a module of its own, and reaches the library
// only through `services`.
#ifndef CUDA_MODULE_H
#define CUDA_MODULE_H

#include "core/error.h"
#include "cuda/kernels/grids.h"

#include <cuda_runtime_api.h>

extern const HostServices *services;

#undef fail
#define fail(status, ...) ((void)(services->fail)(status, __VA_ARGS__), (status))

// Turns the runtime's result into a status: "cannot `action`: the runtime's reason".
reel_status cuda_check(cudaError_t error, const char *action);

// For CUDA's own functions. Host code cannot read through it.
static inline void *device_pointer(Buffer buffer) {
    return (void *)buffer.address; // NOLINT(performance-no-int-to-ptr)
}

static inline Buffer buffer_plus(Buffer buffer, int64_t bytes) {
    return (Buffer){buffer.address + (uintptr_t)bytes};
}

static inline bool is_aligned(Buffer buffer, int64_t bytes) {
    return buffer.address % (uintptr_t)bytes == 0;
}

static inline int element_bytes(reel_dtype dtype) {
    return dtype == REEL_UINT8 || dtype == REEL_BOOL ? 1 : PACK_BYTES / PACK_WIDTH(dtype);
}

static inline reel_dtype wide_dtype(reel_dtype dtype) {
    return dtype == REEL_FLOAT64 ? REEL_FLOAT64 : REEL_FLOAT32;
}

#endif
