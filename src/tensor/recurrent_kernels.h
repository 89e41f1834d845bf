// The kernels that run a recurrent cell along a sequence.
#ifndef TENSOR_RECURRENT_KERNELS_H
#define TENSOR_RECURRENT_KERNELS_H

#include "tensor/backend.h"

typedef enum { CELL_TANH, CELL_RELU, CELL_LSTM, CELL_GRU } CellKind;

// A state has two parts. The memory is an LSTM's cell state. A GRU does not read its own, and only
// leaves there what its gradient needs; an RNN has none.
enum { HIDDEN, MEMORY, STATE_PARTS, MAX_GATES = 4 };

SHARED_INLINE int cell_gates(CellKind kind) {
    return kind == CELL_LSTM ? 4 : kind == CELL_GRU ? 3 : 1;
}

SHARED_INLINE bool cell_has_memory(CellKind kind) {
    return kind == CELL_LSTM || kind == CELL_GRU;
}

typedef struct {
    Buffer weight;    // [gates * units, features or units]
    Buffer bias;      // wide [gates * units]; may be absent
    uint64_t version; // the weight's: see ConvArguments
} GateWeights;

// Everything is dense, with time as its slowest axis. States have a slot more than there are steps,
// and step t lies between slots t and t + 1, whichever way the sequence runs. A step from a
// sample's length on copies its state, and its gates are neither read nor written.
typedef struct {
    reel_dtype dtype;
    CellKind kind;
    bool reverse;
    int64_t steps, batch, features, units;
    Buffer x;                     // [steps, batch, features]
    GateWeights input, recurrent; // for x, and for the hidden state
    Buffer lengths;               // int64 [batch]; may be absent, and may hold anything
    Buffer gates;                 // [steps, batch, gates * units]
    Buffer hidden;                // [steps + 1, batch, units]
    Buffer memory;                // the same, but wide
} Recurrence;

// The step that comes `turn` after the first.
SHARED_INLINE int64_t step_at(const Recurrence *recurrence, int64_t turn) {
    return recurrence->reverse ? recurrence->steps - 1 - turn : turn;
}

// The slot that is written after that many steps.
SHARED_INLINE int64_t slot_at(const Recurrence *recurrence, int64_t turn) {
    return recurrence->reverse ? recurrence->steps - turn : turn;
}

typedef struct {
    Buffer hidden; // given: what reaches each slot from outside
    // Written, in the layout of the gates: the gradients of the input's share of them, and of the
    // hidden state's. They are one buffer except for a GRU.
    Buffer inputs, sums;
    // Wide [batch, units]: the gradient of the state, from one step to the one before it, less what
    // passes through the sums. Only an LSTM has the memory's.
    Buffer carried[STATE_PARTS];
} RecurrenceGradient;

// Any of these may be absent, and is then not wanted.
typedef struct {
    Buffer x;
    GateWeights input, recurrent;
    bool initial_hidden; // leave the whole of it in `carried`, but for what reaches its own slot
} SequenceGradient;

struct RecurrentKernels {
    // Replaces the input's share of a step's gates with their values, and writes the next state.
    // `product` [batch, gates * units] is the hidden state times the transposed weight.
    reel_status (*step)(Context *context, const Recurrence *recurrence, int64_t turn,
                        Buffer product);
    // `product` [batch, units] is the following step's `sums` times the weight, or else absent.
    reel_status (*step_gradient)(Context *context, const Recurrence *recurrence,
                                 const RecurrenceGradient *gradient, int64_t turn, Buffer product);

    // A back end may have these too, which do all the steps and products of a float32 sequence.
    // `gates` is then `gate_floats` long, in a layout of their own, and they use no `inputs` or
    // `sums`.
    int64_t (*gate_floats)(const Recurrence *recurrence);
    reel_status (*sequence)(Context *context, const Recurrence *recurrence);
    reel_status (*sequence_gradient)(Context *context, const Recurrence *recurrence,
                                     const RecurrenceGradient *gradient,
                                     const SequenceGradient *out);
};

#endif
