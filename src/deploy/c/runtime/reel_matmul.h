// y = the sum of a * b along an axis: a product of which neither side is a constant.
#ifndef REEL_MATMUL_H
#define REEL_MATMUL_H

#include "reel_nest.h"

static inline void run_matmul(const Spaces *spaces, const Place *places, const void *geometry) {
    const Nest *nest = geometry;
    for (NestCursor cursor = nest_start(spaces, places, nest); cursor.count; nest_next(&cursor)) {
        float sums[BLOCK] = {0}, room[2][BLOCK];
        for (int32_t k = 0; k < nest->length; k++) {
            const float *a = nest_read(&cursor, NEST_A, k, room[0]);
            const float *b = nest_read(&cursor, NEST_B, k, room[1]);
            for (int i = 0; i < BLOCK; i++) sums[i] += a[i] * b[i];
        }
        nest_write(&cursor, 0, sums);
    }
}

#endif
