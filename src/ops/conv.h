#ifndef OPS_CONV_H
#define OPS_CONV_H

#include <reel/conv.h>

// activation(conv(x, weight) * scale + bias + addend), with scale and bias per channel, on a tape
// that is not recording. `addend` may be none.
reel_tensor conv_scaled(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor scale,
                        reel_tensor bias, reel_tensor addend, const reel_conv_config *config);

#endif
