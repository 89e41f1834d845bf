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

#endif
