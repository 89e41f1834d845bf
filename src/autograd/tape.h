// What the rest of the library sees of a tape.
#ifndef AUTOGRAD_TAPE_H
#define AUTOGRAD_TAPE_H

#include "tensor/process_group.h"

#include <reel/tape.h>

typedef struct Tape Tape;

// The tape behind a handle, for this thread's use until tape_leave(); or NULL with an error.
// Entering nests.
Tape *tape_enter(reel_tape handle);
void tape_leave(Tape *tape); // takes NULL

reel_tape tape_handle(const Tape *tape);

// With every switch REEL_ON or REEL_OFF.
const reel_tape_config *tape_settings(const Tape *tape);

// Whether operations are being recorded now.
bool tape_is_recording(const Tape *tape);

// Says where the latest failure happened (the running module's path, then `operation`, which may
// be NULL) unless it says so already, and marks the tape with it. The tape may be NULL. Returns the
// failure's status.
reel_status tape_fail(Tape *tape, const char *operation);

// Raises the failure that the tape is marked with, if any, or a GPU's fault that has come to light.
reel_status tape_check(Tape *tape);

// The tape's context on a device; or NULL with an error.
Context *tape_context(Tape *tape, reel_device device);

// Makes an array an unrecorded result, taking over its reference. On failure the handle is none,
// with an error raised and the tape not yet marked.
reel_tensor tape_add_result(Tape *tape, Array *array);

// The rank's part of the batch, if it is one of a group that is still open; or NULL.
const Share *tape_share(const Tape *tape);
void tape_set_share(Tape *tape, Share share);

// How many sums of gradients the running backward pass has begun.
size_t tape_buckets_sent(const Tape *tape);

// Comes before any use of the parameters' gradients. After a backward pass that had a share, it is
// collective.
reel_status tape_average_gradients(Tape *tape);

// A parameter's gradient, lent until the tape next changes; or NULL. It has the shape, dtype and
// device that the parameter had when it was used, but any layout.
const Array *tape_gradient(const Tape *tape, const Tensor *parameter);

// For a parameter that has a gradient: notes that an optimiser has applied it, and tells whether a
// backward pass has since added to what was applied.
void tape_spend_gradient(Tape *tape, const Tensor *parameter);
bool tape_gradient_is_stale(const Tape *tape, const Tensor *parameter);

// After an optimiser's step. The running statistics that the tape has updated since the last one
// then stand. If it failed and there are any, it marks the tape, which takes them back.
void tape_note_update(Tape *tape, reel_status status);

// The key for one draw of random numbers, as <reel/create.h> describes.
reel_status tape_random_key(Tape *tape, const char *name, RandomKey *key);

// For Backend.update: set on the device if this step's float16 gradients have overflowed.
Buffer tape_skip_flag(const Tape *tape, reel_device device);

// ---- Captured steps

// Whether kernels are being recorded for replay, and not run.
bool tape_is_capturing(const Tape *tape);

// While capturing: has `hook` called before each replay, for what the host would have done. The
// graph keeps the object alive, and is given up once the object's handle has closed.
typedef reel_status (*ReplayHook)(Object *object, Context *context);
reel_status tape_before_replay(Tape *tape, void *object, ReplayHook hook);

// ---- Scopes

// A stretch of calls whose results are dropped at its end, outputs aside: a module's forward, or
// an operation made of others. The caller fills in the first group of fields, and keeps the struct
// and its texts in place until the end.
typedef struct Scope {
    const char *name;      // a module's name in its parent, or an outermost module's own
    const char *type;      // a module's type; NULL if this is no module
    const char *operation; // if no module: what failures inside are put down to, or NULL

    struct Scope *outer;
    size_t first_result, first_update;
} Scope;

void tape_begin(Tape *tape, Scope *scope);

// Ends the scope, whose calls came to `status`. On success each output is replaced by a result that
// only the caller knows, so it may release one even if the scope handed back its input. If the
// status or any output is a failure, every output becomes a failed handle, and the running
// statistics that the scope would have updated stay as they were. Those of the outermost scope are
// updated here.
reel_status tape_end(Tape *tape, Scope *scope, reel_status status, reel_tensor *outputs,
                     size_t count);

// Lets operations read parameters that have no value yet, for a pass that only finds shapes.
void tape_allow_unset(Tape *tape);

#endif
