// Checking and describing dtypes, devices, shapes and axes.
#ifndef TENSOR_TYPES_H
#define TENSOR_TYPES_H

#include "core/error.h"
#include "tensor/backend.h"

enum { DEVICE_COUNT = 2 + REEL_CUDA_LAST - REEL_CUDA };

// From 0 to DEVICE_COUNT - 1, for a checked device.
static inline int device_number(reel_device device) {
    return device == REEL_CPU ? 0 : 1 + (int)device - REEL_CUDA;
}

static inline bool dtype_is_half(reel_dtype dtype) {
    return dtype == REEL_BFLOAT16 || dtype == REEL_FLOAT16;
}

static inline bool dtype_is_float(reel_dtype dtype) {
    return dtype == REEL_FLOAT32 || dtype == REEL_FLOAT64 || dtype_is_half(dtype);
}

// The dtype in which sums over this one are kept.
static inline reel_dtype dtype_wide(reel_dtype dtype) {
    return dtype_is_half(dtype) ? REEL_FLOAT32 : dtype;
}

reel_status check_dtype(reel_dtype dtype);
reel_status check_device(reel_device device);

// The rank is in range, and a failed shape raises its error.
reel_status check_rank(const reel_shape *shape);

// Also, no size is negative, and the product of those that are not zero, in bytes, fits an int64.
reel_status check_shape(const reel_shape *shape);

// Turns an axis that may count from the end into one that does not.
reel_status resolve_axis(int axis, const reel_shape *shape, int *resolved);

// Fails if the dtype holds integers and `value` is not one of them.
reel_status scalar_from(double value, reel_dtype dtype, Scalar *scalar);

// For checked shapes.
int64_t shape_count(const reel_shape *shape);
bool shape_equal(const reel_shape *a, const reel_shape *b);

// A shape that carries the latest failure.
reel_shape shape_failed(void);

// "[64, 3, 32, 32]", for use within one expression: fail(..., "%s", SHAPE_TEXT(&shape)).
typedef struct {
    char text[REEL_MAX_RANK * 22 + 3];
} ShapeText;
const char *shape_text(const reel_shape *shape, ShapeText *room);
#define SHAPE_TEXT(shape) shape_text(shape, &(ShapeText){{0}})

#endif
