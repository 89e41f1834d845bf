// The argument of recurrent.cu's kernels, which each do one step, with a thread for each hidden
// unit of each sample.
#ifndef CUDA_KERNELS_RECURRENT_H
#define CUDA_KERNELS_RECURRENT_H

#include "cuda/kernels/grids.h"
#include "tensor/recurrent_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Recurrence recurrence;
    RecurrenceGradient gradient;
    int64_t turn;
    Buffer product;
} RecurrentLaunch;

Kernel recurrent_kernel(reel_dtype dtype);
Kernel recurrent_gradient_kernel(reel_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
