// Modules: trees of named children, parameters and buffers, with a forward function.
//
// A path is names joined by dots, as in PyTorch: "layer1.0.conv1.weight". A container takes over
// its children's handles, even when it fails. Those handles, and the ones that getters return,
// are lent: they work while their owner lives, and are not the caller's to free.
//
// A pattern is matched against whole paths by fnmatch(3), so * also matches dots: "layer1.*",
// "*bias", "layer[34].*.conv?.weight". One that matches nothing is REEL_ERROR_NOT_FOUND.
#ifndef REEL_MODULE_H
#define REEL_MODULE_H

#include <reel/activation.h>
#include <stdio.h>

// ---- Using a module

// Gives every parameter and buffer that has an initialiser its starting value, which depends only
// on `seed`, its path, and the name that reel_named() gave `module`, if any. Using a parameter that
// was neither initialised, loaded nor written is an error.
REEL_API REEL_MUST_CHECK reel_status reel_module_init(reel_module module, uint64_t seed);

// The same values, but only for the tensors that have none yet, such as a new head's or those that
// a partial load left out; or only for those that match a pattern.
REEL_API REEL_MUST_CHECK reel_status reel_module_init_missing(reel_module module, uint64_t seed);
REEL_API REEL_MUST_CHECK reel_status reel_module_init_matching(reel_module module,
                                                               const char *pattern, uint64_t seed);

// Runs a module of one input and one output.
REEL_API reel_tensor reel_forward(reel_tape tape, reel_module module, reel_tensor input);

// Runs any module. `outputs` may overlap `inputs`, and on failure holds failed handles. Results
// made inside the module are dropped when it returns.
REEL_API reel_status reel_module_call(reel_tape tape, reel_module module, const reel_tensor *inputs,
                                      size_t input_count, reel_tensor *outputs,
                                      size_t output_count);

// Gives up the caller's handle. Optimisers and tapes hold their own references.
REEL_API reel_status reel_module_free(reel_module module);

// Moves every parameter and buffer, or casts the floating ones: all of them or, on failure, none.
// Their handles stay the same, and an optimiser's state follows.
REEL_API REEL_MUST_CHECK reel_status reel_module_to(reel_module module, reel_device device);
REEL_API REEL_MUST_CHECK reel_status reel_module_cast(reel_module module, reel_dtype dtype);

// The device of the module's parameters and buffers: the CPU if it has none, and an error if they
// are on several.
REEL_API reel_device reel_module_device(reel_module module);

// Stops or restarts the gradients of the parameter at `path`, or of all those in the module
// there. A NULL path is the whole module. BatchNorm's running statistics are not affected.
REEL_API REEL_MUST_CHECK reel_status reel_module_freeze(reel_module module, const char *path);
REEL_API REEL_MUST_CHECK reel_status reel_module_unfreeze(reel_module module, const char *path);

// Makes every BatchNorm at or under `path` use its running statistics, and leave them, on any tape;
// or lets it follow the tape again. Its weight and bias are not affected. It is an error if there
// is no BatchNorm there.
REEL_API REEL_MUST_CHECK reel_status reel_module_freeze_statistics(reel_module module,
                                                                   const char *path);
REEL_API REEL_MUST_CHECK reel_status reel_module_unfreeze_statistics(reel_module module,
                                                                     const char *path);

// A copy with parameters and buffers of its own. What is shared within the module is shared
// within the copy.
REEL_API reel_module reel_module_clone(reel_module module);

// ---- Looking inside

// The module, or the parameter or buffer, at a path; lent.
REEL_API reel_module reel_module_child(reel_module module, const char *path);
REEL_API reel_tensor reel_module_tensor(reel_module module, const char *path);

// The number of elements in all parameters, a shared one counted once; -1 on failure.
REEL_API int64_t reel_module_parameter_count(reel_module module);

typedef enum reel_role { REEL_PARAMETER = 1, REEL_BUFFER = 2 } reel_role;

// Calls `visit` for each parameter and buffer, in the order of PyTorch's state_dict, and stops at
// the first failure. A shared tensor is visited once, under its first path.
typedef reel_status (*reel_visit_fn)(const char *path, reel_tensor tensor, reel_role role,
                                     void *user);
REEL_API reel_status reel_module_visit(reel_module module, reel_visit_fn visit, void *user);

// Prints a row for each module, with its output shape for an input of `input_shape` and its
// parameter count, then the totals. The module need not be initialised, and is not changed.
REEL_API reel_status reel_module_summary(reel_module module, reel_shape input_shape, FILE *stream);

// The same for a module that takes several inputs, or inputs that are not floating.
REEL_API reel_status reel_module_summary_for(reel_module module, const reel_tensor *inputs,
                                             size_t input_count, size_t output_count, FILE *stream);

// ---- Rearranging

// Returns `module`, named. A chain uses the name in place of the position, and when the module is
// outermost it stands for "model" in messages and keeps its starting values and dropout apart from
// other models'. On failure the module is freed.
REEL_API reel_module reel_named(const char *name, reel_module module);

// Returns the same handle with one more claim on it, for a second container or for the caller to
// free. A module cannot contain itself.
REEL_API reel_module reel_module_share(reel_module module);

// Puts `child`, which it takes over, in place of the module at `path`.
REEL_API REEL_MUST_CHECK reel_status reel_module_replace(reel_module module, const char *path,
                                                         reel_module child);

// Ties weights: the parameter at `path` becomes `parameter`, which belongs to this module or
// another and has the same shape.
REEL_API REEL_MUST_CHECK reel_status reel_module_tie(reel_module module, const char *path,
                                                     reel_tensor parameter);

// ---- Writing a module

typedef struct reel_call {
    reel_tape tape;
    reel_module self; // find children and parameters through this, so that clones work
    const reel_tensor *inputs;
    size_t input_count;
    reel_tensor *outputs; // set every one; a failed handle fails the call with its message
    size_t output_count;
    void *user;
} reel_call;

// Runs on the calling thread, and on several at once if they share the module.
typedef reel_status (*reel_forward_fn)(const reel_call *call);

#define REEL_ANY_COUNT (-1)

typedef struct reel_module_config {
    reel_forward_fn forward; // NULL for a module that only holds things
    void *user;              // given to `forward`; clones share it
    reel_release_fn release; // called with `user` after the last clone goes, or if the call fails
    int32_t inputs;          // how many `forward` takes: default 1, or REEL_ANY_COUNT
    int32_t outputs;         // how many it gives, likewise
    uint64_t reserved[12];
} reel_module_config;
REEL_FIXED_SIZE(reel_module_config, 128);

// `type` names the module in summaries and messages.
REEL_API reel_module reel_module_new(const char *type, const reel_module_config *config);

// For a random kind, `value` is by default sqrt(2) for Kaiming's, and otherwise 1. From
// REEL_INIT_GLOROT_UNIFORM on it is a gain, and the tensor needs two axes or more. A weight
// [a, b, kernel...] has a fan-in of b * kernel and a fan-out of a * kernel.
typedef enum reel_init_kind {
    REEL_INIT_CONSTANT = 0,         // every element is `value`
    REEL_INIT_UNIFORM = 1,          // from mean - value to mean + value
    REEL_INIT_NORMAL = 2,           // with standard deviation `value`
    REEL_INIT_TRUNCATED_NORMAL = 3, // the part of that from `low` to `high`
    REEL_INIT_GLOROT_UNIFORM = 4,   // standard deviation gain * sqrt(2 / (fan-in + fan-out))
    REEL_INIT_GLOROT_NORMAL = 5,
    REEL_INIT_KAIMING_UNIFORM = 6, // standard deviation gain / sqrt(fan-in)
    REEL_INIT_KAIMING_NORMAL = 7,
    REEL_INIT_ORTHOGONAL = 8 // as a matrix [a, the rest], gain times orthonormal rows or columns
} reel_init_kind;

typedef struct reel_tensor_config {
    reel_init_kind init; // the default is zeros
    reel_dtype dtype;    // default float32; a parameter's must be floating
    double value;
    double mean;      // for the three kinds without a gain
    double low, high; // values, not numbers of deviations; if both are zero, -2 and 2
    bool fan_out;     // Kaiming's: use the fan-out in place of the fan-in
    uint8_t reserved[23];
} reel_tensor_config;
REEL_FIXED_SIZE(reel_tensor_config, 64);

// The usual gain for weights that feed an activation: sqrt(2) for ReLU, sqrt(2 / (1 + slope^2)) for
// the leaky one, 5/3 for tanh, and otherwise 1. NaN on failure.
REEL_API double reel_init_gain(reel_activation activation);

// Says how the parameters that match `pattern` start at the next reel_module_init(), and changes no
// value. The kinds with a gain pass over parameters of fewer than two axes, so "*weight" leaves a
// normalisation's alone. The config's dtype is not used.
REEL_API REEL_MUST_CHECK reel_status reel_module_set_init(reel_module module, const char *pattern,
                                                          const reel_tensor_config *config);

// These add to a module under a name that is new in it and has no dot or slash. A constructor need
// not check them: until a module is first initialised or loaded, a failure here stays with it, and
// whatever uses it fails with that message.
REEL_API reel_status reel_module_add_child(reel_module module, const char *name, reel_module child);
REEL_API reel_status reel_module_add_parameter(reel_module module, const char *name,
                                               reel_shape shape, const reel_tensor_config *config);
REEL_API reel_status reel_module_add_buffer(reel_module module, const char *name, reel_shape shape,
                                            const reel_tensor_config *config);

// Adds a copy of `value` as a parameter or buffer, which reel_module_init() leaves alone.
REEL_API reel_status reel_module_add_value(reel_module module, const char *name, reel_role role,
                                           reel_tensor value);

#endif
