#include "deploy/onnx/program.h"

#include "core/map.h"
#include "core/random.h"
#include "deploy/onnx/operators/operators.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Program *program;
    Map names; // from the hash of a name to its slot
    size_t problem_count;
    VECTOR(char) problems;
} Loader;

// Adds the latest failure to the list of what is not supported, if that is what it is.
static reel_status note_problem(Loader *loader, reel_status status, const char *kind,
                                const char *name) {
    if (status != REEL_ERROR_UNSUPPORTED)
        return status ? fail(status, "%s %s: %s", kind, name, reel_last_error()) : REEL_OK;
    if (++loader->problem_count > MAX_LISTED) return REEL_OK;
    char *line = memory_format("%s%s %s: %s", loader->problem_count > 1 ? "; " : "", kind, name,
                               reel_last_error());
    const size_t length = line ? strlen(line) : 0;
    status = line ? VECTOR_RESERVE(loader->problems, length + 1) : REEL_ERROR_MEMORY;
    if (!status) {
        memcpy(loader->problems.items + loader->problems.count, line, length + 1);
        loader->problems.count += length;
    }
    memory_free(line);
    return status;
}

// It starts from an address, so that no file can hold names that are sure to collide.
static uint64_t hash_name(const Loader *loader, const char *name) {
    return random_derive_text((uintptr_t)loader, name);
}

static SlotId find_slot(const Loader *loader, const char *name) {
    const int64_t *place = map_find(&loader->names, hash_name(loader, name));
    const Slot *slots = loader->program->slots.items;
    return place && slots && strcmp(slots[*place].name, name) == 0 ? (SlotId)*place : NO_SLOT;
}

static reel_status append_slot(Loader *loader, Slot slot, SlotId *id) {
    Program *program = loader->program;
    TRY(VECTOR_RESERVE(program->slots, 1));
    *id = (SlotId)program->slots.count;
    VECTOR_PUSH(program->slots, slot);
    return REEL_OK;
}

static reel_status define(Loader *loader, Slot slot, SlotId *id) {
    if (!slot.name || !*slot.name) return fail(REEL_ERROR_FORMAT, "a value has no name");
    if (find_slot(loader, slot.name) != NO_SLOT)
        return fail(REEL_ERROR_FORMAT, "two values are named \"%s\"", slot.name);
    TRY(append_slot(loader, slot, id));
    return map_put(&loader->names, hash_name(loader, slot.name), *id);
}

static reel_status use(Loader *loader, const char *name, size_t place, SlotId *id) {
    *id = find_slot(loader, name);
    if (*id == NO_SLOT)
        return fail(REEL_ERROR_FORMAT, "\"%s\" is used, but nothing before makes it", name);
    loader->program->slots.items[*id].uses++;
    loader->program->slots.items[*id].last_use = place;
    return REEL_OK;
}

// ---- Inputs and outputs

static reel_status read_port(const Onnx__Port *given, reel_onnx_port *port) {
    *port = (reel_onnx_port){or_empty(given->name), REEL_DTYPE_INVALID};
    const Onnx__TensorType *type = given->type ? given->type->tensor : NULL;
    if (!type) return fail(REEL_ERROR_UNSUPPORTED, "it is not declared as a tensor");
    TRY(check_tensor_type(type->data_type, type->shape ? type->shape->n_dims : 0));
    port->dtype = dtype_from_onnx(type->data_type);
    port->has_shape = type->shape;
    for (size_t i = 0; type->shape && i < type->shape->n_dims; i++) {
        const Onnx__Dimension *dim = type->shape->dims[i];
        port->shape.size[port->shape.rank++] = dim->has_size ? max64(dim->size, -1) : -1;
    }
    return REEL_OK;
}

static reel_status load_inputs(Loader *loader, const Onnx__Graph *graph) {
    Program *program = loader->program;
    SlotId id;
    for (size_t i = 0; i < graph->n_initialisers; i++) {
        Onnx__Tensor *tensor = graph->initialisers[i];
        TRY(define(loader, (Slot){tensor->name, .source = tensor, .is_initialiser = true}, &id));
    }
    for (size_t i = 0; i < graph->n_sparse_initialisers; i++) {
        const Onnx__Tensor *values = graph->sparse_initialisers[i]->values;
        const char *name = or_empty(values ? values->name : NULL);
        TRY(define(loader, (Slot){name}, &id));
        TRY(note_problem(loader, fail(REEL_ERROR_UNSUPPORTED, "it is sparse"), "initialiser",
                         name));
    }
    TRY(VECTOR_RESERVE(program->inputs, graph->n_inputs));
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const char *name = or_empty(graph->inputs[i]->name);
        id = find_slot(loader, name);
        if (id != NO_SLOT && program->slots.items[id].is_initialiser) continue;
        Port port;
        TRY(note_problem(loader, read_port(graph->inputs[i], &port.declared), "input", name));
        TRY(define(loader, (Slot){name}, &port.slot));
        VECTOR_PUSH(program->inputs, port);
    }
    return REEL_OK;
}

static reel_status load_outputs(Loader *loader, const Onnx__Graph *graph) {
    Program *program = loader->program;
    if (!graph->n_outputs) return fail(REEL_ERROR_FORMAT, "the graph has no outputs");
    TRY(VECTOR_RESERVE(program->outputs, graph->n_outputs));
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const char *name = or_empty(graph->outputs[i]->name);
        Port port;
        TRY(note_problem(loader, read_port(graph->outputs[i], &port.declared), "output", name));
        TRY(use(loader, name, SIZE_MAX, &port.slot));
        program->slots.items[port.slot].is_data = true;
        VECTOR_PUSH(program->outputs, port);
    }
    return REEL_OK;
}

// ---- Nodes

static bool is_standard(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool is_op(const Onnx__Node *node, const char *op_type) {
    return is_standard(node->domain) && strcmp(or_empty(node->op_type), op_type) == 0;
}

// The output of a node that only names a constant. PyTorch writes weights that happen to be equal
// as Identity nodes of one of them, and they must be free to part in training.
static Slot constant_of(const Loader *loader, const Onnx__Node *node) {
    if (node->n_outputs != 1) return (Slot){0};
    Slot slot = {node->outputs[0]};
    if (is_op(node, "Constant") && !node->n_inputs && node->n_attributes == 1 &&
        find_attribute(node, "value"))
        slot.source = node->attributes[0]->tensor;
    const SlotId from = is_op(node, "Identity") && node->n_inputs == 1 && !node->n_attributes
                            ? find_slot(loader, node->inputs[0])
                            : NO_SLOT;
    if (from != NO_SLOT) {
        slot.source = loader->program->slots.items[from].source;
        slot.is_initialiser = loader->program->slots.items[from].is_initialiser;
    }
    return slot;
}

static reel_status connect(Loader *loader, Instruction *instruction, size_t place) {
    const Onnx__Node *node = instruction->node;
    instruction->inputs = ALLOCATE(SlotId, node->n_inputs + node->n_outputs);
    if (!instruction->inputs) return REEL_ERROR_MEMORY;
    instruction->outputs = instruction->inputs + node->n_inputs;
    for (size_t i = 0; i < node->n_inputs + node->n_outputs; i++) instruction->inputs[i] = NO_SLOT;
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (*node->inputs[i]) TRY(use(loader, node->inputs[i], place, &instruction->inputs[i]));
    }
    const Onnx__Attribute *value = find_attribute(node, "value");
    if (value && value->tensor)
        TRY(append_slot(
            loader,
            (Slot){instruction->label, .uses = 1, .last_use = SIZE_MAX, .source = value->tensor},
            &instruction->fill));
    for (size_t i = 0; i < node->n_outputs; i++) {
        const Slot slot = {node->outputs[i], .last_use = place, .producer = instruction};
        if (*slot.name) TRY(define(loader, slot, &instruction->outputs[i]));
    }
    return REEL_OK;
}

static reel_status load_node(Loader *loader, const Onnx__Node *node) {
    Program *program = loader->program;
    const Slot constant = constant_of(loader, node);
    if (constant.source) return define(loader, constant, &(SlotId){0});
    const bool standard = is_standard(node->domain), named = node->name && *node->name;
    const size_t place = program->instructions.count;
    VECTOR_PUSH(program->instructions, ((Instruction){.node = node, .fill = NO_SLOT}));
    Instruction *instruction = &program->instructions.items[place];
    if (standard) instruction->op = find_operator(or_empty(node->op_type));
    instruction->label =
        memory_format("%s%s%s %s\"%s\"", standard ? "" : node->domain, standard ? "" : ".",
                      or_empty(node->op_type), named ? "" : "that makes ",
                      named             ? node->name
                      : node->n_outputs ? node->outputs[0]
                                        : "");
    if (!instruction->label) return REEL_ERROR_MEMORY;
    return note_problem(loader, connect(loader, instruction, place), "node", instruction->label);
}

// ---- What follows from the whole graph

static void mark_data(Program *program) {
    Slot *slots = program->slots.items;
    for (size_t i = program->instructions.count; i-- > 0;) {
        const Instruction *instruction = &program->instructions.items[i];
        bool is_data = false;
        for (size_t k = 0; k < instruction->node->n_outputs; k++)
            is_data |= instruction->outputs[k] != NO_SLOT && slots[instruction->outputs[k]].is_data;
        for (size_t k = 0; is_data && k < instruction->node->n_inputs; k++) {
            if (instruction->inputs[k] != NO_SLOT && !is_setting(instruction->op, k))
                slots[instruction->inputs[k]].is_data = true;
        }
    }
}

// Training updates BatchNorm's statistics in place, so each node needs its own, though an exporter
// may have merged those that were equal.
static reel_status separate_statistics(Loader *loader, Instruction *instruction) {
    for (size_t i = 3; i < 5; i++) {
        Slot *slot = &loader->program->slots.items[instruction->inputs[i]];
        if (!slot->source) continue;
        if (slot->uses == 1) {
            slot->is_statistic = true;
            continue;
        }
        slot->uses--;
        const Slot own = {slot->name,
                          .uses = 1,
                          .last_use = SIZE_MAX,
                          .is_data = true,
                          .source = slot->source,
                          .is_statistic = true};
        TRY(append_slot(loader, own, &instruction->inputs[i]));
    }
    return REEL_OK;
}

static void fuse_activation(const Program *program, Instruction *instruction) {
    const reel_activation_kind kind = plain_activation(instruction->op);
    if (kind == REEL_IDENTITY) return;
    const Slot *input = &program->slots.items[instruction->inputs[0]];
    if (input->uses != 1 || !input->producer || !input->producer->op->takes_activation) return;
    input->producer->activation = kind;
    instruction->op = find_operator("Identity");
}

static reel_status check_opset(Program *program) {
    const Onnx__Model *model = program->model;
    for (size_t i = 0; i < model->n_opsets; i++) {
        if (is_standard(model->opsets[i]->domain)) program->opset = model->opsets[i]->version;
    }
    if (program->opset >= OLDEST_OPSET && program->opset <= NEWEST_OPSET) return REEL_OK;
    if (!program->opset)
        return fail(REEL_ERROR_UNSUPPORTED,
                    "it names no opset of the standard operators, and may be cut short");
    return fail(REEL_ERROR_UNSUPPORTED, "its opset is %" PRId64 ", not one from %d to %d",
                program->opset, OLDEST_OPSET, NEWEST_OPSET);
}

static reel_status check_support(Loader *loader) {
    const Program *program = loader->program;
    for (size_t i = 0; i < program->instructions.count; i++) {
        const Instruction *instruction = &program->instructions.items[i];
        TRY(note_problem(loader, check_instruction(program, instruction), "node",
                         instruction->label));
    }
    for (size_t i = 0; i < program->slots.count; i++) {
        const Slot *slot = &program->slots.items[i];
        if (slot->source && slot->uses)
            TRY(note_problem(loader,
                             check_tensor_type(slot->source->data_type, slot->source->n_dims),
                             "constant", slot->name));
    }
    if (!loader->problem_count) return REEL_OK;
    if (loader->problem_count > MAX_LISTED)
        return fail(REEL_ERROR_UNSUPPORTED, "%zu things are not supported: %s; and %zu more",
                    loader->problem_count, loader->problems.items,
                    loader->problem_count - MAX_LISTED);
    return fail(REEL_ERROR_UNSUPPORTED, "%zu %s not supported: %s", loader->problem_count,
                loader->problem_count == 1 ? "thing is" : "things are", loader->problems.items);
}

static reel_status check_length(const char *name) {
    return check_at_most(strlen(or_empty(name)), MAX_NAME_BYTES, "bytes in a name");
}

static reel_status check_limits(const Onnx__Graph *graph) {
    TRY(check_at_most(graph->n_nodes, MAX_NODES, "nodes"));
    TRY(check_at_most(graph->n_initialisers + graph->n_sparse_initialisers, MAX_INITIALISERS,
                      "initialisers"));
    for (size_t i = 0; i < graph->n_initialisers; i++)
        TRY(check_length(graph->initialisers[i]->name));
    for (size_t i = 0; i < graph->n_inputs; i++) TRY(check_length(graph->inputs[i]->name));
    size_t ports = graph->n_inputs + graph->n_outputs;
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Onnx__Node *node = graph->nodes[i];
        TRY(check_length(node->name));
        for (size_t k = 0; k < node->n_outputs; k++) TRY(check_length(node->outputs[k]));
        ports += node->n_outputs;
    }
    return check_at_most(ports, MAX_PORTS, "inputs and outputs");
}

static reel_status load(Loader *loader) {
    Program *program = loader->program;
    const Onnx__Graph *graph = program->model->graph;
    TRY(check_limits(graph));
    TRY(note_problem(loader, check_opset(program), "the", "model"));
    TRY(load_inputs(loader, graph));
    TRY(VECTOR_RESERVE(program->instructions, graph->n_nodes));
    for (size_t i = 0; i < graph->n_nodes; i++) TRY(load_node(loader, graph->nodes[i]));
    TRY(load_outputs(loader, graph));
    TRY(check_support(loader));
    mark_data(program);
    for (size_t i = 0; i < program->instructions.count; i++) {
        Instruction *instruction = &program->instructions.items[i];
        if (is_op(instruction->node, "BatchNormalization"))
            TRY(separate_statistics(loader, instruction));
        fuse_activation(program, instruction);
    }
    return REEL_OK;
}

reel_status program_load(Program *program, const char *path) {
    TRY(onnx_read(path, &program->model));
    Loader loader = {program};
    const reel_status status = load(&loader);
    map_free(&loader.names);
    memory_free(loader.problems.items);
    return status;
}

void program_free(Program *program) {
    for (size_t i = 0; i < program->slots.count; i++) {
        memory_free(program->slots.items[i].path);
        memory_free(program->slots.items[i].host);
    }
    for (size_t i = 0; i < program->instructions.count; i++) {
        memory_free(program->instructions.items[i].label);
        memory_free(program->instructions.items[i].inputs);
    }
    memory_free(program->slots.items);
    memory_free(program->instructions.items);
    memory_free(program->inputs.items);
    memory_free(program->outputs.items);
    onnx_free(program->model);
}
