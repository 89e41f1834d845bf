// The argument of attention.cu's kernels, and the functions that find them.
#ifndef CUDA_KERNELS_ATTENTION_H
#define CUDA_KERNELS_ATTENTION_H

#include "cuda/kernels/arguments.h"
#include "tensor/attention_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

// The side of the square tiles, which must fit in shared memory.
#define ATTENTION_TILE(dtype) ((dtype) == REEL_FLOAT64 ? 32 : 64)

// Blocks are numbered [items, tiles of rows, slabs], a slab being a tile's width of the columns of
// what is written. The rows are queries, or else keys.
typedef struct {
    Teams teams; // for the means alone
    AttentionArguments attention;
    AttentionGradients gradients;
    DeviceKey random;
    bool by_keys;
    int64_t tiles, slabs;
    Buffer means; // wide [items, queries]: of the weights' gradient, under the weights
} AttentionLaunch;

Kernel attention_kernel(reel_dtype dtype);
Kernel attention_means_kernel(reel_dtype dtype); // a lane is a query, along its outputs
Kernel attention_gradient_kernel(reel_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
