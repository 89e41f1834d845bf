// What the losses share.
#ifndef OPS_LOSS_H
#define OPS_LOSS_H

#include "ops/index.h"

#include <reel/loss.h>

reel_status check_reduction(reel_reduction reduction);

// Fails unless the shape is [batch, classes, ...] with some classes.
reel_status check_logits(const reel_shape *shape);

// Also, the config is valid and the labels' shape goes with that one.
reel_status check_labelled(const reel_cross_entropy_config *config, const reel_shape *logits,
                           const reel_shape *labels);

// Fails unless the parameter `name` is finite and not negative.
reel_status check_loss_parameter(const char *name, double value);

// Gives back the int64 `values` after check_indices(), so on a GPU they may still be out of range.
reel_tensor require_below(reel_tape tape, reel_tensor values, int64_t limit,
                          const IndexNames *names);

// The same for a bool tensor that must be false everywhere.
reel_tensor require_none(reel_tape tape, reel_tensor flags, const IndexNames *names);

// Passes on none.
reel_tensor reduce_losses(reel_tape tape, reel_tensor each, reel_reduction reduction);

// A focal loss's factor, miss^gamma, with a finite gradient where the miss is zero.
reel_tensor focal_factor(reel_tape tape, reel_tensor miss, double gamma);

// ---- Losses whose target has the prediction's shape

enum { LOSS_PREDICTION, LOSS_TARGET, LOSS_WEIGHT };

typedef struct PairLoss {
    // The losses before their reduction; or none, with an error.
    reel_tensor (*each)(reel_tape tape, const Operand *operands, const struct PairLoss *loss);
    const reel_loss_config *config; // may be NULL
    double numbers[2];
    const void *options;
    reel_tensor weight;
} PairLoss;

reel_tensor run_pair_loss(reel_tape tape, const char *caller, reel_tensor prediction,
                          reel_tensor target, PairLoss loss);

#endif
