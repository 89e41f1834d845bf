// The gates of recurrent cells, after their products.
#include "cpu/kernels/recurrent.h"

#include "cpu/kernels/formulas.h"
#include "cpu/ranges.h"

// A unit is about as much work as this many elements of a plain sweep.
enum { UNIT_WORK = 32 };

// Where a row of a tile starts in the gates, in the states before and after its step, and in one
// state alone.
typedef struct {
    int64_t gates, before, after, own;
    bool skipped;
} Row;

static Row row_of(const CellTile *tile, int64_t index) {
    const Recurrence *r = tile->recurrence;
    const int64_t *lengths = host(r->lengths), sample = tile->rows.first + index;
    const int64_t own = sample * r->units + tile->units.first, slot = r->batch * r->units;
    return (Row){tile->gates.first + index * tile->gates.row, slot_at(r, tile->turn) * slot + own,
                 slot_at(r, tile->turn + 1) * slot + own, own,
                 lengths && step_at(r, tile->turn) >= lengths[sample]};
}

#define CELL_FUNCTION(name, ...) ALWAYS_INLINE void TYPED(name)(__VA_ARGS__)
#define ONE_MINUS(x) (1 - (x))
#define ZERO_LIKE(x) NUM(0)
#define SIGMOID(x) OF(sigmoid, x)
#define RELU(x) OF(relu, x)

#define TEMPLATE "cpu/kernels/recurrent.inc"
#include "cpu/kernels/each_real.h"

void VARIANT(finish_cells)(const CellTile *tile) {
    BY_DTYPE(tile->recurrence->dtype, finish_tile)(tile);
}

static void finish_samples(const void *step, int64_t first, int64_t end) {
    CellTile tile = *(const CellTile *)step;
    const Recurrence *r = tile.recurrence;
    const int64_t width = cell_gates(r->kind) * r->units, sums = tile.gradient ? r->units : width;
    const int64_t row = step_at(r, tile.turn) * r->batch + first;
    tile.rows = (Share){first, end - first};
    for (int64_t unit = 0; unit < r->units; unit += PANEL) {
        tile.units = (Share){unit, min64(PANEL, r->units - unit)};
        tile.gates = (GatePlaces){row * width + unit, width, r->units};
        tile.sums = (GatePlaces){first * sums + unit, sums, r->units};
        VARIANT(finish_cells)(&tile);
    }
}

static reel_status step_gradient(Context *context, const Recurrence *r,
                                 const RecurrenceGradient *gradient, int64_t turn, Buffer product) {
    run_ranges(context, r->batch, r->units * UNIT_WORK, finish_samples,
               &(CellTile){r, gradient, turn, host(product)});
    return REEL_OK;
}

static reel_status step(Context *context, const Recurrence *r, int64_t turn, Buffer product) {
    return step_gradient(context, r, NULL, turn, product);
}

const struct RecurrentKernels VARIANT(recurrent) = {step, step_gradient, VARIANT(gate_floats),
                                                    VARIANT(sequence), VARIANT(sequence_gradient)};
