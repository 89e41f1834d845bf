// One backward pass, for this folder alone: begin it, mark the nodes whose gradients are `wanted`,
// run it, take those that have `arrived`, and end it whatever has failed.
#ifndef AUTOGRAD_BACKWARD_H
#define AUTOGRAD_BACKWARD_H

#include "autograd/record.h"

typedef struct {
    reel_tensor gradient; // of the output, or none for 1
    bool retain, record;

    int64_t output; // NO_VARIABLE until the pass has begun
    Value seed;
    bool averaged; // its parameters' gradients are to be averaged over a group
} Pass;

// An output with no variable is an error unless
// `may_be_constant`, and then there is nothing to run.
reel_status backward_begin(Tape *tape, reel_tensor output, bool may_be_constant, Pass *pass);
reel_status backward_run(Tape *tape, Pass *pass);
void backward_end(Tape *tape, Pass *pass);

// total += part, taking over part's reference.
reel_status gradient_accumulate(Tape *tape, Value *total, Value *part);

// Addition sends one array to both operands, but the caller may write to either's gradient.
reel_status tape_make_writable(Tape *tape, Array *array);

// ---- averaging.c

// Settles whether a pass that is to add to the `wanted` gradients is averaged.
reel_status averaging_check(const Tape *tape, Pass *pass);

// Around the sweep of such a pass. The end is given its status so far, and returns it.
reel_status averaging_begin(Tape *tape, const Pass *pass);
reel_status averaging_end(Tape *tape, const Pass *pass, reel_status status);

// After each node of it, if it is `sending`.
reel_status averaging_advance(Tape *tape, int64_t swept);

#endif
