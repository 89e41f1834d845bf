// The inside of a tape, for this folder alone.
#ifndef AUTOGRAD_RECORD_H
#define AUTOGRAD_RECORD_H

#include "autograd/operation.h"
#include "core/map.h"
#include "core/memory.h"

// An array and its place in the record. Nodes hold these and not tensors, so nothing that the
// caller frees or moves reaches them.
typedef struct {
    Array array;
    int64_t variable;
} Value;

typedef struct {
    Array array;
    uint64_t version;
} Saved;

typedef struct {
    Saved saved; // without storage unless it was kept; its shape and dtype stand either way
    int64_t variable;
} Edge;

// A variable is a node's index. A node's operands all come before it.
typedef struct Node {
    const Operation *operation; // NULL for a leaf
    Tensor *leaf;               // a parameter or a watched input
    const char *place;          // the module that ran it, or NULL
    reel_device device;
    bool watched, used_up;
    bool needed;    // in the current backward pass
    Value pending;  // the gradient that has reached it in that pass
    Value gradient; // of a leaf or a watched result, over all passes
    Saved output, extras[MAX_EXTRAS];
    void *attributes;
    size_t count;
    Edge edges[];
} Node;

struct Tape {
    Object object;
    _Atomic uintptr_t thread; // that has entered it
    int entries;

    reel_tape_config settings;
    struct ThreadPool *threads;
    Context *contexts[DEVICE_COUNT];
    bool allow_unset;

    // The step.
    uint64_t failure; // a failed id
    int64_t pauses;
    VECTOR(uint64_t) results; // ids, some of them already released
    VECTOR(Node *) nodes;
    Map leaves; // tensor id to variable
    Scope *scope;
    VECTOR(Deferred) deferred;
    const Node *differentiating; // whose backward rule is running
    bool in_backward, backward_records;

    // Random numbers.
    int64_t step, next_step;
    Map draws; // how often each stream has been used in this step

    // "model.3 (Dense)" for each module seen, found by a hash of its path.
    VECTOR(char *) places;
    Map place_numbers;
};

// ---- results.c

// Makes a result of a value, retaining its array. None, with an error, on failure.
reel_tensor tape_publish(Tape *tape, const Value *value);

// Closes the results from the given one on.
void tape_drop_results(Tape *tape, size_t first);

// ---- record.c

// The variable that a tensor is on this tape, or NO_VARIABLE. With `create`, a parameter that is
// being trained becomes one. A result recorded on another tape is an error.
reel_status tape_variable(Tape *tape, Tensor *tensor, const char *role, bool create,
                          int64_t *variable);

// The node of a tensor that is not a recorded result, made if need be.
reel_status tape_leaf(Tape *tape, Tensor *tensor, int64_t *variable);

// Appends the node for a call that has run.
reel_status tape_record(Tape *tape, const Operation *operation, const Call *call,
                        int64_t *variable);

void node_release_saved(Node *node);

// Frees the nodes, all or all but those of parameters that have a gradient.
void tape_clear_record(Tape *tape, bool keep_gradients);

// ---- scope.c

// The running module's path and type, which last until a reset; NULL outside any module.
reel_status tape_place(Tape *tape, const char **place);

void tape_forget_places(Tape *tape);

// ---- tape.c

// As tape_enter(), but raising nothing.
Tape *tape_try_enter(uint64_t id);

// Ends a public call that entered the tape, which may be NULL: reports a failure, and leaves.
reel_status tape_finish(Tape *tape, const char *function, reel_status status);
reel_tensor tape_finish_tensor(Tape *tape, const char *function, reel_tensor result);

// Raises a fault that a GPU has met.
reel_status tape_check_faults(Tape *tape, bool wait);

// ---- precision.c

// Checks the operands' dtypes and sets `call->dtype`, the one to compute in. An output of that
// dtype is to be converted to `result` afterwards.
reel_status plan_precision(const Operation *operation, Call *call, reel_dtype *result);

// The dtype that an operand must be converted to first.
reel_dtype operand_dtype(const OperandSpec *spec, const Call *call, const Operand *operand);

static inline const OperandSpec *operand_spec(const Operation *operation, size_t index) {
    return &operation->operands[operation->variadic ? 0 : index];
}

#endif
