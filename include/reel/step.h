// A step that a GPU records once and then replays as a graph, which saves the cost of launching
// each kernel. On the CPU it is simply called. Either way the results are those of calling the
// function directly.
//
// A replay does not call the function, so the function must do the same work every time, and take
// whatever varies as an input. It is recorded again when the inputs' shapes change, or a module is
// moved, frozen or rearranged. Learning rates and random numbers move on as usual. What a replay
// could not repeat is an error inside it, on the CPU too: copying to or from the host (reel_item,
// reel_constant, a loader), making tensors that outlast it, stepping a schedule, and using a second
// device.
#ifndef REEL_STEP_H
#define REEL_STEP_H

#include <reel/error.h>

// Typically: forward, loss, reel_backward() and reel_optimizer_step(). It sets every output, and
// does not reset the tape.
typedef reel_status (*reel_step_fn)(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                                    void *user);

typedef struct reel_step_config {
    bool uncaptured; // call the function every time, for debugging
    uint8_t reserved[63];
} reel_step_config;
REEL_FIXED_SIZE(reel_step_config, 64);

// `function` takes `input_count` tensors and gives `output_count`. `user` is passed to it.
REEL_API reel_step reel_step_new(reel_step_fn function, void *user, size_t input_count,
                                 size_t output_count, const reel_step_config *config);
REEL_API reel_status reel_step_free(reel_step step);

// Runs the step on a tape that has nothing recorded. The outputs are unrecorded results of the
// tape, or failed handles. Everything else that the step made, its gradients too, is gone when this
// returns. Reset the tape afterwards as usual. An update that the function has made stands, even if
// something after it fails.
REEL_API REEL_MUST_CHECK reel_status reel_step_run(reel_step step, reel_tape tape,
                                                   const reel_tensor *inputs, size_t input_count,
                                                   reel_tensor *outputs, size_t output_count);

#endif
