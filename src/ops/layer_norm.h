// The one operation behind LayerNorm, RMSNorm, GroupNorm and InstanceNorm.
#ifndef OPS_LAYER_NORM_H
#define OPS_LAYER_NORM_H

#include "autograd/operation.h"

#include <reel/norm.h>

typedef enum { NORM_LAYER, NORM_RMS, NORM_GROUP, NORM_INSTANCE } SampleNormKind;

// The attributes of "layer_norm", "rms_norm", "group_norm" and "instance_norm", whose operands are
// the input, the weight and the bias. Forward fills in eps, and an InstanceNorm's groups.
typedef struct {
    SampleNormKind kind;
    reel_norm_config config;
    reel_shape shape; // of the last axes, for the first two kinds
    int64_t groups;   // for the others
} SampleNorm;

// Either may be NULL.
reel_norm_config norm_config_of(const reel_norm_config *config);
reel_norm_config norm_config_of_instance(const reel_instance_norm_config *config);

// Whether it works over the last axes, and not over groups of channels.
static inline bool norm_is_trailing(const SampleNorm *norm) {
    return norm->kind == NORM_LAYER || norm->kind == NORM_RMS;
}

// Checks all but the operands. `channels` is for a GroupNorm.
reel_status check_sample_norm(const SampleNorm *norm, int64_t channels);

reel_tensor run_sample_norm(reel_tape tape, SampleNorm norm, reel_tensor x, reel_tensor weight,
                            reel_tensor bias);

#endif
