// Sums, extremes and softmax along an axis.
#ifndef REEL_FOLD_H
#define REEL_FOLD_H

#include "reel_nest.h"

#include <math.h>

// Kahan's summation, so that a long axis loses nothing.
OUT_OF_LINE void add_exactly(float *restrict sums, float *restrict lost, const float *x) {
    for (int i = 0; i < BLOCK; i++) {
        const float term = x[i] - lost[i], sum = sums[i] + term, error = (sum - sums[i]) - term;
        lost[i] = fabsf(error) < INFINITY ? error : 0;
        sums[i] = sum;
    }
}

static inline void fold_sum(const NestCursor *cursor) {
    const Nest *nest = cursor->nest;
    float sums[BLOCK] = {0}, lost[BLOCK] = {0}, room[BLOCK];
    for (int32_t k = 0; k < nest->length; k++) {
        add_exactly(sums, lost, nest_read(cursor, NEST_A, k, room));
        if (nest->fold == FOLD_CUMSUM) nest_write(cursor, k, sums);
    }
    for (int i = 0; nest->fold == FOLD_MEAN && i < BLOCK; i++) sums[i] /= (float)nest->length;
    if (nest->fold != FOLD_CUMSUM) nest_write(cursor, 0, sums);
}

// The first among equals, and a NaN before any number.
static inline void find_extremes(const NestCursor *cursor, int smallest, float *best,
                                 float *positions) {
    float room[BLOCK];
    for (int32_t k = 0; k < cursor->nest->length; k++) {
        const float *x = nest_read(cursor, NEST_A, k, room);
        for (int32_t i = 0; i < cursor->count; i++) {
            if (k && (best[i] != best[i] || (smallest ? x[i] >= best[i] : x[i] <= best[i])))
                continue;
            best[i] = x[i];
            positions[i] = (float)k;
        }
    }
}

static inline void fold_softmax(const NestCursor *cursor, const float *best) {
    const Nest *nest = cursor->nest;
    const int logarithm = nest->fold == FOLD_LOG_SOFTMAX;
    float sums[BLOCK] = {0}, lost[BLOCK] = {0}, y[BLOCK] = {0}, room[BLOCK];
    for (int32_t k = 0; k < nest->length; k++) {
        const float *x = nest_read(cursor, NEST_A, k, room);
        for (int32_t i = 0; i < cursor->count; i++) y[i] = expf(x[i] - best[i]);
        add_exactly(sums, lost, y);
    }
    for (int32_t i = 0; logarithm && i < cursor->count; i++) sums[i] = logf(sums[i]);
    for (int32_t k = 0; k < nest->length; k++) {
        const float *x = nest_read(cursor, NEST_A, k, room);
        for (int32_t i = 0; i < cursor->count; i++)
            y[i] = logarithm ? x[i] - best[i] - sums[i] : expf(x[i] - best[i]) / sums[i];
        nest_write(cursor, k, y);
    }
}

static inline void run_fold(const Spaces *spaces, const Place *places, const void *geometry) {
    const Nest *nest = geometry;
    const FoldKind fold = nest->fold;
    for (NestCursor cursor = nest_start(spaces, places, nest); cursor.count; nest_next(&cursor)) {
        if (fold <= FOLD_CUMSUM) {
            fold_sum(&cursor);
            continue;
        }
        float best[BLOCK] = {0}, positions[BLOCK] = {0};
        find_extremes(&cursor, fold == FOLD_MIN || fold == FOLD_ARGMIN, best, positions);
        if (fold >= FOLD_SOFTMAX)
            fold_softmax(&cursor, best);
        else
            nest_write(&cursor, 0, fold >= FOLD_ARGMAX ? positions : best);
    }
}

#endif
