// Derivatives of any order, operations of the caller's own, and a check of their gradients.
#ifndef REEL_AUTOGRAD_H
#define REEL_AUTOGRAD_H

#include <reel/types.h>

// ---- Gradients for chosen inputs

typedef struct reel_grad_config {
    reel_tensor gradient; // of the output, in its shape; needed unless that has one element
    bool retain;          // keep the record for another pass
    bool record;          // and record this pass too, so that its results can be differentiated
    bool allow_unused;    // give zeros, and no error, where the output does not depend on an input
    uint8_t reserved[53];
} reel_grad_config;
REEL_FIXED_SIZE(reel_grad_config, 64);

// The gradient of `output` with respect to `input`: a parameter, a recorded result, or a tensor
// given to reel_watch() before it was used. Unlike reel_backward(), it adds to no gradient that the
// tape holds. Asking for the second derivative of an operation that has none is an error.
REEL_API reel_tensor reel_grad(reel_tape tape, reel_tensor output, reel_tensor input,
                               const reel_grad_config *config);

// The same for several inputs in one pass. On failure `gradients` holds failed handles.
REEL_API reel_status reel_grads(reel_tape tape, reel_tensor output, const reel_tensor *inputs,
                                size_t count, reel_tensor *gradients,
                                const reel_grad_config *config);

// The Hessian of `output`, which has one element, with respect to all the inputs together, times a
// vector given in parts of their shapes. The record is kept, for further products. An input that
// the output does not depend on is an error.
REEL_API reel_status reel_hessian_product(reel_tape tape, reel_tensor output,
                                          const reel_tensor *inputs, const reel_tensor *vector,
                                          size_t count, reel_tensor *product);

// ---- Operations of the caller's own

typedef struct reel_operation_call {
    reel_tape tape;
    const reel_tensor *inputs;
    size_t count;
    const void *settings;
    // For the backward rule.
    reel_tensor output, gradient; // the output's gradient, which must not be written to
    const bool *needed;           // whether each input's gradient is
    reel_tensor *gradients;       // set those, in their inputs' shapes
} reel_operation_call;

typedef struct reel_operation {
    const char *name;
    // Makes the output in any way: from other operations, which are not differentiated, or with
    // reel_read(), a loop and reel_constant(). To fail, call reel_fail() and return REEL_NONE.
    reel_tensor (*forward)(const reel_operation_call *call);
    reel_status (*backward)(const reel_operation_call *call);
    size_t settings_bytes; // at most 256
    // Says that `backward` uses only operations, so that its own derivatives are right. Otherwise,
    // asking for them is an error.
    bool higher_order;
    uint8_t reserved[95];
} reel_operation;
REEL_FIXED_SIZE(reel_operation, 128);

// Runs an operation on one or more inputs, of any dtypes, on one device. The operation and its
// settings are copied for the backward pass.
REEL_API reel_tensor reel_operation_run(reel_tape tape, const reel_operation *operation,
                                        const reel_tensor *inputs, size_t count,
                                        const void *settings);

// ---- Checking gradients

typedef reel_tensor (*reel_function)(reel_tape tape, const reel_tensor *inputs, void *user);

typedef struct reel_gradient_check_config {
    double step;       // of the central differences; default 1e-6
    double tolerance;  // on an element's slope, as a share of 1 + |slope|; default 1e-6
    int64_t elements;  // check at most so many of each input, spread evenly; default all
    bool second_order; // check the gradients' own gradients too
    uint8_t reserved[39];
} reel_gradient_check_config;
REEL_FIXED_SIZE(reel_gradient_check_config, 64);

// Compares a function's gradients with finite differences, and gives REEL_ERROR_MISMATCH, naming
// the input and element, where they differ. Floating inputs must be float64; the others are only
// passed on. To check a module, list its parameters among the inputs: they are changed and put
// back. The function runs on training tapes that all draw the same random numbers.
REEL_API REEL_MUST_CHECK reel_status reel_check_gradients(reel_function function, void *user,
                                                          const reel_tensor *inputs, size_t count,
                                                          const reel_gradient_check_config *config);

// ---- Trading time for memory

// Has the module at `path`, or the whole one for NULL, keep only its inputs for the backward pass,
// and run again when that reaches it. Gradients, dropout and running statistics are the same, bit
// for bit. Its forward function must do the same work both times, and cannot itself take
// gradients. Inside another such module, the setting does nothing.
REEL_API REEL_MUST_CHECK reel_status reel_module_recompute(reel_module module, const char *path,
                                                           bool recompute);

#endif
