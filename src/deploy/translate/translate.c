#include "deploy/translate/translate.h"

#include "core/random.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/compare.h"
#include "ops/index.h"
#include "ops/linear.h"
#include "ops/reduce.h"
#include "ops/remap.h"
#include "ops/slice.h"
#include "ops/softmax.h"

#include <string.h>

// ---- Elementwise

// Also for a cast, which translate() adds.
static ValueId unchanged(const Traced *t) {
    return t->in[0];
}

static ValueId activation(const Traced *t) {
    return build_function(t->graph, t->in[0], ((const Activate *)t->attributes)->checked);
}

static ValueId combine(Graph *graph, ValueId a, BinaryKind kind, ValueId b) {
    static const GraphOp ops[] = {
        [BINARY_ADD] = GRAPH_ADD, [BINARY_SUB] = GRAPH_SUB,  [BINARY_MUL] = GRAPH_MUL,
        [BINARY_DIV] = GRAPH_DIV, [BINARY_POW] = GRAPH_POW,  [BINARY_MIN] = GRAPH_MIN,
        [BINARY_MAX] = GRAPH_MAX, [BINARY_WEIGH] = GRAPH_MUL};
    const ValueId result = build_binary(graph, a, ops[kind], b);
    if (kind != BINARY_WEIGH) return result;
    return build_where(graph, build_compare(graph, a, REEL_EQUAL, build_number(graph, a, 0)), a,
                       result);
}

static ValueId arithmetic(const Traced *t) {
    return combine(t->graph, t->in[0], *(const BinaryKind *)t->attributes, t->in[1]);
}

static ValueId scalar_arithmetic(const Traced *t) {
    const WithScalar *with = t->attributes;
    const ValueId x = t->in[0], number = build_number(t->graph, x, with->number);
    return with->number_first ? combine(t->graph, number, with->kind, x)
                              : combine(t->graph, x, with->kind, number);
}

static ValueId compare(const Traced *t) {
    const Comparison *with = t->attributes;
    const ValueId b = t->count > 1 ? t->in[1] : build_number(t->graph, t->in[0], with->number);
    return build_compare(t->graph, t->in[0], with->comparison, b);
}

static ValueId where(const Traced *t) {
    return build_where(t->graph, t->in[0], t->in[1], t->in[2]);
}

// ---- Products

static ValueId dense(const Traced *t) {
    const ValueId sum = build_dense(t->graph, t->in[0], t->in[1], t->in[2]);
    return build_function(t->graph, sum, ((const Dense *)t->attributes)->activation);
}

static ValueId matmul(const Traced *t) {
    Graph *graph = t->graph;
    ValueId a = t->in[0], b = t->in[1];
    const reel_shape left = value_shape(graph, a), right = value_shape(graph, b);
    if (left.rank == 1) a = build_reshape(graph, a, REEL_SHAPE(1, left.size[0]));
    if (right.rank == 1) b = build_reshape(graph, b, REEL_SHAPE(right.size[0], 1));
    return build_reshape(graph, build_matmul(graph, a, b), t->shape);
}

// ---- Along axes

static ValueId softmax(const Traced *t) {
    const Softmax *along = t->attributes;
    return build_unary(t->graph, along->logarithm ? GRAPH_LOG_SOFTMAX : GRAPH_SOFTMAX,
                       &(GraphAttributes){.axis = along->axis}, t->in[0]);
}

static ValueId reduction(const Traced *t) {
    static const GraphOp ops[] = {
        [REDUCE_SUM] = GRAPH_REDUCE_SUM,   [REDUCE_SUM_OF_SQUARES] = GRAPH_REDUCE_SUM,
        [REDUCE_MEAN] = GRAPH_REDUCE_MEAN, [REDUCE_MAX] = GRAPH_REDUCE_MAX,
        [REDUCE_MIN] = GRAPH_REDUCE_MIN,   [REDUCE_ARGMAX] = GRAPH_ARGMAX,
        [REDUCE_ARGMIN] = GRAPH_ARGMIN};
    const Reduction *over = t->attributes;
    ValueId x = t->in[0];
    const reel_shape shape = value_shape(t->graph, x);
    AxisSet axes;
    if (axis_set(&over->axes, &shape, &axes)) return FAILED_VALUE;
    if (finds_position(over->kind)) {
        const GraphAttributes attributes = {.axis = __builtin_ctz(axes), .keepdim = over->keepdim};
        return graph_add_node(t->graph, ops[over->kind], &attributes, &x, 1, REEL_INT64, &t->shape);
    }
    if (over->kind == REDUCE_SUM_OF_SQUARES)
        x = build_function(t->graph, x, (Activation){REEL_SQUARE});
    return build_reduce(t->graph, ops[over->kind], x, axes, over->keepdim);
}

// Only a gradient sums backwards.
static ValueId cumsum(const Traced *t) {
    const int axis = ((const Cumsum *)t->attributes)->axis;
    return build_unary(t->graph, GRAPH_CUMSUM, &(GraphAttributes){.axis = axis}, t->in[0]);
}

static ValueId top_k(const Traced *t) {
    const TopK *top = t->attributes;
    const GraphAttributes attributes = {.axis = top->axis, .smallest = top->smallest};
    return graph_add_node(t->graph, GRAPH_TOP_K, &attributes, t->in, 1, REEL_INT64, &t->shape);
}

// ---- Moving elements

static ValueId reshape(const Traced *t) {
    return build_reshape(t->graph, t->in[0], t->shape);
}

static ValueId broadcast(const Traced *t) {
    return build_expand(t->graph, t->in[0], t->shape);
}

static ValueId permute(const Traced *t) {
    return build_transpose(t->graph, t->in[0], *(const reel_axes *)t->attributes);
}

static ValueId slice(const Traced *t) {
    const Slice *part = t->attributes;
    return build_slice(t->graph, t->in[0], part->axis, part->start, t->shape.size[part->axis],
                       part->step);
}

static ValueId concat(const Traced *t) {
    return build_concat(t->graph, t->in, t->count, *(const int *)t->attributes);
}

static ValueId select_slices(const Traced *t) {
    return build_gather(t->graph, t->in[0], ((const Indexing *)t->attributes)->axis, t->in[1]);
}

static ValueId gather(const Traced *t) {
    const GraphAttributes attributes = {.axis = ((const Indexing *)t->attributes)->axis};
    return graph_add_node(t->graph, GRAPH_GATHER_ELEMENTS, &attributes, t->in, 2,
                          value_dtype(t->graph, t->in[0]), &t->shape);
}

// An index that serves a whole slice is repeated for each of its elements.
static ValueId scatter_add(const Traced *t) {
    const Indexing *indexing = t->attributes;
    Graph *graph = t->graph;
    ValueId inputs[] = {t->in[2], t->in[1], t->in[0]};
    if (indexing->shared) {
        const reel_shape index = value_shape(graph, inputs[1]);
        reel_shape part = t->shape, line = {part.rank, {1, 1, 1, 1, 1, 1, 1, 1}};
        part.size[indexing->axis] = line.size[indexing->axis] = shape_count(&index);
        inputs[1] = build_expand(graph, build_reshape(graph, inputs[1], line), part);
        inputs[2] = build_reshape(graph, inputs[2], part);
    }
    return graph_add_node(graph, GRAPH_SCATTER_ADD, &(GraphAttributes){.axis = indexing->axis},
                          inputs, 3, value_dtype(graph, inputs[0]), &t->shape);
}

static const struct {
    const char *operation;
    ValueId (*translate)(const Traced *traced);
} translations[] = {
    {"cast", unchanged},
    {"copy", unchanged},
    {"transfer", unchanged},
    {"check_classes", unchanged},
    {"activation", activation},
    {"arithmetic", arithmetic},
    {"scalar arithmetic", scalar_arithmetic},
    {"compare", compare},
    {"where", where},
    {"dense", dense},
    {"matmul", matmul},
    {"conv", translate_conv},
    {"conv_transpose", translate_conv_transpose},
    {"conv_grad_data", translate_conv_transpose},
    {"pool", translate_pool},
    {"flip", translate_remap},
    {"pad", translate_remap},
    {"upsample", translate_remap},
    {"pixel_shuffle", translate_shuffle},
    {"pixel_unshuffle", translate_shuffle},
    {"batch_norm", translate_batch_norm},
    {"layer_norm", translate_sample_norm},
    {"rms_norm", translate_sample_norm},
    {"group_norm", translate_sample_norm},
    {"instance_norm", translate_sample_norm},
    {"attention", translate_attention},
    {"recurrent", translate_recurrent},
    {"softmax", softmax},
    {"reduction", reduction},
    {"argmax", reduction},
    {"argmin", reduction},
    {"cumsum", cumsum},
    {"top_k", top_k},
    {"reshape", reshape},
    {"broadcast", broadcast},
    {"permute", permute},
    {"slice", slice},
    {"concat", concat},
    {"index_select", select_slices},
    {"gather", gather},
    {"scatter_add", scatter_add},
    {"index_add", scatter_add},
};

bool reads_only_shapes(const Operation *operation) {
    return strcmp(operation->name, "full") == 0;
}

void note_clamping(Graph *graph, const Operation *operation, const Call *call) {
    const Slice *part = strcmp(operation->name, "slice") == 0 ? call->attributes : NULL;
    if (part && part->clamped)
        graph->clamped_sizes =
            random_derive(graph->clamped_sizes, (uint64_t)part->whole.size[part->axis]);
}

ValueId translate(Graph *graph, const Operation *operation, const Call *call, ValueId *operands) {
    for (size_t i = 0; i < REEL_COUNT(translations); i++) {
        if (strcmp(translations[i].operation, operation->name) != 0) continue;
        for (size_t k = 0; k < call->count && dtype_is_float(call->dtype); k++) {
            if (dtype_is_float(value_dtype(graph, operands[k])))
                operands[k] = build_cast(graph, operands[k], call->dtype);
            if (operands[k] == FAILED_VALUE) return FAILED_VALUE;
        }
        const Traced traced = {graph, call->attributes, operands, call->count, call->output.shape};
        return build_cast(graph, translations[i].translate(&traced), call->output.dtype);
    }
    reel_fail(REEL_ERROR_UNSUPPORTED, "the operation \"%s\" cannot be exported", operation->name);
    return FAILED_VALUE;
}
