#include "cpu/walk.h"

#include "cpu/block_copy.h"
#include "cpu/ranges.h"

#include <stdalign.h>
#include <string.h>

// Four operands' tiles fit the first-level cache. A transposing tile has sides of two cache lines.
enum { TILE_BYTES = 8192, TRANSPOSED_COLUMNS = 32 };

// A tile spans the last axis, its columns, and one other, its rows.
typedef struct {
    const Elementwise *work;
    Loop loop;
    int operands, row_axis; // the row axis is -1 if there is only one axis
    int64_t extent[REEL_MAX_RANK], tiles_along[REEL_MAX_RANK];
} Tiling;

typedef struct {
    int64_t rows, columns;
    int64_t offset[LOOP_OPERANDS];
} Tile;

// Where an operand is made dense. What was broadcast into it often serves the next tile too.
typedef struct {
    alignas(64) char data[TILE_BYTES];
    int64_t offset, rows, columns;
} Stage;

static int element_bytes(int size) {
    return size == OFFSETS ? (int)sizeof(int64_t) : size;
}

void walk_dense(const Elementwise *work, int64_t count) {
    const int64_t rest = count % GRANULE, whole = count - rest;
    if (whole) work->run(work->settings, work->operand, whole / GRANULE);
    if (!rest) return;
    alignas(64) char padded[LOOP_OPERANDS][GRANULE * sizeof(int64_t)];
    Buffer operands[LOOP_OPERANDS] = {buffer_at(padded[0])};
    for (int k = 1; k < LOOP_OPERANDS && work->size[k]; k++) {
        const int64_t size = element_bytes(work->size[k]);
        operands[k] = buffer_at(memset(padded[k], 0, sizeof padded[k]));
        memcpy(padded[k], (char *)host(work->operand[k]) + whole * size, (size_t)(rest * size));
    }
    work->run(work->settings, operands, 1);
    memcpy((char *)host(work->operand[0]) + whole * work->size[0], padded[0],
           (size_t)(rest * work->size[0]));
}

static Tile tile_at(const Tiling *tiling, int64_t index) {
    const Loop *loop = &tiling->loop;
    Tile tile = {.rows = 1};
    for (int axis = loop->rank - 1; axis >= 0; axis--) {
        const int64_t first = index % tiling->tiles_along[axis] * tiling->extent[axis];
        const int64_t extent = min64(tiling->extent[axis], loop->size[axis] - first);
        index /= tiling->tiles_along[axis];
        if (axis == loop->rank - 1) tile.columns = extent;
        if (axis == tiling->row_axis) tile.rows = extent;
        for (int k = 0; k < tiling->operands; k++) tile.offset[k] += first * loop->stride[k][axis];
    }
    return tile;
}

static Strided operand_tile(const Tiling *tiling, const Tile *tile, int k) {
    const Elementwise *work = tiling->work;
    const int64_t *stride = tiling->loop.stride[k];
    Strided matrix = {NULL, tiling->row_axis < 0 ? 0 : stride[tiling->row_axis],
                      stride[tiling->loop.rank - 1]};
    if (work->size[k] != OFFSETS)
        matrix.first = (char *)host(work->operand[k]) + tile->offset[k] * work->size[k];
    return matrix;
}

static bool is_dense(Strided matrix, const Tile *tile) {
    return matrix.first && matrix.column == 1 && (tile->rows == 1 || matrix.row == tile->columns);
}

static void *dense_input(const Tiling *tiling, const Tile *tile, int k, Stage *stage) {
    const Strided from = operand_tile(tiling, tile, k);
    if (is_dense(from, tile)) return from.first;
    if (stage->offset == tile->offset[k] && stage->rows == tile->rows &&
        stage->columns == tile->columns)
        return stage->data;
    stage->offset = tile->offset[k];
    stage->rows = tile->rows;
    stage->columns = tile->columns;
    if (from.first) {
        block_copy((Strided){stage->data, tile->columns, 1}, from, tile->rows, tile->columns,
                   tiling->work->size[k]);
        return stage->data;
    }
    int64_t *offsets = (int64_t *)stage->data;
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t column = 0; column < tile->columns; column++)
            *offsets++ = tile->offset[k] + row * from.row + column * from.column;
    }
    return stage->data;
}

static void walk_tiles(const void *job, int64_t first, int64_t end) {
    const Tiling *tiling = job;
    Elementwise dense = *tiling->work;
    Stage stages[LOOP_OPERANDS];
    for (int k = 0; k < LOOP_OPERANDS; k++) stages[k].offset = -1;
    for (int64_t index = first; index < end; index++) {
        const Tile tile = tile_at(tiling, index);
        const Strided out = operand_tile(tiling, &tile, 0);
        if (!dense.run) {
            block_copy(out, operand_tile(tiling, &tile, 1), tile.rows, tile.columns, dense.size[0]);
            continue;
        }
        const Strided result =
            is_dense(out, &tile) ? out : (Strided){stages[0].data, tile.columns, 1};
        dense.operand[0] = buffer_at(result.first);
        for (int k = 1; k < tiling->operands; k++)
            dense.operand[k] = buffer_at(dense_input(tiling, &tile, k, &stages[k]));
        walk_dense(&dense, tile.rows * tile.columns);
        if (result.first != out.first)
            block_copy(out, result, tile.rows, tile.columns, dense.size[0]);
    }
}

// An axis other than the last along which an input is dense, if it is strided along the last; or
// -1.
static int transposed_axis(const Tiling *tiling) {
    const Loop *loop = &tiling->loop;
    for (int k = 1; k < tiling->operands; k++) {
        if (tiling->work->size[k] == OFFSETS || loop->stride[k][loop->rank - 1] <= 1) continue;
        for (int axis = 0; axis < loop->rank - 1; axis++) {
            if (loop->stride[k][axis] == 1) return axis;
        }
    }
    return -1;
}

void walk(Context *context, const Loop *loop, const Elementwise *work) {
    Tiling tiling = {.work = work, .loop = *loop};
    int64_t capacity = TILE_BYTES, tiles = 1;
    for (int k = 0; k < LOOP_OPERANDS && work->size[k]; k++, tiling.operands++) {
        capacity = min64(capacity, TILE_BYTES / element_bytes(work->size[k]));
        if (work->is_scalar[k]) memset(tiling.loop.stride[k], 0, sizeof tiling.loop.stride[k]);
    }
    const int last = loop->rank - 1, across = transposed_axis(&tiling);
    tiling.row_axis = across < 0 ? last - 1 : across;
    const int64_t widest =
        across < 0 ? capacity : max64(TRANSPOSED_COLUMNS, capacity / loop->size[across]);
    const int64_t columns = min64(loop->size[last], widest);
    for (int axis = 0; axis <= last; axis++) {
        tiling.extent[axis] = axis == last              ? columns
                              : axis == tiling.row_axis ? capacity / columns
                                                        : 1;
        tiling.tiles_along[axis] = divide_up(loop->size[axis], tiling.extent[axis]);
        tiles *= tiling.tiles_along[axis];
    }
    run_ranges(context, tiles, loop->count / tiles, walk_tiles, &tiling);
}
