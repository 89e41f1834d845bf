#ifndef OPS_REDUCE_H
#define OPS_REDUCE_H

#include "autograd/operation.h"

#include <reel/reduce.h>

// For "reduction", "argmax" and "argmin".
typedef struct {
    ReduceKind kind;
    reel_axes axes;
    bool keepdim, wide;
    reel_shape kept; // the output's shape with keepdim
    int64_t length;
} Reduction;

// For "cumsum".
typedef struct {
    int axis;
    bool backwards; // from the end of the axis
} Cumsum;

// A set of axes: bit i is axis i.
typedef unsigned AxisSet;

// Fails for an axis that the shape lacks, or that is listed twice.
reel_status axis_set(const reel_axes *axes, const reel_shape *shape, AxisSet *set);

// Makes an operand dense with the given axes side by side in memory, which most layouts already
// have, and describes it as lanes along them.
reel_status call_lanes(Call *call, size_t operand, AxisSet axes, Layout *layout, Lanes *lanes);

// As reel_sum() without keepdim, but a sum of 16-bit floats stays float32.
reel_tensor sum_wide(reel_tape tape, reel_tensor x, reel_axes axes);

reel_tensor sum_of_squares(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);

// Every axis below `rank` but one.
reel_axes axes_except(int rank, int axis);

#endif
