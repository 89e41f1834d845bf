// The record: a node for each operation whose output can have a gradient, in the order they ran.
#include "autograd/record.h"

#include <string.h>

static Node *append_node(Tape *tape, size_t edges, size_t attribute_bytes) {
    if (VECTOR_RESERVE(tape->nodes, 1)) return NULL;
    Node *node = memory_allocate(1, sizeof *node + edges * sizeof(Edge) + attribute_bytes);
    if (!node) return NULL;
    node->count = edges;
    node->attributes = &node->edges[edges];
    VECTOR_PUSH(tape->nodes, node);
    return node;
}

reel_status tape_leaf(Tape *tape, Tensor *tensor, int64_t *variable) {
    TRY(tape_depend_on(tape, tensor));
    const int64_t *known = map_find(&tape->leaves, tensor->object.id);
    *variable = known ? *known : (int64_t)tape->nodes.count;
    if (known) return REEL_OK;
    Node *node = append_node(tape, 0, 0);
    if (!node) return REEL_ERROR_MEMORY;
    node->leaf = object_retain(tensor);
    return map_put(&tape->leaves, tensor->object.id, *variable);
}

Node *tape_find_leaf(const Tape *tape, const Tensor *tensor) {
    const int64_t *leaf = map_find(&tape->leaves, tensor->object.id);
    return leaf ? tape->nodes.items[*leaf] : NULL;
}

reel_status tape_variable(Tape *tape, Tensor *tensor, const char *role, bool create,
                          int64_t *variable) {
    *variable = tensor->variable;
    TRY(tape_depend_on(tape, tensor));
    if (tensor->variable != NO_VARIABLE) {
        if (tensor->tape == tape->object.id) return REEL_OK;
        return fail(REEL_ERROR_STATE,
                    "%s was recorded on another tape: use that tape, or cut it loose with "
                    "reel_detach",
                    role);
    }
    if (create && tensor_is_trainable(tensor)) return tape_leaf(tape, tensor, variable);
    const int64_t *known = map_find(&tape->leaves, tensor->object.id);
    if (known && (!create || tape->nodes.items[*known]->watched)) *variable = *known;
    return REEL_OK;
}

Saved saved_from(const Array *array, bool keep) {
    if (keep && array->storage)
        return (Saved){array_retain(array), atomic_load(&array->storage->version)};
    return (Saved){.array = {.shape = array->shape, .dtype = array->dtype}};
}

reel_status tape_restore(Tape *tape, const Saved *saved, int64_t variable, const char *role,
                         reel_tensor *handle) {
    if (!saved->array.storage) return REEL_OK;
    if (atomic_load(&saved->array.storage->version) != saved->version)
        return fail(REEL_ERROR_STATE,
                    "%s %s has been changed since the forward pass, by a write or an optimiser's "
                    "step: run backward before that",
                    role, SHAPE_TEXT(&saved->array.shape));
    *handle = tape_publish(tape, &(Value){saved->array, variable});
    return handle->id ? REEL_OK : last_failure();
}

void node_save(Node *node, const Call *call, bool values) {
    if (node->operation->attribute_bytes)
        memcpy(node->attributes, call->attributes, node->operation->attribute_bytes);
    for (size_t i = 0; i < call->count; i++) {
        const Operand *operand = &call->operands[i];
        node->edges[i].saved = saved_from(&operand->array, values && operand->keep);
    }
    node->output = saved_from(&call->output, values && call->keep_output);
    for (int i = 0; i < MAX_EXTRAS; i++) node->extras[i] = saved_from(&call->extras[i], values);
}

reel_status tape_record(Tape *tape, const Operation *operation, const Call *call,
                        int64_t *variable) {
    if (tape->rerunning) return region_refill(tape, operation, call, variable);
    const char *place;
    TRY(tape_place(tape, &place));
    Node *node = append_node(tape, call->count, operation->attribute_bytes);
    if (!node) return REEL_ERROR_MEMORY;
    node->operation = operation;
    node->place = place;
    node->caller = tape->differentiating ? tape->differentiating->caller : tape->caller;
    node->device = call->context->device;
    node->region = tape->region;
    for (size_t i = 0; i < call->count; i++) {
        const Operand *operand = &call->operands[i];
        node->edges[i].variable = operand->needs_gradient ? operand->variable : NO_VARIABLE;
    }
    node_save(node, call, !tape->region);
    *variable = (int64_t)tape->nodes.count - 1;
    return REEL_OK;
}

void node_release_saved(Node *node) {
    for (size_t i = 0; i < node->count; i++) array_release(&node->edges[i].saved.array);
    for (int i = 0; i < MAX_EXTRAS; i++) array_release(&node->extras[i].array);
    array_release(&node->output.array);
}

void tape_clear_record(Tape *tape, bool keep_gradients) {
    const size_t count = tape->nodes.count;
    tape->nodes.count = 0;
    map_clear(&tape->leaves);
    for (size_t i = 0; i < count; i++) {
        Node *node = tape->nodes.items[i];
        if (keep_gradients && node->leaf && node->leaf->role == REEL_PARAMETER &&
            (node->gradient.array.storage || node->local.array.storage)) {
            node->watched = false;
            node->gradient.variable = NO_VARIABLE;
            // The map held this much before, so it has room.
            map_put(&tape->leaves, node->leaf->object.id, (int64_t)tape->nodes.count);
            VECTOR_PUSH(tape->nodes, node);
            continue;
        }
        node_release_saved(node);
        array_release(&node->gradient.array);
        array_release(&node->local.array);
        object_release(node->leaf);
        memory_free(node);
    }
    tape_clear_regions(tape);
    tape->averaging.first_exchange = 0;
    if (!keep_gradients) averaging_forget(&tape->averaging, true);
}
