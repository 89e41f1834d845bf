// A back end is one table of kernels over buffers and geometry.
//
// Operations check everything first, and never call a kernel with an empty operand. A kernel
// writes every element of its outputs, and gives the same bits for the same inputs at any thread
// count. It fails only for want of memory or because the device has. `dtype` is a floating one
// unless a comment says otherwise, and is 16 bits wide only for a back end with `computes_half`.
// With 16-bit data, what a comment calls "wide" is float32; otherwise it is `dtype`.
#ifndef TENSOR_BACKEND_H
#define TENSOR_BACKEND_H

#include "tensor/functions.h"
#include "tensor/geometry.h"
#include "tensor/update_rules.h"

#include <reel/arithmetic.h>
#include <reel/loss.h>

// A place in some device's memory, aligned to its element; zero for an absent operand. It is not a
// pointer, so that host code cannot be handed one by mistake.
typedef struct {
    uintptr_t address;
} Buffer;

typedef struct Backend Backend;
struct Block;

// One tape's (or one call's) use of one device. One thread uses it at a time.
typedef struct Context {
    const Backend *backend;
    reel_device device;
    struct ThreadPool *threads; // the CPU's; may be NULL
    struct BlockCache *cache;   // where tensors and scratch come from
    bool reuse_weights;         // weights are not being trained: forms made of them may be kept
    bool tf32, timed_engines;   // a GPU's opt-ins
    void *state;                // the back end's own, made when it first needs it
} Context;

// A number in an operand's place: `real` for floating dtypes, and `integer` for the others.
typedef struct {
    double real;
    int64_t integer;
} Scalar;

// Two operands, of which one may be absent and is then `scalar`.
typedef struct {
    Buffer a, b;
    Scalar scalar;
} Pair;

// Ends a product or convolution: out = activation(sum * scale + bias + addend). Scale and bias have
// one wide value per output channel. The addend is laid out as the output, and is not the output.
// Each may be absent.
typedef struct {
    Buffer scale, bias, addend;
    Activation activation;
} Epilogue;

typedef struct {
    reel_dtype dtype;
    MatmulGeometry geometry;
    Buffer a, b, out;
    uint64_t b_version; // see ConvArguments
    Epilogue epilogue;
} MatmulArguments;

// `conv` writes y, `conv_grad_data` x, and `conv_grad_filter` w, each from the other two.
typedef struct {
    reel_dtype dtype;
    ConvGeometry geometry;
    Buffer x, w, y;
    // Not zero if w is a parameter. Equal versions at one address then mean equal contents.
    uint64_t w_version;
    Epilogue epilogue; // not for conv_grad_filter
} ConvArguments;

typedef enum {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_SUM_OF_SQUARES,
    REDUCE_MAX,    // NaN wins
    REDUCE_ARGMAX, // of any dtype, to int64; the first NaN or else the first maximum
    REDUCE_MIN,
    REDUCE_ARGMIN
} ReduceKind;

// For logits [rows, classes] and int64 labels [rows]. With w the class weights (1 if absent), e
// the smoothing and y a row's label, the row's target is t[c] = (1 - e) * w[y] * (c == y) +
// e / classes * w[c], and its loss is -sum(t * log_softmax(logits)) over the c where t is not zero.
// An ignored row has t = 0. The mean divides by the sum of w[y] over the other rows.
typedef struct {
    reel_dtype dtype;
    int64_t rows, classes;
    reel_reduction reduction;
    bool ignore;
    int64_t ignore_index;
    double smoothing;
    Buffer logits, labels;
    Buffer class_weight; // wide
    Buffer loss;         // [rows] or [1], by the reduction; in the backward kernel, its gradient
    Buffer divisor;      // wide [1]: the mean's, or else 1; written forward and read backward
} CrossEntropyArguments;

// Batch normalisation of a dense [rows, channels]. Everything per channel is wide.
typedef struct {
    reel_dtype dtype;
    int64_t rows, channels;
    double eps;
    Buffer x, mean, variance;
    Buffer weight, bias; // may be absent
    Activation activation;
} NormArguments;

// The gradient of a normalisation's output y. Where there is an activation, its gradient source is
// the output, and d = activation'(y) * gradient; otherwise d = gradient and y is absent.
typedef struct {
    Buffer gradient, y;
    bool had_residual;       // if not, y may be recomputed from x in place of being read
    Buffer sum, product_sum; // per channel: of d, and of d * (x - mean) / sqrt(variance + eps)
} NormGradient;

// running += momentum * (batch - running), the batch's variance being multiplied by `correction`
// first; and count += 1 unless it is absent.
typedef struct {
    reel_dtype dtype, running_dtype; // of the batch's statistics, and of the running ones
    int64_t channels;
    double momentum, correction;
    Buffer mean, variance, running_mean, running_variance, count;
} StatisticsUpdate;

// The key for core/random.h is random_derive(stream, step). In a captured step, the back end adds
// the offset that graph_launch() is given to `step`.
typedef struct {
    uint64_t stream, step;
} RandomKey;

typedef enum { RANDOM_UNIFORM, RANDOM_NORMAL, RANDOM_INTEGER } RandomKind;

// One parameter of an update. All are dense, in one layout.
typedef struct {
    int64_t count;
    Buffer weight, gradient, state[UPDATE_STATES]; // m, v, and u or NAdam's momentum products
    Buffer steps; // one int64: the updates so far, to which the kernel adds 1
} UpdateItem;

// A dense float32 gradient.
typedef struct {
    int64_t count;
    Buffer gradient;
} GradientItem;

// F(type, name): the families whose kernels have a table of their own, in tensor/NAME_kernels.h.
#define KERNEL_FAMILIES(F)                                                                         \
    F(IndexingKernels, indexing)                                                                   \
    F(LayerNormKernels, layer_norm)                                                                \
    F(AttentionKernels, attention)                                                                 \
    F(RecurrentKernels, recurrent)                                                                 \
    F(CtcKernels, ctc)

struct Backend {
    bool computes_half;
    size_t alignment;     // of every block that the allocator hands out
    size_t segment_bytes; // how much the allocator reserves at a time, if it can

    // ---- Memory. A device does all its work in order, so a block may be reused as soon as the
    // last kernel that needs it has been launched.
    reel_status (*reserve)(reel_device device, size_t bytes, Buffer *segment);
    void (*release)(reel_device device, Buffer segment, size_t bytes);
    // `from` may be reused on return; the copy itself may come later.
    reel_status (*upload)(Context *context, Buffer to, const void *from, size_t bytes);
    // Waits for the device.
    reel_status (*download)(Context *context, void *to, Buffer from, size_t bytes);

    // ---- Contexts. Any of these may be NULL.
    void (*end_step)(Context *context); // the tape was reset
    void (*close)(Context *context);    // frees `state`
    // A kernel on a GPU that meets bad data, such as a label out of range, notes a fault in its
    // context, and from then `update` and `update_statistics` there do nothing. This raises the
    // fault if the host can see it yet, after waiting for the device if asked. Once raised, the
    // fault is cleared by the next end_step.
    reel_status (*check_faults)(Context *context, bool wait);

    // ---- Captured steps; NULL where steps are simply run. Between begin and end, the context's
    // kernels are recorded and not run, and there is no upload or download. `graph` is NULL to
    // abandon a capture. A graph is launched on the context that captured it, and uses the blocks
    // that were freed during the capture, so these must come from a cache that keeps its segments:
    // one whose `segment_bytes` is not zero, as the table's is under AddressSanitizer.
    reel_status (*capture_begin)(Context *context);
    reel_status (*capture_end)(Context *context, void **graph);
    reel_status (*graph_launch)(Context *context, void *graph, uint64_t step_offset);
    void (*graph_free)(reel_device device, void *graph);

    // ---- A second stream, for another library's work; NULL on the CPU. `work` is called with the
    // device current, and what it launches comes after all kernels so far. Later kernels wait for
    // it only after `rejoin`.
    reel_status (*aside)(Context *context, reel_status (*work)(void *stream, void *job), void *job);
    reel_status (*rejoin)(Context *context);

    // ---- Elementwise. `out` may be one of the inputs, with the same strides.
    // `fill` and `copy` take any dtype, on every back end, and `copy` converts as reel_cast().
    reel_status (*fill)(Context *context, const Loop *loop, reel_dtype dtype, Buffer out,
                        Scalar value);
    reel_status (*copy)(Context *context, const Loop *loop, reel_dtype out_dtype, Buffer out,
                        reel_dtype dtype, Buffer x);
    reel_status (*unary)(Context *context, const Loop *loop, reel_dtype dtype, Activation function,
                         Buffer out, Buffer x);
    reel_status (*unary_gradient)(Context *context, const Loop *loop, reel_dtype dtype,
                                  Activation function, Buffer out, Buffer gradient, Buffer source);
    reel_status (*binary)(Context *context, const Loop *loop, reel_dtype dtype, BinaryKind kind,
                          Buffer out, const Pair *operands);
    // These two take the other dtypes too. `out` of the first and `condition` are bool, where any
    // byte but zero is true.
    reel_status (*compare)(Context *context, const Loop *loop, reel_dtype dtype,
                           reel_comparison comparison, Buffer out, const Pair *operands);
    reel_status (*where)(Context *context, const Loop *loop, reel_dtype dtype, Buffer out,
                         Buffer condition, Buffer a, Buffer b);

    // ---- Random numbers
    // Element i of a dense `out` is number i of the key. Uniform values are cut, not rounded, to
    // the dtype, so they stay below 1. Integers are int64 and below `limit`.
    reel_status (*random)(Context *context, reel_dtype dtype, RandomKind kind, RandomKey key,
                          int64_t limit, int64_t count, Buffer out);
    // The loop's operand 2 is not memory: its offset i is the element's logical index. The element
    // becomes 0 if random_uniform_float(key, i) < (float)rate, and is otherwise divided by 1 -
    // rate.
    reel_status (*dropout)(Context *context, const Loop *loop, reel_dtype dtype, RandomKey key,
                           double rate, Buffer out, Buffer x);

    // ---- Along lanes. Long sums keep their accuracy: the mean of 2^25 float32 ones is 1.
    // `out` is [outer, inner], and wide except for positions.
    reel_status (*reduce)(Context *context, const Lanes *lanes, reel_dtype dtype, ReduceKind kind,
                          Buffer out, Buffer x);
    reel_status (*softmax)(Context *context, const Lanes *lanes, reel_dtype dtype, bool logarithm,
                           Buffer out, Buffer x);
    reel_status (*softmax_gradient)(Context *context, const Lanes *lanes, reel_dtype dtype,
                                    bool logarithm, Buffer out, Buffer gradient, Buffer y);
    // A label out of range is REEL_ERROR_ARGUMENT on the CPU and a fault on a GPU. It is never used
    // as an index, by either kernel.
    reel_status (*cross_entropy)(Context *context, const CrossEntropyArguments *arguments);
    reel_status (*cross_entropy_gradient)(Context *context, const CrossEntropyArguments *arguments,
                                          Buffer out);

    // ---- Products
    reel_status (*matmul)(Context *context, const MatmulArguments *arguments);
    reel_status (*conv)(Context *context, const ConvArguments *arguments);
    reel_status (*conv_grad_data)(Context *context, const ConvArguments *arguments);
    reel_status (*conv_grad_filter)(Context *context, const ConvArguments *arguments);

    // ---- Pooling. `winners` is laid out as y, and max_pool may be given none. The first maximum
    // wins, or the last NaN.
    reel_status (*max_pool)(Context *context, const PoolGeometry *pool, reel_dtype dtype, Buffer y,
                            Buffer winners, Buffer x);
    // Adds each y to its winner's place in an x of zeros; and the reverse, y = x at the winners.
    reel_status (*scatter_winners)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                   Buffer x, Buffer winners, Buffer y);
    reel_status (*gather_winners)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                  Buffer y, Buffer winners, Buffer x);
    reel_status (*mean_pool)(Context *context, const PoolGeometry *pool, reel_dtype dtype, Buffer y,
                             Buffer x);
    reel_status (*mean_pool_gradient)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                      Buffer x, Buffer y);

    // ---- Batch normalisation, in halves so that sums can be exchanged between them
    // Writes the mean and the biased variance, accurately even where the mean dwarfs the spread.
    reel_status (*norm_statistics)(Context *context, const NormArguments *norm);
    // y = activation((x - mean) / sqrt(variance + eps) * weight + bias + residual).
    reel_status (*norm_apply)(Context *context, const NormArguments *norm, Buffer y,
                              Buffer residual);
    // Writes the two sums, which are the gradients of the bias and of the weight.
    reel_status (*norm_gradient_sums)(Context *context, const NormArguments *norm,
                                      const NormGradient *gradient);
    // Writes x's gradient, and d as the residual's; either may be absent, and x's may be
    // `gradient->gradient` itself. The sums were over `count` rows; with a count of 0 the
    // statistics were constants, and the sums are not read.
    reel_status (*norm_gradient_apply)(Context *context, const NormArguments *norm,
                                       const NormGradient *gradient, int64_t count,
                                       Buffer x_gradient, Buffer residual_gradient);
    // Needs no memory. Takes every floating dtype on every back end.
    reel_status (*update_statistics)(Context *context, const StatisticsUpdate *update);

    // ---- One optimiser step over float32 or float64 parameters. `rates` holds an UpdateRates.
    // `skip` is absent or one float32; unless that is zero, nothing changes, not even the counts.
    // Needs no memory.
    reel_status (*update)(Context *context, reel_dtype dtype, UpdateRule rule, Buffer rates,
                          const UpdateItem *items, size_t count, Buffer skip);

    // ---- Loss scaling. `scaler` holds a LossScaler, whose `overflow` serves as an update's
    // `skip`. Neither needs memory.
    // Divides the gradients by the scale, in place, and sets `overflow` if any is then not finite.
    reel_status (*unscale)(Context *context, const GradientItem *items, size_t count,
                           Buffer scaler);
    // Replaces the scaler with scaler_after_step() of it.
    reel_status (*rescale)(Context *context, Buffer scaler);

#define FAMILY_FIELD(type, name) const struct type *name;
    KERNEL_FAMILIES(FAMILY_FIELD)
#undef FAMILY_FIELD
};

// What the library lends to a back end that is loaded as a module. The first two fields stay as
// they are, so that a module from another build can say so.
typedef struct {
    uint64_t interface; // the library's INTERFACE_HASH, which the build makes from these headers
    reel_status (*fail)(reel_status status, const char *format, ...) REEL_PRINTF(2, 3);
    void *(*allocate)(size_t count, size_t item_bytes); // as core/memory.h
    void (*free)(void *block);
    // As tensor/context.h.
    reel_status (*scratch_allocate)(Context *context, size_t bytes, struct Block **block,
                                    Buffer *buffer);
    void (*scratch_free)(struct Block *block);
} HostServices;

// A module's one exported function. It gives its table and the number of devices, or fails with
// what is missing.
#define BACKEND_ENTRY_NAME "reel_backend_open"
typedef reel_status (*BackendEntry)(const HostServices *host, const Backend **backend,
                                    int *devices);

// The table for this processor, from src/cpu; or NULL with an error.
const Backend *cpu_backend(void);

#endif
