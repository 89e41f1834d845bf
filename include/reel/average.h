// A moving average of a model's parameters and buffers, which often predicts better than the model.
//
//     reel_average average = reel_average_new(model, 0.999, NULL);
//     ... reel_optimizer_step(adam, tape) || reel_average_update(average, tape) ...
//     reel_tensor logits = reel_forward(eval_tape, reel_average_module(average), x);
#ifndef REEL_AVERAGE_H
#define REEL_AVERAGE_H

#include <reel/checkpoint.h>

typedef struct reel_average {
    uint64_t id;
} reel_average;

typedef struct reel_average_config {
    bool warmup; // forget early weights sooner: after n updates the decay is at most n / (n + 9)
    bool copy_buffers; // take the model's latest buffers in place of their average
    uint8_t reserved[62];
} reel_average_config;
REEL_FIXED_SIZE(reel_average_config, 64);

// The first update copies the model. Each later one makes
//     average = decay * average + (1 - decay) * model,
// and a decay of 1 asks for the plain mean of all updates. Integer buffers are always copied. The
// average keeps the model alive.
REEL_API reel_average reel_average_new(reel_module model, double decay,
                                       const reel_average_config *config);
REEL_API reel_status reel_average_free(reel_average average);

// Call it after the optimiser's step and before the reset. Like the step, it changes everything or
// nothing, refuses a tape that has a failure, and leaves the averages after a float16 overflow.
REEL_API REEL_MUST_CHECK reel_status reel_average_update(reel_average average, reel_tape tape);

// A clone of the model that holds the averages; lent. Whoever moves, casts or rearranges the model
// must do the same to this.
REEL_API reel_module reel_average_module(reel_average average);

// For a checkpoint: its settings, its values and its count of updates.
REEL_API reel_entry reel_average_entry(const char *name, reel_average average);

#endif
