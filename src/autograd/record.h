// The inside of a tape, for this folder alone.
#ifndef AUTOGRAD_RECORD_H
#define AUTOGRAD_RECORD_H

#include "autograd/buckets.h"
#include "autograd/operation.h"
#include "autograd/profile.h"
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

typedef struct Region Region; // see recompute.h

// A variable is a node's index. A node's operands all come before it.
typedef struct Node {
    const Operation *operation; // NULL for a leaf
    Tensor *leaf;               // a parameter or a watched input
    const char *place;          // the module that ran it, or NULL
    const char *caller;         // the public function that did, or NULL
    Region *region;             // if its values have to be recomputed
    reel_device device;
    bool watched, used_up;
    bool spent;     // an optimiser has applied its gradient...
    bool stale;     // ...and a backward pass has added to that
    bool wanted;    // the current backward pass is to find its gradient...
    bool needed;    // ...or one that it leads to
    Value pending;  // the gradient that has reached it in that pass
    Value arrived;  // the same once it is complete, if it is wanted
    Value gradient; // of a leaf or a watched result, over all passes
    // For averaging.c.
    Value local;         // this rank's part of what is still to be added to `gradient`
    bool awaited;        // the current pass will add to that...
    int64_t last_source; // ...and has done so once it has swept this node
    Saved output, extras[MAX_EXTRAS];
    void *attributes;
    size_t count;
    Edge edges[];
} Node;

// What a Deferred's target held before the step.
typedef struct {
    Array target, before;
    uint64_t version; // the target's, as the tape last left it
    bool due;         // the tape has changed it
} Undo;

// While a reel_step's function runs.
typedef struct {
    Context *context;        // the one that it has used, if any
    struct Capture *capture; // if it is being recorded
} Stepping;

enum { SCALER_FIELDS = sizeof(LossScaler) / sizeof(float) };

// Loss scaling. `values` count until they have been copied to `scaler`, and again for a checkpoint.
typedef struct {
    double values[SCALER_FIELDS];
    Array scaler;
    bool on_device;
    bool used; // in this step
} Scaling;

// See averaging.c.
typedef struct {
    uint64_t owed_to; // the group that has yet to sum the local gradients, or 0
    uint64_t batch;   // the share's, in the latest pass
    bool scaled;      // they are multiplied by the loss scale

    int64_t first_exchange; // 0, or 1 + the count of nodes before the first that exchanges
    bool rules_exchange;    // a backward rule, perhaps a user's, has ever summed over the ranks
    bool interleaved;       // so the current pass may make sums besides those of the buckets

    int64_t passes;     // since gradients were last averaged
    int64_t periods[2]; // what that came to the last two times

    Buckets buckets;
    bool summed;           // they hold the sums of the local gradients as they are
    ProcessGroup *sending; // entered, during a pass that sends them
    size_t complete, sent; // portions, and buckets
    int64_t meetings;      // the group's, at the latest about them
} Averaging;

struct Tape {
    Object object;
    _Atomic uintptr_t thread; // that has entered it
    int entries;
    int release_depth; // release_depth() at the first entry

    reel_tape_config settings;
    struct ThreadPool *threads;
    Context *contexts[DEVICE_COUNT];
    bool allow_unset;
    Scaling scaling;
    Profile *profile;
    Share share;
    Averaging averaging;

    // The step.
    uint64_t failure; // a failed id
    int64_t pauses;
    VECTOR(uint64_t) results; // ids, some of them already released
    VECTOR(Node *) nodes;
    Map leaves; // tensor id to variable
    Scope *scope;
    int operations;     // that are running, one inside another
    const char *caller; // of the outermost
    VECTOR(Deferred) deferred;
    VECTOR(Undo) undos;          // since the last reset or update
    Map undo_places;             // by the target's address
    bool undoes_views;           // so that two may have one storage
    const Node *differentiating; // whose backward rule is running
    bool in_backward, backward_records, backward_scaled, backward_searched;
    Stepping *stepping;
    Region *regions; // the latest
    Region *region;  // that is running...
    bool rerunning;  // ...for the second time

    // Random numbers.
    int64_t step, next_step;
    Map draws;             // how often each stream has been used in this step
    uint64_t draws_digest; // a hash of that

    // "model.3 (Dense)" for each module seen, found by a hash of its path.
    VECTOR(char *) places;
    Map place_numbers;
};

// ---- results.c

// Makes a result of a value, retaining its array. None, with an error, on failure.
reel_tensor tape_publish(Tape *tape, const Value *value);

// The second half of that, which cannot fail: `results` has room. It takes over the reference.
reel_tensor tape_adopt(Tape *tape, Tensor *tensor);

// Closes the results from the given one on.
void tape_drop_results(Tape *tape, size_t first);

// ---- record.c

// The variable that a tensor is on this tape, or NO_VARIABLE. With `create`, a parameter that is
// being trained becomes one. A result recorded on another tape is an error.
reel_status tape_variable(Tape *tape, Tensor *tensor, const char *role, bool create,
                          int64_t *variable);

// The node of a tensor that is not a recorded result, made if need be.
reel_status tape_leaf(Tape *tape, Tensor *tensor, int64_t *variable);

// The same if there is one, or NULL.
Node *tape_find_leaf(const Tape *tape, const Tensor *tensor);

// Appends the node for a call that has run.
reel_status tape_record(Tape *tape, const Operation *operation, const Call *call,
                        int64_t *variable);

Saved saved_from(const Array *array, bool keep);

// Makes a result of a saved value, if it was kept. One that has changed since is an error.
reel_status tape_restore(Tape *tape, const Saved *saved, int64_t variable, const char *role,
                         reel_tensor *handle);

// Notes a call's attributes and shapes and, with `values`, what its backward rule reads.
void node_save(Node *node, const Call *call, bool values);
void node_release_saved(Node *node);

// Frees the nodes, all or all but those of parameters that have a gradient.
void tape_clear_record(Tape *tape, bool keep_gradients);

// ---- deferred.c

// Applies or drops the deferred changes from the given one on.
reel_status tape_finish_deferred(Tape *tape, size_t first, bool apply);

// One takes back the changes that the step has made, and the other lets them stand.
void tape_undo(Tape *tape);
void tape_forget_undos(Tape *tape);

// ---- recompute.c

// While a region is running.
void region_note_state(Region *region, const Call *call);
reel_status region_note_key(Region *region, RandomKey key);

// The second time, in place of drawing a key and of recording.
reel_status region_repeat_key(Region *region, RandomKey *key);
reel_status region_refill(Tape *tape, const Operation *operation, const Call *call,
                          int64_t *variable);

// In a backward pass: gives a region's nodes their values, unless they have them.
reel_status region_fill(Tape *tape, Region *region);

void tape_clear_regions(Tape *tape);

// ---- non_finite.c

// The operands are as the caller gave them, since converting one may be what overflows.
reel_status check_result_is_finite(Tape *tape, const Operation *operation,
                                   const reel_tensor *operands, size_t count, reel_tensor result);
reel_status check_statistics_are_finite(const Call *call);
reel_status check_seed_is_finite(Tape *tape, const Array *seed);

// For an operand's gradient so far, to which the node has just added. An overflow that may be the
// loss scale's doing ends the search of this pass.
reel_status check_gradient_is_finite(Tape *tape, const Node *node, size_t operand,
                                     const Array *gradient);

// ---- scope.c

// The running module's path and type, which last until a reset; NULL outside any module.
reel_status tape_place(Tape *tape, const char **place);

void tape_forget_places(Tape *tape);

// Counts a draw from a stream, and tells how many there were before it in this step.
reel_status tape_count_draw(Tape *tape, uint64_t stream, int64_t *use);

// ---- capture.c: both do nothing unless a step is being recorded

// Notes a tensor that the step uses.
reel_status tape_depend_on(Tape *tape, Tensor *tensor);

reel_status tape_note_draw(Tape *tape, uint64_t stream);

// ---- averaging.c

// Drops the sums, and perhaps the debt of them.
void averaging_forget(Averaging *averaging, bool gradients_too);

// ---- loss_scale.c

// Multiplies a backward pass's first gradient by a weight, and by the scale if it is `scaled`.
reel_status scale_seed(Tape *tape, Array *seed, double weight, bool scaled);

// Divides the gradients that have arrived by it.
reel_status unscale_arrived(Tape *tape);

// Divides a dense sum of the ranks' gradients by it.
reel_status unscale_sum(Tape *tape, Context *context, const Array *sum);

// This step's, with a scale of 1 if it has had no scaled pass. It waits for the device.
reel_status read_scaler(Tape *tape, LossScaler *scaler);

reel_status list_scaling(Tape *tape, StateList *list);

// ---- tape.c

// As tape_enter(), but raising nothing, for a short call that was not given the tape. Another
// thread that enters meanwhile waits.
Tape *tape_try_enter(uint64_t id);

// Ends a public call that entered the tape, which may be NULL: reports a failure, and leaves.
reel_status tape_finish(Tape *tape, const char *function, reel_status status);
reel_tensor tape_finish_tensor(Tape *tape, const char *function, reel_tensor result);

// Raises a fault that a GPU has met.
reel_status tape_check_faults(Tape *tape, bool wait);

// ---- precision.c

// Checks the operands' dtypes, and finds `result`, the operation's own, and `call->dtype`, which is
// wider if the back end cannot compute in that.
reel_status plan_precision(const Operation *operation, Call *call, reel_dtype *result);

// The dtype that an operand must have for an operation in `dtype`.
reel_dtype operand_dtype(const OperandSpec *spec, const Operand *operand, reel_dtype dtype);

static inline const OperandSpec *operand_spec(const Operation *operation, size_t index) {
    return &operation->operands[operation->variadic ? 0 : index];
}

#endif
