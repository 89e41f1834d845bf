// The object behind a reel_module, and how one is built.
#ifndef LAYERS_MODULE_H
#define LAYERS_MODULE_H

#include "core/map.h"
#include "tensor/tensor.h"

typedef struct Module Module;
typedef struct ModuleCall ModuleCall;

// What a kind of module does. It has `apply`, `forward`, or neither if it only holds things.
typedef struct {
    const char *name;
    reel_tensor (*apply)(const ModuleCall *call, reel_tensor x); // for one output
    reel_status (*forward)(const ModuleCall *call);
    int32_t inputs, outputs; // as in reel_module_config
} ModuleType;

// What never changes in a module, and so is shared by its clones.
typedef struct {
    _Atomic int64_t references;
    ModuleType type;
    reel_release_fn release; // a user module's, to call with `user`
    void *user;
    max_align_t settings[]; // the type's own
} Definition;

// Children and members are only ever appended, and keep their place and name while their module
// lives. So a loop over them survives whatever a callback does.
typedef struct Child {
    struct Child *next;
    Module *module; // claimed
    char name[];
} Child;

typedef struct {
    reel_init_kind kind;
    double value, mean, low, high; // as in reel_tensor_config, with the defaults filled in
    bool fan_out;
    int64_t zeroed_row; // 1 + the position along axis 0 that starts as zeros, or 0
    bool row_norms;     // in place of all that: the norms of the rows of its module's "weight_v"
    bool absent;        // reel_module_init() leaves the tensor alone
    bool tied; // the tensor came from elsewhere, and this serves only if that gives it no value
} Initialiser;

// A parameter or buffer.
typedef struct Member {
    struct Member *next;
    Tensor *tensor; // claimed
    Initialiser initialiser;
    char name[];
} Member;

// What keeps a long list of children or members quick to search and to append to.
typedef struct {
    void *last;
    size_t count;
    Map later; // from a name's hash to its entry, for all but the first few
} NameIndex;

struct Module {
    Object object;
    Definition *definition;
    char *name; // from reel_named(), or NULL
    Child *children;
    Member *members;
    NameIndex child_index, member_index;
    bool has_statistics;      // it holds those of an imported BatchNorm
    bool frozen_statistics;   // a BatchNorm's
    bool recomputed;          // see reel_module_recompute()
    _Atomic bool settled;     // it has been initialised or loaded
    _Atomic uint64_t failure; // a failed id, if adding to it failed before that
};

// An empty module with a copy of `settings`, and one reference; or NULL with an error.
Module *module_new(const ModuleType *type, const void *settings, size_t bytes);

// An empty module that shares the original's definition, likewise.
Module *module_like(const Module *original);

// Ends the constructor `function`, whose work came to `status`. It takes over the reference, and
// `module` may be NULL after a failure.
reel_module module_publish(Module *module, reel_status status, const char *function);

// The module behind a handle, with a new reference; or NULL with an error, which may be one that
// has stayed with the module.
Module *module_acquire(reel_module handle);

// Ends `function`, whose work came to `status`: releases the module, which may be NULL, says where
// a failure happened, and returns the status.
reel_status module_finish(Module *module, reel_status status, const char *function);

// Gives up the caller's claim on a handle, if there is one, and leaves the latest failure as it is.
void module_discard(reel_module handle);

static inline reel_module module_handle(const Module *module) {
    return (reel_module){module->object.id};
}

static inline const void *module_settings(const Module *module) {
    return module->definition->settings;
}

// A name is not empty, and has no dot or slash.
reel_status check_name(const char *name);

// By a name of `length` characters; NULL if there is none.
Child *find_child(const Module *module, const char *name, size_t length);
Member *find_member(const Module *module, const char *name, size_t length);

// These append under a name that is valid and new, and claim the child or tensor.
reel_status module_append_child(Module *module, const char *name, Module *child);
reel_status module_append_member(Module *module, const char *name, Tensor *tensor,
                                 Initialiser initialiser);

// Appends a tensor on the CPU that has no value yet.
reel_status module_declare(Module *module, const char *name, reel_role role,
                           const reel_shape *shape, Layout layout,
                           const reel_tensor_config *config);

// Takes over the caller's claim on `child`, and appends it if `status`, that of the work so far,
// is REEL_OK. Returns the status after that.
reel_status module_adopt(Module *module, reel_status status, const char *name, reel_module child);

#endif
