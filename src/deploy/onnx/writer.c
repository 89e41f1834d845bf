#include "deploy/onnx/writer.h"

#include "core/random.h"
#include "tensor/convert.h"

#include <stdio.h>
#include <string.h>

enum { MOST_ATTRIBUTES = 8, MOST_OUTPUTS = 2 };

void writer_free(Writer *w) {
    for (size_t i = 0; i < w->blocks.count; i++) memory_free(w->blocks.items[i]);
    memory_free(w->blocks.items);
    memory_free(w->nodes.items);
    memory_free(w->initialisers.items);
    map_free(&w->taken);
}

void *writer_allocate(Writer *w, size_t count, size_t item_bytes) {
    if (w->status) return NULL;
    void *block = VECTOR_RESERVE(w->blocks, 1) ? NULL : memory_allocate(count, item_bytes);
    if (block) return VECTOR_PUSH(w->blocks, block);
    w->status = REEL_ERROR_MEMORY;
    return NULL;
}

static void *duplicate(Writer *w, const void *items, size_t count, size_t item_bytes) {
    void *copy = writer_allocate(w, count, item_bytes);
    return copy ? memcpy(copy, items, count * item_bytes) : NULL;
}

Name writer_copy(Writer *w, const char *text) {
    return duplicate(w, text, strlen(text) + 1, 1);
}

Name fresh_name(Writer *w, const char *wanted) {
    const size_t length = strlen(wanted), room = sizeof "_18446744073709551615";
    Name name = writer_allocate(w, length + room, 1);
    if (!name) return NULL;
    memcpy(name, wanted, length + 1);
    int64_t *uses = map_find(&w->taken, random_derive_text(0, name));
    while (uses && map_find(&w->taken, random_derive_text(0, name)))
        snprintf(name + length, room, "_%zu", (size_t)++ * uses);
    w->status = map_put(&w->taken, random_derive_text(0, name), 0);
    return name;
}

// ---- Nodes

Name emit_node(Writer *w, const char *op_type, const Name *inputs, size_t count) {
    Onnx__Node node = ONNX__NODE__INIT;
    node.op_type = writer_copy(w, op_type);
    node.inputs = duplicate(w, inputs, node.n_inputs = count, sizeof *inputs);
    node.name = fresh_name(w, op_type);
    node.outputs = duplicate(w, (Name[MOST_OUTPUTS]){node.name}, MOST_OUTPUTS, sizeof(Name));
    node.n_outputs = 1;
    node.attributes = writer_allocate(w, MOST_ATTRIBUTES, sizeof(void *));
    Onnx__Node *kept = duplicate(w, &node, 1, sizeof node);
    if (kept) w->status = VECTOR_RESERVE(w->nodes, 1);
    if (!w->status) VECTOR_PUSH(w->nodes, kept);
    return node.name;
}

Name second_output(Writer *w) {
    if (w->status) return NULL;
    Onnx__Node *node = w->nodes.items[w->nodes.count - 1];
    return node->outputs[node->n_outputs++] = fresh_name(w, node->op_type);
}

static void add_attribute(Writer *w, const char *name, AttributeType type,
                          Onnx__Attribute attribute) {
    attribute.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&onnx__attribute__descriptor);
    attribute.name = writer_copy(w, name);
    attribute.has_type = true;
    attribute.type = (int32_t)type;
    Onnx__Attribute *kept = duplicate(w, &attribute, 1, sizeof attribute);
    if (!kept) return;
    Onnx__Node *node = w->nodes.items[w->nodes.count - 1];
    node->attributes[node->n_attributes++] = kept;
}

void with_integer(Writer *w, const char *name, int64_t value) {
    add_attribute(w, name, ATTRIBUTE_INTEGER,
                  (Onnx__Attribute){.has_integer = true, .integer = value});
}

void with_real(Writer *w, const char *name, double value) {
    add_attribute(w, name, ATTRIBUTE_REAL,
                  (Onnx__Attribute){.has_real = true, .real = (float)value});
}

void with_text(Writer *w, const char *name, const char *value) {
    add_attribute(w, name, ATTRIBUTE_TEXT, (Onnx__Attribute){.text = writer_copy(w, value)});
}

void with_integers(Writer *w, const char *name, const int64_t *values, int count) {
    int64_t *copy = duplicate(w, values, (size_t)count, sizeof *values);
    add_attribute(w, name, ATTRIBUTE_INTEGERS,
                  (Onnx__Attribute){.n_integers = (size_t)count, .integers = copy});
}

// ---- Initialisers

Name emit_tensor(Writer *w, const char *name, reel_dtype dtype, const reel_shape *shape,
                 void *elements) {
    Onnx__Tensor tensor = ONNX__TENSOR__INIT;
    tensor.name = fresh_name(w, name ? name : "constant");
    tensor.dims = duplicate(w, shape->size, tensor.n_dims = (size_t)shape->rank, sizeof(int64_t));
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = dtype_to_onnx(dtype);
    tensor.raw_data.len = (size_t)shape_count(shape) * reel_dtype_size(dtype);
    tensor.raw_data.data = tensor.raw_data.len ? elements : (uint8_t *)tensor.name; // never NULL
    Onnx__Tensor *kept = duplicate(w, &tensor, 1, sizeof tensor);
    if (!name && shape->rank && dtype_is_float(dtype)) {
        Name output = emit_node(w, "Constant", &tensor.name, 0);
        add_attribute(w, "value", ATTRIBUTE_TENSOR, (Onnx__Attribute){.tensor = kept});
        return output;
    }
    if (kept) w->status = VECTOR_RESERVE(w->initialisers, 1);
    if (!w->status) VECTOR_PUSH(w->initialisers, kept);
    return tensor.name;
}

Name emit_integers(Writer *w, const int64_t *values, int count) {
    return emit_tensor(w, NULL, REEL_INT64, &REEL_SHAPE(count),
                       duplicate(w, values, (size_t)count, sizeof *values));
}

Name emit_number(Writer *w, reel_dtype dtype, double value) {
    void *element = writer_allocate(w, 1, reel_dtype_size(dtype));
    if (element) write_double(dtype, element, 0, value);
    return emit_tensor(w, NULL, dtype, &REEL_SCALAR, element);
}

Name emit_shape(Writer *w, ValueId value, bool open) {
    reel_shape shape = w->graph->values.items[value].shape;
    const int64_t *slope = w->growth[value].slope;
    int growing = 0, last = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        growing += slope[axis] != 0;
        if (slope[axis]) last = axis;
    }
    if (growing == 1 && open && shape_count(&shape)) {
        shape.size[last] = -1;
        growing = 0;
    }
    if (!growing) return emit_integers(w, shape.size, shape.rank);
    if (!w->batch) {
        w->batch = EMIT(w, "Shape", w->names[0]);
        with_integer(w, "end", 1);
    }
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] -= slope[axis] * w->graph->values.items[0].shape.size[0];
    Name grown = EMIT(w, "Mul", w->batch, emit_integers(w, slope, shape.rank));
    return EMIT(w, "Add", grown, emit_integers(w, shape.size, shape.rank));
}
