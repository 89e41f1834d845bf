// Reductions over some axes, or REEL_ALL_AXES. With `keepdim` those axes stay, with size 1.
#ifndef REEL_REDUCE_H
#define REEL_REDUCE_H

#include <reel/types.h>

// Over no elements, a sum is 0 and a mean is NaN.
REEL_API reel_tensor reel_sum(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);
REEL_API reel_tensor reel_mean(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);

// NaN propagates, and ties share the gradient equally. No elements is an error.
REEL_API reel_tensor reel_max(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);

// The int64 position of the first maximum along an axis, or of the first NaN.
REEL_API reel_tensor reel_argmax(reel_tape tape, reel_tensor x, int axis, bool keepdim);

#endif
