// Every kernel's argument, and the functions that find a kernel for a dtype. Where one takes
// `packed`, it chooses between teams over packs of lanes and teams over single lanes.
#ifndef CUDA_KERNELS_ARGUMENTS_H
#define CUDA_KERNELS_ARGUMENTS_H

#include "cuda/kernels/grids.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- elementwise.cu and copy.cu. The walk's operands are in the order of the back-end table.

typedef struct {
    RandomKey key;
    Buffer step_offset; // one uint64, in a captured step
} DeviceKey;

typedef struct {
    Walk walk;
    Activation function;
    int32_t kind;  // a BinaryKind or a reel_comparison
    Scalar scalar; // the value to fill with, an absent operand, or dropout's rate
    DeviceKey key;
} ElementwiseLaunch;

Kernel fill_kernel(reel_dtype dtype);
Kernel copy_kernel(reel_dtype out_dtype, reel_dtype dtype); // with the shorter of the two packs
Kernel unary_kernel(reel_dtype dtype);
Kernel unary_gradient_kernel(reel_dtype dtype);
Kernel binary_kernel(reel_dtype dtype);
Kernel compare_kernel(reel_dtype dtype);
Kernel where_kernel(reel_dtype dtype);
Kernel dropout_kernel(reel_dtype dtype);  // operand 2's address is the first logical index
Kernel epilogue_kernel(reel_dtype dtype); // the sums, in place; scale; bias; addend

typedef struct {
    reel_dtype dtype;
    RandomKind kind;
    DeviceKey key;
    int64_t limit, count;
    Buffer out;
} RandomLaunch;

Kernel random_kernel(void);

// ---- reduce.cu

typedef struct {
    Teams teams;
    ReduceKind kind;
    int64_t length; // of the original lanes
    Buffer out, x;
} ReduceLaunch;

Reduction reduce_kernels(reel_dtype dtype, ReduceKind kind, bool packed); // only sums may be packed

// ---- softmax.cu. A lane stays within one block, except in the loss's total.

typedef struct {
    Teams teams;
    bool logarithm;
    Buffer out, x, gradient; // with a gradient, x is the softmax's result
} SoftmaxLaunch;

Kernel softmax_kernel(reel_dtype dtype);
Kernel softmax_gradient_kernel(reel_dtype dtype);

// In pinned host memory. A kernel writes `noted` last.
typedef struct {
    const struct IndexNames *names;
    int64_t value, position, limit, noted;
} FaultRecord;

// What a kernel needs for faults.cuh.
typedef struct {
    Buffer faulted;                 // one int64, not zero from the first fault on
    Buffer record;                  // a FaultRecord
    const struct IndexNames *names; // the host's, and only handed back
} Faults;

typedef struct {
    Teams teams;
    CrossEntropyArguments loss;
    Buffer out; // the rows' losses, as doubles; or the logits' gradient
    Faults faults;
} CrossEntropyLaunch;

Kernel cross_entropy_rows_kernel(reel_dtype dtype);
Reduction cross_entropy_total_kernels(reel_dtype dtype);
Kernel cross_entropy_gradient_kernel(reel_dtype dtype);

// ---- norm.cu

typedef struct {
    Teams teams;
    NormArguments norm;
    NormGradient gradient;
    int64_t count;
    Buffer out, residual; // y and the residual; or the gradients of x and of the residual
} NormLaunch;

Reduction norm_statistics_kernels(reel_dtype dtype, bool packed);
Kernel norm_apply_kernel(reel_dtype dtype, bool packed);
Reduction norm_gradient_sums_kernels(reel_dtype dtype, bool packed);
Kernel norm_gradient_apply_kernel(reel_dtype dtype, bool packed);

// ---- pool.cu. A thread writes one element, or one pack if the pooling is `plain`: in at most two
// dimensions, neither adaptive nor dilated, with one-byte winners, in whole aligned packs, and
// small enough for 32-bit indices.

typedef enum {
    POOL_MAX,
    POOL_GATHER,
    POOL_MEAN,
    POOL_SCATTER, // this and the next write x, and the others y
    POOL_MEAN_GRADIENT
} PoolPass;

typedef struct {
    PoolGeometry pool;
    int64_t threads;
    Divisor channels, size[SPATIAL_AXES]; // of the tensor written, the channels being in packs
    Divisor stride[SPATIAL_AXES];
    Buffer x, y, winners;
} PoolLaunch;

Kernel pool_kernel(reel_dtype dtype, PoolPass pass, bool plain);

// ---- direct_conv.cu. A lane is an element of the result, and runs along the products in its sum.

typedef struct {
    Teams teams;
    ConvPass pass;
    ConvGeometry geometry;
    Buffer x, w, y;
} DirectConvLaunch;

Reduction direct_conv_kernels(reel_dtype dtype);

// ---- small_filter.cu. A tile is one tap of TILE_OUTS filters, at one input channel or a pack.

enum { TILE_OUTS = 8 };

typedef struct {
    ConvGeometry geometry;
    int32_t shares; // of y's rows
    Divisor out_tiles, in_tiles, kernel_width, kernel_height, output_height;
    Buffer x, y;
    Buffer partials; // a whole filter for each share
} SmallFilterLaunch;

Kernel small_filter_kernel(bool packed);

// ---- update.cu. Where there is a `faulted`, it may be absent; if set, the kernel does nothing.

// As many tensors as fit the 4 KiB that are quickest to pass to a kernel.
enum { LAUNCH_TENSORS = 64, TENSOR_BLOCKS = 1024 };

// Tensor i has the blocks from first_block[i] up to first_block[i + 1], at most TENSOR_BLOCKS.
typedef struct {
    int32_t count, first_block[LAUNCH_TENSORS + 1];
    UpdateItem items[LAUNCH_TENSORS];
    UpdateRule rule;
    Buffer rates, faulted, skip;
    Buffer scaler; // for unscaling, which uses only this and the items' gradients
} TensorsLaunch;

Kernel update_kernel(reel_dtype dtype);
Kernel unscale_kernel(void);
Kernel rescale_kernel(void); // takes the scaler's Buffer

typedef struct {
    StatisticsUpdate update;
    Buffer faulted;
} StatisticsLaunch;

Kernel update_statistics_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
