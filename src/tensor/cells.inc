// One step of each recurrent cell, defined once for both back ends and for the tape. Kernels take
// `Real` to be a number, and the tape a tensor [batch, units].
//
// Whoever includes this supplies CELL_FUNCTION(name, parameters...), ADD, SUB, MUL, ONE_MINUS,
// ZERO_LIKE, SIGMOID, TANH, RELU, and IF_POSITIVE as in tensor/functions.h.

#define THROUGH_SIGMOID(g, y) MUL(g, MUL(y, ONE_MINUS(y)))
#define THROUGH_TANH(g, y) MUL(g, ONE_MINUS(MUL(y, y)))

// `gate` comes with the input's share of each gate, and leaves with its value. `sum` is the hidden
// state's share.
CELL_FUNCTION(cell_forward, CellKind kind, Real *gate, const Real *sum, const Real *before,
              Real *after) {
    if (kind == CELL_LSTM) {
        gate[0] = SIGMOID(ADD(gate[0], sum[0]));
        gate[1] = SIGMOID(ADD(gate[1], sum[1]));
        gate[2] = TANH(ADD(gate[2], sum[2]));
        gate[3] = SIGMOID(ADD(gate[3], sum[3]));
        const Real kept = MUL(gate[1], before[MEMORY]);
        after[MEMORY] = ADD(kept, MUL(gate[0], gate[2]));
        after[HIDDEN] = MUL(gate[3], TANH(after[MEMORY]));
    } else if (kind == CELL_GRU) {
        gate[0] = SIGMOID(ADD(gate[0], sum[0]));
        gate[1] = SIGMOID(ADD(gate[1], sum[1]));
        gate[2] = TANH(ADD(gate[2], MUL(gate[0], sum[2])));
        after[MEMORY] = sum[2];
        after[HIDDEN] = ADD(gate[2], MUL(gate[1], SUB(before[HIDDEN], gate[2])));
    } else {
        const Real total = ADD(gate[0], sum[0]);
        after[HIDDEN] = gate[0] = kind == CELL_RELU ? RELU(total) : TANH(total);
    }
}

// `d_state` comes as the gradient of the state after the step, and leaves as that of the state
// before it, less what passes through the sums. `memory` is the one after the step.
CELL_FUNCTION(cell_backward, CellKind kind, const Real *gate, const Real *before, Real memory,
              Real *d_state, Real *d_input, Real *d_sum) {
    const Real d_hidden = d_state[HIDDEN];
    if (kind == CELL_LSTM) {
        const Real shown = TANH(memory), d_shown = MUL(d_hidden, gate[3]);
        const Real d_memory = ADD(d_state[MEMORY], THROUGH_TANH(d_shown, shown));
        d_sum[0] = d_input[0] = THROUGH_SIGMOID(MUL(d_memory, gate[2]), gate[0]);
        d_sum[1] = d_input[1] = THROUGH_SIGMOID(MUL(d_memory, before[MEMORY]), gate[1]);
        d_sum[2] = d_input[2] = THROUGH_TANH(MUL(d_memory, gate[0]), gate[2]);
        d_sum[3] = d_input[3] = THROUGH_SIGMOID(MUL(d_hidden, shown), gate[3]);
        d_state[MEMORY] = MUL(d_memory, gate[1]);
        d_state[HIDDEN] = ZERO_LIKE(d_hidden);
    } else if (kind == CELL_GRU) {
        const Real change = SUB(before[HIDDEN], gate[2]);
        d_input[2] = THROUGH_TANH(MUL(d_hidden, ONE_MINUS(gate[1])), gate[2]);
        d_sum[2] = MUL(d_input[2], gate[0]);
        d_sum[1] = d_input[1] = THROUGH_SIGMOID(MUL(d_hidden, change), gate[1]);
        d_sum[0] = d_input[0] = THROUGH_SIGMOID(MUL(d_input[2], memory), gate[0]);
        d_state[HIDDEN] = MUL(d_hidden, gate[1]);
    } else {
        d_state[HIDDEN] = ZERO_LIKE(d_hidden);
        d_sum[0] = d_input[0] = kind == CELL_RELU ? IF_POSITIVE(gate[0], d_hidden, d_state[HIDDEN])
                                                  : THROUGH_TANH(d_hidden, gate[0]);
    }
}
