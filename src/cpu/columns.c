#include "cpu/columns.h"

#include "cpu/ranges.h"

#include <stdalign.h>
#include <string.h>

// A stretch has enough lines to repay setting up and combining its totals.
enum { JOINED_LINE = 256, MIN_LINES = 128, VECTOR_MULTIPLE = 16 };

// Pieces are numbered [outer, stretch of rows, panel].
typedef struct {
    Lanes lanes;
    int64_t rows_per_line, panels, stretches, stretch_rows;
    void (*visit)(const void *job, Lines lines);
    const void *job;
    const ColumnReduction *reduction;
    double *partials; // [outer, stretches, totals, inner], if there are several stretches
} Cut;

static int64_t rows_per_line(const Lanes *lanes) {
    const int64_t most = min64(JOINED_LINE / lanes->inner, lanes->length / 8);
    int64_t step = 1; // the fewest rows that make whole vectors
    while (step * lanes->inner % VECTOR_MULTIPLE) step *= 2;
    return most >= step ? most - most % step : max64(most, 1);
}

int64_t columns_extent(const Lanes *lanes) {
    return rows_per_line(lanes) * lanes->inner;
}

static Cut cut_of(const Lanes *lanes) {
    Cut cut = {*lanes, rows_per_line(lanes), divide_up(lanes->inner, MAX_LINE)};
    const int64_t lines = divide_up(lanes->length, cut.rows_per_line);
    const int64_t wanted = min64(divide_up(lines, MIN_LINES), MAX_THREADS);
    cut.stretch_rows = round_up(divide_up(lines, wanted), LINES_AT_ONCE) * cut.rows_per_line;
    cut.stretches = divide_up(lanes->length, cut.stretch_rows);
    return cut;
}

static void run_pieces(Context *context, const Cut *cut, RangeFunction function) {
    const int64_t rows = min64(cut->stretch_rows, cut->lanes.length);
    run_ranges(context, cut->lanes.outer * cut->stretches * cut->panels,
               rows * min64(cut->lanes.inner, MAX_LINE), function, cut);
}

// A piece is its full lines, and one shorter line of the rows left over. Either may be empty.
typedef struct {
    Lines full, rest;
    int64_t stretch; // counted through all of `outer`
    int64_t columns;
} Piece;

static Piece piece_at(const Cut *cut, int64_t index) {
    const Lanes *lanes = &cut->lanes;
    const int64_t stretch = index / cut->panels, column = index % cut->panels * MAX_LINE;
    const int64_t row = stretch % cut->stretches * cut->stretch_rows;
    const int64_t rows = min64(cut->stretch_rows, lanes->length - row);
    const int64_t columns = min64(MAX_LINE, lanes->inner - column),
                  left = rows % cut->rows_per_line;
    const Lines full = {(stretch / cut->stretches * lanes->length + row) * lanes->inner + column,
                        cut->rows_per_line * lanes->inner, rows / cut->rows_per_line,
                        cut->rows_per_line * columns, column};
    const Lines rest = {full.offset + full.count * full.stride, 0, left > 0, left * columns,
                        column};
    return (Piece){full, rest, stretch, columns};
}

static void sweep_pieces(const void *job, int64_t first, int64_t end) {
    const Cut *cut = job;
    for (int64_t index = first; index < end; index++) {
        const Piece piece = piece_at(cut, index);
        if (piece.full.count) cut->visit(cut->job, piece.full);
        if (piece.rest.count) cut->visit(cut->job, piece.rest);
    }
}

void columns_sweep(Context *context, const Lanes *lanes,
                   void (*visit)(const void *job, Lines lines), const void *job) {
    Cut cut = cut_of(lanes);
    cut.visit = visit;
    cut.job = job;
    run_pieces(context, &cut, sweep_pieces);
}

static void clear(const ColumnReduction *reduction, Totals totals, int64_t count) {
    const double none = reduction->maximum ? -INFINITY : 0;
    for (int k = 0; k < reduction->totals; k++) {
        for (int64_t i = 0; i < count; i++) totals[k][i] = none;
    }
}

static void combine(bool maximum, double *restrict into, const double *restrict from,
                    int64_t count) {
    if (maximum)
        for (int64_t i = 0; i < count; i++) into[i] = larger(into[i], from[i]);
    else
        for (int64_t i = 0; i < count; i++) into[i] += from[i];
}

static double *partials_at(const Cut *cut, int64_t stretch, int total, int64_t column) {
    return cut->partials + (stretch * cut->reduction->totals + total) * cut->lanes.inner + column;
}

static void reduce_pieces(const void *job, int64_t first, int64_t end) {
    const Cut *cut = job;
    const ColumnReduction *reduction = cut->reduction;
    alignas(64) Totals totals;
    for (int64_t index = first; index < end; index++) {
        const Piece piece = piece_at(cut, index);
        const int64_t column = piece.full.column;
        clear(reduction, totals, piece.full.width);
        if (piece.full.count) reduction->gather(reduction->job, piece.full, totals);
        if (piece.rest.count) reduction->gather(reduction->job, piece.rest, totals);
        for (int k = 0; k < reduction->totals; k++) {
            for (int64_t rows = cut->rows_per_line; rows > 1; rows -= rows / 2)
                combine(reduction->maximum, totals[k],
                        totals[k] + (rows - rows / 2) * piece.columns, rows / 2 * piece.columns);
            if (cut->partials)
                memcpy(partials_at(cut, piece.stretch, k, column), totals[k],
                       (size_t)piece.columns * sizeof(double));
        }
        if (!cut->partials)
            reduction->finish(reduction->job, piece.stretch * cut->lanes.inner + column,
                              piece.columns, totals);
    }
}

// The items are [outer, panel].
static void combine_stretches(const void *job, int64_t first, int64_t end) {
    const Cut *cut = job;
    const ColumnReduction *reduction = cut->reduction;
    alignas(64) Totals totals;
    for (int64_t index = first; index < end; index++) {
        const int64_t outer = index / cut->panels, column = index % cut->panels * MAX_LINE;
        const int64_t columns = min64(MAX_LINE, cut->lanes.inner - column);
        clear(reduction, totals, columns);
        for (int64_t stretch = 0; stretch < cut->stretches; stretch++) {
            for (int k = 0; k < reduction->totals; k++)
                combine(reduction->maximum, totals[k],
                        partials_at(cut, outer * cut->stretches + stretch, k, column), columns);
        }
        reduction->finish(reduction->job, outer * cut->lanes.inner + column, columns, totals);
    }
}

reel_status columns_reduce(Context *context, const Lanes *lanes, const ColumnReduction *reduction) {
    Cut cut = cut_of(lanes);
    cut.reduction = reduction;
    if (cut.stretches == 1) {
        run_pieces(context, &cut, reduce_pieces);
        return REEL_OK;
    }
    const int64_t per_column = cut.stretches * reduction->totals;
    Block *block;
    Buffer partials;
    TRY(scratch_allocate(context,
                         (size_t)(lanes->outer * lanes->inner * per_column) * sizeof(double),
                         &block, &partials));
    cut.partials = host(partials);
    run_pieces(context, &cut, reduce_pieces);
    run_ranges(context, lanes->outer * cut.panels, per_column * min64(lanes->inner, MAX_LINE),
               combine_stretches, &cut);
    block_free(block);
    return REEL_OK;
}
