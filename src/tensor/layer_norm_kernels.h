// The kernels that normalise within each sample: LayerNorm, RMSNorm, GroupNorm and InstanceNorm.
#ifndef TENSOR_LAYER_NORM_KERNELS_H
#define TENSOR_LAYER_NORM_KERNELS_H

#include "tensor/backend.h"

// x is a dense [batch, positions, channels]. A group is `width` neighbouring channels at all the
// positions of one sample, so a LayerNorm has one position and one group.
typedef struct {
    reel_dtype dtype;
    int64_t batch, positions, channels, width;
    bool centred; // if not, the mean is taken to be zero
    double eps;
    Buffer x;
    Buffer weight, bias; // wide [channels]; may be absent
    Buffer statistics;   // wide [batch, groups, 2]: the mean, and 1 / sqrt(variance + eps)
} LayerNormArguments;

typedef struct {
    Buffer y;            // given
    Buffer x;            // may be absent, or the same as y
    Buffer weight, bias; // wide [channels]
} LayerNormGradients;

struct LayerNormKernels {
    // Writes the statistics too.
    reel_status (*forward)(Context *context, const LayerNormArguments *norm, Buffer y);
    reel_status (*backward)(Context *context, const LayerNormArguments *norm,
                            const LayerNormGradients *gradients);
};

#endif
