// Broadcasting shapes together, and gradients back.
#ifndef OPS_BROADCAST_H
#define OPS_BROADCAST_H

#include "autograd/operation.h"

// False if the two do not broadcast. `joint` may be either of them.
bool broadcast_shapes(const reel_shape *a, const reel_shape *b, reel_shape *joint);

// A borrowed view of `array` repeated to a shape that it broadcasts to.
Array broadcast_view(const Array *array, const reel_shape *shape);

// Allocates an output for all the operands broadcast together, laid out as the first that fills it.
reel_status broadcast_output(Call *call, reel_dtype dtype);

// Sums a gradient over the axes along which an operand of `shape` was repeated.
reel_tensor sum_to_shape(reel_tape tape, reel_tensor gradient, const reel_shape *shape);

#endif
