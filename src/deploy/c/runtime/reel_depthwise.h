// A convolution in which each channel is a group. The weights are [taps, channels].
#ifndef REEL_DEPTHWISE_H
#define REEL_DEPTHWISE_H

#include "reel_sweep.h"

static inline void add_float_products(float *sums, const float *x, const float *w) {
    FOR_LANES(i) {
        floats_store(sums + i,
                     floats_mul_add(floats_load(x + i), floats_load(w + i), floats_load(sums + i)));
    }
}

static inline void add_int8_products(int32_t *restrict sums, const int8_t *x, int32_t zero,
                                     const int8_t *w, int32_t count) {
    int8_t room[BLOCK] = {0};
    if (count < BLOCK) x = memcpy(room, x, (size_t)count);
    for (int i = 0; i < BLOCK; i++) sums[i] += (int16_t)((x[i] - zero) * w[i]);
}

static inline void depthwise_block(const Spaces *spaces, const Place *places, const Sweep *sweep,
                                   const Pixel *pixel, int32_t c) {
    const int32_t channels = sweep->groups, count = least(BLOCK, channels - c);
    const Place *x = &places[SWEEP_X], *w = &places[SWEEP_WEIGHTS];
    float sums[1][BLOCK] = {{0}}, room[BLOCK];
    if (w->scale == 0) {
        FOR_TAPS(sweep, pixel,
                 add_float_products(sums[0],
                                    read_block(spaces, x, source * channels + c, 1, count, room),
                                    floats_at(spaces, w, tap * channels + c)))
    } else {
        int32_t whole[BLOCK] = {0};
        FOR_TAPS(sweep, pixel,
                 add_int8_products(whole, int8s_at(spaces, x, source * channels + c), x->zero,
                                   int8s_at(spaces, w, tap * channels + c), count))
        for (int i = 0; i < BLOCK; i++) sums[0][i] = (float)whole[i];
    }
    finish_sums(spaces, places, sweep, pixel->number, 1, c, count, sums);
}

static inline void run_depthwise(const Spaces *spaces, const Place *places, const void *geometry) {
    const Sweep *sweep = geometry;
    for (Pixel pixel = {0, 0, {0}}; pixel.sample < sweep->batch; pixel_next(sweep, &pixel)) {
        for (int32_t c = 0; c < sweep->groups; c += BLOCK)
            depthwise_block(spaces, places, sweep, &pixel, c);
    }
}

#endif
