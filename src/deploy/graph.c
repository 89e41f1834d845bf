#include "deploy/graph.h"

#include "tensor/transfer.h"

#include <string.h>

static void free_value(GraphValue *value) {
    array_release(&value->constant);
    memory_free(value->name);
}

void graph_free(Graph *graph) {
    for (size_t i = 0; i < graph->values.count; i++) free_value(&graph->values.items[i]);
    for (size_t i = 0; i < graph->nodes.count; i++) memory_free(graph->nodes.items[i].inputs);
    memory_free(graph->values.items);
    memory_free(graph->nodes.items);
    memory_free(graph->outputs.items);
    *graph = (Graph){0};
}

ValueId graph_add_value(Graph *graph, reel_dtype dtype, const reel_shape *shape) {
    if (graph->values.count == INT32_MAX) {
        reel_fail(REEL_ERROR_UNSUPPORTED, "the graph has more than %d values", INT32_MAX);
        return FAILED_VALUE;
    }
    GraphValue value = {dtype, {shape->rank}}; // `shape` may be in the vector, which may move
    memcpy(value.shape.size, shape->size, (size_t)shape->rank * sizeof *shape->size);
    if (VECTOR_RESERVE(graph->values, 1)) return FAILED_VALUE;
    VECTOR_PUSH(graph->values, value);
    return (ValueId)graph->values.count - 1;
}

// Left unfilled if `fill` is NULL.
static ValueId add_array(Graph *graph, reel_dtype dtype, const reel_shape *shape,
                         const Scalar *fill) {
    const ValueId id = graph_add_value(graph, dtype, shape);
    Context cpu;
    if (id == FAILED_VALUE || context_open(&cpu, REEL_CPU)) return FAILED_VALUE;
    GraphValue *value = &graph->values.items[id];
    reel_status status =
        array_new(&cpu, &value->shape, dtype, layout_row_major(), &value->constant);
    if (!status && fill) status = array_fill(&cpu, &value->constant, *fill);
    context_close(&cpu);
    return status ? FAILED_VALUE : id;
}

ValueId graph_add_constant(Graph *graph, reel_dtype dtype, const reel_shape *shape) {
    return add_array(graph, dtype, shape, NULL);
}

ValueId graph_add_full(Graph *graph, reel_dtype dtype, const reel_shape *shape, double number) {
    Scalar fill;
    return scalar_from(number, dtype, &fill) ? FAILED_VALUE : add_array(graph, dtype, shape, &fill);
}

ValueId graph_add_node(Graph *graph, GraphOp op, const GraphAttributes *attributes,
                       const ValueId *inputs, size_t input_count, reel_dtype dtype,
                       const reel_shape *shape) {
    for (size_t i = 0; i < input_count; i++) {
        if (inputs[i] == FAILED_VALUE) return FAILED_VALUE;
    }
    GraphNode node = {op, .input_count = input_count};
    if (attributes) node.attributes = *attributes;
    node.output = graph_add_value(graph, dtype, shape);
    if (node.output == FAILED_VALUE || VECTOR_RESERVE(graph->nodes, 1)) return FAILED_VALUE;
    node.inputs = ALLOCATE(ValueId, input_count);
    if (!node.inputs) return FAILED_VALUE;
    memcpy(node.inputs, inputs, input_count * sizeof *inputs);
    VECTOR_PUSH(graph->nodes, node);
    return node.output;
}

static void mark_needed(const Graph *graph, ValueId *needed) {
    for (size_t i = 0; i < graph->input_count; i++) needed[i] = true;
    for (size_t i = 0; i < graph->outputs.count; i++) needed[graph->outputs.items[i]] = true;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const GraphNode *node = &graph->nodes.items[i];
        for (size_t k = 0; needed[node->output] && k < node->input_count; k++)
            needed[node->inputs[k]] = true;
    }
}

reel_status graph_prune(Graph *graph) {
    ValueId *places = ALLOCATE(ValueId, graph->values.count);
    if (!places) return REEL_ERROR_MEMORY;
    mark_needed(graph, places);

    const size_t values = graph->values.count, nodes = graph->nodes.count;
    graph->values.count = graph->nodes.count = 0;
    for (size_t i = 0; i < values; i++) {
        GraphValue value = graph->values.items[i];
        places[i] = places[i] ? (ValueId)graph->values.count : FAILED_VALUE;
        if (places[i] == FAILED_VALUE)
            free_value(&value);
        else
            VECTOR_PUSH(graph->values, value);
    }
    for (size_t i = 0; i < nodes; i++) {
        GraphNode node = graph->nodes.items[i];
        node.output = places[node.output];
        for (size_t k = 0; k < node.input_count; k++) node.inputs[k] = places[node.inputs[k]];
        if (node.output == FAILED_VALUE)
            memory_free(node.inputs);
        else
            VECTOR_PUSH(graph->nodes, node);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i] = places[graph->outputs.items[i]];
    memory_free(places);
    return REEL_OK;
}
