// Normalisation.
#ifndef REEL_NORM_H
#define REEL_NORM_H

#include <reel/activation.h>

// Each may be REEL_NONE, but the running mean and variance go together.
typedef struct reel_batch_norm_tensors {
    reel_tensor weight;              // [channels]
    reel_tensor bias;                // [channels]
    reel_tensor running_mean;        // [channels]; without it the batch's statistics always serve
    reel_tensor running_var;         // [channels]
    reel_tensor num_batches_tracked; // an int64 scalar that counts the updates
    reel_tensor residual;            // in x's shape, added before the activation
    uint64_t reserved[2];
} reel_batch_norm_tensors;
REEL_FIXED_SIZE(reel_batch_norm_tensors, 64);

// For a momentum of zero, set the tape's update_statistics to REEL_OFF. For an eps of zero, DBL_MIN
// serves.
typedef struct reel_batch_norm_config {
    double momentum;            // a batch's share of the running statistics; default 0.1
    double eps;                 // added to the variance; default 1e-5
    reel_activation activation; // applied last
    bool frozen_statistics;     // use the running statistics, and leave them, on any tape
    bool no_affine;             // for the layer: make no weight and bias
    uint8_t reserved[62];
} reel_batch_norm_config;
REEL_FIXED_SIZE(reel_batch_norm_config, 96);

// activation((x - mean) / sqrt(variance + eps) * weight + bias + residual) for each channel of
// [batch, channels, ...]. The tape's mode says whether the statistics are the batch's, which needs
// more than one value per channel, or the running ones. Inside a module the running statistics
// change only when the outermost forward call has succeeded.
REEL_API reel_tensor reel_batch_norm(reel_tape tape, reel_tensor x,
                                     const reel_batch_norm_tensors *tensors,
                                     const reel_batch_norm_config *config);

#endif
