// Max and mean pooling. Each channel is a group.
#ifndef REEL_POOL_KERNEL_H
#define REEL_POOL_KERNEL_H

#include "reel_sweep.h"

#include <math.h>

static inline float pool_divisor(const Sweep *sweep, const Pixel *pixel) {
    const int padded = sweep->kind == SWEEP_MEAN_WITH_PADDING;
    float taps = 1;
    for (int axis = 0; axis < 3; axis++) {
        const int32_t first = pixel->at[axis] * sweep->stride[axis] - sweep->pad_lo[axis];
        const int32_t limit = sweep->in[axis] + (padded ? sweep->pad_hi[axis] : 0);
        taps *=
            (float)(least(first + sweep->kernel[axis], limit) - (padded || first > 0 ? first : 0));
    }
    return taps;
}

static inline void pool_block(float *y, const float *x, int maximum) {
    FOR_LANES(i) {
        const Floats a = floats_load(x + i), b = floats_load(y + i);
        floats_store(y + i, maximum ? floats_max(a, b) : floats_add(a, b));
    }
}

static inline void run_pool(const Spaces *spaces, const Place *places, const void *geometry) {
    const Sweep *sweep = geometry;
    const int32_t channels = sweep->groups;
    const int maximum = sweep->kind == SWEEP_MAX;
    for (Pixel pixel = {0, 0, {0}}; pixel.sample < sweep->batch; pixel_next(sweep, &pixel)) {
        const float divisor = maximum ? 1 : pool_divisor(sweep, &pixel);
        for (int32_t c = 0; c < channels; c += BLOCK) {
            const int32_t count = least(BLOCK, channels - c);
            float y[BLOCK], room[BLOCK];
            FOR_LANES(i) floats_store(y + i, floats_of(maximum ? -INFINITY : 0));
            FOR_TAPS(sweep, &pixel,
                     pool_block(y,
                                read_block(spaces, &places[SWEEP_X], source * channels + c, 1,
                                           count, room),
                                maximum))
            for (int i = 0; !maximum && i < BLOCK; i++) y[i] /= divisor;
            write_block(spaces, &places[SWEEP_Y], pixel.number * channels + c, 1, count, y);
        }
    }
}

#endif
