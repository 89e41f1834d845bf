// The one way that an operation runs. A descriptor names its operands and gives its forward
// function and backward rule; operation_run() resolves and checks the operands, converts their
// precision, records, and reports failures.
#ifndef AUTOGRAD_OPERATION_H
#define AUTOGRAD_OPERATION_H

#include "autograd/tape.h"

enum { MAX_OPERANDS = 8, MAX_EXTRAS = 2 };

typedef enum {
    OPERAND_UNUSED,
    OPERAND_FLOAT, // floating; this and the next share one dtype, the operation's
    OPERAND_ANY,
    OPERAND_WIDE,  // per-channel values: the operation's dtype, or float32 beside a 16-bit one
    OPERAND_STATE, // floating, never converted, and with no gradient: it may be written
    OPERAND_INT64,
    OPERAND_BOOL,
    OPERAND_INTERNAL // made by the library, and taken as it is
} OperandKind;

typedef struct {
    const char *role; // for messages: "the weight"
    OperandKind kind;
    bool optional;
} OperandSpec;

// What happens to 16-bit operands.
typedef enum {
    PRECISION_FOLLOW, // computes in their dtype; under mixed precision, in the widest of them
    PRECISION_MOVE,   // the same, but only moves elements, which every back end can
    PRECISION_LOW,    // mixed precision lowers float32 operands
    PRECISION_FULL    // mixed precision raises 16-bit operands
} PrecisionRule;

typedef struct {
    reel_tensor handle; // none if absent
    Array array;        // the call's own reference
    bool needs_gradient;
    bool keep;   // set by forward: the backward rule reads `array`
    bool unread; // set by forward: it may be updated, and the output does not depend on it
    uint64_t state_version;  // if it is a parameter or a buffer
    uint64_t weight_version; // for Backend's w_version
    int64_t variable;
} Operand;

typedef struct {
    Tape *tape;
    Context *context; // on the operands' device
    reel_dtype dtype;
    void *attributes; // forward may complete them; the backward rule gets a copy
    Operand *operands;
    size_t count;
    bool recording; // some operand needs a gradient

    // Set by forward, and released for it.
    Array output;
    bool keep_output;
    bool wide_output;         // of 16-bit operands, it is meant to be float32
    Array extras[MAX_EXTRAS]; // kept for the backward rule, as constants
} Call;

typedef struct {
    reel_tensor value; // if it was kept
    reel_shape shape;
    bool needed;
    reel_tensor gradient; // set by the rule where needed, in the operand's shape
} BackwardOperand;

typedef struct {
    reel_tape tape;
    Context *context;
    const void *attributes;
    bool recorded; // the rule must use operations alone
    reel_tensor gradient, output, extras[MAX_EXTRAS];
    BackwardOperand *operands;
    size_t count;
    const struct Node *node;
    Tape *owner;
} Backward;

typedef struct {
    const char *name;
    OperandSpec operands[MAX_OPERANDS];
    bool variadic; // any number of operands, all as the first
    PrecisionRule precision;
    size_t attribute_bytes;
    reel_status (*forward)(Call *call);
    // A failed handle among the gradients fails the pass. NULL if the output has no gradient.
    reel_status (*backward)(Backward *pass);
    // In place of those two: makes the output from other operations.
    reel_tensor (*compose)(reel_tape tape, const Call *call);

    // For the search for a NaN.
    bool fills;               // with a value of the caller's, which may be an infinity
    bool has_statistics;      // its extras are those, and outlast the step
    bool named_by_attributes; // they start with the name that its user knows
} Operation;

// `caller` is the name that failures are reported under: a constant, or NULL.
reel_tensor operation_run(reel_tape tape, const char *caller, const Operation *operation,
                          void *attributes, const reel_tensor *operands, size_t count);

// Around work that is one operation to its user; operation_run() needs neither. The search for a
// NaN examines only the outermost result, since the parts of an operation may mask a NaN of theirs.
void operation_begin(Tape *tape, const char *caller);
reel_status operation_end(Tape *tape, reel_status status, const Operation *operation,
                          const reel_tensor *operands, size_t count, reel_tensor result);

#define OPERANDS(...) (const reel_tensor[]){__VA_ARGS__}, REEL_ARGUMENT_COUNT(__VA_ARGS__)
#define RUN(tape, operation, attributes, ...)                                                      \
    operation_run(tape, __func__, operation, attributes, OPERANDS(__VA_ARGS__))

// ---- For forward functions

// Makes an operand's array dense in a layout, by a copy if need be.
reel_status call_densify(Call *call, size_t index, Layout layout);

// Allocates the output in the operation's dtype.
reel_status call_output(Call *call, const reel_shape *shape, Layout layout);

// Makes the output a view: a borrowed copy of an operand's array with other strides.
reel_status call_view(Call *call, const Array *view);

// Whether mixed precision is in force.
bool call_is_mixed(const Call *call);

// For an operation whose output is not on its operands' device.
reel_status call_use_device(Call *call, reel_device device);

// For an operation that exchanges with other ranks, as its backward rule then may.
void call_exchanges(const Call *call);

enum { DEFERRED_SOURCES = 2, DEFERRED_TARGETS = 3 };

// A change to a model, put off until the outermost scope succeeds. It must need no memory. The tape
// retains the arrays, marks the targets as changed, and restores them if the step then fails.
typedef struct Deferred {
    reel_status (*apply)(Context *context, const struct Deferred *deferred);
    Array sources[DEFERRED_SOURCES];
    Array targets[DEFERRED_TARGETS]; // dense; any that are absent come last, and the first is not
    double numbers[2];
} Deferred;

// Only inside a scope.
reel_status tape_defer(Tape *tape, const Deferred *deferred);

// ---- For backward rules

// The array behind one of the pass's handles, for a fused kernel; NULL for none.
const Array *backward_array(reel_tensor handle);

// Makes a handle of what a fused kernel wrote, or a failed one if `status` is a failure. It takes
// over the array's reference.
reel_tensor backward_result(Backward *pass, reel_status status, Array *array);

// Whether the pass's gradient is the rule's to overwrite.
bool backward_may_overwrite(const Backward *pass);

// Takes what an operand's gradient has gathered so far, or none, for a kernel that can add it on
// the way. The rule's gradient for the operand must then include it.
reel_status backward_take_earlier(Backward *pass, size_t operand, reel_tensor *earlier);

// ---- The operations that the tape itself needs

reel_tensor run_identity(reel_tape tape, const char *caller, reel_tensor x);
reel_tensor run_cast(reel_tape tape, const char *caller, reel_tensor x, reel_dtype dtype);
reel_tensor run_accumulate(reel_tape tape, reel_tensor a, reel_tensor b); // of one shape

// The rule of an operation whose output is its one operand, converted at most.
reel_status pass_gradient_on(Backward *pass);

#endif
