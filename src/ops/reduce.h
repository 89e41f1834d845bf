#ifndef OPS_REDUCE_H
#define OPS_REDUCE_H

#include "autograd/operation.h"

#include <reel/reduce.h>

// A set of axes: bit i is axis i.
typedef unsigned AxisSet;

// Makes an operand dense with the given axes side by side in memory, which most layouts already
// have, and describes it as lanes along them.
reel_status call_lanes(Call *call, size_t operand, AxisSet axes, Layout *layout, Lanes *lanes);

// As reel_sum() without keepdim, but a sum of 16-bit floats stays float32.
reel_tensor sum_wide(reel_tape tape, reel_tensor x, reel_axes axes);

// Every axis below `rank` but one.
reel_axes axes_except(int rank, int axis);

#endif
