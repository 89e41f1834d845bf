// Matrix products.
#ifndef REEL_LINEAR_H
#define REEL_LINEAR_H

#include <reel/activation.h>

// As NumPy's matmul: the last two axes are matrices, those before them broadcast, and an operand
// of one axis is a vector.
REEL_API reel_tensor reel_matmul(reel_tape tape, reel_tensor a, reel_tensor b);

typedef struct reel_dense_config {
    reel_activation activation; // applied after the bias
    bool no_bias;               // for the layer: make no bias parameter
    uint8_t reserved[47];
} reel_dense_config;
REEL_FIXED_SIZE(reel_dense_config, 64);

// activation(x * transpose(weight) + bias), with x [..., in], weight [out, in], and bias [out]
// or REEL_NONE.
REEL_API reel_tensor reel_dense(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                                const reel_dense_config *config);

// activation(a * weight[o] * b + bias[o]) for each output o, with a [..., m], b [..., n], weight
// [out, m, n], and bias [out] or REEL_NONE.
REEL_API reel_tensor reel_bilinear(reel_tape tape, reel_tensor a, reel_tensor b, reel_tensor weight,
                                   reel_tensor bias, const reel_dense_config *config);

// The weight g * v / norm(v), with a norm over all the axes but axis 0. g is [size of that, 1,
// ...].
REEL_API reel_tensor reel_weight_norm(reel_tape tape, reel_tensor v, reel_tensor g);

#endif
