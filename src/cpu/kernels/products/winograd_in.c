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

// For a column of cells that is not wholly inside the image.
static NEVER_INLINE void transform_edge(Floats to[PANEL_VECTORS][POINTS], const Strip *strip,
                                        int64_t at, int64_t vectors, int side) {
    for (int64_t v = 0; v < vectors; v++, at += LANES) {
        const int64_t first = max64(at, 0), count = min64(at + LANES, strip->size) - first;
        if (count <= 0) {
            UNROLLED for (int i = 0; i < POINTS; i++) to[v][i] = (Floats){0};
            continue;
        }
        Floats column[POINTS] = {{0}};
        for (int i = 0; i < side; i++)
            copy_run((float *)&column[i] + (first - at), strip->rows[i] + first, count);
        if (side == POINTS)
            inputs_to_points(to[v], column);
        else
            WITH_SIDE(side, to_points, to[v], column);
    }
}

// Lanes beyond the run hold what follows it, and are never used.
ALWAYS_INLINE void transform_down(Columns columns, const Strip *strip, int64_t channel,
                                  int64_t vectors, int side) {
    const int64_t start = strip->start + channel, run = strip->run;
    int64_t first = 0, end = (strip->length - 1) * strip->pitch + side;
    for (; first < end && start + first * run < 0; first++)
        transform_edge(columns[first], strip, start + first * run, vectors, side);
    for (; first < end && start + (end - 1) * run + vectors * LANES > strip->size; end--)
        transform_edge(columns[end - 1], strip, start + (end - 1) * run, vectors, side);
    const float *rows[POINTS];
    UNROLLED for (int i = 0; i < side; i++) rows[i] = strip->rows[i];
    for (int64_t j = first, at = start + first * run; j < end; j++, at += run) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            if (v == vectors) break;
            Floats column[POINTS];
            UNROLLED for (int i = 0; i < side; i++) column[i] = load(rows[i] + at + v * LANES);
            to_points(columns[j][v], column, side);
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

// The strip's channels start at `first` in the planes.
ALWAYS_INLINE void transform_panels(const Planes *planes, Columns columns, const Strip *strip,
                                    int64_t first, int side) {
    for (int64_t c = 0; c < strip->run; c += PANEL) {
        const int64_t vectors = divide_up(min64(PANEL, strip->run - c), LANES);
        transform_down(columns, strip, c, vectors, side);
        transform_across(planes, columns, strip, first + c, vectors, side);
    }
}

static NEVER_INLINE void transform_source(const Planes *planes, const Strip *strip, int64_t first) {
    Columns columns;
    transform_panels(planes, columns, strip, first, POINTS);
}

static NEVER_INLINE void transform_target(const Planes *planes, const Strip *strip) {
    Columns columns;
    WITH_SIDE(strip->pitch, transform_panels, planes, columns, strip, 0);
}

void VARIANT(transform_tiles)(const TileBlock *block, Share tiles, const Planes *inputs,
                              const Planes *gradients) {
    const Tiling *t = block->tiling;
    const Tile *tile = block->tiles + tiles.first, *end = tile + tiles.count;
    for (int64_t length; tile < end; tile += length) {
        length = 1;
        while (length < min64(end - tile, STRIP_TILES) && tile[length].left > tile[length - 1].left)
            length++;
        for (int64_t row = 0; row < t->source.fold; row++) {
            const Strip strip = strip_of(t, &t->source, tile, length, row);
            transform_source(inputs, &strip, row * t->source.padded_run);
        }
        if (!gradients) continue;
        const Strip strip = strip_of(t, &t->target, tile, length, 0);
        transform_target(gradients, &strip);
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
