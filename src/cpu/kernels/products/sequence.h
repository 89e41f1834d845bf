// A float32 recurrent sequence, with all its products.
//
// The gates and their gradients are kept as panels: one for each gate of each PANEL hidden units,
// with a row for every sample of every step. Each product then reads or writes them in long runs,
// and none has to pack or transpose them.
#ifndef CPU_KERNELS_PRODUCTS_SEQUENCE_H
#define CPU_KERNELS_PRODUCTS_SEQUENCE_H

#include "cpu/kernels/recurrent.h"
#include "cpu/prepared.h"

enum { BLOCK_ROWS = 96 };

// `groups` matrices [depth, columns] that follow each other along the columns.
typedef struct {
    const float *first;
    MatrixStrides strides;
    int64_t depth, columns, groups;
    uint64_t version; // not zero for a weight
} Unpacked;

// Their panels, each as deep as the whole, with those of the same columns in all groups together.
reel_status VARIANT(pack_groups)(Context *context, const Unpacked *from, Prepared *packed);

typedef struct {
    const Recurrence *recurrence;
    const RecurrenceGradient *gradient; // NULL in the forward pass
    int64_t gates, unit_panels, rows;   // the last is steps * batch
    int64_t panel_stride;               // from one panel of the gates to the next
    // Where the terms of a product's left operand are. Forward that is 0, 1, 2 and so on; backward,
    // the gates' columns in the order of the weights' rows.
    int64_t *terms;
    Block *block;
    int64_t x_rows[BLOCK_ROWS], hidden_rows[BLOCK_ROWS], panel_rows[DEPTH];
} Sequence;

// Free its block afterwards.
reel_status VARIANT(sequence_open)(Context *context, const Recurrence *recurrence,
                                   const RecurrenceGradient *gradient, Sequence *sequence);

// Runs the steps, in the order of the pass, and with `to_start` the product that follows the last.
reel_status VARIANT(sequence_steps)(Context *context, const Sequence *sequence, bool to_start);

// A block of a product with a row for each sample of each step.
typedef struct {
    Share rows, panels;
} RowBlock;

static inline int64_t blocks_down(const Sequence *sequence) {
    return even_chunks(divide_up(sequence->rows, BLOCK_ROWS));
}

static inline int64_t blocks_across(const Sequence *sequence, int64_t panels) {
    return clamp64(WANTED_CHUNKS / 2 / blocks_down(sequence), 1, divide_up(panels, 2));
}

static inline RowBlock block_at(const Sequence *sequence, int64_t panels, int64_t chunk) {
    const int64_t across = blocks_across(sequence, panels);
    return (RowBlock){share_of(sequence->rows, blocks_down(sequence), chunk / across),
                      share_of(panels, across, chunk % across)};
}

// A product with less work than this is quicker without the other threads.
static inline void run_product(Context *context, const Sequence *sequence, int64_t features,
                               int64_t chunks, ChunkFunction function, const void *job) {
    const double work = (double)sequence->rows *
                        (double)(sequence->gates * sequence->recurrence->units) * (double)features;
    thread_pool_run(work > 1 << 18 ? context->threads : NULL, chunks, function, job);
}

#endif
