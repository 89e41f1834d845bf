// The checked shapes that operations hand to kernels. Both back ends compile this header.
#ifndef TENSOR_GEOMETRY_H
#define TENSOR_GEOMETRY_H

#include "core/checked.h"

#include <reel/types.h>

enum { LOOP_OPERANDS = 4, SPATIAL_AXES = 3 };

// A walk over the elements of strided operands, in the order of a kernel's parameters. Operand 0
// is written, and no two of its elements coincide; the others may have strides of zero. Axes are
// ordered by operand 0's layout and merged where possible, so the last is the fastest and dense
// operands of one layout have rank 1.
typedef struct {
    int rank; // at least 1
    int64_t count;
    int64_t size[REEL_MAX_RANK];
    int64_t stride[LOOP_OPERANDS][REEL_MAX_RANK]; // in elements
} Loop;

// A dense array [outer, length, inner], to be worked along its middle axis.
typedef struct {
    int64_t outer, length, inner;
} Lanes;

// One operand of a product, in elements. The row or the column stride is 1, and the other is at
// least the length that it steps over. A batch stride may be zero.
typedef struct {
    int64_t batch, row, column;
} MatrixStrides;

// out[batch, m, n], which is dense, = a[batch, m, k] * b[batch, k, n].
typedef struct {
    int64_t batch, m, n, k;
    MatrixStrides a, b;
} MatmulGeometry;

// Spatial arrays are depth, height, width; with fewer axes, the leading ones have size 1. All three
// tensors are dense and channels-last:
//     x [batch, input..., in_channels]
//     w [out_channels, kernel..., in_channels / groups]
//     y [batch, output..., out_channels]
// Along each axis, output o and tap k meet input o * stride + k * dilation - pad, and a position
// outside the input holds zero. Nothing else ties `output` to `input`: `pad` may be negative or
// exceed the kernel, some inputs may meet no output, and some outputs no input. Every size and
// setting is below 2^31, though their products need not be.
typedef struct {
    int axes; // 1 to 3
    int64_t batch, in_channels, out_channels, groups;
    int64_t input[SPATIAL_AXES], output[SPATIAL_AXES], kernel[SPATIAL_AXES];
    int64_t stride[SPATIAL_AXES], dilation[SPATIAL_AXES], pad[SPATIAL_AXES];
} ConvGeometry;

typedef enum { CONV_FORWARD, CONV_GRAD_DATA, CONV_GRAD_FILTER, CONV_PASSES } ConvPass;

static inline int64_t volume(const int64_t sizes[SPATIAL_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

// x [batch, input..., channels] and y [batch, output..., channels], as for convolution. Every
// window holds at least one input.
typedef struct {
    int64_t batch, channels;
    int64_t input[SPATIAL_AXES], output[SPATIAL_AXES];
    int64_t kernel[SPATIAL_AXES]; // if adaptive, a bound on the windows' sizes
    int64_t stride[SPATIAL_AXES], dilation[SPATIAL_AXES], pad[SPATIAL_AXES];
    bool adaptive;      // windows follow from input and output alone
    bool count_padding; // in a mean's divisor
} PoolGeometry;

// Along one axis, a window's taps from `first` up to `end` fall inside the input, tap k at
// origin + k * dilation. A mean divides by the product of the three divisors.
typedef struct {
    int64_t origin, first, end, divisor;
} PoolWindow;

SHARED_INLINE PoolWindow pool_window(const PoolGeometry *pool, int axis, int64_t output) {
    const int64_t input = pool->input[axis], kernel = pool->kernel[axis];
    PoolWindow window = {0, 0, 0, 0};
    if (pool->adaptive) {
        window.origin = output * input / pool->output[axis];
        window.end = divide_up((output + 1) * input, pool->output[axis]) - window.origin;
    } else {
        window.origin = output * pool->stride[axis] - pool->pad[axis];
        window.first = max64(0, divide_up(-window.origin, pool->dilation[axis]));
        window.end = min64(kernel, divide_up(input - window.origin, pool->dilation[axis]));
    }
    window.divisor = pool->count_padding ? min64(kernel, input + pool->pad[axis] - window.origin)
                                         : window.end - window.first;
    return window;
}

// Max pooling notes each winner as its tap, (depth * kernel[1] + height) * kernel[2] + width, in
// this dtype.
SHARED_INLINE reel_dtype pool_winner_dtype(const PoolGeometry *pool) {
    return pool->kernel[0] * pool->kernel[1] * pool->kernel[2] <= 256 ? REEL_UINT8 : REEL_INT64;
}

#endif
