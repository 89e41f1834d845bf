// Losses. They do not broadcast: a target of another shape is an error.
#ifndef REEL_LOSS_H
#define REEL_LOSS_H

#include <reel/types.h>

typedef enum reel_reduction {
    REEL_REDUCE_MEAN = 0,
    REEL_REDUCE_SUM = 1,
    REEL_REDUCE_NONE = 2 // one loss for each element of the target, or for each label
} reel_reduction;

typedef struct reel_loss_config {
    reel_reduction reduction;
    uint32_t reserved[15];
} reel_loss_config;
REEL_FIXED_SIZE(reel_loss_config, 64);

// The squared difference.
REEL_API reel_tensor reel_mse(reel_tape tape, reel_tensor prediction, reel_tensor target,
                              const reel_loss_config *config);

// Binary cross-entropy of sigmoid(logits) against probabilities.
REEL_API reel_tensor reel_bce_with_logits(reel_tape tape, reel_tensor logits, reel_tensor target,
                                          const reel_loss_config *config);

// Cross-entropy of softmax(logits), with classes on axis 1, against probabilities. A class of
// probability zero adds nothing, even if its logit is minus infinity.
REEL_API reel_tensor reel_soft_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor target,
                                             const reel_loss_config *config);

typedef struct reel_cross_entropy_config {
    reel_reduction reduction; // the mean divides by the total class weight of the labels
    bool ignore;              // leave out the labels that equal `ignore_index`
    int64_t ignore_index;     // needs `ignore`, since 0 is a common choice
    double label_smoothing;   // from 0 to 1
    reel_tensor class_weight; // [classes]; it gets no gradient
    uint64_t reserved[4];
} reel_cross_entropy_config;
REEL_FIXED_SIZE(reel_cross_entropy_config, 64);

// Cross-entropy of softmax(logits), for logits [batch, classes, ...] and int64 labels
// [batch, ...]. A label that is no class is an error.
REEL_API reel_tensor reel_cross_entropy(reel_tape tape, reel_tensor logits, reel_tensor labels,
                                        const reel_cross_entropy_config *config);

#endif
