// Imports an ONNX file and, if it is accepted, evaluates it and trains it on small inputs.
//
// Changed bytes seldom leave a graph that runs, so most mutations change the parsed message.
#include "core/random.h"
#include "deploy/onnx/operators/operators.h"
#include "fuzz.h"

#include <string.h>

// Time goes with the square of the memory, in a convolution of two tensors that fill it.
enum { MEMORY_LIMIT = 1 << 20, MOST_PORTS = 32, MOST_ELEMENTS = 1024 };

// ---- Running

// Of the declared shape. Integers are small enough to serve as indices.
static reel_tensor make_input(reel_tape tape, reel_module model, int64_t index) {
    reel_onnx_port port;
    FUZZ_REQUIRE(reel_onnx_input(model, index, &port) == REEL_OK);
    reel_shape shape = port.has_shape ? port.shape : REEL_SHAPE(2, 3);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.size[axis] < 0) shape.size[axis] = 2;
    }
    if (check_shape(&shape) || shape_count(&shape) > MOST_ELEMENTS) shape = REEL_SCALAR;
    double numbers[MOST_ELEMENTS];
    const size_t count = (size_t)shape_count(&shape);
    for (size_t i = 0; i < count; i++) numbers[i] = (double)(i * 7 % 5) * 0.75 - 1;
    const reel_tensor wide =
        reel_constant(tape, numbers, count * sizeof *numbers, shape, REEL_FLOAT64, REEL_CPU);
    const reel_tensor input = reel_cast(tape, wide, port.dtype);
    if (dtype_is_float(port.dtype)) reel_watch(tape, input);
    return input;
}

static void run_model(reel_module model, reel_mode mode) {
    const int64_t input_count = reel_onnx_input_count(model), count = reel_onnx_output_count(model);
    FUZZ_REQUIRE(input_count >= 0 && count > 0);
    if (input_count > MOST_PORTS || count > MOST_PORTS) return;
    const reel_tape tape = reel_tape_new(mode, &(reel_tape_config){.threads = 1});
    reel_tensor inputs[MOST_PORTS], outputs[MOST_PORTS];
    for (int64_t i = 0; i < input_count; i++) inputs[i] = make_input(tape, model, i);
    const reel_status status =
        reel_module_call(tape, model, inputs, (size_t)input_count, outputs, (size_t)count);
    FUZZ_REQUIRE(!status || (status == reel_last_status() && status != REEL_ERROR_HANDLE));
    reel_tensor loss = reel_full(tape, REEL_SCALAR, 0, REEL_FLOAT32, REEL_CPU);
    for (int64_t i = 0; i < count && !status; i++) {
        FUZZ_REQUIRE(reel_check(outputs[i]) == REEL_OK);
        const reel_tensor output = reel_cast(tape, outputs[i], REEL_FLOAT32);
        loss = reel_add(tape, loss, reel_sum(tape, output, REEL_ALL_AXES, false));
    }
    // What ran forwards has a gradient, unless memory runs out or nothing was recorded.
    const reel_status back = !status && mode == REEL_TRAIN ? reel_backward(tape, loss) : REEL_OK;
    FUZZ_REQUIRE(!back || back == REEL_ERROR_MEMORY || back == REEL_ERROR_STATE);
    reel_tape_free(tape);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const float weights[16] = {1, 2, 3};
    static bool ready;
    if (!ready) fuzz_file("w.bin", weights, sizeof weights);
    ready = true;
    FUZZ_REQUIRE(reel_memory_set_limit(REEL_CPU, MEMORY_LIMIT) == REEL_OK);
    const reel_module model = reel_onnx_import(fuzz_file("model.onnx", data, size), NULL);
    if (reel_check(model) == REEL_OK) {
        run_model(model, REEL_EVAL);
        run_model(model, REEL_TRAIN);
    }
    reel_module_free(model);
    fuzz_require_no_leaks();
    return 0;
}

// ---- Mutating. Everything is in one arena, which each mutation starts afresh.

enum { ARENA_BYTES = 8 << 20, LARGEST_PARSED = 4 << 10 };
static _Alignas(max_align_t) char arena[ARENA_BYTES];
static size_t used;
static uint64_t key, draws;

static void *take(void *unused, size_t bytes) {
    (void)unused;
    void *block = arena + used;
    used += (size_t)round_up((int64_t)bytes, sizeof(max_align_t));
    FUZZ_REQUIRE(used <= ARENA_BYTES);
    return memset(block, 0, bytes);
}

static void leave(void *unused, void *block) {
    (void)unused, (void)block;
}

static char *text_of(const char *text, size_t length) {
    return memcpy(take(NULL, length + 1), text, length);
}

// A list of pointers or numbers with room for one more.
static void *longer(const void *items, size_t count) {
    void *copy = take(NULL, (count + 1) * sizeof(int64_t));
    return count ? memcpy(copy, items, count * sizeof(int64_t)) : copy;
}

#define APPEND(owner, list, item)                                                                  \
    ((owner)->list = longer((owner)->list, (owner)->n_##list),                                     \
     (owner)->list[(owner)->n_##list] = (item), (owner)->n_##list++)

static size_t below(size_t limit) {
    return (size_t)random_below(key, draws++, (int64_t)limit);
}

#define ANY(array) ((array)[below(REEL_COUNT(array))])
#define ONE_OF(owner, list) ((owner)->list[below((owner)->n_##list)])

static int64_t an_integer(void) {
    static const int64_t edges[] = {17,           1025,      1 << 16,   INT32_MAX / 2,
                                    INT32_MAX,    INT32_MIN, 1LL << 32, 1LL << 53,
                                    -(1LL << 53), 1LL << 59, INT64_MAX, INT64_MIN};
    return below(5) ? (int64_t)below(8) - 2 : ANY(edges);
}

static float a_real(void) {
    static const float edges[] = {0.5F, 0.3F, 1.5F, -0.0F, 1e-30F, 1e30F, INFINITY, -INFINITY, NAN};
    return below(2) ? (float)an_integer() : ANY(edges);
}

static int32_t a_data_type(void) {
    return below(8) ? dtype_to_onnx((reel_dtype)below(REEL_FLOAT16 + 1)) : ONNX_INT32;
}

static char *a_new_name(void) {
    const char name[] = {(char)('A' + below(26)), "./_a"[below(4)], (char)('A' + below(26))};
    return text_of(name, sizeof name);
}

// Of a value that is there before the node at `place`.
static char *a_name(const Onnx__Graph *graph, size_t place) {
    const Onnx__Node *node = place && below(2) ? graph->nodes[below(place)] : NULL;
    char *name = node && node->n_outputs             ? ONE_OF(node, outputs)
                 : graph->n_initialisers && below(2) ? ONE_OF(graph, initialisers)->name
                 : graph->n_inputs                   ? ONE_OF(graph, inputs)->name
                                                     : NULL;
    return name && below(16) ? name : text_of("", 0);
}

static void change_list(int64_t **items, size_t *count) {
    const size_t choice = *count ? below(6) : 0;
    if (choice == 0) *items = longer(*items, (*count)++);
    if (choice == 1)
        --*count;
    else
        (*items)[choice ? below(*count) : *count - 1] = an_integer();
}

// One element, and perhaps the shape or the type, with elements to suit.
static void change_tensor(Onnx__Tensor *tensor) {
    if (!below(4)) change_list(&tensor->dims, &tensor->n_dims);
    if (!below(8)) tensor->data_type = a_data_type();
    const reel_dtype dtype = dtype_from_onnx(tensor->data_type);
    double count = 1;
    for (size_t i = 0; i < tensor->n_dims; i++) count *= (double)tensor->dims[i];
    if (dtype == REEL_DTYPE_INVALID || !(count >= 0 && count <= 64)) return;
    const size_t width = tensor->data_type == ONNX_INT32 ? 4 : reel_dtype_size(dtype);
    const ProtobufCBinaryData old = tensor->raw_data;
    ProtobufCBinaryData *raw = &tensor->raw_data;
    *raw = (ProtobufCBinaryData){(size_t)count * width, take(NULL, (size_t)count * width)};
    tensor->has_raw_data = tensor->has_data_type = true;
    for (size_t i = 0; i < raw->len && old.len; i++) raw->data[i] = old.data[i % old.len];
    if (!raw->len) return;
    const union {
        int64_t integer;
        float real;
        double wide;
    } forms[] = {{.integer = an_integer()}, {.real = a_real()}, {.wide = a_real()}};
    const size_t form = dtype == REEL_FLOAT32 ? 1 : dtype == REEL_FLOAT64 ? 2 : 0;
    memcpy(raw->data + below((size_t)count) * width, &forms[form], width);
}

static char *a_choice(const char *choices) {
    const char *start = choices + below(strlen(choices) - 1);
    while (*start != '|') start--;
    return text_of(start + 1, strcspn(start + 1, "|"));
}

static void change_attribute(Onnx__Node *node, const AttributeRule *rule) {
    Onnx__Attribute *attribute = NULL;
    for (size_t i = 0; i < node->n_attributes; i++) {
        if (node->attributes[i] == find_attribute(node, rule->name))
            attribute = node->attributes[i];
    }
    if (!attribute) {
        onnx__attribute__init(attribute = take(NULL, sizeof *attribute));
        attribute->name = text_of(rule->name, strlen(rule->name));
        APPEND(node, attributes, attribute);
    }
    attribute->has_type = true;
    attribute->type = (int32_t)rule->type;
    attribute->has_integer = rule->type == ATTRIBUTE_INTEGER;
    attribute->integer = strcmp(rule->name, "to") == 0 ? a_data_type() : an_integer();
    attribute->has_real = rule->type == ATTRIBUTE_REAL;
    attribute->real = a_real();
    if (rule->choices) attribute->text = a_choice(rule->choices);
    if (attribute->tensor) change_tensor(attribute->tensor);
    if (rule->type != ATTRIBUTE_INTEGERS) return;
    const size_t added = attribute->n_integers ? 0 : 1 + below(4);
    for (size_t i = 0; i < added; i++) APPEND(attribute, integers, 1);
    change_list(&attribute->integers, &attribute->n_integers);
}

static void change_any_attribute(Onnx__Node *node) {
    const Operator *op = find_operator(or_empty(node->op_type));
    size_t count = 0;
    while (op && op->attributes && op->attributes[count].name) count++;
    if (count) change_attribute(node, &op->attributes[below(count)]);
}

static void change_operator(Onnx__Graph *graph, size_t place) {
    const Operator *op = ANY(operator_families);
    size_t count = 1;
    while (op[count].name) count++;
    op += below(count);
    Onnx__Node *node = graph->nodes[place];
    node->op_type = text_of(op->name, strlen(op->name));
    node->n_attributes = 0;
    for (const AttributeRule *rule = op->attributes; rule && rule->name; rule++) {
        if (rule->required) change_attribute(node, rule);
    }
    while (node->n_inputs < (size_t)op->least_inputs) APPEND(node, inputs, a_name(graph, place));
    node->n_inputs = (size_t)min64((int64_t)node->n_inputs, op->most_inputs);
}

// On the value that was an output, which it replaces.
static void add_node(Onnx__Graph *graph) {
    Onnx__Port *port = ONE_OF(graph, outputs);
    Onnx__Node *node = take(NULL, sizeof *node);
    onnx__node__init(node);
    if (port->name) APPEND(node, inputs, port->name);
    APPEND(node, outputs, port->name = a_new_name());
    APPEND(graph, nodes, node);
    change_operator(graph, graph->n_nodes - 1);
}

static void add_constant(Onnx__Graph *graph, Onnx__Node *user) {
    Onnx__Tensor *tensor = take(NULL, sizeof *tensor);
    onnx__tensor__init(tensor);
    tensor->data_type = dtype_to_onnx(below(3) ? REEL_INT64 : REEL_FLOAT32);
    tensor->name = a_new_name();
    if (below(3)) APPEND(tensor, dims, (int64_t)below(5));
    change_tensor(tensor);
    APPEND(graph, initialisers, tensor);
    if (!user->n_inputs || !below(3))
        APPEND(user, inputs, tensor->name);
    else
        ONE_OF(user, inputs) = tensor->name;
}

static void change_input(const Onnx__Port *port) {
    Onnx__TensorType *type = port->type ? port->type->tensor : NULL;
    if (!type || !type->shape || !type->shape->n_dims) return;
    Onnx__Dimension *dim = ONE_OF(type->shape, dims);
    switch (below(8)) {
    case 0:
    case 1: type->data_type = a_data_type(); break;
    case 2: type->shape->n_dims--; break;
    case 3: APPEND(type->shape, dims, dim); break;
    default: dim->has_size = true, dim->size = an_integer();
    }
}

static void change_model(Onnx__Model *model) {
    Onnx__Graph *graph = model->graph;
    const size_t place = below(graph->n_nodes), choice = below(20);
    Onnx__Node *node = graph->nodes[place];
    if (choice < 4 && graph->n_initialisers)
        change_tensor(ONE_OF(graph, initialisers));
    else if (choice >= 4 && choice < 7 && graph->n_inputs)
        change_input(ONE_OF(graph, inputs));
    else if (choice == 7 && node->n_inputs)
        ONE_OF(node, inputs) = a_name(graph, place);
    else if (choice == 8)
        add_constant(graph, node);
    else if (choice == 9)
        change_operator(graph, place);
    else if (choice == 10 || choice == 11)
        add_node(graph);
    else if (choice == 12 && model->n_opsets)
        ONE_OF(model, opsets)->version = OLDEST_OPSET + (int64_t)below(NEWEST_OPSET - OLDEST_OPSET);
    else
        change_any_attribute(node);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    key = seed, draws = used = 0;
    Onnx__Model *model = size <= LARGEST_PARSED && below(8)
                             ? onnx__model__unpack(&(ProtobufCAllocator){take, leave}, size, data)
                             : NULL;
    if (!model || !model->graph || !model->graph->n_nodes || !model->graph->n_outputs)
        return LLVMFuzzerMutate(data, size, most);
    for (size_t i = 1 + below(2); i > 0; i--) change_model(model);
    return onnx__model__get_packed_size(model) <= most ? onnx__model__pack(model, data) : size;
}
