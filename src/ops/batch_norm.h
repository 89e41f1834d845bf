#ifndef OPS_BATCH_NORM_H
#define OPS_BATCH_NORM_H

#include "tensor/functions.h"

#include <reel/norm.h>

// The attributes of "batch_norm", whose operands are the input, the weight, the bias, the residual,
// the running mean and variance, and the count of batches.
typedef struct {
    reel_batch_norm_config config;
    const reel_batch_norm_tensors *tensors;
    Activation activation;
    bool from_batch, has_residual;
    bool shared;  // the batch is that of all ranks
    int64_t rows; // in that batch
} BatchNorm;

// Checks a config, and fills in its defaults.
reel_status settle_batch_norm_config(reel_batch_norm_config *config);

#endif
