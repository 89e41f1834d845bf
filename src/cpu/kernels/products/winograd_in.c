// From images to Winograd's planes, a strip of neighbouring tiles at a time. Columns are
// transformed first, and only once for the tiles that share them.
#include "cpu/kernels/products/winograd_tiles.h"

// Of the source, a tile takes a square of POINTS cells; and of the target, its own.
ALWAYS_INLINE void to_points(Floats to[POINTS], const Floats *from, int side) {
    if (side == POINTS)
        inputs_to_points(to, from);
    else
        evaluate(to, from, side, false);
}

// One row of each of the cells under some tiles.
typedef struct {
    const Tile *tiles;
    int64_t length, pitch; // tiles, and cells from one to the next
    const float *rows[POINTS];
    int64_t start, size; // in floats from `rows`: the first cell, and the end of the image
    int64_t run;
} Strip;

// A panel's worth of channels, transformed down but not yet across.
typedef Floats Columns[STRIP_PIXELS][PANEL_VECTORS][POINTS];

static __attribute__((noinline)) Floats load_at_edge(const float *row, int64_t at, int64_t size) {
    float padded[LANES] = {0};
    const int64_t first = max64(at, 0);
    copy_run(padded + (first - at), row + first, max64(0, min64(at + LANES, size) - first));
    return load(padded);
}

// Lanes beyond the run hold what follows it, and are never used.
ALWAYS_INLINE void transform_down(Columns columns, const Strip *strip, int64_t channel,
                                  int64_t vectors, int side) {
    const int64_t width = (strip->length - 1) * strip->pitch + side, size = strip->size;
    for (int64_t j = 0, cell = strip->start + channel; j < width; j++, cell += strip->run) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            if (v == vectors) break;
            const int64_t at = cell + v * LANES;
            Floats column[POINTS];
            if (__builtin_expect(at >= 0 && at + LANES <= size, 1)) {
                UNROLLED for (int i = 0; i < side; i++) column[i] = load(strip->rows[i] + at);
                to_points(columns[j][v], column, side);
            } else if (at <= -LANES || at >= size) {
                UNROLLED for (int i = 0; i < POINTS; i++) columns[j][v][i] = (Floats){0};
            } else {
                for (int i = 0; i < side; i++) column[i] = load_at_edge(strip->rows[i], at, size);
                to_points(columns[j][v], column, side);
            }
        }
    }
}

ALWAYS_INLINE void transform_across(const Planes *planes, Columns columns, const Strip *strip,
                                    int64_t channel, int64_t vectors, int side) {
    const int64_t plane = planes->plane, length = strip->length, pitch = strip->pitch;
    int64_t offsets[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        offsets[v] = channel_offset(planes, channel + v * LANES);
    }
    float *row = planes->data;
    for (int i = 0; i < POINTS; i++, row += POINTS * plane) {
        for (int64_t t = 0; t < length; t++) {
            const int32_t *slot = strip->tiles[t].slot[kind_of(i)];
            float *to[KINDS] = {row + slot[0], row + slot[1], row + slot[2]};
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                if (v == vectors) break;
                Floats cells[POINTS], points[POINTS];
                UNROLLED for (int j = 0; j < side; j++) cells[j] = columns[t * pitch + j][v][i];
                to_points(points, cells, side);
                UNROLLED for (int j = 0; j < POINTS; j++) {
                    store(to[kind_of(j)] + j * plane + offsets[v], points[j]);
                }
            }
        }
    }
}

static Strip strip_of(const Tiling *t, const Images *images, const Tile *tiles, int64_t length,
                      int64_t row_in_cell) {
    const int64_t line = images->width * images->channels;
    const int64_t start = tiles->left * images->run - images->before * images->channels;
    const int64_t skipped = clamp64(start, 0, line);
    Strip strip = {tiles,
                   length,
                   t->side,
                   .start = start - skipped,
                   .size = line - skipped,
                   .run = images->run};
    int64_t row = tiles->top * images->fold + row_in_cell - images->above;
    for (int i = 0; i < POINTS; i++, row += images->fold) {
        strip.rows[i] = row >= 0 && row < images->height
                            ? images->data + (tiles->image * images->height + row) * line + skipped
                            : t->zeros;
    }
    return strip;
}

ALWAYS_INLINE void transform_panel(const Planes *planes, Columns columns, const Strip *strip,
                                   int64_t first, int64_t c, int64_t vectors, int side) {
    transform_down(columns, strip, c, vectors, side);
    transform_across(planes, columns, strip, first + c, vectors, side);
}

static void transform_strip(const Tiling *t, const Images *images, const Tile *tiles,
                            int64_t length, const Planes *planes) {
    Columns columns;
    for (int64_t row = 0; row < images->fold; row++) {
        const Strip strip = strip_of(t, images, tiles, length, row);
        const int64_t first = row * images->padded_run;
        for (int64_t c = 0; c < images->padded_run; c += PANEL) {
            const int64_t vectors = min64(PANEL, images->padded_run - c) / LANES;
            if (images == &t->source)
                transform_panel(planes, columns, &strip, first, c, vectors, POINTS);
            else
                WITH_SIDE(t->side, transform_panel, planes, columns, &strip, first, c, vectors);
        }
    }
}

void VARIANT(transform_tiles)(const TileBlock *block, Share tiles, const Planes *inputs,
                              const Planes *gradients) {
    const Tiling *t = block->tiling;
    const Tile *tile = block->tiles + tiles.first, *end = tile + tiles.count;
    for (int64_t length; tile < end; tile += length) {
        length = 1;
        while (length < min64(end - tile, STRIP_TILES) && tile[length].left > tile[length - 1].left)
            length++;
        transform_strip(t, &t->source, tile, length, inputs);
        if (gradients) transform_strip(t, &t->target, tile, length, gradients);
    }
}

typedef struct {
    const TileBlock *block;
    const Planes *inputs, *gradients;
} Job;

enum { CHUNK_TILES = 4 };

static void transform_chunk(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t first = chunk * CHUNK_TILES;
    const Share tiles = {first, min64(CHUNK_TILES, job->block->count - first)};
    VARIANT(transform_tiles)(job->block, tiles, job->inputs, job->gradients);
}

void VARIANT(transform_block)(Context *context, const TileBlock *block, const Planes *inputs,
                              const Planes *gradients) {
    const Job job = {block, inputs, gradients};
    thread_pool_run(context->threads, divide_up(block->count, CHUNK_TILES), transform_chunk, &job);
}
