#include "tensor/cells.inc"

static const Real TYPED(zeros)[PANEL];

ALWAYS_INLINE void TYPED(forward_row)(CellKind kind, const CellTile *tile, Row row,
                                      const Real *sums) {
    const Recurrence *r = tile->recurrence;
    const int64_t count = tile->units.count, apart = tile->gates.gate;
    Real *gates = (Real *)host(r->gates) + row.gates;
    Real *hidden = host(r->hidden), *memory = host(r->memory);
    if (row.skipped) {
        const size_t bytes = (size_t)count * sizeof(Real);
        memcpy(hidden + row.after, hidden + row.before, bytes);
        if (kind == CELL_LSTM) memcpy(memory + row.after, memory + row.before, bytes);
        return;
    }
    const Real *bias = host(r->recurrent.bias);
    const int64_t bias_stride = bias ? r->units : 0, sums_apart = tile->sums.gate;
    bias = bias ? bias + tile->units.first : TYPED(zeros);
    INDEPENDENT for (int64_t j = 0; j < count; j++) {
        const Real before[] = {hidden[row.before + j],
                               kind == CELL_LSTM ? memory[row.before + j] : 0};
        Real gate[MAX_GATES], sum[MAX_GATES], after[STATE_PARTS];
        UNROLLED for (int g = 0; g < cell_gates(kind); g++) {
            gate[g] = gates[g * apart + j];
            sum[g] = sums[g * sums_apart + j] + bias[g * bias_stride + j];
        }
        TYPED(cell_forward)(kind, gate, sum, before, after);
        UNROLLED for (int g = 0; g < cell_gates(kind); g++) gates[g * apart + j] = gate[g];
        hidden[row.after + j] = after[HIDDEN];
        if (cell_has_memory(kind)) memory[row.after + j] = after[MEMORY];
    }
}

ALWAYS_INLINE void TYPED(backward_row)(CellKind kind, const CellTile *tile, Row row,
                                       const Real *sums) {
    const Recurrence *r = tile->recurrence;
    const RecurrenceGradient *d = tile->gradient;
    const int64_t count = tile->units.count, apart = tile->gates.gate;
    const Real *gates = (const Real *)host(r->gates) + row.gates;
    const Real *hidden = host(r->hidden), *memory = host(r->memory);
    const Real *outside = (const Real *)host(d->hidden) + row.after;
    Real *d_inputs = (Real *)host(d->inputs) + row.gates;
    Real *d_sums = (Real *)host(d->sums) + row.gates;
    Real *d_hidden = (Real *)host(d->carried[HIDDEN]) + row.own;
    Real *d_memory = host(d->carried[MEMORY]);
    if (row.skipped) {
        for (int64_t j = 0; j < count; j++) d_hidden[j] += outside[j] + sums[j];
        for (int g = 0; g < cell_gates(kind); g++) {
            memset(d_inputs + g * apart, 0, (size_t)count * sizeof(Real));
            memset(d_sums + g * apart, 0, (size_t)count * sizeof(Real));
        }
        return;
    }
    INDEPENDENT for (int64_t j = 0; j < count; j++) {
        const Real before[] = {hidden[row.before + j],
                               kind == CELL_LSTM ? memory[row.before + j] : 0};
        Real d_state[] = {d_hidden[j] + (outside[j] + sums[j]),
                          kind == CELL_LSTM ? d_memory[row.own + j] : 0};
        Real gate[MAX_GATES], d_input[MAX_GATES], d_sum[MAX_GATES];
        UNROLLED for (int g = 0; g < cell_gates(kind); g++) gate[g] = gates[g * apart + j];
        TYPED(cell_backward)
        (kind, gate, before, cell_has_memory(kind) ? memory[row.after + j] : 0, d_state, d_input,
         d_sum);
        UNROLLED for (int g = 0; g < cell_gates(kind); g++) {
            d_inputs[g * apart + j] = d_input[g];
            if (kind == CELL_GRU) d_sums[g * apart + j] = d_sum[g];
        }
        d_hidden[j] = d_state[HIDDEN];
        if (kind == CELL_LSTM) d_memory[row.own + j] = d_state[MEMORY];
    }
}

ALWAYS_INLINE void TYPED(finish_rows)(CellKind kind, const CellTile *tile) {
    const Real *sums =
        tile->product ? (const Real *)tile->product + tile->sums.first : TYPED(zeros);
    const int64_t row = tile->product ? tile->sums.row : 0;
    for (int64_t i = 0; !tile->gradient && i < tile->rows.count; i++)
        TYPED(forward_row)(kind, tile, row_of(tile, i), sums + i * row);
    for (int64_t i = 0; tile->gradient && i < tile->rows.count; i++)
        TYPED(backward_row)(kind, tile, row_of(tile, i), sums + i * row);
}

// The kind must be a constant in the loops for them to vectorise.
static void TYPED(finish_tile)(const CellTile *tile) {
    switch (tile->recurrence->kind) {
    case CELL_TANH: TYPED(finish_rows)(CELL_TANH, tile); break;
    case CELL_RELU: TYPED(finish_rows)(CELL_RELU, tile); break;
    case CELL_LSTM: TYPED(finish_rows)(CELL_LSTM, tile); break;
    case CELL_GRU: TYPED(finish_rows)(CELL_GRU, tile); break;
    }
}
