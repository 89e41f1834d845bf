// Convolution (cross-correlation, as in PyTorch) over one to three spatial axes.
//
// x is [batch, in, spatial...], weight is [out, in / groups, kernel...], and along each axis
//     output = (input + pad_lo + pad_hi - dilation * (kernel - 1) - 1) / stride + 1.
#ifndef REEL_CONV_H
#define REEL_CONV_H

#include <reel/activation.h>

// Arrays have one entry per spatial axis, and the rest zero: a stride of 2 over an image is
// {2, 2}. A stride or dilation given for only some of the axes is an error. Zero is a real amount
// of padding, though, so `.pad = {1}` pads an image's height alone.
typedef struct reel_conv_config {
    int64_t kernel[3];          // layers need it; operations take it from the weight
    int64_t stride[3];          // default 1
    int64_t dilation[3];        // default 1
    int64_t pad[3];             // zeros added on both sides; a negative amount crops
    int64_t pad_lo[3];          // in place of `pad`: the amount before the first element...
    int64_t pad_hi[3];          // ...and after the last
    int64_t output_padding[3];  // transposed only: extra size, below the stride or the dilation
    int64_t groups;             // default 1
    reel_activation activation; // applied after the bias
    bool same;    // pad so that output = ceil(input / stride), or input * stride if transposed;
                  // an odd amount puts the extra element at the end
    bool no_bias; // for layers: make no bias parameter
    uint8_t reserved[62];
} reel_conv_config;
REEL_FIXED_SIZE(reel_conv_config, 256);

// activation(x * weight + bias), with bias [out] or REEL_NONE.
REEL_API reel_tensor reel_conv(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                               const reel_conv_config *config);

// The gradient of reel_conv(), before its activation, with respect to an input of `input_shape`.
// `config` may have no activation.
REEL_API reel_tensor reel_conv_grad_data(reel_tape tape, reel_tensor output_gradient,
                                         reel_tensor weight, reel_shape input_shape,
                                         const reel_conv_config *config);

// The same with respect to a weight of `weight_shape`.
REEL_API reel_tensor reel_conv_grad_filter(reel_tape tape, reel_tensor x,
                                           reel_tensor output_gradient, reel_shape weight_shape,
                                           const reel_conv_config *config);

// reel_conv_grad_data() run forwards, then bias and activation. The weight is
// [in, out / groups, kernel...], and along each axis
//     output = (input - 1) * stride + dilation * (kernel - 1) + 1 - pad_lo - pad_hi
//              + output_padding.
REEL_API reel_tensor reel_conv_transpose(reel_tape tape, reel_tensor x, reel_tensor weight,
                                         reel_tensor bias, const reel_conv_config *config);

#endif
