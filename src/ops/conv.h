#ifndef OPS_CONV_H
#define OPS_CONV_H

#include "tensor/functions.h"
#include "tensor/geometry.h"

#include <reel/conv.h>

// The operands and attributes of "conv", "conv_transpose" and the two gradients.
enum { CONV_X, CONV_W, CONV_Y, CONV_BIAS, CONV_ADDEND, CONV_SCALE };

typedef struct {
    int target; // CONV_X, CONV_W or CONV_Y
    reel_conv_config config;
    const reel_shape *target_shape; // for the two public gradients
    bool settled;                   // the geometry is known, and the rest is not looked at
    ConvGeometry geometry;
    Activation activation;
} Conv;

// activation(conv(x, weight) * scale + bias + addend), with scale and bias per channel, on a tape
// that is not recording. `addend` may be none.
reel_tensor conv_scaled(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor scale,
                        reel_tensor bias, reel_tensor addend, const reel_conv_config *config);

#endif
