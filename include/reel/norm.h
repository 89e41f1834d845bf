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
// change only when the outermost forward call has succeeded. A tape that records takes its changes
// back if it is marked with a failure, or an optimiser's step on it fails, before the next
// reel_tape_reset() or successful step.
REEL_API reel_tensor reel_batch_norm(reel_tape tape, reel_tensor x,
                                     const reel_batch_norm_tensors *tensors,
                                     const reel_batch_norm_config *config);

// ---- Within each sample. These keep no running statistics, and do the same on any tape.
//
// Each gives (x - mean) / sqrt(variance + eps) * weight + bias, with the biased variance. The
// weight and the bias may each be REEL_NONE. The layers call them "weight" and "bias", and start
// them at one and zero.

typedef struct reel_norm_config {
    double eps; // default 1e-5; for RMSNorm 2^-23, or 2^-52 in float64. For zero, DBL_MIN serves
    bool no_affine; // for the layer: make no weight and bias
    bool no_bias;   // for the layer: make only the weight
    uint8_t reserved[54];
} reel_norm_config;
REEL_FIXED_SIZE(reel_norm_config, 64);

// Over x's last axes, whose sizes are `shape`: REEL_SHAPE(features), usually. The weight and the
// bias have that shape too.
REEL_API reel_tensor reel_layer_norm(reel_tape tape, reel_tensor x, reel_shape shape,
                                     reel_tensor weight, reel_tensor bias,
                                     const reel_norm_config *config);
REEL_API reel_module reel_layer_norm_new(reel_shape shape, const reel_norm_config *config);

// The same without the mean and the bias: x / sqrt(mean(x^2) + eps) * weight.
REEL_API reel_tensor reel_rms_norm(reel_tape tape, reel_tensor x, reel_shape shape,
                                   reel_tensor weight, const reel_norm_config *config);
REEL_API reel_module reel_rms_norm_new(reel_shape shape, const reel_norm_config *config);

// For [batch, channels, ...]: over every position of each of `groups` equal runs of channels. The
// weight and the bias are [channels].
REEL_API reel_tensor reel_group_norm(reel_tape tape, reel_tensor x, int64_t groups,
                                     reel_tensor weight, reel_tensor bias,
                                     const reel_norm_config *config);
REEL_API reel_module reel_group_norm_new(int64_t groups, int64_t channels,
                                         const reel_norm_config *config);

typedef struct reel_instance_norm_config {
    double eps;  // default 1e-5
    bool affine; // for the layer: make a weight and a bias, which by default it does not have
    uint8_t reserved[55];
} reel_instance_norm_config;
REEL_FIXED_SIZE(reel_instance_norm_config, 64);

// The same with a group for each channel, which needs more than one position.
REEL_API reel_tensor reel_instance_norm(reel_tape tape, reel_tensor x, reel_tensor weight,
                                        reel_tensor bias, const reel_instance_norm_config *config);
REEL_API reel_module reel_instance_norm_new(int64_t channels,
                                            const reel_instance_norm_config *config);

#endif
