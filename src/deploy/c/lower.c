// Turning a graph's nodes into steps. Those with windows or constant weights are in sweeps.c.
#include "deploy/c/lowering.h"
#include "tensor/axis_map.h"

// Laid out like the first operand of its size.
static View new_result(Lowering *l, const reel_shape *shape, const View *operands, int count) {
    for (int i = 0; i < count; i++) {
        if (operands[i].space != IN_WEIGHTS && shape_equal(&operands[i].array.shape, shape))
            return new_buffer(l, shape, layout_of(&operands[i].array));
    }
    return new_buffer(l, shape, layout_row_major());
}

// ---- Elementwise

static Formula *formula_of(const Lowering *l, const GraphNode *node) {
    static const BinaryKind kinds[] = {
        [GRAPH_ADD] = BINARY_ADD, [GRAPH_SUB] = BINARY_SUB, [GRAPH_MUL] = BINARY_MUL,
        [GRAPH_DIV] = BINARY_DIV, [GRAPH_POW] = BINARY_POW, [GRAPH_MIN] = BINARY_MIN,
        [GRAPH_MAX] = BINARY_MAX};
    const reel_dtype dtype = l->graph->values.items[node->output].dtype;
    switch (node->op) {
    case GRAPH_COMPARE: return comparison_formula(node->attributes.comparison);
    case GRAPH_WHERE: return other_formula(FORMULA_WHERE);
    case GRAPH_CAST:
        return other_formula(dtype == REEL_BOOL    ? FORMULA_TO_BOOL
                             : dtype == REEL_UINT8 ? FORMULA_TO_UINT8
                             : dtype == REEL_INT64 ? FORMULA_TO_INT64
                                                   : FORMULA_TO_FLOAT);
    default: return binary_formula(kinds[node->op]);
    }
}

// `views` has the operands. A function that follows is fused.
static View add_map(Lowering *l, ValueId value, Formula *formula, View *views) {
    Nest nest = {.formula = formula};
    views[NEST_Y] = new_result(l, shape_of(l, value), &views[NEST_A], NEST_PLACES - 1);
    fuse_function(l, &value, &nest.activation, &nest.parameter);
    add_nest(l, STEP_MAP, nest, views);
    return l->values[value].view = views[NEST_Y];
}

static View elementwise(Lowering *l, const GraphNode *node) {
    View views[NEST_PLACES] = {0};
    for (size_t i = 0; i < node->input_count; i++) views[NEST_A + i] = view_of(l, node->inputs[i]);
    return add_map(l, node->output, formula_of(l, node), views);
}

static View function(Lowering *l, const GraphNode *node, View x) {
    const View y = new_result(l, &x.array.shape, &x, 1);
    const Nest nest = {.activation = unary_formula(node->attributes.function),
                       .parameter = (float)node->attributes.parameter};
    add_nest(l, STEP_MAP, nest, (const View[NEST_PLACES]){y, x});
    return y;
}

static View batch_norm(Lowering *l, const GraphNode *node, View x) {
    const int64_t channels = x.array.shape.size[1];
    View terms;
    float *numbers =
        new_weights(l, &(reel_shape){x.array.shape.rank, {2, channels, 1, 1, 1, 1, 1, 1}},
                    sizeof(float), &terms);
    for (int64_t c = 0; numbers && c < channels; c++) {
        double scale, shift;
        batch_norm_terms(l->graph, node, c, &scale, &shift);
        numbers[c] = (float)scale;
        numbers[channels + c] = (float)shift;
    }
    View views[] = {{0}, x, narrowed(terms, 0, 0, 1, 1), narrowed(terms, 0, 1, 1, 1)};
    return add_map(l, node->output, other_formula(FORMULA_AFFINE), views);
}

// ---- Along an axis

// Takes an axis of an operand out of the nest's loops, for the kernel to run along.
static void run_along(Nest *nest, View *views, int operand, int axis) {
    Array *array = &views[operand].array;
    nest->length = (int32_t)array->shape.size[axis];
    nest->along[operand] = (int32_t)array->stride[axis];
    array->shape.size[axis] = 1;
}

static View fold(Lowering *l, FoldKind kind, View x, int axis) {
    const bool keeps_size = kind == FOLD_CUMSUM || kind >= FOLD_SOFTMAX;
    reel_shape shape = x.array.shape;
    if (!keeps_size) shape.size[axis] = 1;
    const View y = new_buffer(l, &shape, layout_of(&x.array));
    View views[NEST_PLACES] = {y, x};
    Nest nest = {.fold = kind};
    if (keeps_size) run_along(&nest, views, NEST_Y, axis);
    run_along(&nest, views, NEST_A, axis);
    add_nest(l, STEP_FOLD, nest, views);
    return y;
}

// Axes that lie evenly in memory are reduced together, and others one after another.
static View reduce(Lowering *l, const GraphNode *node, FoldKind kind, View x) {
    const reel_axes *axes = &node->attributes.axes;
    for (int i = 0; i < axes->count; i++) {
        const int axis = axes->axis[i], next = i + 1 < axes->count ? axes->axis[i + 1] : -1;
        int64_t *size = x.array.shape.size;
        if (next >= 0 && x.array.stride[axis] == x.array.stride[next] * size[next]) {
            size[next] *= size[axis];
            size[axis] = 1;
        } else if (size[axis] > 1) {
            x = fold(l, kind, x, axis);
        }
    }
    return reshaped(l, x, shape_of(l, node->output));
}

static View transposed(View x, const reel_axes *order) {
    View y = x;
    for (int axis = 0; axis < order->count; axis++) {
        y.array.shape.size[axis] = x.array.shape.size[order->axis[axis]];
        y.array.stride[axis] = x.array.stride[order->axis[axis]];
    }
    return y;
}

static View matmul(Lowering *l, const GraphNode *node, View a) {
    View b = view_of(l, node->inputs[1]);
    if (node->op == GRAPH_GEMM) b = transposed(b, &(reel_axes){2, {1, 0}});
    View views[NEST_PLACES] = {new_buffer(l, shape_of(l, node->output), layout_row_major()), a, b};
    Nest nest = {0};
    run_along(&nest, views, NEST_A, a.array.shape.rank - 1);
    run_along(&nest, views, NEST_B, b.array.shape.rank - 2);
    add_nest(l, STEP_MATMUL, nest, views);
    if (node->input_count < 3) return views[NEST_Y];
    View sum[NEST_PLACES] = {{0}, views[NEST_Y], view_of(l, node->inputs[2])};
    return add_map(l, node->output, binary_formula(BINARY_ADD), sum);
}

// ---- Taking by position

// With `count` axes of size 1 put in before `axis`.
static View with_new_axes(View view, int axis, int count) {
    Array *array = &view.array;
    for (int i = array->shape.rank - 1; i >= axis; i--) {
        array->shape.size[i + count] = array->shape.size[i];
        array->stride[i + count] = array->stride[i];
    }
    for (int i = 0; i < count; i++) array->shape.size[axis + i] = 1;
    array->shape.rank += count;
    return view;
}

// The positions' axes take the place of `axis`. `fractions` is in their shape, or absent.
static View take(Lowering *l, View x, int axis, View positions, View fractions) {
    const int rank = positions.array.shape.rank, after = x.array.shape.rank - 1 - axis;
    if (!rank) positions = with_new_axes(positions, 0, 1);
    const int own = positions.array.shape.rank;
    View views[] = {{0},
                    with_new_axes(x, axis + 1, own - 1),
                    with_new_axes(positions, own, after),
                    with_new_axes(fractions, fractions.array.shape.rank, after)};
    reel_shape shape = views[NEST_A].array.shape;
    for (int i = 0; i < own; i++) shape.size[axis + i] = positions.array.shape.size[i];
    views[NEST_Y] = new_buffer(l, &shape, own == 1 ? layout_of(&x.array) : layout_row_major());
    Nest nest = {0};
    run_along(&nest, views, NEST_A, axis);
    add_nest(l, STEP_TAKE, nest, views);
    return views[NEST_Y];
}

static View take_elements(Lowering *l, View x, int axis, View positions) {
    View views[NEST_PLACES] = {new_buffer(l, &positions.array.shape, layout_row_major()), x,
                               positions};
    Nest nest = {0};
    run_along(&nest, views, NEST_A, axis);
    add_nest(l, STEP_TAKE, nest, views);
    return views[NEST_Y];
}

static View resize_linear(Lowering *l, const GraphNode *node, View x) {
    for (int axis = x.array.shape.rank - 1; axis >= 2; axis--) {
        const int64_t input = x.array.shape.size[axis],
                      output = shape_of(l, node->output)->size[axis];
        if (input == output) continue;
        const bool aligned = node->attributes.align_corners;
        const AxisMap map = {MAP_LINEAR, input, output, .shift = aligned ? 0 : 0.5,
                             .ratio =
                                 (double)(input - aligned) / (double)max64(output - aligned, 1)};
        View table;
        float *numbers = new_weights(l, &REEL_SHAPE(2 * output), sizeof(float), &table);
        for (int64_t i = 0; numbers && i < output; i++) {
            const Taps taps = map_taps(&map, i);
            numbers[i] = (float)taps.first;
            numbers[output + i] = (float)taps.fraction;
        }
        x = take(l, x, axis, narrowed(table, 0, 0, output, 1),
                 narrowed(table, 0, output, output, 1));
    }
    return x;
}

// ---- Moving

static View resize_nearest(Lowering *l, View x, const reel_shape *shape) {
    const View y = new_buffer(l, shape, layout_of(&x.array));
    View split = y;
    for (int axis = shape->rank - 1; axis >= 2; axis--) {
        const int64_t input = x.array.shape.size[axis], times = shape->size[axis] / input;
        x = with_new_axes(x, axis + 1, 1);
        split = with_new_axes(split, axis + 1, 1);
        split.array.shape.size[axis + 1] = times;
        split.array.stride[axis + 1] = split.array.stride[axis];
        split = narrowed(split, axis, 0, input, times);
    }
    add_copy(l, split, x);
    return y;
}

static View expanded(View x, const reel_shape *shape) {
    x = with_new_axes(x, 0, shape->rank - x.array.shape.rank);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (x.array.shape.size[axis] == 1) x = narrowed(x, axis, 0, shape->size[axis], 0);
    }
    return x;
}

static View concat(Lowering *l, const GraphNode *node, View first) {
    const int axis = node->attributes.axis;
    const View y = new_buffer(l, shape_of(l, node->output), layout_of(&first.array));
    int64_t start = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const int64_t size = shape_of(l, node->inputs[i])->size[axis];
        add_copy(l, narrowed(y, axis, start, size, 1), view_of(l, node->inputs[i]));
        start += size;
    }
    return y;
}

static View pad(Lowering *l, const GraphNode *node, View x) {
    const View y = new_buffer(l, shape_of(l, node->output), layout_of(&x.array));
    View inside = add_copy(l, y, view_of(l, node->inputs[1]));
    for (int axis = 0; axis < x.array.shape.rank; axis++)
        inside = narrowed(inside, axis, node->attributes.before[axis], x.array.shape.size[axis], 1);
    add_copy(l, inside, x);
    return y;
}

// ---- The whole graph

static View lower_by_nest(Lowering *l, const GraphNode *node) {
    const GraphAttributes *with = &node->attributes;
    const reel_shape *shape = shape_of(l, node->output);
    if (!shape_count(shape)) return view_in(IN_WEIGHTS, 0, shape, layout_row_major());
    const View x = view_of(l, node->inputs[0]);
    switch (node->op) {
    case GRAPH_FUNCTION: return function(l, node, x);
    case GRAPH_GEMM:
    case GRAPH_MATMUL: return matmul(l, node, x);
    case GRAPH_BATCH_NORM: return batch_norm(l, node, x);
    case GRAPH_RESIZE_NEAREST: return resize_nearest(l, x, shape);
    case GRAPH_RESIZE_LINEAR: return resize_linear(l, node, x);
    case GRAPH_SOFTMAX: return fold(l, FOLD_SOFTMAX, x, with->axis);
    case GRAPH_LOG_SOFTMAX: return fold(l, FOLD_LOG_SOFTMAX, x, with->axis);
    case GRAPH_CUMSUM: return fold(l, FOLD_CUMSUM, x, with->axis);
    case GRAPH_REDUCE_SUM: return reduce(l, node, FOLD_SUM, x);
    case GRAPH_REDUCE_MEAN: return reduce(l, node, FOLD_MEAN, x);
    case GRAPH_REDUCE_MAX: return reduce(l, node, FOLD_MAX, x);
    case GRAPH_REDUCE_MIN: return reduce(l, node, FOLD_MIN, x);
    case GRAPH_ARGMAX: return reshaped(l, fold(l, FOLD_ARGMAX, x, with->axis), shape);
    case GRAPH_ARGMIN: return reshaped(l, fold(l, FOLD_ARGMIN, x, with->axis), shape);
    case GRAPH_RESHAPE: return reshaped(l, x, shape);
    case GRAPH_EXPAND: return expanded(x, shape);
    case GRAPH_TRANSPOSE: return transposed(x, &with->axes);
    case GRAPH_SLICE:
        return narrowed(x, with->axis, with->start, shape->size[with->axis], with->step);
    case GRAPH_CONCAT: return concat(l, node, x);
    case GRAPH_PAD: return pad(l, node, x);
    case GRAPH_GATHER:
        return reshaped(l, take(l, x, with->axis, view_of(l, node->inputs[1]), (View){0}), shape);
    case GRAPH_GATHER_ELEMENTS: return take_elements(l, x, with->axis, view_of(l, node->inputs[1]));
    default: return elementwise(l, node);
    }
}

static void lower_node(Lowering *l, const GraphNode *node) {
    const bool empty = !shape_count(shape_of(l, node->output));
    if (!empty && is_product(l->graph, node))
        lower_product(l, node);
    else if (!empty && (node->op == GRAPH_MAX_POOL || node->op == GRAPH_AVERAGE_POOL))
        lower_pool(l, node);
    else
        l->values[node->output].view = lower_by_nest(l, node);
}

static void count_uses(Lowering *l) {
    const Graph *graph = l->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) l->values[graph->outputs.items[i]].uses++;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const GraphNode *node = &graph->nodes.items[i];
        for (size_t k = 0; k < node->input_count; k++) {
            LoweredValue *value = &l->values[node->inputs[k]];
            value->user = value->uses++ ? NULL : node;
        }
    }
}

// The next place among all the inputs, or all the outputs.
static View next_port(Space space, int64_t *count, const reel_shape *shape) {
    const View view = view_in(space, *count, shape, layout_row_major());
    *count += shape_count(shape);
    return view;
}

static void lower_graph(Lowering *l) {
    const Graph *graph = l->graph;
    CProgram *program = l->program;
    count_uses(l);
    for (ValueId id = 0; (size_t)id < graph->input_count; id++)
        l->values[id].view = next_port(IN_INPUT, &program->input_count, shape_of(l, id));
    for (size_t i = 0; i < graph->nodes.count && !l->status; i++) {
        const GraphNode *node = &graph->nodes.items[i];
        if (!l->values[node->output].fused) lower_node(l, node);
    }
    for (size_t i = 0; i < graph->outputs.count && !l->status; i++) {
        const ValueId id = graph->outputs.items[i];
        add_copy(l, next_port(IN_OUTPUT, &program->output_count, shape_of(l, id)), view_of(l, id));
    }
    View spare; // for the blocks that are read from the last weights
    new_weights(l, &REEL_SHAPE(BLOCK), sizeof(float), &spare);
}

reel_status c_program_lower(const Graph *graph, LowerMode mode, CProgram *program) {
    *program = (CProgram){0};
    TRY(check_support(graph));
    Lowering l = {graph, mode, program, ALLOCATE(LoweredValue, graph->values.count)};
    if (!l.values) return REEL_ERROR_MEMORY;
    lower_graph(&l);
    memory_free(l.values);
    TRY(l.status);
    if (!program->input_count || !program->output_count)
        return fail(REEL_ERROR_UNSUPPORTED, "the model's %s hold no elements",
                    program->input_count ? "outputs" : "inputs");
    if (max64(program->input_count, program->output_count) > MAX_ELEMENTS)
        return fail(REEL_ERROR_UNSUPPORTED, "the inputs or outputs hold more than 2^29 elements");
    return REEL_OK;
}

void c_program_free(CProgram *program) {
    memory_free(program->steps.items);
    memory_free(program->buffers.items);
    memory_free(program->weights.items);
    *program = (CProgram){0};
}
