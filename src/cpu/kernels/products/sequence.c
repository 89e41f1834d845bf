// The forward pass of a sequence, and the steps of both passes.
#include "cpu/kernels/products/sequence.h"

enum {
    GATE_SUMS = BLOCK_ROWS * PANEL,
    PACKED_ROWS = 32, // at a time, of a matrix whose rows are contiguous
    // A weight that fits a core's own cache is worth reading for a few samples, and a larger one
    // for many.
    SMALL_WEIGHT_FLOATS = 96 << 10,
    FEW_ROWS = 4,
    MANY_ROWS = 12
};

// An odd multiple of eight rows, so that the same rows of successive panels share no cache sets.
static int64_t panel_stride(const Recurrence *r) {
    return (divide_up(r->steps * r->batch, 8) | 1) * 8 * PANEL;
}

int64_t VARIANT(gate_floats)(const Recurrence *r) {
    return divide_up(r->units, PANEL) * cell_gates(r->kind) * panel_stride(r);
}

reel_status VARIANT(sequence_open)(Context *context, const Recurrence *r,
                                   const RecurrenceGradient *gradient, Sequence *sequence) {
    const int64_t gates = cell_gates(r->kind), stride = panel_stride(r);
    const int64_t terms = gradient ? gates * r->units : max64(r->features, r->units);
    *sequence =
        (Sequence){r, gradient, gates, divide_up(r->units, PANEL), r->steps * r->batch, stride};
    Buffer table;
    TRY(scratch_allocate(context, (size_t)terms * sizeof(int64_t), &sequence->block, &table));
    int64_t *term = sequence->terms = host(table);
    if (!gradient) fill_offsets(term, terms, 1);
    for (int64_t gate = 0; gradient && gate < gates; gate++) {
        for (int64_t unit = 0; unit < r->units; unit++)
            *term++ = (unit / PANEL * gates + gate) * stride + unit % PANEL;
    }
    fill_offsets(sequence->x_rows, BLOCK_ROWS, r->features);
    fill_offsets(sequence->hidden_rows, BLOCK_ROWS, r->units);
    fill_offsets(sequence->panel_rows, DEPTH, PANEL);
    return REEL_OK;
}

// ---- Packing

typedef struct {
    const Unpacked *from;
    float *to;
    int64_t panels;
} Packing;

// A chunk reads contiguous memory: some rows of every panel, or all of one.
static void pack_chunk(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Packing *job = argument;
    const Unpacked *from = job->from;
    const bool by_rows = from->strides.column == 1;
    const int64_t first = by_rows ? chunk * PACKED_ROWS : 0;
    const int64_t rows = by_rows ? min64(PACKED_ROWS, from->depth - first) : from->depth;
    for (int64_t panel = by_rows ? 0 : chunk; panel < (by_rows ? job->panels : chunk + 1);
         panel++) {
        const int64_t column = panel / from->groups * PANEL;
        const int64_t place = panel % from->groups * from->columns + column;
        VARIANT(pack_panel)
        (job->to + (panel * from->depth + first) * PANEL,
         from->first + first * from->strides.row + place * from->strides.column, from->strides,
         rows, min64(PANEL, from->columns - column));
    }
}

reel_status VARIANT(pack_groups)(Context *context, const Unpacked *from, Prepared *packed) {
    static const char maker;
    const WeightForm form = {{(uintptr_t)from->first},
                             from->version,
                             &maker,
                             {from->depth, from->columns, from->groups, from->strides.row}};
    const int64_t panels = divide_up(from->columns, PANEL) * from->groups;
    const int64_t floats = panels * from->depth * PANEL;
    TRY(prepared_get(context, &form, floats * (int64_t)sizeof(float), packed));
    if (!packed->filled)
        run_if_worthwhile(context, floats,
                          from->strides.column == 1 ? divide_up(from->depth, PACKED_ROWS) : panels,
                          pack_chunk, &(Packing){from, packed->data, panels});
    return REEL_OK;
}

// The weight's transpose, a group for each gate.
static Unpacked gate_columns(const Sequence *sequence, const GateWeights *weights, int64_t depth) {
    return (Unpacked){host(weights->weight),       {0, 1, depth},   depth,
                      sequence->recurrence->units, sequence->gates, weights->version};
}

// ---- The steps. A tile makes its share of the product, and uses it while it is in the cache.

typedef struct {
    const Sequence *sequence;
    const float *weight; // packed
    int64_t turns, down;
    int64_t turn; // if a chunk is one tile
} Steps;

// A state's rows are too short and far apart for the processor to foresee.
static void fetch_state(Buffer states, const CellTile *tile, int64_t turn) {
    const Recurrence *r = tile->recurrence;
    const int64_t first =
        (slot_at(r, turn) * r->batch + tile->rows.first) * r->units + tile->units.first;
    for (int64_t i = 0; states.address && i < tile->rows.count; i++) {
        for (int64_t j = 0; j < PANEL; j += LINE)
            fetch(states.address + (size_t)(first + i * r->units + j) * sizeof(float));
    }
}

// Fetches a share of what finishing the tile will need: a state now, and a gate and its gradient
// during that gate's product.
static Lookahead fetch_for_gate(const CellTile *tile, int64_t gate) {
    const Recurrence *r = tile->recurrence;
    const RecurrenceGradient *d = tile->gradient;
    if (tile->turn < 0) return (Lookahead){0};
    if (gate == 0) fetch_state(d ? d->hidden : r->hidden, tile, tile->turn + 1);
    if (gate == 1 && !d) fetch_state(r->memory, tile, tile->turn + 1);
    if (gate == 1 && d) fetch_state(r->kind == CELL_GRU ? r->hidden : r->memory, tile, tile->turn);
    const Share range = {tile->gates.first + gate * tile->gates.gate, tile->rows.count * PANEL};
    const int64_t tiles = divide_up(tile->rows.count, TALL) * divide_up(r->units, DEPTH);
    Lookahead lookahead = {{stream_of(host(r->gates), range, tiles)}};
    if (d) lookahead.streams[1] = stream_of(host(d->inputs), range, tiles);
    return lookahead;
}

// Forward, each gate has a product of its own. Backward, each gives a part of the one sum.
static void multiply_tile(const Steps *job, const CellTile *tile, float *sums) {
    const Sequence *sequence = job->sequence;
    const Recurrence *r = sequence->recurrence;
    const RecurrenceGradient *d = sequence->gradient;
    const int64_t time = d ? step_at(r, tile->turn + 1) : slot_at(r, tile->turn);
    const int64_t row = time * r->batch + tile->rows.first;
    PanelProduct product = {.m = tile->rows.count,
                            .n = tile->units.count,
                            .k = r->units,
                            .a = d ? (float *)host(d->sums) + row * PANEL
                                   : (float *)host(r->hidden) + row * r->units,
                            .a_rows = d ? sequence->panel_rows : sequence->hidden_rows,
                            .next_b = job->weight + tile->units.first * sequence->gates * r->units};
    for (int64_t gate = 0; gate < sequence->gates; gate++) {
        Lookahead lookahead = fetch_for_gate(tile, gate);
        product.a_steps = sequence->terms + (d ? gate * r->units : 0);
        product.b = product.next_b;
        product.next_b += r->units * PANEL;
        product.c = sums + (d ? 0 : gate * GATE_SUMS);
        product.accumulate = d && gate;
        product.lookahead = &lookahead;
        VARIANT(multiply_panel)(&product);
    }
}

// For the turn before the first, which has only a product.
static void add_to_carried(const CellTile *tile, const float *sums) {
    const int64_t units = tile->recurrence->units;
    float *carried = (float *)host(tile->gradient->carried[HIDDEN]) + tile->rows.first * units +
                     tile->units.first;
    for (int64_t i = 0; i < tile->rows.count; i++) {
        for (int64_t j = 0; j < tile->units.count; j++)
            carried[i * units + j] += sums[i * PANEL + j];
    }
}

static void run_tile(const Steps *job, int64_t turn, int64_t down, int64_t panel, float *sums) {
    const Sequence *sequence = job->sequence;
    const Recurrence *r = sequence->recurrence;
    const bool has_product = !sequence->gradient || turn > 0;
    CellTile tile = {r,
                     sequence->gradient,
                     sequence->gradient ? r->steps - 1 - turn : turn,
                     has_product ? sums : NULL,
                     share_of(r->batch, job->down, down),
                     {panel * PANEL, min64(PANEL, r->units - panel * PANEL)},
                     .sums = {0, PANEL, GATE_SUMS}};
    const int64_t row = step_at(r, tile.turn) * r->batch + tile.rows.first;
    tile.gates = (GatePlaces){panel * sequence->gates * sequence->panel_stride + row * PANEL, PANEL,
                              sequence->panel_stride};
    if (has_product) multiply_tile(job, &tile, sums);
    if (turn < r->steps)
        VARIANT(finish_cells)(&tile);
    else
        add_to_carried(&tile, sums);
}

static void run_samples(const void *argument, int64_t chunk, void *scratch) {
    const Steps *job = argument;
    for (int64_t turn = 0; turn < job->turns; turn++) {
        for (int64_t panel = 0; panel < job->sequence->unit_panels; panel++)
            run_tile(job, turn, chunk, panel, scratch);
    }
}

static void run_one_tile(const void *argument, int64_t chunk, void *scratch) {
    const Steps *job = argument;
    run_tile(job, job->turn, chunk % job->down, chunk / job->down, scratch);
}

// Samples do not depend on each other, so where each thread has enough of them, it runs the whole
// sequence and meets no other. Failing that, each keeps to the same units, and so to a part of the
// weight, and they meet after every step. No sum is split either way, and a packed result's bits do
// not depend on the other rows in its tile, so this choice may go by the number of threads.
static reel_status share_steps(Context *context, Steps *job) {
    const Sequence *sequence = job->sequence;
    const Recurrence *r = sequence->recurrence;
    const int64_t threads = thread_pool_size(context->threads);
    const int64_t bytes = MAX_GATES * GATE_SUMS * sizeof(float);
    job->down = divide_up(r->batch, BLOCK_ROWS);
    if (threads == 1 || r->batch >= threads * MANY_ROWS ||
        sequence->gates * r->units * r->units <= SMALL_WEIGHT_FLOATS) {
        job->down = max64(job->down, min64(round_up(job->down, threads), r->batch / FEW_ROWS));
        return run_with_scratch(context, job->down, bytes, run_samples, job);
    }
    for (job->turn = 0; job->turn < job->turns; job->turn++)
        TRY(run_with_scratch(context, job->down * sequence->unit_panels, bytes, run_one_tile, job));
    return REEL_OK;
}

reel_status VARIANT(sequence_steps)(Context *context, const Sequence *sequence, bool to_start) {
    const Recurrence *r = sequence->recurrence;
    Steps job = {sequence, NULL, r->steps + to_start};
    const Unpacked whole = {
        host(r->recurrent.weight), {0, r->units, 1}, sequence->gates * r->units, r->units, 1};
    const Unpacked weight =
        sequence->gradient ? whole : gate_columns(sequence, &r->recurrent, r->units);
    Prepared packed = {0};
    if (!sequence->gradient || job.turns > 1) TRY(VARIANT(pack_groups)(context, &weight, &packed));
    job.weight = packed.data;
    const reel_status status = share_steps(context, &job);
    block_free(packed.block);
    return status;
}

// ---- The input's share of the gates

typedef struct {
    const Sequence *sequence;
    const float *weight; // packed
} Projection;

static void project_block(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Projection *job = argument;
    const Sequence *sequence = job->sequence;
    const Recurrence *r = sequence->recurrence;
    const RowBlock block = block_at(sequence, sequence->unit_panels * sequence->gates, chunk);
    const float *bias = host(r->input.bias);
    for (int64_t panel = block.panels.first; panel < block.panels.first + block.panels.count;
         panel++) {
        const int64_t unit = panel / sequence->gates * PANEL;
        const Finish finish = {.bias =
                                   bias ? bias + panel % sequence->gates * r->units + unit : NULL};
        const float *b = job->weight + panel * r->features * PANEL;
        VARIANT(multiply_panel)
        (&(PanelProduct){.m = block.rows.count,
                         .n = min64(PANEL, r->units - unit),
                         .k = r->features,
                         .a = (float *)host(r->x) + block.rows.first * r->features,
                         .a_rows = sequence->x_rows,
                         .a_steps = sequence->terms,
                         .b = b,
                         .c = (float *)host(r->gates) + panel * sequence->panel_stride +
                              block.rows.first * PANEL,
                         .c_rows = sequence->panel_rows,
                         .finish = &finish,
                         .next_b = b + r->features * PANEL});
    }
}

static reel_status project(Context *context, const Sequence *sequence) {
    const Recurrence *r = sequence->recurrence;
    const Unpacked weight = gate_columns(sequence, &r->input, r->features);
    Prepared packed;
    TRY(VARIANT(pack_groups)(context, &weight, &packed));
    const int64_t across = blocks_across(sequence, sequence->unit_panels * sequence->gates);
    run_product(context, sequence, r->features, blocks_down(sequence) * across, project_block,
                &(Projection){sequence, packed.data});
    block_free(packed.block);
    return REEL_OK;
}

reel_status VARIANT(sequence)(Context *context, const Recurrence *r) {
    Sequence sequence;
    TRY(VARIANT(sequence_open)(context, r, NULL, &sequence));
    reel_status status = project(context, &sequence);
    if (!status) status = VARIANT(sequence_steps)(context, &sequence, false);
    block_free(sequence.block);
    return status;
}
