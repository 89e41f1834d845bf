// Walking a nest, a block of its last axis at a time.
#ifndef REEL_NEST_H
#define REEL_NEST_H

#include "reel_block.h"

typedef struct {
    const Spaces *spaces;
    const Place *places;
    const Nest *nest;
    int32_t count; // of elements in this block; zero past the last
    int32_t index[NEST_AXES], at[NEST_PLACES];
} NestCursor;

static inline NestCursor nest_start(const Spaces *spaces, const Place *places, const Nest *nest) {
    return (NestCursor){spaces, places, nest, least(BLOCK, nest->size[nest->rank - 1]), {0}, {0}};
}

OUT_OF_LINE void nest_next(NestCursor *cursor) {
    const Nest *nest = cursor->nest;
    const int32_t last = nest->rank - 1;
    for (int32_t axis = last, step = BLOCK; axis >= 0; axis--, step = 1) {
        const int wraps = nest->size[axis] - cursor->index[axis] <= step;
        const int32_t move = wraps ? -cursor->index[axis] : step;
        cursor->index[axis] += move;
        for (int i = 0; i < NEST_PLACES; i++) cursor->at[i] += move * nest->stride[i][axis];
        cursor->count = least(BLOCK, nest->size[last] - cursor->index[last]);
        if (!wraps) return;
    }
    cursor->count = 0;
}

// The cursor's block of an operand, at position `k` along the kernel's own axis.
OUT_OF_LINE const float *nest_read(const NestCursor *cursor, int operand, int32_t k, float *room) {
    const Nest *nest = cursor->nest;
    return read_block(cursor->spaces, &cursor->places[operand],
                      cursor->at[operand] + k * nest->along[operand],
                      nest->stride[operand][nest->rank - 1], cursor->count, room);
}

OUT_OF_LINE void nest_write(const NestCursor *cursor, int32_t k, const float *block) {
    const Nest *nest = cursor->nest;
    write_block(cursor->spaces, &cursor->places[NEST_Y],
                cursor->at[NEST_Y] + k * nest->along[NEST_Y], nest->stride[NEST_Y][nest->rank - 1],
                cursor->count, block);
}

#endif
