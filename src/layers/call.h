// Running a module, and what its forward function may use.
#ifndef LAYERS_CALL_H
#define LAYERS_CALL_H

#include "autograd/tape.h"
#include "layers/tree.h"

// Told of each call that succeeds inside an observed one, and of that one too.
typedef struct Observer {
    reel_status (*called)(struct Observer *observer, const ModuleCall *call);
} Observer;

struct ModuleCall {
    reel_tape tape;
    Module *self;
    const reel_tensor *inputs;
    size_t input_count;
    reel_tensor *outputs;
    size_t output_count;
    bool without_activation; // the caller will apply it

    Tape *entered;
    const Path *path;        // from the outermost module
    Observer *observer;      // or NULL
    const ModuleCall *outer; // the call that this thread was in, on any tape
    int depth;
};

// reel_module_call() under the name `function`, with an observer that may be NULL.
reel_status call_module(const char *function, Observer *observer, reel_tape tape,
                        reel_module module, const reel_tensor *inputs, size_t input_count,
                        reel_tensor *outputs, size_t output_count);

// Runs one of the running module's children. `outputs` does not overlap `inputs`.
reel_status call_child(const ModuleCall *call, const Child *child, const reel_tensor *inputs,
                       size_t input_count, reel_tensor *outputs, size_t output_count);

// The same, for one input and one output.
reel_tensor call_apply(const ModuleCall *call, const Child *child, reel_tensor x);

// The same, leaving out the activation of a layer for which ends_in_relu() holds.
reel_tensor call_without_activation(const ModuleCall *call, const Child *child, reel_tensor x);

// Drops a result that has served, unless it is one of the call's inputs or has gone already.
void call_drop(const ModuleCall *call, reel_tensor result);

// A module's tensor or child of that name; none or NULL if it has no such thing.
reel_tensor own_tensor(const Module *module, const char *name);
const Child *own_child(const Module *module, const char *name);

#endif
