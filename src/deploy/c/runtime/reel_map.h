// y = activation(formula(a, b, c)). With neither, it copies.
#ifndef REEL_MAP_H
#define REEL_MAP_H

#include "reel_nest.h"

static inline void run_map(const Spaces *spaces, const Place *places, const void *geometry) {
    const Nest *nest = geometry;
    for (NestCursor cursor = nest_start(spaces, places, nest); cursor.count; nest_next(&cursor)) {
        float room[NEST_PLACES][BLOCK], activated[BLOCK];
        const float *in[NEST_PLACES], *y = nest_read(&cursor, NEST_A, 0, room[NEST_A]);
        if (nest->formula) {
            for (int i = NEST_B; i <= NEST_C; i++)
                in[i] = places[i].space ? nest_read(&cursor, i, 0, room[i]) : y;
            nest->formula(room[NEST_Y], y, in[NEST_B], in[NEST_C], 0);
            y = room[NEST_Y];
        }
        nest_write(&cursor, 0, activate_block(nest->activation, nest->parameter, y, activated));
    }
}

#endif
