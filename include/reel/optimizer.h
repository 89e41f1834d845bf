// Optimisers, with PyTorch's formulas, and gradient clipping.
//
// An optimiser updates the parameters of one module. It follows the module when that is moved,
// cast or given a new child, and keeps it alive.
#ifndef REEL_OPTIMIZER_H
#define REEL_OPTIMIZER_H

#include <reel/error.h>

typedef struct reel_sgd_config {
    double momentum;
    double weight_decay;
    bool nesterov; // needs a momentum
    uint8_t reserved[111];
} reel_sgd_config;
REEL_FIXED_SIZE(reel_sgd_config, 128);

REEL_API reel_optimizer reel_sgd_new(reel_module module, double rate,
                                     const reel_sgd_config *config);

// Zero is a real value for these fields, so every one is literal: start from reel_adam_defaults()
// or reel_adamw_defaults() and change what differs.
typedef struct reel_adam_config {
    uint64_t marker;     // set by those two calls
    double beta1;        // 0.9
    double beta2;        // 0.999
    double eps;          // 1e-8
    double weight_decay; // 0 for Adam, 0.01 for AdamW
    uint64_t reserved[11];
} reel_adam_config;
REEL_FIXED_SIZE(reel_adam_config, 128);

REEL_API reel_adam_config reel_adam_defaults(void);
REEL_API reel_adam_config reel_adamw_defaults(void);

// Adam adds its weight decay to the gradient; AdamW applies it to the weight.
REEL_API reel_optimizer reel_adam_new(reel_module module, double rate,
                                      const reel_adam_config *config);
REEL_API reel_optimizer reel_adamw_new(reel_module module, double rate,
                                       const reel_adam_config *config);

REEL_API reel_status reel_optimizer_free(reel_optimizer optimizer);

// Updates each parameter that has a gradient on the tape and is not frozen: all of them or, on
// failure, none. It is an error if the tape has a failure, has no gradient for any of them, or was
// not reset after the last step, so that new gradients were added to those already applied.
REEL_API REEL_MUST_CHECK reel_status reel_optimizer_step(reel_optimizer optimizer, reel_tape tape);

// The learning rate; NaN on failure.
REEL_API double reel_optimizer_rate(reel_optimizer optimizer);
REEL_API REEL_MUST_CHECK reel_status reel_optimizer_set_rate(reel_optimizer optimizer, double rate);

// Scales the module's gradients so that their joint 2-norm is at most `limit`, and returns the
// norm from before as a scalar result.
REEL_API reel_tensor reel_clip_gradient_norm(reel_tape tape, reel_module module, double limit);

// Clamps each element of the module's gradients to between -limit and limit.
REEL_API reel_status reel_clip_gradient_value(reel_tape tape, reel_module module, double limit);

#endif
