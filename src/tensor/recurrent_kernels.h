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

// Everything is dense, with time as its slowest axis. States have a slot more than there are steps,
// and step t lies between slots t and t + 1, whichever way the sequence runs. A step from a
// sample's length on copies its state, and its gates are neither read nor written.
typedef struct {
    reel_dtype dtype;
    CellKind kind;
    bool reverse;
    int64_t steps, batch, units;
    Buffer weight;           // [gates * units, units]
    uint64_t weight_version; // see ConvArguments
    Buffer bias;             // wide [gates * units]; may be absent
    Buffer lengths;          // int64 [batch]; may be absent
    Buffer gates;            // [steps, batch, gates * units]
    Buffer hidden;           // [steps + 1, batch, units]
    Buffer memory;           // the same, but wide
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
    // Wide [batch, units]: given for the final state, and left for the initial one, without what
    // passes through `weight` in the first step. Only an LSTM has the memory's.
    Buffer carried[STATE_PARTS];
} RecurrenceGradient;

struct RecurrentKernels {
    // Is given the initial state in its slot, and the input's share of the gates, which it replaces
    // with their values. A length outside 0 to `steps` is REEL_ERROR_ARGUMENT on the CPU and a
    // fault on a GPU.
    reel_status (*forward)(Context *context, const Recurrence *recurrence);
    reel_status (*backward)(Context *context, const Recurrence *recurrence,
                            const RecurrenceGradient *gradient);
};

#endif
