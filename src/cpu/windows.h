// Pooling's windows, worked out once for each axis. Every pooling kernel fills one pixel at a time
// from the pixels that are linked to it: an output from its window, or an input from the outputs
// whose windows hold it. So no two threads write to one place, and nothing is zeroed beforehand.
#ifndef CPU_WINDOWS_H
#define CPU_WINDOWS_H

#include "cpu/ranges.h"

// The outputs whose windows span an input. With dilation, some of them step over it.
typedef struct {
    int64_t first, end;
} Reach;

typedef struct {
    PoolGeometry pool;
    const PoolWindow *window[SPATIAL_AXES]; // by output
    const Reach *reach[SPATIAL_AXES];       // by input; only when going backward
    bool wide_winners;
    void *x, *y, *winners;
} PoolJob;

typedef enum { EACH_OUTPUT, EACH_INPUT } PoolDirection;

// Calls `function` with a PoolJob, over the pixels of the whole batch.
reel_status windows_run(Context *context, const PoolGeometry *pool, PoolDirection direction,
                        RangeFunction function, Buffer x, Buffer y, Buffer winners);

typedef struct {
    int64_t index, image, at[SPATIAL_AXES];
} Pixel;

static inline Pixel pixel_at(const int64_t size[SPATIAL_AXES], int64_t index) {
    const int64_t row = index / size[2], plane = row / size[1];
    return (Pixel){index, plane / size[0], {plane % size[0], row % size[1], index % size[2]}};
}

static inline void pixel_advance(const int64_t size[SPATIAL_AXES], Pixel *pixel) {
    pixel->index++;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        if (++pixel->at[axis] < size[axis]) return;
        pixel->at[axis] = 0;
    }
    pixel->image++;
}

static inline int64_t pixel_index(const int64_t size[SPATIAL_AXES], int64_t image, int64_t depth,
                                  int64_t height, int64_t width) {
    return ((image * size[0] + depth) * size[1] + height) * size[2] + width;
}

#endif
