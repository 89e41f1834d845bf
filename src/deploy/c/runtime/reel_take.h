// y = a at position b along an axis or, given c, that fraction of the way to the next. A position
// outside the axis gives NaN.
#ifndef REEL_TAKE_H
#define REEL_TAKE_H

#include "reel_nest.h"

#include <math.h>

static inline float take_one(const NestCursor *cursor, int32_t lane, float position) {
    const Nest *nest = cursor->nest;
    const Place *a = &cursor->places[NEST_A];
    if (!(position >= 0 && position < (float)nest->length)) return NAN;
    const int32_t at = cursor->at[NEST_A] + lane * nest->stride[NEST_A][nest->rank - 1] +
                       (int32_t)position * nest->along[NEST_A];
    if (a->scale == 0) return *floats_at(cursor->spaces, a, at);
    return (float)(*int8s_at(cursor->spaces, a, at) - a->zero) * a->scale;
}

static inline void run_take(const Spaces *spaces, const Place *places, const void *geometry) {
    for (NestCursor cursor = nest_start(spaces, places, geometry); cursor.count;
         nest_next(&cursor)) {
        float y[BLOCK] = {0}, room[2][BLOCK];
        const float *b = nest_read(&cursor, NEST_B, 0, room[0]);
        const float *c = places[NEST_C].space ? nest_read(&cursor, NEST_C, 0, room[1]) : NULL;
        for (int32_t i = 0; i < cursor.count; i++) {
            y[i] = take_one(&cursor, i, b[i]);
            if (c && c[i] != 0) y[i] = (1 - c[i]) * y[i] + c[i] * take_one(&cursor, i, b[i] + 1);
        }
        nest_write(&cursor, 0, y);
    }
}

#endif
