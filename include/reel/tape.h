// The tape owns one step: its results, its record for the backward pass, and its gradients.
//
// Every operation takes a tape first, and its result lasts until reel_tape_reset(). One thread
// uses a tape at a time. Evaluation never writes to a model, so threads with a tape each can
// share one.
#ifndef REEL_TAPE_H
#define REEL_TAPE_H

#include <reel/types.h>

typedef enum reel_mode {
    REEL_TRAIN = 1, // records, drops out, and normalises by and updates batch statistics
    REEL_EVAL = 2   // does none of these
} reel_mode;

typedef enum reel_switch { REEL_AS_MODE = 0, REEL_ON = 1, REEL_OFF = 2 } reel_switch;

// Mixed precision runs products and convolutions in 16 bits, and losses, softmax, sums, exp and log
// in float32, converting float32 tensors as it goes. Parameters and their gradients stay float32.
// With float16 the loss is scaled in the backward pass, and a step whose gradients overflow makes
// no update.
typedef enum reel_precision {
    REEL_FULL_PRECISION = 0,
    REEL_MIXED_BFLOAT16 = 1,
    REEL_MIXED_FLOAT16 = 2
} reel_precision;

typedef struct reel_tape_config {
    uint64_t seed;                 // for dropout and random tensors
    int32_t threads;               // default: one per available core; results do not depend on it
    reel_switch record;            // whether operations are recorded for the backward pass
    reel_switch dropout;           // whether dropout drops
    reel_switch batch_statistics;  // whether BatchNorm normalises by the batch's own statistics
    reel_switch update_statistics; // whether, doing so, it also updates its running statistics
    reel_precision precision;
    bool tf32;          // on a GPU, let float32 products round their inputs to 10 bits
    bool timed_engines; // on a GPU, choose convolutions by timing them: runs may then differ
    // Fail, naming the layer and operation, at the first NaN in a result or gradient, or the first
    // infinity made from finite values. It is slow, and steps are not captured.
    bool find_non_finite;
    uint8_t reserved[93];
} reel_tape_config;
REEL_FIXED_SIZE(reel_tape_config, 128);

REEL_API reel_tape reel_tape_new(reel_mode mode, const reel_tape_config *config);
REEL_API reel_status reel_tape_free(reel_tape tape);

// Ends the step: drops every result, the record, the gradients and any failure, and moves the
// random numbers on.
REEL_API reel_status reel_tape_reset(reel_tape tape);

// The same, but the parameters' gradients stay and the next backward pass adds to them. A failure
// stays too, since it may have left them incomplete.
REEL_API reel_status reel_tape_reset_keeping_gradients(reel_tape tape);

// The first failure since the last reset, if any. An optimiser refuses a tape that has one. Waits
// for the tape's work on a GPU.
REEL_API REEL_MUST_CHECK reel_status reel_tape_status(reel_tape tape);

// The tape's settings with every default filled in, for user modules that depend on the mode.
REEL_API REEL_MUST_CHECK reel_status reel_tape_settings(reel_tape tape, reel_tape_config *settings);

// Nothing is recorded between these. They nest, and a reset ends every pause.
REEL_API reel_status reel_tape_pause(reel_tape tape);
REEL_API reel_status reel_tape_resume(reel_tape tape);

// A handle to the same elements that the caller owns and that outlives the reset, cut off from
// the record: a recurrent state to carry into the next step, say. Free it with
// reel_tensor_free().
REEL_API reel_tensor reel_keep(reel_tensor tensor);

// Drops a result before the reset. The backward pass keeps what it needs.
REEL_API reel_status reel_release(reel_tape tape, reel_tensor result);

// The same elements as a result that no gradient flows through.
REEL_API reel_tensor reel_detach(reel_tape tape, reel_tensor x);

// Asks for the gradient of a tensor that is not a parameter: an input, before it is used, or a
// recorded result. It holds until the reset.
REEL_API reel_status reel_watch(reel_tape tape, reel_tensor tensor);

// Adds the gradient of `loss`, which has one element, to the gradients of the parameters and
// watched tensors that it depends on. The part of the record that it passes through is used up.
REEL_API REEL_MUST_CHECK reel_status reel_backward(reel_tape tape, reel_tensor loss);

typedef struct reel_backward_config {
    reel_tensor gradient; // of the output, in its shape; needed unless that has one element
    reel_module only;     // compute only what this module's parameters need
    bool retain;          // keep the record for another backward pass
    bool record;          // record the pass itself, so that gradients can be differentiated
    uint8_t reserved[46];
} reel_backward_config;
REEL_FIXED_SIZE(reel_backward_config, 64);

REEL_API REEL_MUST_CHECK reel_status reel_backward_with(reel_tape tape, reel_tensor output,
                                                        const reel_backward_config *config);

// The gradient so far of a parameter or watched tensor, as a result of the tape; none if no
// gradient has reached it. Any other tensor is an error.
REEL_API reel_tensor reel_gradient(reel_tape tape, reel_tensor tensor);

// Replaces that gradient with one of the same shape, dtype and device, or drops it for REEL_NONE.
REEL_API reel_status reel_set_gradient(reel_tape tape, reel_tensor tensor, reel_tensor gradient);

#endif
