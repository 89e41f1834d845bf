// Pooling over the one to three spatial axes of [batch, channels, spatial...].
#ifndef REEL_POOL_H
#define REEL_POOL_H

#include <reel/types.h>

// Arrays have one entry per spatial axis, and the rest zero.
typedef struct reel_pool_config {
    int64_t kernel[3];    // required
    int64_t stride[3];    // default: the kernel
    int64_t dilation[3];  // max pooling only; default 1
    int64_t pad[3];       // on both sides, from zero to half the window
    bool ceil_mode;       // keep a last window that runs off the end
    bool exclude_padding; // mean pooling only: do not count padding in the divisor
    uint8_t reserved[94];
} reel_pool_config;
REEL_FIXED_SIZE(reel_pool_config, 192);

// The first maximum gets the gradient, and NaN propagates. A window that holds only padding is an
// error.
REEL_API reel_tensor reel_max_pool(reel_tape tape, reel_tensor x, const reel_pool_config *config);

REEL_API reel_tensor reel_mean_pool(reel_tape tape, reel_tensor x, const reel_pool_config *config);

// To the spatial sizes `size`. Output i covers the inputs from floor(i * input / size) up to
// ceil((i + 1) * input / size).
REEL_API reel_tensor reel_adaptive_mean_pool(reel_tape tape, reel_tensor x, reel_shape size);
REEL_API reel_tensor reel_adaptive_max_pool(reel_tape tape, reel_tensor x, reel_shape size);

// Over all the spatial axes, which go: the result is [batch, channels].
REEL_API reel_tensor reel_global_mean_pool(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_global_max_pool(reel_tape tape, reel_tensor x);

#endif
