// What cannot be exported to C.
#include "deploy/c/lowering.h"
#include "tensor/convert.h"

#include <math.h>

// Integers are held as floats, which count exactly this far.
enum { MAX_INTEGER = 1 << 24 };

static const char *value_fault(const GraphValue *value, bool whole) {
    const bool integers = value->dtype == REEL_INT64 || (whole && value->dtype == REEL_FLOAT64);
    if (dtype_is_float(value->dtype) && value->dtype != REEL_FLOAT32 && !integers)
        return "floats other than float32";
    const int64_t count = shape_count(&value->shape);
    if (count > MAX_ELEMENTS) return "more than 2^29 elements";
    for (int64_t i = 0; integers && value->constant.storage && i < count; i++) {
        const double number = read_double(value->dtype, array_host_data(&value->constant), i);
        if (value->dtype == REEL_INT64 ? fabs(number) > MAX_INTEGER : number != (float)number)
            return number == trunc(number) ? "integers beyond 2^24" : "floats other than float32";
    }
    return NULL;
}

// The library's arithmetic takes only floats, so integers go through float64 and back: an imported
// Gather's indices do, to count from the end. Such a node is as exact here as integers are.
static bool may_work_on_integers(const Graph *graph, const GraphNode *node) {
    const GraphValue *values = graph->values.items;
    if (node->op == GRAPH_CAST)
        return !dtype_is_float(values[node->inputs[0]].dtype) ||
               !dtype_is_float(values[node->output].dtype);
    return (node->op >= GRAPH_ADD && node->op <= GRAPH_WHERE) ||
           (node->op >= GRAPH_REDUCE_SUM && node->op <= GRAPH_CUMSUM);
}

static bool window_is_vast(const Graph *graph, const GraphNode *node) {
    const GraphWindow *w = &node->attributes.window;
    const reel_shape *shape = &graph->values.items[node->output].shape;
    for (int i = 0; w->groups && i < shape->rank - 2; i++) {
        const double span = (double)w->kernel[i] * (double)w->dilation[i] + (double)w->pad_lo[i] +
                            (double)w->pad_hi[i] +
                            (double)w->stride[i] * (double)shape->size[2 + i];
        if (span > 2.0 * MAX_ELEMENTS) return true;
    }
    return false;
}

static const char *node_fault(const Graph *graph, const GraphNode *node) {
    const GraphOp op = node->op;
    const GraphValue *values = graph->values.items, *output = &values[node->output];
    if (op == GRAPH_TOP_K) return "top_k has no kernel";
    if (op == GRAPH_SCATTER_ADD) return "scatter_add has no kernel";
    const bool whole = may_work_on_integers(graph, node);
    const char *fault = value_fault(output, whole);
    for (size_t i = 0; i < node->input_count && !fault; i++)
        fault = value_fault(&values[node->inputs[i]], whole);
    if (fault || !shape_count(&output->shape)) return fault;

    for (size_t i = 0; i < node->input_count; i++) {
        const GraphValue *input = &values[node->inputs[i]];
        if (!shape_count(&input->shape) && op != GRAPH_CONCAT && op != GRAPH_PAD)
            return "an empty operand";
        if (!i || input->constant.storage) continue;
        if (op == GRAPH_CONV || op == GRAPH_CONV_TRANSPOSE)
            return "a convolution whose weight or bias depends on an input";
        if (op == GRAPH_BATCH_NORM) return "a BatchNorm whose tensors depend on an input";
    }
    const reel_shape *x = &values[node->inputs[0]].shape;
    const bool counts_places = op == GRAPH_ARGMAX || op == GRAPH_ARGMIN || op == GRAPH_GATHER ||
                               op == GRAPH_GATHER_ELEMENTS || op == GRAPH_RESIZE_LINEAR;
    for (int axis = 0; counts_places && axis < x->rank; axis++) {
        if (x->size[axis] > MAX_INTEGER) return "positions beyond 2^24";
    }
    return window_is_vast(graph, node) ? "a window that spans more than 2^30 elements" : NULL;
}

typedef struct {
    char *text;
    size_t count;
} FaultList;

static reel_status note_fault(FaultList *list, const char *kind, size_t number,
                              const GraphValue *value, const char *fault) {
    if (!fault) return REEL_OK;
    char *longer = memory_format("%s%s %s %zu, %s %s: %s", list->count ? list->text : "",
                                 list->count ? ";" : "", kind, number,
                                 reel_dtype_name(value->dtype), SHAPE_TEXT(&value->shape), fault);
    if (!longer) return REEL_ERROR_MEMORY;
    memory_free(list->text);
    *list = (FaultList){longer, list->count + 1};
    return REEL_OK;
}

static reel_status list_faults(const Graph *graph, FaultList *list) {
    const GraphValue *values = graph->values.items;
    for (size_t i = 0; i < graph->input_count; i++)
        TRY(note_fault(list, "input", i, &values[i], value_fault(&values[i], false)));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const GraphNode *node = &graph->nodes.items[i];
        TRY(note_fault(list, "node", i, &values[node->output], node_fault(graph, node)));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const GraphValue *value = &values[graph->outputs.items[i]];
        if (value->constant.storage || value->dtype == REEL_FLOAT64)
            TRY(note_fault(list, "output", i, value, value_fault(value, false)));
    }
    return REEL_OK;
}

reel_status check_support(const Graph *graph) {
    FaultList list = {0};
    reel_status status = list_faults(graph, &list);
    if (!status && list.count)
        status = fail(REEL_ERROR_UNSUPPORTED, "%zu of the model's parts cannot be exported to C:%s",
                      list.count, list.text);
    memory_free(list.text);
    return status;
}
