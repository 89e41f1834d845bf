// Flipping, padding and resizing: each is a map along some axes, applied to one after another.
#ifndef OPS_REMAP_H
#define OPS_REMAP_H

#include "autograd/operation.h"
#include "tensor/axis_map.h"

// For "flip", "pad" and "upsample", and for "remap", which is their gradients of every order.
typedef struct {
    const void *given;          // the caller's arguments, which only the forward pass looks at
    unsigned axes;              // bit i: axis i has a map. One that would change nothing has none
    AxisMap map[REEL_MAX_RANK]; // by axis
    Scalar constant;
    bool adjoint;
} Remap;

// Ends a forward function that has filled in the maps.
reel_status remap_forward(Call *call);
reel_status remap_backward(Backward *pass);

// As layout_of(), but channels-last wherever the strides allow that and not row-major.
Layout spatial_layout_of(const Array *array);

// For "pixel_shuffle" and "pixel_unshuffle".
typedef struct {
    int64_t factor;
    bool inverse;
} Shuffle;

// The checks that need no input, for layers.
reel_status check_pad_config(const reel_pad_config *config);
reel_status check_upsample_config(const reel_upsample_config *config);
reel_status check_shuffle_factor(int64_t factor);

#endif
