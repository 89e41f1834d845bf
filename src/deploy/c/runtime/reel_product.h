// Convolutions and dense layers as products. The windows of a tile of pixels are laid out as rows
// in the scratch space, and multiplied by each panel of the weights.
//
// A term is four bytes of a row: one float, or two widened int8. A panel is [terms, width], for a
// block of a group's output channels or what is left of them. Without scratch space, each input
// pixel is itself a row.
#ifndef REEL_PRODUCT_H
#define REEL_PRODUCT_H

#include "reel_sweep.h"

typedef struct {
    const unsigned char *row[TILE_ROWS]; // those past `rows` repeat the last
    int32_t rows, terms;
    const Place *weights;
    int32_t panel, width; // the panel's start counts weights' terms
} Tile;

// Lays out `count` inputs from `at`, or as many zeros for -1, and returns the end of them.
typedef unsigned char *LayOut(unsigned char *row, const Spaces *spaces, const Place *x, int32_t at,
                              int32_t count);
typedef void Multiply(const Spaces *spaces, const Tile *tile, float (*sums)[BLOCK]);

#define EACH_ROW(F) F(0) F(1) F(2) F(3) F(4) F(5)

// Whether all of a window's taps along an axis meet the input.
static inline int is_inside(const Sweep *sweep, int axis, int32_t first) {
    return first >= 0 &&
           first + (sweep->kernel[axis] - 1) * sweep->dilation[axis] < sweep->in[axis];
}

// Most windows are a few unbroken lines of the input. The rest go tap by tap.
static inline void lay_out_window(LayOut *lay_out, unsigned char *row, const Spaces *spaces,
                                  const Place *x, const Sweep *sweep, const Pixel *pixel,
                                  int32_t group) {
    const int32_t inputs = sweep->inputs, lines = sweep->kernel[1], taps = sweep->kernel[2];
    const int32_t first = tap_source(sweep, pixel, 2, 0);
    const int unbroken = sweep->kind == SWEEP_CONV && sweep->groups == 1 &&
                         sweep->dilation[2] == 1 && is_inside(sweep, 2, first);
    const int even = unbroken && is_inside(sweep, 1, tap_source(sweep, pixel, 1, 0));
    for (int32_t deep = 0; deep < sweep->kernel[0]; deep++) {
        const int32_t top = line_source(sweep, pixel, deep, 0);
        for (int32_t high = 0; even && top >= 0 && high < lines; high++) {
            const int32_t line = top + high * sweep->dilation[1] * sweep->in[2];
            row = lay_out(row, spaces, x, (line + first) * inputs, taps * inputs);
        }
        for (int32_t high = 0; !(even && top >= 0) && high < lines; high++) {
            const int32_t line = line_source(sweep, pixel, deep, high);
            for (int32_t wide = 0; wide < taps; wide++) {
                const int32_t column = line < 0 ? -1 : tap_source(sweep, pixel, 2, wide);
                const int32_t at = ((line + column) * sweep->groups + group) * inputs;
                row = lay_out(row, spaces, x, column < 0 ? -1 : at, inputs);
            }
        }
    }
}

static inline void run_product(const Spaces *spaces, const Place *places, const Sweep *sweep,
                               int32_t per_term, LayOut *lay_out, Multiply *multiply) {
    const Place *x = &places[SWEEP_X], *scratch = &places[SWEEP_SCRATCH];
    const int32_t pixels = sweep->batch * sweep->out[0] * sweep->out[1] * sweep->out[2];
    const int32_t depth = sweep->kernel[0] * sweep->kernel[1] * sweep->kernel[2] * sweep->inputs;
    Tile tile = {{0}, 0, (depth + per_term - 1) / per_term, &places[SWEEP_WEIGHTS], 0, 0};
    float sums[TILE_ROWS][BLOCK] = {{0}};
    for (int32_t group = 0; group < sweep->groups; group++) {
        for (Pixel pixel = {0, 0, {0}}; pixel.number < pixels;) {
            const int32_t first = pixel.number;
            tile.rows = least(TILE_ROWS, pixels - first);
            for (int32_t i = 0; i < tile.rows; i++, pixel_next(sweep, &pixel)) {
                if (!scratch->space) {
                    tile.row[i] = (const unsigned char *)floats_at(
                        spaces, x, (pixel.number * sweep->groups + group) * depth);
                    continue;
                }
                unsigned char *row = (unsigned char *)spaces->writable[scratch->space] +
                                     4 * (ptrdiff_t)(scratch->offset + i * tile.terms);
                memset(row + 4 * (ptrdiff_t)(tile.terms - 1), 0, 4); // it may be half used
                lay_out_window(lay_out, row, spaces, x, sweep, &pixel, group);
                tile.row[i] = row;
            }
            for (int32_t i = tile.rows; i < TILE_ROWS; i++) tile.row[i] = tile.row[i - 1];
            for (int32_t own = 0; own < sweep->outputs; own += BLOCK) {
                const int32_t channel = group * sweep->outputs + own;
                tile.panel = channel * tile.terms;
                tile.width = least(BLOCK, sweep->outputs - own);
                multiply(spaces, &tile, sums);
                finish_sums(spaces, places, sweep, first, tile.rows, channel, tile.width, sums);
            }
        }
    }
}

#endif
