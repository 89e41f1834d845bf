#ifndef OPS_LINEAR_H
#define OPS_LINEAR_H

#include "tensor/functions.h"

#include <reel/linear.h>

// The attributes of "dense", whose operands are the input, the weight and the bias.
typedef struct {
    reel_dense_config config;
    Activation activation;
    reel_shape out;
} Dense;

#endif
