// The operations that a case can name, as calls of Reel's public API.
#ifndef REPLAY_OPERATIONS_H
#define REPLAY_OPERATIONS_H

#include "options.h"

// One function is set: Reel's own, where it has one of these forms.
typedef struct {
    const char *name;
    reel_tensor (*binary)(reel_tape, reel_tensor a, reel_tensor b);
    reel_tensor (*along_axis)(reel_tape, reel_tensor x, int axis);
    reel_tensor (*reduction)(reel_tape, reel_tensor x, reel_axes axes, bool keepdim);
    reel_tensor (*loss)(reel_tape, reel_tensor x, reel_tensor target, const reel_loss_config *);
    reel_optimizer (*optimizer)(Case *, reel_module);
    reel_tensor (*other)(Case *);
} Operation;

// Each is a file with a table that ends in {NULL}. Besides these, the name of any activation is an
// operation.
#define OPERATION_FAMILIES(F)                                                                      \
    F(core) F(elementwise) F(indexing) F(transformer) F(recurrent) F(losses) F(optimizers) F(layers)
#define DECLARE_FAMILY(family) extern const Operation family##_operations[];
OPERATION_FAMILIES(DECLARE_FAMILY)

// From in/w0, takes a step for each row of in/gradients, and gives the weight.
reel_tensor optimise(Case *c, reel_optimizer (*new_optimizer)(Case *, reel_module));

// Runs the case's operation and gives y. If Reel refuses, that is a failed handle or none, with
// the message in reel_last_error(). A fault of the case's own, such as an unknown op, fails the
// case.
reel_tensor run_operation(Case *c);

#endif
