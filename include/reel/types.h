// The values that describe a tensor: dtype, device, shape and axes.
#ifndef REEL_TYPES_H
#define REEL_TYPES_H

#include <reel/error.h>

// Arithmetic takes the floating dtypes. The others hold data: they can be viewed, joined,
// compared and cast. A bool is one byte. The 16-bit floats are computed on in float32.
typedef enum reel_dtype {
    REEL_DTYPE_INVALID = -1, // what a getter returns when it fails
    REEL_FLOAT32 = 0,
    REEL_FLOAT64 = 1,
    REEL_INT64 = 2,
    REEL_UINT8 = 3,
    REEL_BOOL = 4,
    REEL_BFLOAT16 = 5,
    REEL_FLOAT16 = 6
} reel_dtype;

// "float32" and so on, or NULL for a value that is no dtype.
REEL_API const char *reel_dtype_name(reel_dtype dtype);

// Bytes per element, or 0 for a value that is no dtype.
REEL_API size_t reel_dtype_size(reel_dtype dtype);

// REEL_CUDA is the first GPU; reel_cuda_device() gives the others.
typedef enum reel_device {
    REEL_DEVICE_INVALID = -1, // what a getter returns when it fails
    REEL_CPU = 0,
    REEL_CUDA = 256,
    REEL_CUDA_LAST = 319
} reel_device;

REEL_API reel_device reel_cuda_device(int index);

// Reads "cpu", "cuda" or "cuda:N". It does not look for the device.
REEL_API REEL_MUST_CHECK reel_status reel_device_parse(const char *text, reel_device *device);

// "cpu" or "cuda:N", or NULL for a value that is no device.
REEL_API const char *reel_device_name(reel_device device);

// REEL_OK if the device can be used here; otherwise an error that says what is missing.
REEL_API REEL_MUST_CHECK reel_status reel_device_status(reel_device device);

#define REEL_MAX_RANK 8

// Sizes in PyTorch's order: batch, channels, then the spatial axes. Sizes may be zero. A getter
// that fails returns a negative rank, which carries its error on as a failed handle does.
typedef struct reel_shape {
    int32_t rank;
    int64_t size[REEL_MAX_RANK];
} reel_shape;

// REEL_SHAPE(64, 3, 32, 32). REEL_SCALAR has no axes and one element.
#define REEL_SHAPE(...) (REEL_LITERAL(reel_shape){REEL_ARGUMENT_COUNT(__VA_ARGS__), {__VA_ARGS__}})
#define REEL_SCALAR (REEL_LITERAL(reel_shape){0, {0}})

// A list of axes. Here and wherever a call takes an axis, -1 is the last.
typedef struct reel_axes {
    int32_t count;
    int32_t axis[REEL_MAX_RANK];
} reel_axes;

#define REEL_AXES(...) (REEL_LITERAL(reel_axes){REEL_ARGUMENT_COUNT(__VA_ARGS__), {__VA_ARGS__}})
#define REEL_ALL_AXES (REEL_LITERAL(reel_axes){-1, {0}})

#endif
