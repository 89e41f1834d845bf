// Recurrent cells along a sequence. A step is cut into tiles of samples and hidden units, each of
// which makes its share of the product with the weight and uses it while it is in the cache.
#include "cpu/blas.h"
#include "cpu/kernels/formulas.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/prepared.h"
#include "tensor/recurrent_kernels.h"

#include <inttypes.h>

enum {
    TILE_ROWS = 96,
    TILE_UNITS = PANEL < 32 ? 32 : PANEL,
    TILE_WIDTH = MAX_GATES * TILE_UNITS,
    // Samples do not depend on each other. So if the weight fits each core's own cache, chunks of
    // a few samples run the whole sequence, and threads never meet between steps.
    SMALL_WEIGHT_BYTES = 384 << 10,
    FEW_ROWS = 4,
    CHUNK_ROWS = 16
};

typedef struct {
    const Recurrence *recurrence;
    const RecurrenceGradient *gradient; // NULL in the forward pass
    int64_t width;                      // gates * units
    // The product is [batch, depth] by `products` matrices [depth, units], which are packed with
    // the panels of the same units together.
    int64_t depth, products;
    MatrixStrides strides;
    float *packed;
    int64_t *a_steps, a_rows[TILE_ROWS], c_rows[TILE_ROWS];

    int64_t down, across; // chunks of rows, and tiles of units
    int64_t turn;         // if a chunk is a tile
} Job;

typedef struct {
    int64_t turn;
    Share rows, units;
    void *sums; // [rows, MAX_GATES, TILE_UNITS]
} Tile;

// Where a row of a tile starts in the gates, in the states before and after its step, and in one
// state alone.
typedef struct {
    int64_t gates, before, after, own;
    bool skipped;
} Row;

static Row row_of(const Job *job, const Tile *tile, int64_t index) {
    const Recurrence *r = job->recurrence;
    const int64_t *lengths = host(r->lengths);
    const int64_t sample = tile->rows.first + index, step = step_at(r, tile->turn);
    const int64_t own = sample * r->units + tile->units.first, slot = r->batch * r->units;
    return (Row){(step * r->batch + sample) * job->width + tile->units.first,
                 slot_at(r, tile->turn) * slot + own, slot_at(r, tile->turn + 1) * slot + own, own,
                 lengths && step >= lengths[sample]};
}

#define CELL_FUNCTION(name, ...) ALWAYS_INLINE void TYPED(name)(__VA_ARGS__)
#define ONE_MINUS(x) (1 - (x))
#define ZERO_LIKE(x) NUM(0)
#define SIGMOID(x) OF(sigmoid, x)
#define RELU(x) OF(relu, x)

#define TEMPLATE "cpu/kernels/recurrent.inc"
#include "cpu/kernels/each_real.h"

// ---- Products

static void pack_units(const void *argument, int64_t panel, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t units = job->recurrence->units;
    for (int64_t p = 0; p < job->products; p++) {
        const float *from = (const float *)host(job->recurrence->weight) +
                            (p * units + panel * PANEL) * job->strides.column;
        VARIANT(pack_panel)
        (job->packed + (panel * job->products + p) * job->depth * PANEL, from, job->strides,
         job->depth, min64(PANEL, units - panel * PANEL));
    }
}

static void multiply_f32(const Job *job, const Tile *tile, const float *a) {
    const float *b = job->packed + tile->units.first * job->products * job->depth;
    for (int64_t unit = 0; unit < tile->units.count; unit += PANEL) {
        for (int64_t p = 0; p < job->products; p++, b += job->depth * PANEL) {
            VARIANT(multiply_panel)
            (&(PanelProduct){.m = tile->rows.count,
                             .n = min64(PANEL, tile->units.count - unit),
                             .k = job->depth,
                             .a = a,
                             .a_rows = job->a_rows,
                             .a_steps = job->a_steps,
                             .b = b,
                             .c = (float *)tile->sums + p * TILE_UNITS + unit,
                             .c_rows = job->c_rows,
                             .next_b = b + job->depth * PANEL});
        }
    }
}

static void multiply_f64(const Job *job, const Tile *tile, const double *a) {
    const double *weight = host(job->recurrence->weight);
    for (int64_t p = 0; p < job->products; p++) {
        const int64_t column = p * job->recurrence->units + tile->units.first;
        blas_multiply(&(BlasProduct){.dtype = REEL_FLOAT64,
                                     .m = tile->rows.count,
                                     .n = tile->units.count,
                                     .k = job->depth,
                                     .a = (const char *)a,
                                     .b = (const char *)(weight + column * job->strides.column),
                                     .c = (char *)((double *)tile->sums + p * TILE_UNITS),
                                     .a_strides = {0, job->depth, 1},
                                     .b_strides = job->strides,
                                     .c_row = TILE_WIDTH});
    }
}

// Of the hidden state before the step; or backwards, of the sums' gradient in the step after it.
static void multiply(const Job *job, const Tile *tile) {
    const Recurrence *r = job->recurrence;
    if (job->gradient && tile->turn == r->steps - 1) {
        memset(tile->sums, 0, (size_t)(tile->rows.count * TILE_WIDTH * real_bytes(r->dtype)));
        return;
    }
    const void *a = host(job->gradient ? job->gradient->sums : r->hidden);
    const int64_t time = job->gradient ? step_at(r, tile->turn + 1) : slot_at(r, tile->turn);
    const int64_t first = (time * r->batch + tile->rows.first) * job->depth;
    if (r->dtype == REEL_FLOAT32)
        multiply_f32(job, tile, (const float *)a + first);
    else
        multiply_f64(job, tile, (const double *)a + first);
}

// ---- Sharing the work

static void run_tile(const Job *job, int64_t turn, int64_t down, int64_t across, void *scratch) {
    const Recurrence *r = job->recurrence;
    const int64_t unit = across * TILE_UNITS;
    const Tile tile = {job->gradient ? r->steps - 1 - turn : turn,
                       share_of(r->batch, job->down, down),
                       {unit, min64(TILE_UNITS, r->units - unit)},
                       scratch};
    multiply(job, &tile);
    BY_DTYPE(r->dtype, finish_tile)(job, &tile);
}

static void run_samples(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    for (int64_t turn = 0; turn < job->recurrence->steps; turn++) {
        for (int64_t across = 0; across < job->across; across++)
            run_tile(job, turn, chunk, across, scratch);
    }
}

// A thread gets the same units in every step, and so keeps its part of the weight in its cache.
static void run_one_tile(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    run_tile(job, job->turn, chunk % job->down, chunk / job->down, scratch);
}

static reel_status run_steps(Context *context, Job *job) {
    const Recurrence *r = job->recurrence;
    const int64_t real = real_bytes(r->dtype), bytes = TILE_ROWS * TILE_WIDTH * real;
    __typeof__(blas_run) *const run = r->dtype == REEL_FLOAT32 ? run_with_scratch : blas_run;
    job->across = divide_up(r->units, TILE_UNITS);
    if (job->width * r->units * real <= SMALL_WEIGHT_BYTES) {
        job->down =
            r->batch < 2 * FEW_ROWS ? 1 : even_chunks(max64(2, divide_up(r->batch, CHUNK_ROWS)));
        return run(context, job->down, bytes, run_samples, job);
    }
    job->down = divide_up(r->batch, TILE_ROWS);
    for (job->turn = 0; job->turn < r->steps; job->turn++)
        TRY(run(context, job->down * job->across, bytes, run_one_tile, job));
    return REEL_OK;
}

static reel_status run_packed(Context *context, Job *job) {
    static const char maker;
    const Recurrence *r = job->recurrence;
    const int64_t panels = divide_up(r->units, PANEL);
    const WeightForm form = {
        r->weight, r->weight_version, &maker, {job->depth, job->products, r->units}};
    Prepared prepared;
    TRY(prepared_get(context, &form, panels * PANEL * job->width * (int64_t)sizeof(float),
                     &prepared));
    job->packed = prepared.data;
    if (!prepared.filled)
        run_if_worthwhile(context, job->width * r->units, panels, pack_units, job);

    Block *block;
    Buffer steps;
    reel_status status =
        scratch_allocate(context, (size_t)job->depth * sizeof(int64_t), &block, &steps);
    if (!status) {
        job->a_steps = host(steps);
        fill_offsets(job->a_steps, job->depth, 1);
        fill_offsets(job->a_rows, TILE_ROWS, job->depth);
        fill_offsets(job->c_rows, TILE_ROWS, TILE_WIDTH);
        status = run_steps(context, job);
        block_free(block);
    }
    block_free(prepared.block);
    return status;
}

static reel_status run_pass(Context *context, const Recurrence *r,
                            const RecurrenceGradient *gradient) {
    const int64_t gates = cell_gates(r->kind);
    Job job = {r, gradient, gates * r->units};
    job.depth = gradient ? job.width : r->units;
    job.products = gradient ? 1 : gates;
    job.strides = gradient ? (MatrixStrides){0, r->units, 1} : (MatrixStrides){0, 1, r->units};
    return r->dtype == REEL_FLOAT32 ? run_packed(context, &job) : run_steps(context, &job);
}

static reel_status forward(Context *context, const Recurrence *r) {
    const int64_t *lengths = host(r->lengths);
    for (int64_t i = 0; lengths && i < r->batch; i++) {
        if (lengths[i] < 0 || lengths[i] > r->steps)
            return fail(REEL_ERROR_ARGUMENT,
                        "length %" PRId64 " at position %" PRId64 " is out of range for %" PRId64
                        " steps",
                        lengths[i], i, r->steps);
    }
    return run_pass(context, r, NULL);
}

const struct RecurrentKernels VARIANT(recurrent) = {forward, run_pass};
