#include "deploy/onnx/batch.h"

#include "deploy/trace.h"

#include <reel/shape.h>
#include <reel/tape.h>
#include <string.h>

#define refuse(reason) fail(REEL_ERROR_UNSUPPORTED, "%s depends on it", reason)

// The place of a constant's element among those at position 0 of each axis that grows.
static int64_t place_in_first(const reel_shape *shape, const Growth *growth, int64_t element) {
    int64_t place = 0, stride = 1;
    for (int axis = shape->rank; axis-- > 0; element /= shape->size[axis]) {
        if (growth->slope[axis]) continue;
        place += element % shape->size[axis] * stride;
        stride *= shape->size[axis];
    }
    return place;
}

reel_shape first_of_batch(const GraphValue *constant, const Growth *growth, void *elements) {
    const size_t width = reel_dtype_size(constant->dtype);
    const char *all = array_host_data(&constant->constant);
    reel_shape shape = constant->shape;
    for (int64_t i = shape_count(&shape); i-- > 0;)
        memcpy((char *)elements + (size_t)place_in_first(&shape, growth, i) * width,
               all + (size_t)i * width, width);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (growth->slope[axis]) shape.size[axis] = 1;
    }
    return shape;
}

static bool repeats(const GraphValue *constant, const Growth *growth, const char *first) {
    const size_t width = reel_dtype_size(constant->dtype);
    const char *all = array_host_data(&constant->constant);
    for (int64_t i = 0; i < shape_count(&constant->shape); i++) {
        const size_t place = (size_t)place_in_first(&constant->shape, growth, i);
        if (memcmp(all + (size_t)i * width, first + place * width, width) != 0) return false;
    }
    return true;
}

static reel_status compare_constants(const GraphValue *a, const GraphValue *b,
                                     const Growth *growth) {
    const size_t bytes = array_bytes(&a->constant);
    const void *left = array_host_data(&a->constant), *right = array_host_data(&b->constant);
    bool alike = left == right || !bytes || (!grows(growth) && memcmp(left, right, bytes) == 0);
    if (grows(growth)) {
        char *first = ALLOCATE(char, bytes);
        if (!first) return REEL_ERROR_MEMORY;
        first_of_batch(a, growth, first);
        alike = bytes && repeats(a, growth, first) && repeats(b, growth, first);
        memory_free(first);
    }
    return alike ? REEL_OK : refuse("the value of a constant");
}

// `more` is how many more samples `b` has. The first comparison finds the slopes.
static reel_status compare_values(const GraphValue *a, const GraphValue *b, int64_t more,
                                  bool first, Growth *growth) {
    if (a->dtype != b->dtype || a->shape.rank != b->shape.rank ||
        !a->constant.storage != !b->constant.storage)
        return refuse("the choice of operations");
    for (int axis = 0; axis < a->shape.rank; axis++) {
        const int64_t change = b->shape.size[axis] - a->shape.size[axis];
        if (first) growth->slope[axis] = change / more;
        if (change % more || change / more != growth->slope[axis])
            return fail(REEL_ERROR_UNSUPPORTED, "the shape %s does not grow in step with it",
                        SHAPE_TEXT(&a->shape));
    }
    return a->constant.storage ? compare_constants(a, b, growth) : REEL_OK;
}

static bool are_alike(const GraphNode *a, const GraphNode *b) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the same bits are what is wanted
    return memcmp(&a->attributes, &b->attributes, sizeof a->attributes) == 0 && a->op == b->op &&
           a->output == b->output && a->input_count == b->input_count &&
           memcmp(a->inputs, b->inputs, a->input_count * sizeof *a->inputs) == 0;
}

// Whether what the node's output size says of its settings is the same for every batch.
static bool has_fixed_settings(const GraphNode *node, const Growth *growth) {
    const int64_t *in = growth[node->inputs[0]].slope, *out = growth[node->output].slope;
    if (node->op == GRAPH_SLICE || node->op == GRAPH_TOP_K) return !out[node->attributes.axis];
    if (node->op == GRAPH_PAD) return memcmp(in, out, sizeof growth->slope) == 0;
    const bool spatial = node->attributes.window.groups || node->op == GRAPH_RESIZE_NEAREST ||
                         node->op == GRAPH_RESIZE_LINEAR;
    return !spatial || !(in[2] || in[3] || in[4] || out[2] || out[3] || out[4]);
}

static reel_status compare_graphs(const Graph *a, const Graph *b, int64_t more, bool first,
                                  Growth *growth) {
    if (a->values.count != b->values.count || a->nodes.count != b->nodes.count ||
        memcmp(a->outputs.items, b->outputs.items, a->outputs.count * sizeof(ValueId)) != 0)
        return refuse("the choice of operations");
    // x[:4] is all of each batch that is tried, but not of a larger one.
    if (a->clamped_sizes != b->clamped_sizes) return refuse("where a slice ends");
    for (size_t i = 0; i < a->values.count; i++)
        TRY(compare_values(&a->values.items[i], &b->values.items[i], more, first, &growth[i]));
    for (size_t i = 0; i < a->nodes.count; i++) {
        if (!are_alike(&a->nodes.items[i], &b->nodes.items[i]) ||
            !has_fixed_settings(&a->nodes.items[i], growth))
            return refuse("an operation's setting");
    }
    return REEL_OK;
}

// On the first sample, repeated.
static reel_status trace_batch(const char *function, reel_module module, const reel_tensor *inputs,
                               const Graph *graph, int64_t size, Graph *other) {
    reel_tensor *resized = ALLOCATE(reel_tensor, graph->input_count);
    if (!resized) return REEL_ERROR_MEMORY;
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    for (size_t i = 0; i < graph->input_count; i++) {
        reel_shape shape = graph->values.items[i].shape;
        resized[i] = inputs[i];
        if (!shape.rank || shape.size[0] != graph->values.items[0].shape.size[0]) continue;
        shape.size[0] = size;
        const reel_tensor first = reel_slice(tape, reel_detach(tape, inputs[i]), 0, 0, 1, 1);
        resized[i] = reel_broadcast(tape, first, shape);
    }
    const reel_status status =
        graph_trace(function, module, resized, graph->input_count, graph->outputs.count, other);
    reel_tape_free(tape);
    memory_free(resized);
    return status;
}

// A batch of one is not tried, since axes of size 1 make different operations look alike.
reel_status find_growth(const char *function, reel_module module, const reel_tensor *inputs,
                        const Graph *graph, Growth *growth) {
    const reel_shape shape = graph->input_count ? graph->values.items[0].shape : REEL_SCALAR;
    if (!shape.rank || !shape.size[0])
        return fail(REEL_ERROR_UNSUPPORTED, "there is no first input with a sample in it");
    for (int64_t size = 2, tried = 0; tried < 2; size++) {
        if (size == shape.size[0]) continue;
        Graph other = {0};
        reel_status status = trace_batch(function, module, inputs, graph, size, &other);
        if (!status) status = compare_graphs(graph, &other, size - shape.size[0], !tried++, growth);
        graph_free(&other);
        TRY(status);
    }
    return REEL_OK;
}
