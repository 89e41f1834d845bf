// Operations that rearrange or convert elements. They take every dtype. A view shares its
// input's storage.
#ifndef REEL_SHAPE_H
#define REEL_SHAPE_H

#include <reel/types.h>

// The same elements in row-major order. One size may be -1, for whatever is left. A view where
// the layout allows, and otherwise a copy.
REEL_API reel_tensor reel_reshape(reel_tape tape, reel_tensor x, reel_shape shape);

// Merges the axes from `first_axis` to the last into one.
REEL_API reel_tensor reel_flatten(reel_tape tape, reel_tensor x, int first_axis);

// A view without `axis`, whose size must be 1.
REEL_API reel_tensor reel_squeeze(reel_tape tape, reel_tensor x, int axis);

// A view with a new axis of size 1, which is `axis` of the result.
REEL_API reel_tensor reel_unsqueeze(reel_tape tape, reel_tensor x, int axis);

// A view whose axis i is x's axis order.axis[i].
REEL_API reel_tensor reel_permute(reel_tape tape, reel_tensor x, reel_axes order);

// A view with two axes exchanged.
REEL_API reel_tensor reel_transpose(reel_tape tape, reel_tensor x, int first, int second);

// A view that repeats x to `shape`, by the rules of broadcasting.
REEL_API reel_tensor reel_broadcast(reel_tape tape, reel_tensor x, reel_shape shape);

// A view of start:stop:step along an axis, as in Python: negative positions count from the end,
// and positions past either end are clamped. The step is positive.
#define REEL_END INT64_MAX
REEL_API reel_tensor reel_slice(reel_tape tape, reel_tensor x, int axis, int64_t start,
                                int64_t stop, int64_t step);

// A view of one position along an axis, without that axis.
REEL_API reel_tensor reel_select(reel_tape tape, reel_tensor x, int axis, int64_t index);

// Joins one or more tensors that differ only in their size along `axis`.
REEL_API reel_tensor reel_concat(reel_tape tape, const reel_tensor *parts, size_t count, int axis);

// Joins one or more tensors of one shape along a new axis, which is `axis` of the result.
REEL_API reel_tensor reel_stack(reel_tape tape, const reel_tensor *parts, size_t count, int axis);

// Cuts x along `axis` into `count` views, whose `sizes` add up to its own. With NULL they are
// equal. On failure `parts` holds failed handles.
REEL_API reel_status reel_split_along(reel_tape tape, reel_tensor x, int axis, const int64_t *sizes,
                                      reel_tensor *parts, size_t count);

// The elements in reverse order along some axes, or REEL_ALL_AXES.
REEL_API reel_tensor reel_flip(reel_tape tape, reel_tensor x, reel_axes axes);

// To another dtype. Floats become integers by dropping the fraction, clamped to the dtype's
// range, with NaN as 0; int64 is clamped to uint8; whatever is not zero is true.
REEL_API reel_tensor reel_cast(reel_tape tape, reel_tensor x, reel_dtype dtype);

// To another device. The gradient comes back the same way.
REEL_API reel_tensor reel_to(reel_tape tape, reel_tensor x, reel_device device);

// A copy in storage of its own, laid out in row-major order.
REEL_API reel_tensor reel_copy(reel_tape tape, reel_tensor x);

#endif
