#ifndef OPS_SLICE_H
#define OPS_SLICE_H

#include <reel/types.h>

// The attributes of "slice". Those of "concat" are an int, its axis.
typedef struct {
    int axis;
    int64_t start, stop, step;
    reel_shape whole;
    bool clamped; // a position lay past an end, and did not merely stand for that end
} Slice;

#endif
