// Walking a sweep's output pixels, and finishing a product's sums.
#ifndef REEL_SWEEP_H
#define REEL_SWEEP_H

#include "reel_block.h"

typedef struct {
    int32_t number, sample, at[3];
} Pixel;

static inline void pixel_next(const Sweep *sweep, Pixel *pixel) {
    pixel->number++;
    for (int axis = 2; axis >= 0; axis--) {
        if (++pixel->at[axis] < sweep->out[axis]) return;
        pixel->at[axis] = 0;
    }
    pixel->sample++;
}

// Where a tap meets the input along an axis, or -1 in the padding.
static inline int32_t tap_source(const Sweep *sweep, const Pixel *pixel, int axis, int32_t tap) {
    const int32_t shift = tap * sweep->dilation[axis] - sweep->pad_lo[axis];
    int32_t source = pixel->at[axis] * sweep->stride[axis] + shift;
    if (sweep->kind == SWEEP_CONV_TRANSPOSE) {
        source = pixel->at[axis] - shift;
        source = source % sweep->stride[axis] ? -1 : source / sweep->stride[axis];
    }
    return source >= 0 && source < sweep->in[axis] ? source : -1;
}

// The number of the input pixel that starts the line which two taps meet, or -1.
static inline int32_t line_source(const Sweep *sweep, const Pixel *pixel, int32_t deep,
                                  int32_t high) {
    const int32_t d = tap_source(sweep, pixel, 0, deep), h = tap_source(sweep, pixel, 1, high);
    if (d < 0 || h < 0) return -1;
    return ((pixel->sample * sweep->in[0] + d) * sweep->in[1] + h) * sweep->in[2];
}

// Runs a statement for each `tap` of a pixel's window that meets an input pixel, `source`.
#define FOR_TAPS(sweep, pixel, statement)                                                          \
    for (int32_t deep = 0; deep < (sweep)->kernel[0]; deep++) {                                    \
        for (int32_t high = 0; high < (sweep)->kernel[1]; high++) {                                \
            const int32_t line = line_source(sweep, pixel, deep, high);                            \
            for (int32_t wide = 0; line >= 0 && wide < (sweep)->kernel[2]; wide++) {               \
                const int32_t column = tap_source(sweep, pixel, 2, wide), source = line + column;  \
                const int32_t tap =                                                                \
                    (deep * (sweep)->kernel[1] + high) * (sweep)->kernel[2] + wide;                \
                (void)tap;                                                                         \
                if (column >= 0) (statement);                                                      \
            }                                                                                      \
        }                                                                                          \
    }

// y = activation(sums * scale + bias + residual), for `count` channels of each of `rows` pixels.
OUT_OF_LINE void finish_sums(const Spaces *spaces, const Place *places, const Sweep *sweep,
                             int32_t pixel, int32_t rows, int32_t channel, int32_t count,
                             float (*sums)[BLOCK]) {
    const int32_t channels = sweep->groups * sweep->outputs;
    const float *bias = floats_at(spaces, &places[SWEEP_BIASES], channel);
    const Floats input_scale = floats_of(places[SWEEP_X].scale);
    const int scaled = places[SWEEP_WEIGHTS].scale != 0;
    float room[BLOCK];
    FOR_LANES(i) {
        const Floats shift = floats_load(bias + i);
        const Floats scale =
            scaled ? floats_mul(floats_load(bias + channels + i), input_scale) : floats_of(1);
        for (int32_t row = 0; row < rows; row++)
            floats_store(sums[row] + i, floats_mul_add(floats_load(sums[row] + i), scale, shift));
    }
    for (int32_t row = 0; row < rows; row++) {
        const int32_t at = (pixel + row) * channels + channel;
        float *y = sums[row];
        if (places[SWEEP_RESIDUAL].space) {
            const float *more = read_block(spaces, &places[SWEEP_RESIDUAL], at, 1, count, room);
            FOR_LANES(i) floats_store(y + i, floats_add(floats_load(y + i), floats_load(more + i)));
        }
        write_block(spaces, &places[SWEEP_Y], at, 1, count,
                    activate_block(sweep->activation, sweep->parameter, y, room));
    }
}

#endif
