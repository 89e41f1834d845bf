// What the kernels for one recurrent step share with those for a whole sequence.
#ifndef CPU_KERNELS_RECURRENT_H
#define CPU_KERNELS_RECURRENT_H

#include "cpu/kernels/products/panel.h"
#include "tensor/recurrent_kernels.h"

// A tile's first element, and how far apart its rows and its gates are.
typedef struct {
    int64_t first, row, gate;
} GatePlaces;

// Some samples and at most PANEL hidden units, in one step.
typedef struct {
    const Recurrence *recurrence;
    const RecurrenceGradient *gradient; // NULL in the forward pass
    int64_t turn;
    const void *product; // as the step kernels take it
    Share rows, units;
    GatePlaces gates, sums; // in the gates and their gradients, and in the product
} CellTile;

void VARIANT(finish_cells)(const CellTile *tile);

#define RECURRENT_KERNEL(entry) __typeof__(*((struct RecurrentKernels *)0)->entry)
RECURRENT_KERNEL(gate_floats) VARIANT(gate_floats);
RECURRENT_KERNEL(sequence) VARIANT(sequence);
RECURRENT_KERNEL(sequence_gradient) VARIANT(sequence_gradient);

#endif
