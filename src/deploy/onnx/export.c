#include "core/random.h"
#include "deploy/onnx/writer.h"
#include "deploy/trace.h"
#include "io/file.h"
#include "layers/in_use.h"

#include <inttypes.h>
#include <reel/onnx.h>
#include <stdio.h>
#include <string.h>

// ---- Inputs and outputs

static Name port_name(Writer *w, const char *const *given, const char *usual, size_t index,
                      size_t count) {
    char numbered[32];
    snprintf(numbered, sizeof numbered, "%s_%zu", usual, index);
    const char *name = given ? given[index] : count == 1 ? usual : numbered;
    if (w->status) return NULL;
    if (!name || !*name)
        w->status = fail(REEL_ERROR_ARGUMENT, "the name of %s %zu is NULL or empty", usual, index);
    else if (map_find(&w->taken, random_derive_text(0, name)))
        w->status = fail(REEL_ERROR_ARGUMENT, "two inputs or outputs are named \"%s\"", name);
    return w->status ? NULL : fresh_name(w, name);
}

typedef struct {
    Onnx__Port port;
    Onnx__Type type;
    Onnx__TensorType tensor;
    Onnx__Shape shape;
    Onnx__Dimension dims[REEL_MAX_RANK], *list[REEL_MAX_RANK];
} PortMessages;

// A size that grows, but is not the batch's own, is left unknown.
static Onnx__Port *describe_port(Writer *w, Name name, ValueId id) {
    PortMessages *m = writer_allocate(w, 1, sizeof *m);
    if (!m) return NULL;
    const GraphValue *value = &w->graph->values.items[id];
    *m = (PortMessages){ONNX__PORT__INIT, ONNX__TYPE__INIT, ONNX__TENSOR_TYPE__INIT,
                        ONNX__SHAPE__INIT};
    m->port.name = name;
    m->port.type = &m->type;
    m->type.tensor = &m->tensor;
    m->tensor.has_data_type = true;
    m->tensor.data_type = dtype_to_onnx(value->dtype);
    m->tensor.shape = &m->shape;
    m->shape.n_dims = (size_t)value->shape.rank;
    m->shape.dims = m->list;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const int64_t slope = w->growth[id].slope[axis];
        Onnx__Dimension *dim = m->list[axis] = &m->dims[axis];
        onnx__dimension__init(dim);
        dim->has_size = !slope;
        dim->size = value->shape.size[axis];
        if (slope == 1 && dim->size == w->graph->values.items[0].shape.size[0])
            dim->symbol = writer_copy(w, "batch");
    }
    return &m->port;
}

// ---- The graph

static Name emit_constant(Writer *w, ValueId id) {
    const GraphValue *value = &w->graph->values.items[id];
    if (!grows(&w->growth[id]))
        return emit_tensor(w, value->name, value->dtype, &value->shape,
                           array_host_data(&value->constant));
    void *elements = writer_allocate(w, array_bytes(&value->constant), 1);
    if (!elements) return NULL;
    const reel_shape shape = first_of_batch(value, &w->growth[id], elements);
    Name first = emit_tensor(w, NULL, value->dtype, &shape, elements);
    return EMIT(w, "Expand", first, emit_shape(w, id, false));
}

// Gives `name` to the latest node's last output.
static void rename_result(Writer *w, Name name) {
    if (w->status) return;
    Onnx__Node *node = w->nodes.items[w->nodes.count - 1];
    node->outputs[node->n_outputs - 1] = name;
}

static void emit_nodes(Writer *w, Onnx__Port *const *outputs) {
    const Graph *graph = w->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const ValueId id = graph->outputs.items[i];
        if (!w->names[id]) w->names[id] = outputs[i]->name;
    }
    // Named tensors go first, so that no other takes their names.
    for (int named = 1; named >= 0; named--) {
        for (size_t i = 0; i < graph->values.count; i++) {
            const GraphValue *value = &graph->values.items[i];
            if (value->constant.storage && (value->name != NULL) == named)
                w->names[i] = emit_constant(w, (ValueId)i);
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        Name *name = &w->names[graph->nodes.items[i].output];
        Name made = lower_node(w, &graph->nodes.items[i]);
        if (*name)
            rename_result(w, *name);
        else
            *name = made;
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        Name name = w->names[graph->outputs.items[i]];
        if (name == outputs[i]->name) continue;
        EMIT(w, "Identity", name);
        rename_result(w, outputs[i]->name);
    }
}

static reel_status describe_graph(Writer *w, const reel_onnx_export_config *config,
                                  Onnx__Graph *message) {
    const Graph *graph = w->graph;
    w->names = writer_allocate(w, graph->values.count, sizeof *w->names);
    message->name = writer_copy(w, "model");
    message->inputs = writer_allocate(w, message->n_inputs = graph->input_count, sizeof(void *));
    message->outputs =
        writer_allocate(w, message->n_outputs = graph->outputs.count, sizeof(void *));
    for (size_t i = 0; i < message->n_inputs && !w->status; i++) {
        w->names[i] = port_name(w, config->input_names, "input", i, message->n_inputs);
        message->inputs[i] = describe_port(w, w->names[i], (ValueId)i);
    }
    for (size_t i = 0; i < message->n_outputs && !w->status; i++) {
        Name name = port_name(w, config->output_names, "output", i, message->n_outputs);
        message->outputs[i] = describe_port(w, name, graph->outputs.items[i]);
    }
    if (!w->status) emit_nodes(w, message->outputs);
    message->n_nodes = w->nodes.count;
    message->nodes = w->nodes.items;
    message->n_initialisers = w->initialisers.count;
    message->initialisers = w->initialisers.items;
    return w->status;
}

// ---- The file

// Most operators take bfloat16 only from opset 22. Each opset has the IR version of its release.
static void choose_versions(const Graph *graph, Onnx__Model *model, Onnx__Opset *opset) {
    bool later = false;
    for (size_t i = 0; i < graph->values.count; i++)
        later |= graph->values.items[i].dtype == REEL_BFLOAT16;
    model->has_ir_version = opset->has_version = true;
    opset->version = later ? 22 : 18;
    model->ir_version = later ? 10 : 8;
}

static reel_status write_model(Writer *w, const char *path, const reel_onnx_export_config *config) {
    Onnx__Model model = ONNX__MODEL__INIT;
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    Onnx__Opset opset = ONNX__OPSET__INIT, *opsets = &opset;
    choose_versions(w->graph, &model, &opset);
    opset.domain = writer_copy(w, "");
    model.producer_name = writer_copy(w, "Reel");
    model.producer_version = writer_copy(w, reel_version());
    model.n_opsets = 1;
    model.opsets = &opsets;
    model.graph = &graph;
    TRY(describe_graph(w, config, &graph));
    const size_t bytes = onnx__model__get_packed_size(&model);
    if (bytes > ONNX_MAX_BYTES)
        return fail(REEL_ERROR_UNSUPPORTED,
                    "the model takes %zu bytes, and an ONNX file holds 2 GiB", bytes);
    uint8_t *packed = writer_allocate(w, bytes, 1);
    if (!packed) return w->status;
    onnx__model__pack(&model, packed);
    return file_replace(path, packed, bytes);
}

static reel_status settle_batch(const char *function, reel_module module, const reel_tensor *inputs,
                                const Graph *graph, reel_onnx_batch batch, Growth *growth) {
    if (batch == REEL_BATCH_FIXED) return REEL_OK;
    const reel_status status = find_growth(function, module, inputs, graph, growth);
    if (!status || status == REEL_ERROR_MEMORY) return status;
    if (batch == REEL_BATCH_SYMBOLIC)
        return fail(REEL_ERROR_UNSUPPORTED, "the batch size cannot be symbolic: %s",
                    reel_last_error());
    memset(growth, 0, graph->values.count * sizeof *growth);
    return REEL_OK;
}

static reel_status check_config(const reel_onnx_export_config *config) {
    TRY(CHECK_RESERVED(config));
    if (config->outputs < 0)
        return fail(REEL_ERROR_ARGUMENT, "the number of outputs cannot be %" PRId32,
                    config->outputs);
    if (config->output_names && !config->outputs)
        return fail(REEL_ERROR_ARGUMENT,
                    "with output_names, `outputs` must say how many there are");
    if ((unsigned)config->batch > REEL_BATCH_FIXED)
        return fail(REEL_ERROR_ARGUMENT, "%d is no kind of batch", (int)config->batch);
    return REEL_OK;
}

reel_status reel_onnx_export(const char *path, reel_module module, const reel_tensor *inputs,
                             size_t input_count, const reel_onnx_export_config *given) {
    const reel_onnx_export_config config = given ? *given : (reel_onnx_export_config){0};
    Graph graph = {0};
    Use use; // the graph does not copy the weights
    reel_status status = module_enter(&use, module) ? check_path(path) : last_failure();
    if (!status) status = check_config(&config);
    if (!status)
        status = graph_trace(__func__, module, inputs, input_count, (size_t)config.outputs, &graph);
    Growth *growth = status ? NULL : ALLOCATE(Growth, graph.values.count);
    status = growth ? settle_batch(__func__, module, inputs, &graph, config.batch, growth)
                    : last_failure();
    Writer writer = {&graph, growth};
    if (!status) status = write_model(&writer, path, &config);
    writer_free(&writer);
    memory_free(growth);
    graph_free(&graph);
    return module_leave(&use, status ? error_locate_file(__func__, path) : REEL_OK, __func__);
}
