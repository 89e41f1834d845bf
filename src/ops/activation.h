// Activations, for the operations that fuse one.
#ifndef OPS_ACTIVATION_H
#define OPS_ACTIVATION_H

#include "autograd/operation.h"

// The attributes of "activation".
typedef struct {
    reel_activation given;
    Activation checked;
} Activate;

// Checks an activation, and fills in its default parameter.
reel_status activation_from(reel_activation given, Activation *activation);

// As operation_run(), for an operation that applies `*activation`, which is among its attributes.
// If the backward pass will need the activation's input, the two run apart instead. So a rule may
// take the output for the gradient's source.
reel_tensor operation_run_activated(reel_tape tape, const char *caller, const Operation *operation,
                                    void *attributes, reel_activation *activation,
                                    const reel_tensor *operands, size_t count);

// The pass's gradient taken back through an activation. It may overwrite that gradient.
reel_tensor activation_gradient(Backward *pass, Activation activation, reel_tensor source);

#endif
