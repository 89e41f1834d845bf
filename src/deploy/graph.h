// One evaluation of a module, as a graph of a few of ONNX's operators with static shapes. Exporters
// read it; deploy/trace.h makes it.
//
// A value is logically row-major, and is an input, a constant or the output of one node. Nodes are
// in an order in which they can run. Each leads to an output. Nothing is fused: a layer's
// activation, residual and BatchNorm are nodes of their own, and the other normalisations,
// attention and recurrent cells are spelled out. Only among such parts may a node have constants
// alone as its inputs. Axes are never negative. The floating operands of a node all have one dtype.
// Values may be empty.
#ifndef DEPLOY_GRAPH_H
#define DEPLOY_GRAPH_H

#include "core/memory.h"
#include "tensor/array.h"

#include <reel/arithmetic.h>

// Each comment gives the inputs, and then the attributes that count; the others are zero. Sizes
// that an ONNX node would list, such as a reshape's, are those of the output.
typedef enum {
    // ---- Elementwise, broadcasting as NumPy does
    GRAPH_FUNCTION, // x; `function`, a row of UNARY_FUNCTIONS other than the identity
    GRAPH_ADD,      // a, b; this and the next six take floats only
    GRAPH_SUB,
    GRAPH_MUL,
    GRAPH_DIV,
    GRAPH_POW,
    GRAPH_MIN, // NaN propagates
    GRAPH_MAX,
    GRAPH_COMPARE, // a, b of any one dtype; `comparison`. The output is bool.
    GRAPH_WHERE,   // a bool condition, a, b
    GRAPH_CAST,    // x, to another dtype as reel_cast() does

    // ---- Products
    GRAPH_GEMM,   // x [m, k], weight [n, k], perhaps bias [n]
    GRAPH_MATMUL, // a [..., m, k], b [..., k, n], whose leading axes broadcast
    // x [batch, in, spatial...], weight [out, in / groups, kernel...], perhaps bias [out]; `window`
    GRAPH_CONV,
    // x, weight [in, out / groups, kernel...], perhaps bias [out]; `window`. Input i and tap k add
    // to output i * stride + k * dilation - pad_lo, if there is one.
    GRAPH_CONV_TRANSPOSE,

    // ---- Pooling, normalising and resizing [batch, channels, ...]
    GRAPH_MAX_POOL,       // x; `window`
    GRAPH_AVERAGE_POOL,   // x; `window`, with no dilation
    GRAPH_BATCH_NORM,     // x, then weight, bias, mean and variance, each [channels]; `epsilon`
    GRAPH_RESIZE_NEAREST, // x, each element repeated a whole number of times along each spatial
                          // axis
    GRAPH_RESIZE_LINEAR,  // x; `align_corners`. As reel_upsample() to the output's size.

    // ---- Along axes
    GRAPH_SOFTMAX,     // x; `axis`
    GRAPH_LOG_SOFTMAX, // x; `axis`
    GRAPH_REDUCE_SUM,  // x; `axes`, at least one and ascending, and `keepdim`
    GRAPH_REDUCE_MEAN,
    GRAPH_REDUCE_MAX,
    GRAPH_REDUCE_MIN,
    GRAPH_ARGMAX, // x; `axis`, `keepdim`. The first among equals, as int64.
    GRAPH_ARGMIN,
    GRAPH_CUMSUM, // x; `axis`
    // x; `axis`, `smallest`. The int64 positions of the largest, or smallest, in order and stably.
    GRAPH_TOP_K,
    // x, int64 indices of its rank, a source in their shape; `axis`. As reel_scatter_add().
    GRAPH_SCATTER_ADD,

    // ---- Moving elements of any dtype
    GRAPH_RESHAPE,   // x
    GRAPH_EXPAND,    // x, broadcast
    GRAPH_TRANSPOSE, // x; `axes`: the output's axis i is x's axes.axis[i]
    GRAPH_SLICE,     // x; `axis`, `start`, `step`: output i is x's start + i * step; step != 0
    GRAPH_CONCAT,    // two or more parts; `axis`
    GRAPH_PAD,       // x, a constant scalar to fill with; `before`. The rest of the fill is after.
    GRAPH_GATHER,    // x, int64 indices from 0, whose axes take the place of `axis`
    GRAPH_GATHER_ELEMENTS, // x, int64 indices of its rank; `axis`. As reel_gather().

    GRAPH_OP_COUNT
} GraphOp;

// The arrays have an entry for each spatial axis, of which there are 1 to 3, from their start.
// Output o and tap k meet input o * stride + k * dilation - pad_lo. No padding is negative. A
// pooling window holds at least one input, but the last may run past `pad_hi`.
typedef struct {
    int64_t kernel[3], stride[3], dilation[3], pad_lo[3], pad_hi[3];
    int64_t groups; // 1 for pooling
} GraphWindow;

// There are no gaps between the fields, so two can be compared as bytes.
typedef struct {
    GraphWindow window;
    int64_t before[REEL_MAX_RANK]; // on each axis
    int64_t start, step;
    double epsilon;
    double parameter; // the function's, with its default filled in
    reel_activation_kind function;
    reel_comparison comparison;
    reel_axes axes;
    int32_t axis;
    int32_t keepdim;       // whether reduced axes stay, with size 1
    int32_t count_padding; // whether a mean's divisor counts taps within pad_lo and pad_hi
    int32_t smallest, align_corners;
} GraphAttributes;

// A place in Graph.values.
typedef int32_t ValueId;

typedef struct {
    GraphOp op;
    GraphAttributes attributes;
    ValueId *inputs;
    size_t input_count;
    ValueId output;
} GraphNode;

typedef struct {
    reel_dtype dtype;
    reel_shape shape;
    Array constant; // absent, or on the CPU and dense in row-major order; it may be the module's
    char *name;     // the dotted path of a parameter or buffer; otherwise NULL
} GraphValue;

typedef struct {
    VECTOR(GraphValue) values; // the inputs come first, even those that nothing uses
    VECTOR(GraphNode) nodes;
    VECTOR(ValueId) outputs; // any values, inputs and constants too, and perhaps one twice
    size_t input_count;
    uint64_t clamped_sizes; // a hash of those of the axes whose ends cut a slice short
} Graph;

// Leaves it zeroed, which is the empty graph.
void graph_free(Graph *graph);

// ---- Building. A function that fails raises an error and returns FAILED_VALUE, and so does one
// that is given that.

enum { FAILED_VALUE = -1 };

ValueId graph_add_value(Graph *graph, reel_dtype dtype, const reel_shape *shape);

// A constant for the caller to fill in.
ValueId graph_add_constant(Graph *graph, reel_dtype dtype, const reel_shape *shape);

// A constant with every element `number`.
ValueId graph_add_full(Graph *graph, reel_dtype dtype, const reel_shape *shape, double number);

// Appends a node and its output. `attributes` may be NULL.
ValueId graph_add_node(Graph *graph, GraphOp op, const GraphAttributes *attributes,
                       const ValueId *inputs, size_t input_count, reel_dtype dtype,
                       const reel_shape *shape);

// Removes the nodes and constants that no output needs, and renumbers the values.
reel_status graph_prune(Graph *graph);

#endif
