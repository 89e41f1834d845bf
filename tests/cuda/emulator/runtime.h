// The emulated CUDA runtime, as the stand-ins for cuBLAS and cuDNN use it.
//
// These environment variables change the emulated machine:
//     REEL_EMULATOR_DRIVER   the driver's CUDA version, such as 11080; 0 for no driver
//     REEL_EMULATOR_DEVICES  how many GPUs; 2 by default
//     REEL_EMULATOR_MIB      each GPU's memory
//     REEL_EMULATOR_ENGINES  0 to leave cuDNN without any
//     REEL_EMULATOR_DRY      1 to check calls but compute nothing
//     REEL_EMULATOR_LOG      a file to add each convolution to that cuDNN is asked to plan
#ifndef EMULATOR_RUNTIME_H
#define EMULATOR_RUNTIME_H

#include "threads.h"

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <vector>

long setting(const char *name, long otherwise);

// Every stand-in holds this while it works.
struct Locked {
    Locked();
    std::unique_lock<std::recursive_mutex> guard;
};

int current_device(); // there must be one

// For calls that allocate or wait, which a capturing thread has to declare that it means.
void require_unsafe_call_allowed();

// The host address of a range that lies within one allocation of the current GPU.
void *device_range(const void *pointer, size_t bytes, size_t alignment);

// Work is done as late as CUDA allows: when something waits for it.
void enqueue(cudaStream_t stream, std::function<void()> work);
void enqueue_computation(cudaStream_t stream, std::function<void()> work);

extern double device_clock; // in milliseconds, as work chooses to advance it

#endif
