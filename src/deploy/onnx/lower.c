// A traced graph's nodes, in ONNX's operators.
#include "deploy/onnx/writer.h"

#include <math.h>

typedef struct {
    Writer *w;
    const GraphNode *node;
    const GraphAttributes *attributes;
    const GraphValue *input, *output; // the former is the first
    Name *in;
    const char *op_type;
} Lowering;

static Name plain(const Lowering *l) {
    return emit_node(l->w, l->op_type, l->in, l->node->input_count);
}

static Name along_axis(const Lowering *l) {
    Name y = plain(l);
    with_integer(l->w, "axis", l->attributes->axis);
    return y;
}

static Name emit_cast(Writer *w, Name x, reel_dtype dtype) {
    Name y = EMIT(w, "Cast", x);
    with_integer(w, "to", dtype_to_onnx(dtype));
    return y;
}

// ONNX does not order bools, and runtimes have few kernels for bytes.
static Name widened(const Lowering *l, size_t input) {
    const bool bytes =
        reel_dtype_size(l->w->graph->values.items[l->node->inputs[input]].dtype) == 1;
    return bytes ? emit_cast(l->w, l->in[input], REEL_INT64) : l->in[input];
}

// ---- Elementwise

static Name function(const Lowering *l) {
    const Activation activation = {l->attributes->function, l->attributes->parameter};
    return lower_function(l->w, l->in[0], l->input->dtype, activation);
}

static Name compare(const Lowering *l) {
    static const char *const op_types[] = {"Equal",       "Equal",   "Less",
                                           "LessOrEqual", "Greater", "GreaterOrEqual"};
    Name a = widened(l, 0), b = widened(l, 1);
    Name holds = EMIT(l->w, op_types[l->attributes->comparison], a, b);
    return l->attributes->comparison == REEL_NOT_EQUAL ? EMIT(l->w, "Not", holds) : holds;
}

static Name where(const Lowering *l) {
    if (l->output->dtype != REEL_BOOL) return plain(l);
    Name a = widened(l, 1), b = widened(l, 2);
    return emit_cast(l->w, EMIT(l->w, "Where", l->in[0], a, b), REEL_BOOL);
}

// ONNX would wrap around where the library clamps.
static Name cast(const Lowering *l) {
    Writer *w = l->w;
    Name x = l->in[0];
    if (l->output->dtype == REEL_UINT8 && l->input->dtype != REEL_BOOL) {
        Name low = emit_number(w, l->input->dtype, 0);
        x = EMIT(w, "Clip", x, low, emit_number(w, l->input->dtype, UINT8_MAX));
    }
    return emit_cast(w, x, l->output->dtype);
}

// ---- Layers

static Name gemm(const Lowering *l) {
    Name y = plain(l);
    with_integer(l->w, "transB", 1);
    return y;
}

static Name batch_norm(const Lowering *l) {
    Name y = plain(l);
    with_real(l->w, "epsilon", l->attributes->epsilon);
    return y;
}

static int64_t extent(const GraphWindow *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

static void with_window(Writer *w, const GraphWindow *window, int axes, bool dilated) {
    int64_t pads[2 * SPATIAL_AXES];
    for (int axis = 0; axis < axes; axis++) {
        pads[axis] = window->pad_lo[axis];
        pads[axes + axis] = window->pad_hi[axis];
    }
    with_integers(w, "kernel_shape", window->kernel, axes);
    with_integers(w, "strides", window->stride, axes);
    with_integers(w, "pads", pads, 2 * axes);
    if (dilated) with_integers(w, "dilations", window->dilation, axes);
}

// How far past a wider tensor's end the last window reaches.
static int64_t reach(const GraphWindow *window, int axis, const GraphValue *wide,
                     const GraphValue *narrow) {
    return (narrow->shape.size[2 + axis] - 1) * window->stride[axis] + extent(window, axis) -
           window->pad_lo[axis] - wide->shape.size[2 + axis];
}

static Name conv(const Lowering *l) {
    const GraphWindow *window = &l->attributes->window;
    const int axes = l->input->shape.rank - 2;
    Name y = plain(l);
    with_window(l->w, window, axes, true);
    with_integer(l->w, "group", window->groups);
    if (l->node->op == GRAPH_CONV) return y;
    int64_t extra[SPATIAL_AXES];
    for (int axis = 0; axis < axes; axis++)
        extra[axis] = window->pad_hi[axis] - reach(window, axis, l->output, l->input);
    with_integers(l->w, "output_padding", extra, axes);
    return y;
}

// Runtimes and opsets disagree on ceil_mode, so a window that runs over gets padding that does not
// count. Padding that does count then comes first, as does any that is as long as the kernel.
static Name pool(const Lowering *l) {
    Writer *w = l->w;
    const bool is_max = l->node->op == GRAPH_MAX_POOL;
    const int rank = l->input->shape.rank;
    GraphWindow window = l->attributes->window, rest = window;
    int64_t pads[2 * REEL_MAX_RANK] = {0};
    bool apart = false;
    for (int axis = 0; axis < rank - 2; axis++) {
        const int64_t over =
            max64(reach(&window, axis, l->input, l->output) - window.pad_hi[axis], 0);
        rest.pad_lo[axis] = 0;
        rest.pad_hi[axis] = is_max ? 0 : over;
        window.pad_hi[axis] += over;
        pads[2 + axis] = window.pad_lo[axis];
        pads[rank + 2 + axis] = window.pad_hi[axis] - rest.pad_hi[axis];
        apart |= (over && l->attributes->count_padding) ||
                 max64(window.pad_lo[axis], window.pad_hi[axis]) >= window.kernel[axis];
    }
    Name x = l->in[0];
    if (apart) {
        Name amounts = emit_integers(w, pads, 2 * rank);
        x = EMIT(w, "Pad", x, amounts, emit_number(w, l->input->dtype, is_max ? -INFINITY : 0));
    }
    Name y = EMIT(w, l->op_type, x);
    with_window(w, apart ? &rest : &window, rank - 2, is_max);
    if (!is_max) with_integer(w, "count_include_pad", l->attributes->count_padding && !apart);
    return y;
}

// Nearest positions are taken from the middle of each output, where rounding cannot move them.
static Name resize(const Lowering *l) {
    Writer *w = l->w;
    const bool linear = l->node->op == GRAPH_RESIZE_LINEAR;
    Name none = writer_copy(w, "");
    Name y = EMIT(w, "Resize", l->in[0], none, none, emit_shape(w, l->node->output, false));
    with_text(w, "mode", linear ? "linear" : "nearest");
    if (l->attributes->align_corners)
        with_text(w, "coordinate_transformation_mode", "align_corners");
    return y;
}

// ---- Along axes

static void widen_axes(const reel_axes *axes, int64_t *wide) {
    for (int i = 0; i < axes->count; i++) wide[i] = axes->axis[i];
}

static Name reduce(const Lowering *l) {
    int64_t axes[REEL_MAX_RANK];
    widen_axes(&l->attributes->axes, axes);
    Name y = EMIT(l->w, l->op_type, l->in[0], emit_integers(l->w, axes, l->attributes->axes.count));
    with_integer(l->w, "keepdims", l->attributes->keepdim);
    return y;
}

static Name search(const Lowering *l) {
    Name y = EMIT(l->w, l->op_type, widened(l, 0));
    with_integer(l->w, "axis", l->attributes->axis);
    with_integer(l->w, "keepdims", l->attributes->keepdim);
    return y;
}

static Name cumsum(const Lowering *l) {
    return EMIT(l->w, l->op_type, l->in[0], emit_number(l->w, REEL_INT64, l->attributes->axis));
}

static Name top_k(const Lowering *l) {
    Name x = widened(l, 0);
    EMIT(l->w, l->op_type, x, emit_integers(l->w, &l->output->shape.size[l->attributes->axis], 1));
    with_integer(l->w, "axis", l->attributes->axis);
    with_integer(l->w, "largest", !l->attributes->smallest);
    return second_output(l->w);
}

static Name scatter_add(const Lowering *l) {
    Name y = along_axis(l);
    with_text(l->w, "reduction", "add");
    return y;
}

// ---- Moving elements

static Name reshape(const Lowering *l) {
    Name y = EMIT(l->w, l->op_type, l->in[0], emit_shape(l->w, l->node->output, true));
    if (!shape_count(&l->output->shape)) with_integer(l->w, "allowzero", 1);
    return y;
}

static Name expand(const Lowering *l) {
    return EMIT(l->w, l->op_type, l->in[0], emit_shape(l->w, l->node->output, false));
}

static Name transpose(const Lowering *l) {
    int64_t order[REEL_MAX_RANK];
    widen_axes(&l->attributes->axes, order);
    Name y = plain(l);
    with_integers(l->w, "perm", order, l->attributes->axes.count);
    return y;
}

// An end of -1 would count from the other side.
static Name slice(const Lowering *l) {
    const GraphAttributes *a = l->attributes;
    const int64_t last = a->start + (l->output->shape.size[a->axis] - 1) * a->step;
    const int64_t settings[] = {a->start,
                                a->step > 0 ? last + 1
                                : last      ? last - 1
                                            : INT64_MIN,
                                a->axis, a->step};
    Name inputs[1 + REEL_COUNT(settings)] = {l->in[0]};
    for (size_t i = 0; i < REEL_COUNT(settings); i++)
        inputs[1 + i] = emit_integers(l->w, &settings[i], 1);
    return emit_node(l->w, l->op_type, inputs, REEL_COUNT(inputs));
}

static Name pad(const Lowering *l) {
    const int rank = l->input->shape.rank;
    int64_t pads[2 * REEL_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = l->attributes->before[axis];
        pads[rank + axis] = l->output->shape.size[axis] - l->input->shape.size[axis] - pads[axis];
    }
    return EMIT(l->w, l->op_type, l->in[0], emit_integers(l->w, pads, 2 * rank), l->in[1]);
}

static const struct {
    Name (*lower)(const Lowering *l);
    const char *op_type;
} lowerings[GRAPH_OP_COUNT] = {
    [GRAPH_FUNCTION] = {function},
    [GRAPH_ADD] = {plain, "Add"},
    [GRAPH_SUB] = {plain, "Sub"},
    [GRAPH_MUL] = {plain, "Mul"},
    [GRAPH_DIV] = {plain, "Div"},
    [GRAPH_POW] = {plain, "Pow"},
    [GRAPH_MIN] = {plain, "Min"},
    [GRAPH_MAX] = {plain, "Max"},
    [GRAPH_COMPARE] = {compare},
    [GRAPH_WHERE] = {where, "Where"},
    [GRAPH_CAST] = {cast},
    [GRAPH_GEMM] = {gemm, "Gemm"},
    [GRAPH_MATMUL] = {plain, "MatMul"},
    [GRAPH_CONV] = {conv, "Conv"},
    [GRAPH_CONV_TRANSPOSE] = {conv, "ConvTranspose"},
    [GRAPH_MAX_POOL] = {pool, "MaxPool"},
    [GRAPH_AVERAGE_POOL] = {pool, "AveragePool"},
    [GRAPH_BATCH_NORM] = {batch_norm, "BatchNormalization"},
    [GRAPH_RESIZE_NEAREST] = {resize},
    [GRAPH_RESIZE_LINEAR] = {resize},
    [GRAPH_SOFTMAX] = {along_axis, "Softmax"},
    [GRAPH_LOG_SOFTMAX] = {along_axis, "LogSoftmax"},
    [GRAPH_REDUCE_SUM] = {reduce, "ReduceSum"},
    [GRAPH_REDUCE_MEAN] = {reduce, "ReduceMean"},
    [GRAPH_REDUCE_MAX] = {reduce, "ReduceMax"},
    [GRAPH_REDUCE_MIN] = {reduce, "ReduceMin"},
    [GRAPH_ARGMAX] = {search, "ArgMax"},
    [GRAPH_ARGMIN] = {search, "ArgMin"},
    [GRAPH_CUMSUM] = {cumsum, "CumSum"},
    [GRAPH_TOP_K] = {top_k, "TopK"},
    [GRAPH_SCATTER_ADD] = {scatter_add, "ScatterElements"},
    [GRAPH_RESHAPE] = {reshape, "Reshape"},
    [GRAPH_EXPAND] = {expand, "Expand"},
    [GRAPH_TRANSPOSE] = {transpose, "Transpose"},
    [GRAPH_SLICE] = {slice, "Slice"},
    [GRAPH_CONCAT] = {along_axis, "Concat"},
    [GRAPH_PAD] = {pad, "Pad"},
    [GRAPH_GATHER] = {along_axis, "Gather"},
    [GRAPH_GATHER_ELEMENTS] = {along_axis, "GatherElements"},
};

Name lower_node(Writer *w, const GraphNode *node) {
    const GraphValue *values = w->graph->values.items;
    Name *in = writer_allocate(w, node->input_count, sizeof *in);
    if (!in) return NULL;
    for (size_t i = 0; i < node->input_count; i++) in[i] = w->names[node->inputs[i]];
    return lowerings[node->op].lower(&(Lowering){w, node, &node->attributes,
                                                 &values[node->inputs[0]], &values[node->output],
                                                 in, lowerings[node->op].op_type});
}
