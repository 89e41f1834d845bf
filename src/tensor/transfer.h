// Copying elements: between layouts, dtypes and devices, and to and from the host. Empty arrays are
// fine. A function that fills in a new array leaves it absent on failure. None marks its target as
// changed: array_changed() is the caller's job.
#ifndef TENSOR_TRANSFER_H
#define TENSOR_TRANSFER_H

#include "tensor/array.h"

// ---- On the context's device

reel_status array_fill(Context *context, const Array *array, Scalar value);

// Broadcasts and converts `from`. It needs no memory.
reel_status array_copy(Context *context, const Array *to, const Array *from);

// out = a `kind` b, broadcast. One of the two may be NULL, and is then `scalar`.
reel_status array_combine(Context *context, BinaryKind kind, const Array *out, const Array *a,
                          const Array *b, double scalar);

// out = function(x).
reel_status array_apply(Context *context, Activation function, const Array *out, const Array *x);

// A new array of zeros.
reel_status array_zeros(Context *context, const reel_shape *shape, reel_dtype dtype, Layout layout,
                        Array *array);

// A new array with the elements of `from`.
reel_status array_clone(Context *context, const Array *from, reel_dtype dtype, Layout layout,
                        Array *clone);

// `from` itself, retained, if it is dense in that dtype and layout; otherwise a clone.
reel_status array_densify(Context *context, const Array *from, reel_dtype dtype, Layout layout,
                          Array *dense);

// array_bytes() bytes on the host, in row-major order.
reel_status array_upload(Context *context, const Array *array, const void *data);
reel_status array_download(Context *context, const Array *array, void *data);

// ---- Across devices

// As array_clone(), onto the context's device from any other.
reel_status array_transfer(Context *context, const Array *from, reel_dtype dtype, Layout layout,
                           Array *clone);

#endif
