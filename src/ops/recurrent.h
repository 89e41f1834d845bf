// The operation "recurrent", which is one layer in one direction over a whole sequence.
#ifndef OPS_RECURRENT_H
#define OPS_RECURRENT_H

#include "autograd/operation.h"
#include "tensor/recurrent_kernels.h"

#include <reel/recurrent.h>

// Its operands. x is [time, batch, features], and the others are as in <reel/recurrent.h>.
enum {
    RECURRENT_X,
    RECURRENT_WEIGHT_IH,
    RECURRENT_WEIGHT_HH,
    RECURRENT_BIAS_IH,
    RECURRENT_BIAS_HH,
    RECURRENT_HIDDEN,
    RECURRENT_CELL,
    RECURRENT_LENGTHS,
    RECURRENT_OPERAND_COUNT
};

// Its attributes. The output is [slots, batch, hidden]: the hidden state after each step in the
// order of x, with the initial one before them, or after them if `reverse`; and then an LSTM's
// final cell state. A step beyond a sample's length holds the state that it was given.
typedef struct {
    CellKind kind;
    bool reverse;
} RecurrentAttributes;

// Checks the options that operations and layers share, for CELL_TANH, CELL_LSTM or CELL_GRU.
reel_status recurrent_attributes(CellKind kind, const reel_recurrent_config *config,
                                 RecurrentAttributes *attributes);

// Fails if the config has an option that only a layer over sequences can use.
reel_status check_single_layer(const reel_recurrent_config *config);

// ---- Between this family's files

// The kernels' arguments. The operands have been checked and made dense; `gates` and `memory` are
// the extras.
Recurrence recurrence_of(const RecurrentAttributes *attributes, const Array *const *operands,
                         const Array *output, const Array *gates, const Array *memory);

// Whether the back end's kernels for a whole sequence take it.
bool runs_whole(const Context *context, const Recurrence *recurrence);

// out = a[slot] * b, for dense a [slots, rows, k], out [rows, n] and b [k, n], or else [n, k] if it
// is `transposed`.
reel_status multiply_slot(Context *context, const Array *out, const Array *a, int64_t slot,
                          const GateWeights *b, bool transposed);

// The extras that the forward function leaves.
enum { SAVED_GATES, SAVED_MEMORY };

// A borrowed view of one slot of an array [slots, batch, hidden].
Array state_slot(const Array *states, int64_t slot);

reel_status recurrent_backward(Backward *pass);

#endif
