// The argument of layer_norm.cu's kernels, and the functions that find them.
#ifndef CUDA_KERNELS_LAYER_NORM_H
#define CUDA_KERNELS_LAYER_NORM_H

#include "cuda/kernels/grids.h"
#include "tensor/layer_norm_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Teams teams;
    LayerNormArguments norm;
    LayerNormGradients gradients; // all absent in the forward pass
    Buffer out;                   // y, or x's gradient
    // Pairs of doubles, for each channel and each group of each sample. With one position there is
    // no need for either.
    Buffer channel_sums, group_sums;
} LayerNormLaunch;

// A lane is one channel of one sample, along the positions.
Reduction layer_norm_channel_kernels(reel_dtype dtype);
Kernel layer_norm_apply_kernel(reel_dtype dtype);

// A lane is a group, along its channels. With one position, this writes `out` too.
Kernel layer_norm_group_kernel(reel_dtype dtype);

// A lane is a channel, along the batch.
Reduction layer_norm_parameter_kernels(reel_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
