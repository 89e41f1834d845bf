#include "deploy/c/lowering.h"

#include "tensor/convert.h"

const float *constant_floats(const Graph *graph, ValueId id) {
    const GraphValue *value = &graph->values.items[id];
    const bool floats = value->constant.storage && value->dtype == REEL_FLOAT32;
    return floats ? array_host_data(&value->constant) : NULL;
}

// ---- Views

View view_in(Space space, int64_t offset, const reel_shape *shape, Layout layout) {
    View view = {space, .array = {.offset = offset, .shape = *shape}};
    array_set_dense_strides(&view.array, layout);
    return view;
}

View new_buffer(Lowering *l, const reel_shape *shape, Layout layout) {
    View view = view_in(IN_ARENA, 0, shape, layout);
    view.buffer = (int32_t)l->program->buffers.count;
    if (!l->status) l->status = VECTOR_RESERVE(l->program->buffers, 1);
    if (!l->status) VECTOR_PUSH(l->program->buffers, (ArenaBuffer){shape_count(shape)});
    return view;
}

void *new_weights(Lowering *l, const reel_shape *shape, size_t item_bytes, View *view) {
    CProgram *program = l->program;
    const size_t start = program->weights.count;
    const size_t bytes = (size_t)round_up(shape_count(shape) * (int64_t)item_bytes, sizeof(float));
    *view = view_in(IN_WEIGHTS, (int64_t)(start / item_bytes), shape, layout_row_major());
    if (!l->status && start + bytes > INT32_MAX)
        l->status = fail(REEL_ERROR_UNSUPPORTED, "the weights take more than 2 GiB");
    if (!l->status) l->status = VECTOR_RESERVE(program->weights, bytes + 1);
    if (l->status) return NULL;
    program->weights.count += bytes;
    return memset(program->weights.items + start, 0, bytes);
}

View view_of(Lowering *l, ValueId id) {
    const GraphValue *value = &l->graph->values.items[id];
    View *view = &l->values[id].view;
    if (view->space) return *view;
    float *floats = new_weights(l, &value->shape, sizeof(float), view);
    const int64_t count = floats ? shape_count(&value->shape) : 0;
    const void *given = count ? array_host_data(&value->constant) : NULL;
    for (int64_t i = 0; i < count; i++) floats[i] = (float)read_double(value->dtype, given, i);
    return *view;
}

View narrowed(View view, int axis, int64_t start, int64_t count, int64_t step) {
    view.array.offset += start * view.array.stride[axis];
    view.array.shape.size[axis] = count;
    view.array.stride[axis] *= step;
    return view;
}

View dense_view(Lowering *l, View view, Layout layout) {
    if (array_is_dense(&view.array, layout)) return view;
    return add_copy(l, new_buffer(l, &view.array.shape, layout), view);
}

View reshaped(Lowering *l, View view, const reel_shape *shape) {
    if (array_view_as(&view.array, shape, &view.array)) return view;
    view = dense_view(l, view, layout_row_major());
    view.array = view_in(view.space, view.array.offset, shape, layout_row_major()).array;
    return view;
}

// ---- Steps

void add_step(Lowering *l, Step *step, const View *views, int count) {
    for (int i = 0; i < count; i++) {
        step->places[i].space = views[i].space;
        step->places[i].offset = (int32_t)views[i].array.offset;
        step->buffers[i] = views[i].buffer;
    }
    if (!l->status) l->status = VECTOR_RESERVE(l->program->steps, 1);
    if (!l->status) VECTOR_PUSH(l->program->steps, *step);
}

void add_nest(Lowering *l, StepKind kind, Nest nest, const View *views) {
    const Array *arrays[NEST_PLACES];
    for (int i = 0; i < NEST_PLACES; i++) arrays[i] = views[i].space ? &views[i].array : NULL;
    const Loop loop = loop_over(arrays, NEST_PLACES);
    if (!loop.count) return;
    // Blocks lie along the last axis. If that is very short, the longest takes its place.
    const int last = loop.rank - 1;
    int longest = last;
    for (int axis = 0; loop.size[last] < BLOCK / 2 && axis < last; axis++) {
        if (loop.size[axis] > loop.size[longest]) longest = axis;
    }
    nest.rank = loop.rank;
    nest.length = (int32_t)max64(nest.length, 1);
    for (int axis = 0; axis <= last; axis++) {
        const int from = axis == last ? longest : axis + (axis >= longest);
        nest.size[axis] = (int32_t)loop.size[from];
        for (int i = 0; i < NEST_PLACES; i++) nest.stride[i][axis] = (int32_t)loop.stride[i][from];
    }
    add_step(l, &(Step){kind, .geometry.nest = nest}, views, NEST_PLACES);
}

View add_copy(Lowering *l, View to, View from) {
    add_nest(l, STEP_MAP, (Nest){0}, (const View[NEST_PLACES]){to, from});
    return to;
}

void fuse_function(Lowering *l, ValueId *value, Formula **activation, float *parameter) {
    const GraphNode *user = l->values[*value].user;
    if (!user || user->op != GRAPH_FUNCTION) return;
    *activation = unary_formula(user->attributes.function);
    *parameter = (float)user->attributes.parameter;
    *value = user->output;
    l->values[*value].fused = true;
}
