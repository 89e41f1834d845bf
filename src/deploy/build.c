#include "deploy/build.h"

#include "ops/broadcast.h"

#define INPUTS(...) (const ValueId[]){__VA_ARGS__}, REEL_ARGUMENT_COUNT(__VA_ARGS__)

reel_shape value_shape(const Graph *graph, ValueId id) {
    return id < 0 ? REEL_SCALAR : graph->values.items[id].shape;
}

reel_dtype value_dtype(const Graph *graph, ValueId id) {
    return id < 0 ? REEL_FLOAT32 : graph->values.items[id].dtype;
}

ValueId build_number(Graph *graph, ValueId like, double number) {
    return graph_add_full(graph, value_dtype(graph, like), &REEL_SCALAR, number);
}

static ValueId build_shaped(Graph *graph, GraphOp op, const GraphAttributes *attributes, ValueId x,
                            const reel_shape *shape) {
    return graph_add_node(graph, op, attributes, &x, 1, value_dtype(graph, x), shape);
}

ValueId build_unary(Graph *graph, GraphOp op, const GraphAttributes *attributes, ValueId x) {
    const reel_shape shape = value_shape(graph, x);
    return build_shaped(graph, op, attributes, x, &shape);
}

// ---- Elementwise

ValueId build_function(Graph *graph, ValueId x, Activation function) {
    if (function.kind == REEL_IDENTITY) return x;
    const GraphAttributes attributes = {.function = function.kind, .parameter = function.parameter};
    return build_unary(graph, GRAPH_FUNCTION, &attributes, x);
}

ValueId build_cast(Graph *graph, ValueId x, reel_dtype dtype) {
    if (x < 0 || value_dtype(graph, x) == dtype) return x;
    return graph_add_node(graph, GRAPH_CAST, NULL, &x, 1, dtype, &graph->values.items[x].shape);
}

static ValueId build_broadcasting(Graph *graph, GraphOp op, const GraphAttributes *attributes,
                                  const ValueId *inputs, size_t count, reel_dtype dtype) {
    reel_shape joint = REEL_SCALAR;
    for (size_t i = 0; i < count; i++) {
        const reel_shape shape = value_shape(graph, inputs[i]);
        broadcast_shapes(&joint, &shape, &joint);
    }
    return graph_add_node(graph, op, attributes, inputs, count, dtype, &joint);
}

ValueId build_binary(Graph *graph, ValueId a, GraphOp op, ValueId b) {
    if (b == NO_VALUE) return a;
    return build_broadcasting(graph, op, NULL, INPUTS(a, b), value_dtype(graph, a));
}

ValueId build_compare(Graph *graph, ValueId a, reel_comparison comparison, ValueId b) {
    return build_broadcasting(graph, GRAPH_COMPARE, &(GraphAttributes){.comparison = comparison},
                              INPUTS(a, b), REEL_BOOL);
}

ValueId build_where(Graph *graph, ValueId condition, ValueId a, ValueId b) {
    return build_broadcasting(graph, GRAPH_WHERE, NULL, INPUTS(condition, a, b),
                              value_dtype(graph, a));
}

// ---- Products and sums

ValueId build_dense(Graph *graph, ValueId x, ValueId weight, ValueId bias) {
    if (x == FAILED_VALUE) return x;
    const reel_shape matrix = value_shape(graph, weight);
    reel_shape shape = value_shape(graph, x);
    shape.size[shape.rank - 1] = 1;
    const int64_t rows = shape_count(&shape);
    shape.size[shape.rank - 1] = matrix.size[0];
    const ValueId inputs[] = {build_reshape(graph, x, REEL_SHAPE(rows, matrix.size[1])), weight,
                              bias};
    const ValueId product =
        graph_add_node(graph, GRAPH_GEMM, NULL, inputs, bias == NO_VALUE ? 2 : 3,
                       value_dtype(graph, x), &REEL_SHAPE(rows, matrix.size[0]));
    return build_reshape(graph, product, shape);
}

ValueId build_matmul(Graph *graph, ValueId a, ValueId b) {
    if (a == FAILED_VALUE || b == FAILED_VALUE) return FAILED_VALUE;
    reel_shape left = value_shape(graph, a), right = value_shape(graph, b), shape;
    left.rank -= 2;
    right.rank -= 2;
    broadcast_shapes(&left, &right, &shape);
    shape.size[shape.rank++] = left.size[left.rank];
    shape.size[shape.rank++] = right.size[right.rank + 1];
    return graph_add_node(graph, GRAPH_MATMUL, NULL, INPUTS(a, b), value_dtype(graph, a), &shape);
}

ValueId build_reduce(Graph *graph, GraphOp op, ValueId x, unsigned axes, bool keepdim) {
    const reel_shape given = value_shape(graph, x);
    GraphAttributes attributes = {.keepdim = keepdim};
    reel_shape shape = {0};
    for (int axis = 0; axis < given.rank; axis++) {
        const bool reduced = axes >> axis & 1;
        if (reduced) attributes.axes.axis[attributes.axes.count++] = axis;
        if (!reduced || keepdim) shape.size[shape.rank++] = reduced ? 1 : given.size[axis];
    }
    return attributes.axes.count ? build_shaped(graph, op, &attributes, x, &shape) : x;
}

// ---- Moving elements

static ValueId build_to_shape(Graph *graph, GraphOp op, ValueId x, const reel_shape *shape) {
    const reel_shape given = value_shape(graph, x);
    return x < 0 || shape_equal(&given, shape) ? x : build_shaped(graph, op, NULL, x, shape);
}

ValueId build_reshape(Graph *graph, ValueId x, reel_shape shape) {
    return build_to_shape(graph, GRAPH_RESHAPE, x, &shape);
}

ValueId build_expand(Graph *graph, ValueId x, reel_shape shape) {
    return build_to_shape(graph, GRAPH_EXPAND, x, &shape);
}

ValueId build_along_channels(Graph *graph, ValueId values, int rank) {
    return build_reshape(
        graph, values,
        (reel_shape){rank - 1, {value_shape(graph, values).size[0], 1, 1, 1, 1, 1, 1}});
}

ValueId build_transpose(Graph *graph, ValueId x, reel_axes order) {
    const reel_shape given = value_shape(graph, x);
    GraphAttributes attributes = {.axes.count = order.count};
    reel_shape shape = {order.count};
    bool moves = false;
    for (int axis = 0; axis < order.count; axis++) {
        attributes.axes.axis[axis] = order.axis[axis];
        shape.size[axis] = given.size[order.axis[axis]];
        moves |= order.axis[axis] != axis;
    }
    return moves ? build_shaped(graph, GRAPH_TRANSPOSE, &attributes, x, &shape) : x;
}

ValueId build_slice(Graph *graph, ValueId x, int axis, int64_t start, int64_t count, int64_t step) {
    reel_shape shape = value_shape(graph, x);
    if (count == shape.size[axis] && step == 1) return x;
    shape.size[axis] = count;
    const GraphAttributes attributes = {.axis = axis, .start = start, .step = count > 1 ? step : 1};
    return build_shaped(graph, GRAPH_SLICE, &attributes, x, &shape);
}

ValueId build_concat(Graph *graph, const ValueId *parts, size_t count, int axis) {
    if (count == 1) return parts[0];
    reel_shape shape = value_shape(graph, parts[0]);
    for (size_t i = 1; i < count; i++) shape.size[axis] += value_shape(graph, parts[i]).size[axis];
    return graph_add_node(graph, GRAPH_CONCAT, &(GraphAttributes){.axis = axis}, parts, count,
                          value_dtype(graph, parts[0]), &shape);
}

ValueId build_gather(Graph *graph, ValueId x, int axis, ValueId indices) {
    const reel_shape given = value_shape(graph, x), places = value_shape(graph, indices);
    reel_shape shape = {0};
    for (int i = 0; i < given.rank; i++) {
        for (int k = 0; i == axis && k < places.rank; k++)
            shape.size[shape.rank++] = places.size[k];
        if (i != axis) shape.size[shape.rank++] = given.size[i];
    }
    return graph_add_node(graph, GRAPH_GATHER, &(GraphAttributes){.axis = axis}, INPUTS(x, indices),
                          value_dtype(graph, x), &shape);
}

// Padding goes first, since a crop may reach into what the other end has gained.
ValueId build_pad(Graph *graph, ValueId x, const int64_t *before, reel_shape shape, double fill) {
    const reel_shape given = value_shape(graph, x);
    reel_shape padded = given;
    GraphAttributes attributes = {0};
    for (int axis = 0; axis < given.rank; axis++) {
        const int64_t after = shape.size[axis] - given.size[axis] - before[axis];
        attributes.before[axis] = max64(before[axis], 0);
        padded.size[axis] += attributes.before[axis] + max64(after, 0);
    }
    if (!shape_equal(&padded, &given))
        x = graph_add_node(graph, GRAPH_PAD, &attributes, INPUTS(x, build_number(graph, x, fill)),
                           value_dtype(graph, x), &padded);
    for (int axis = 0; axis < given.rank; axis++)
        x = build_slice(graph, x, axis, max64(-before[axis], 0), shape.size[axis], 1);
    return x;
}
