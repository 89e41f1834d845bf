// Ready layers and containers. They start on the CPU in float32, with PyTorch's parameter names,
// shapes and default initialisation. Constructors draw no random numbers: see reel_module_init().
#ifndef REEL_LAYERS_H
#define REEL_LAYERS_H

#include <reel/conv.h>
#include <reel/linear.h>
#include <reel/norm.h>
#include <reel/pool.h>

// ---- Containers

// Runs modules in turn; they are named "0", "1" and so on unless reel_named() says otherwise. The
// first may take several inputs and the last may give several outputs. With none, it is the
// identity.
REEL_API reel_module reel_chain_new(const reel_module *modules, size_t count);

// reel_chain(a, b, c)
#ifdef __cplusplus
template <typename... Modules> inline reel_module reel_chain(Modules... modules) {
    const reel_module list[] = {modules...};
    return reel_chain_new(list, sizeof...(modules));
}
#else
#define reel_chain(...)                                                                            \
    reel_chain_new((const reel_module[]){__VA_ARGS__},                                             \
                   sizeof((const reel_module[]){__VA_ARGS__}) / sizeof(reel_module))
#endif

// Gives its inputs, however many: a stand-in for a module that is not wanted.
REEL_API reel_module reel_identity_new(void);

// How a container joins its children's outputs. None of these broadcasts.
typedef enum reel_merge {
    REEL_MERGE_ADD = 0,
    REEL_MERGE_CONCAT = 1,
    REEL_MERGE_MUL = 2,
    REEL_MERGE_MAX = 3,
    REEL_MERGE_MEAN = 4,
    REEL_MERGE_NONE = 5 // for reel_parallel_new(): each is an output of its own
} reel_merge;

typedef struct reel_skip_config {
    reel_module shortcut;       // taken over, like the body; default: the input itself
    reel_activation activation; // applied after the merge
    reel_merge merge;           // concatenation is along axis 1, the body's channels first
    uint32_t reserved[9];
} reel_skip_config;
REEL_FIXED_SIZE(reel_skip_config, 64);

// activation(merge(body(x), shortcut(x))), with children "body" and "shortcut".
REEL_API reel_module reel_skip_new(reel_module body, const reel_skip_config *config);

typedef struct reel_parallel_config {
    reel_merge merge;
    int32_t axis;               // of a concatenation; default 1, so count axis 0 from the end
    reel_activation activation; // applied after the merge
    uint64_t reserved[5];
} reel_parallel_config;
REEL_FIXED_SIZE(reel_parallel_config, 64);

// activation(merge(a(x), b(x), ...)) for one or more branches, named as in a chain. Given an input
// for each branch, it is activation(merge(a(x), b(y), ...)).
REEL_API reel_module reel_parallel_new(const reel_module *branches, size_t count,
                                       const reel_parallel_config *config);

// The same with REEL_MERGE_MAX.
REEL_API reel_module reel_maxout_new(const reel_module *branches, size_t count);

// ---- Layers with parameters, named "weight" and "bias"

REEL_API reel_module reel_dense_new(int64_t inputs, int64_t outputs,
                                    const reel_dense_config *config);

// The number of entries in config->kernel is the number of spatial axes.
REEL_API reel_module reel_conv_new(int64_t inputs, int64_t outputs, const reel_conv_config *config);
REEL_API reel_module reel_conv_transpose_new(int64_t inputs, int64_t outputs,
                                             const reel_conv_config *config);

// Also has the buffers "running_mean", "running_var" and "num_batches_tracked". A second input,
// if given, is the residual.
REEL_API reel_module reel_batch_norm_new(int64_t channels, const reel_batch_norm_config *config);

// activation(x * weight + bias). Both have `shape`, which broadcasts to x's: [channels, 1, 1] for
// images. They start as ones and zeros.
REEL_API reel_module reel_scale_new(reel_shape shape, const reel_dense_config *config);

// Takes two inputs; see reel_bilinear().
REEL_API reel_module reel_bilinear_new(int64_t first_inputs, int64_t second_inputs, int64_t outputs,
                                       const reel_dense_config *config);

// Its weight is a slope for each channel, or one for all if `channels` is 1. Slopes start at 0.25.
REEL_API reel_module reel_prelu_new(int64_t channels);

// Takes over a Dense, Conv or ConvTranspose, and returns it with "weight_g" and "weight_v" in place
// of its weight; see reel_weight_norm(). It starts as the same function, whether the layer has
// values already or is initialised later.
REEL_API reel_module reel_weight_norm_new(reel_module layer);

// ---- Layers without: each applies the operation of the same name

REEL_API reel_module reel_activation_new(reel_activation activation);
REEL_API reel_module reel_softmax_new(int axis);
REEL_API reel_module reel_log_softmax_new(int axis);
REEL_API reel_module reel_dropout_new(double rate);
REEL_API reel_module reel_channel_dropout_new(double rate);
REEL_API reel_module reel_max_pool_new(const reel_pool_config *config);
REEL_API reel_module reel_mean_pool_new(const reel_pool_config *config);
REEL_API reel_module reel_adaptive_mean_pool_new(reel_shape size);
REEL_API reel_module reel_adaptive_max_pool_new(reel_shape size);
REEL_API reel_module reel_global_mean_pool_new(void);
REEL_API reel_module reel_global_max_pool_new(void);

// These keep axis 0, the batch: one merges the other axes, and one gives them `shape`.
REEL_API reel_module reel_flatten_new(void);
REEL_API reel_module reel_reshape_new(reel_shape shape);

#endif
