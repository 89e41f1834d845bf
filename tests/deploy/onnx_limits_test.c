// Models that are odd, huge or hostile.
#include "deploy/onnx/operators/operators.h"
#include "deploy/onnx/writer.h"
#include "support/caps.h"
#include "support/files.h"
#include "support/shared_tape.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static Writer writer, *const w = &writer;
static Name none, given; // the latter is the graph's input, if it has one

static void setup(void) {
    scratch_enter();
    tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    none = writer_copy(w, "");
}

static void teardown(void) {
    writer_free(w);
    writer = (Writer){0};
    given = NULL;
    close_tape();
    scratch_leave();
}

#define INTEGER_LIST(...) (const int64_t[]){__VA_ARGS__}, REEL_ARGUMENT_COUNT(__VA_ARGS__)
#define LIST(...) emit_integers(w, INTEGER_LIST(__VA_ARGS__))

// An initialiser of ones.
static Name weight(const char *name, reel_shape shape) {
    float *elements = writer_allocate(w, (size_t)shape_count(&shape), sizeof *elements);
    for (int64_t i = 0; i < shape_count(&shape); i++) elements[i] = 1;
    return emit_tensor(w, name, REEL_FLOAT32, &shape, elements);
}

static Name row(void) {
    return weight("x", REEL_SHAPE(1, 1, 4));
}

static void *repeated(void *item, size_t count) {
    void **list = writer_allocate(w, count, sizeof *list);
    for (size_t i = 0; i < count; i++) list[i] = item;
    return list;
}

// Writes m.onnx from what has been emitted.
static void save(const Name *outputs, size_t count) {
    Onnx__TensorType tensor = ONNX__TENSOR_TYPE__INIT;
    Onnx__Type type = ONNX__TYPE__INIT;
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    Onnx__Opset opset = ONNX__OPSET__INIT;
    Onnx__Model model = ONNX__MODEL__INIT;
    tensor.has_data_type = opset.has_version = true;
    tensor.data_type = dtype_to_onnx(REEL_FLOAT32);
    type.tensor = &tensor;
    graph.outputs = repeated(NULL, graph.n_outputs = count);
    for (size_t i = 0; i < count; i++) {
        onnx__port__init(graph.outputs[i] = writer_allocate(w, 1, sizeof(Onnx__Port)));
        graph.outputs[i]->name = outputs[i];
        graph.outputs[i]->type = &type;
    }
    Onnx__Port port = ONNX__PORT__INIT;
    port.name = given;
    port.type = &type;
    graph.inputs = repeated(&port, graph.n_inputs = given != NULL);
    graph.nodes = w->nodes.items;
    graph.n_nodes = w->nodes.count;
    graph.initialisers = w->initialisers.items;
    graph.n_initialisers = w->initialisers.count;
    opset.version = 19;
    model.opsets = repeated(&opset, model.n_opsets = 1);
    model.graph = &graph;
    uint8_t *packed = writer_allocate(w, onnx__model__get_packed_size(&model), 1);
    ASSERT_OK(w->status);
    write_bytes("m.onnx", packed, onnx__model__pack(&model, packed));
}

static Onnx__Node *last_node(void) {
    return w->nodes.items[w->nodes.count - 1];
}

static void save_last(void) {
    save(last_node()->outputs, 1);
}

static reel_tensor import_and_run(void) {
    const reel_module model = reel_onnx_import("m.onnx", NULL);
    reel_tensor output;
    reel_module_call(tape, model, NULL, 0, &output, 1);
    reel_module_free(model);
    return output;
}

// ---- Past the limits

static void too_many_nodes(void) {
    Onnx__Node empty = ONNX__NODE__INIT;
    Name output = EMIT(w, "Relu", row());
    ASSERT_OK(VECTOR_RESERVE(w->nodes, MAX_NODES));
    for (int i = 0; i < MAX_NODES; i++) VECTOR_PUSH(w->nodes, &empty);
    save(&output, 1);
}

static void too_many_initialisers(void) {
    Onnx__Tensor empty = ONNX__TENSOR__INIT;
    EMIT(w, "Relu", row());
    ASSERT_OK(VECTOR_RESERVE(w->initialisers, MAX_INITIALISERS));
    for (int i = 0; i < MAX_INITIALISERS; i++) VECTOR_PUSH(w->initialisers, &empty);
    save_last();
}

static void too_many_outputs(void) {
    EMIT(w, "Split", row());
    last_node()->outputs = repeated(none, last_node()->n_outputs = MAX_PORTS);
    save_last();
}

static void too_long_a_name(void) {
    char *name = memset(writer_allocate(w, MAX_NAME_BYTES + 2, 1), 'n', MAX_NAME_BYTES + 1);
    EMIT(w, "Relu", weight(name, REEL_SHAPE(1)));
    save_last();
}

static void too_many_holders(void) {
    enum { DOTS = 64, COUNT = MAX_HOLDERS / DOTS + 1 };
    Name *names = repeated(NULL, COUNT);
    for (int i = 0; i < COUNT; i++) {
        char name[2 * DOTS + 16], *end = name + sprintf(name, "%d", i);
        for (int dot = 0; dot < DOTS; dot++) end = stpcpy(end, ".a");
        names[i] = weight(name, REEL_SHAPE(1));
    }
    save(names, COUNT);
}

// Each of these makes 16 GiB from a file of about 1 MiB.
enum { COPIES = 1 << 14, COPIED = 1 << 18 };

static void copies_by_identity(void) {
    Name *copies = repeated(weight("w", REEL_SHAPE(COPIED)), COPIES);
    for (int i = 0; i < COPIES; i++) copies[i] = EMIT(w, "Identity", copies[i]);
    save(copies, COPIES);
}

static void copies_of_statistics(void) {
    Name shared = weight("w", REEL_SHAPE(COPIED)), x = row();
    for (int i = 0; i < COPIES / 2; i++)
        x = EMIT(w, "BatchNormalization", x, shared, shared, shared, shared);
    save_last();
}

static Name external_weight(const char *name, size_t entries) {
    Onnx__Entry *entry = writer_allocate(w, 1, sizeof *entry);
    onnx__entry__init(entry);
    entry->key = writer_copy(w, "location");
    entry->value = writer_copy(w, "w.bin");
    Name made = emit_tensor(w, name, REEL_FLOAT32, &REEL_SHAPE(COPIED), NULL);
    Onnx__Tensor *tensor = w->initialisers.items[w->initialisers.count - 1];
    tensor->has_raw_data = false;
    tensor->has_data_location = tensor->data_location = ONNX_EXTERNAL;
    tensor->external_data = repeated(entry, tensor->n_external_data = entries);
    return made;
}

static void copies_of_a_file(void) {
    Name *copies = repeated(NULL, COPIES);
    for (int i = 0; i < COPIES; i++) copies[i] = external_weight("w", 1);
    write_bytes("w.bin", writer_allocate(w, COPIED, sizeof(float)), COPIED * sizeof(float));
    save(copies, COPIES);
}

static void too_many_entries(void) {
    EMIT(w, "Relu", external_weight("w", MAX_ENTRIES + 1));
    save_last();
}

static void too_large_a_file(void) {
    write_bytes("m.onnx", "", 0);
    ck_assert_int_eq(truncate("m.onnx", (off_t)ONNX_MAX_BYTES + 1), 0);
}

// A graph with one empty node, over and over. Each is merged with a copy of all those before it.
static void graph_in_pieces(void) {
    enum { PIECES = 1 << 18 };
    uint8_t(*pieces)[4] = writer_allocate(w, PIECES, sizeof *pieces);
    for (int i = 0; i < PIECES; i++) memcpy(pieces[i], "\x3a\x02\x0a\x00", sizeof *pieces);
    write_bytes("m.onnx", pieces, PIECES * sizeof *pieces);
}

// A model's graph, its node, that one's attribute, its graph, and so on. Lengths take four bytes.
static void endless_nesting(void) {
    enum { DEPTH = 300000, STEP = 5 };
    uint8_t(*levels)[STEP] = writer_allocate(w, DEPTH, STEP);
    for (int i = 0; i < DEPTH; i++) {
        const int field = i ? (int[]){6, 1, 5}[i % 3] : 7, rest = (DEPTH - 1 - i) * STEP;
        levels[i][0] = (uint8_t)(field << 3 | 2);
        for (int k = 0; k < 4; k++)
            levels[i][1 + k] = (uint8_t)((rest >> 7 * k & 0x7f) | (k < 3 ? 0x80 : 0));
    }
    write_bytes("m.onnx", levels, (size_t)DEPTH * STEP);
}

static void pad_by(const char *mode, int64_t amount) {
    Name x = row();
    EMIT(w, "Pad", x, LIST(0, 0, 0, 0, 0, amount));
    with_text(w, "mode", mode);
    save_last();
}

static void long_reflection(void) {
    pad_by("reflect", INT32_MAX);
}

static void long_wrap(void) {
    pad_by("wrap", INT64_C(1) << 31);
}

static void range_to(double limit) {
    Name start = emit_number(w, REEL_INT64, 1), end = emit_number(w, REEL_INT64, limit);
    EMIT(w, "Range", start, end, start);
    save_last();
}

static void long_range(void) {
    range_to(INT32_MAX);
}

static void resize_to(Name x, const char *mode, int64_t size) {
    EMIT(w, "Resize", x, none, none, LIST(1, 1, size));
    with_text(w, "mode", mode);
    with_integer(w, "antialias", 1);
    save_last();
}

static void long_nearest(void) {
    resize_to(row(), "nearest", INT32_MAX - 3);
}

static void long_cubic(void) {
    resize_to(row(), "cubic", INT32_MAX);
}

static Name expanded(int64_t size) {
    Name one = weight("one", REEL_SHAPE(1));
    return EMIT(w, "Expand", one, LIST(1, 1, size));
}

static void many_taps(void) {
    resize_to(expanded(1 << 20), "linear", 1);
}

static void many_wide_norms(void) {
    Name x = row();
    for (int i = 0; i < 1000; i++) {
        x = EMIT(w, "LRN", x);
        with_integer(w, "size", HOST_LIMIT);
    }
    save_last();
}

static void sum_of_a_vast_view(void) {
    EMIT(w, "ReduceSum", expanded(INT64_C(1) << 50));
    save_last();
}

static void many_small_tables(void) {
    Name x = EMIT(w, "ConstantOfShape", LIST(HOST_LIMIT));
    emit_node(w, "Sum", repeated(x, 1 << 18), 1 << 18);
    save_last();
}

static void many_unknown_nodes(void) {
    Name x = row();
    for (int i = 0; i < MAX_LISTED + 7; i++) x = EMIT(w, "Det", x);
    save_last();
}

static void no_groups(void) {
    Name x = row();
    EMIT(w, "Conv", x, x);
    with_integer(w, "group", 0);
    save_last();
}

static void zeroth_norm(void) {
    EMIT(w, "GlobalLpPool", row());
    with_integer(w, "p", 0);
    save_last();
}

static void attribute_twice(void) {
    EMIT(w, "Softmax", row());
    with_integer(w, "axis", 1);
    with_integer(w, "axis", 2);
    save_last();
}

static void transpose_to_same(int64_t stride) {
    Name x = row();
    EMIT(w, "ConvTranspose", x, x);
    with_text(w, "auto_pad", "SAME_UPPER");
    with_integers(w, "strides", INTEGER_LIST(stride));
    save_last();
}

static void stride_beyond_kernel(void) {
    transpose_to_same(5);
}

static const struct {
    void (*write)(void);
    const char *words;
    int64_t mebibytes;  // that the refusal may take; default 16
    reel_status status; // default REEL_ERROR_UNSUPPORTED
} refusals[] = {
    {too_many_nodes, "262145 nodes are more than the limit of 262144", 64},
    {too_many_initialisers, "262145 initialisers are more than the limit of 262144", 128},
    {too_many_outputs, "1048577 inputs and outputs are more than the limit of 1048576", 192},
    {too_long_a_name, "65537 bytes in a name are more than the limit of 65536"},
    {too_many_holders, "dotted names are more than the limit of 262144", 256},
    {copies_by_identity, "more than the limit of 32 times its files'", 64},
    {copies_of_statistics, "more than the limit of 32 times its files'", 64},
    {copies_of_a_file, "more than the limit of 32 times its files'", 64},
    {too_many_entries, "17 entries of external data are more than the limit of 16"},
    {too_large_a_file, "none is larger than 2 GiB", .status = REEL_ERROR_FORMAT},
    {graph_in_pieces, "twice its size and 256 MiB more", 128},
    {endless_nesting, "the graph has no outputs", .status = REEL_ERROR_FORMAT},
    {long_reflection, "would pass the limit of 256 MiB"},
    {long_wrap, "would pass the limit of 256 MiB"},
    {long_range, "longer than the limit of 33554432"},
    {long_nearest, "would pass the limit of 256 MiB"},
    {long_cubic, "would pass the limit of 256 MiB"},
    {many_taps, "taps of LRN and Resize are more than the limit of 65536"},
    {many_wide_norms, "66560 taps of LRN and Resize are more than the limit of 65536", 64},
    {sum_of_a_vast_view, "[1, 1, 1125899906842624] would not fit", .status = REEL_ERROR_MEMORY},
    {many_small_tables, "would pass the limit of 256 MiB", 320},
    {many_unknown_nodes, "\"Det_999\": no such operator in Reel; and 7 more"},
    {no_groups, "0 as its group"},
    {zeroth_norm, "0 as its p"},
    {attribute_twice, "the attribute axis twice"},
    {stride_beyond_kernel, "SAME is not supported for a kernel shorter than its stride"},
};

START_TEST(a_refusal_is_cheap_and_says_why) {
    refusals[_i].write();
    caps_impose((refusals[_i].mebibytes ? refusals[_i].mebibytes : 16) * MIB);
    ASSERT_REFUSED(import_and_run(),
                   refusals[_i].status ? refusals[_i].status : REEL_ERROR_UNSUPPORTED,
                   refusals[_i].words);
    reel_tape_reset(tape);
    caps_lift();
}
END_TEST

// ---- Within them

// A chain that adds up weights, with every link an output. The weights are by turns in a module of
// their own, and in the root.
START_TEST(cost_is_linear) {
    enum { COUNT = 60000 };
    Name *links = repeated(NULL, COUNT), sum = weight("a", REEL_SHAPE(1));
    for (int i = 0; i < COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, i % 2 ? "w%d" : "%d.w", i);
        sum = links[i] = EMIT(w, "Add", sum, weight(name, REEL_SHAPE(1)));
    }
    save(links, COUNT);
    reel_tensor *outputs = writer_allocate(w, COUNT, sizeof *outputs);
    caps_impose(1536 * MIB); // with room for a segment of the allocator
    const reel_module model = reel_onnx_import("m.onnx", NULL), clone = reel_module_clone(model);
    ASSERT_OK(reel_module_call(tape, clone, NULL, 0, outputs, COUNT));
    ASSERT_VALUES(outputs[COUNT - 1], REEL_SHAPE(1), COUNT + 1);
    reel_module_free(clone);
    reel_module_free(model);
    reel_tape_reset(tape);
    caps_lift();
}
END_TEST

// Each copy of the statistics needs a name, and the file has taken those that come first to mind.
START_TEST(clashing_names_are_settled_in_linear_time) {
    enum { NODES = 4000, TAKEN = 12 * NODES };
    Name *outputs = repeated(NULL, TAKEN + 1), shared = weight("w", REEL_SHAPE(1)), x = row();
    for (int i = 0; i < TAKEN; i++) {
        char name[32];
        snprintf(name, sizeof name, "w_%d", TAKEN + i);
        outputs[i] = weight(name, REEL_SHAPE(1));
    }
    for (int i = 0; i < NODES; i++)
        x = outputs[TAKEN] = EMIT(w, "BatchNormalization", x, shared, shared, shared, shared);
    save(outputs, TAKEN + 1);
    caps_impose(1536 * MIB);
    const reel_module model = reel_onnx_import("m.onnx", NULL);
    ASSERT_OK(reel_check(model));
    reel_module_free(model);
    caps_lift();
}
END_TEST

START_TEST(an_empty_list_of_axes_squeezes_them_all) {
    Name x = row();
    EMIT(w, "Squeeze", x, emit_integers(w, (int64_t[1]){0}, 0));
    save_last();
    ASSERT_SHAPE(import_and_run(), REEL_SHAPE(4));
}
END_TEST

START_TEST(a_kernel_may_be_as_short_as_its_stride) {
    transpose_to_same(4);
    ASSERT_SHAPE(import_and_run(), REEL_SHAPE(1, 1, 16));
}
END_TEST

START_TEST(a_range_too_long_for_the_host_is_a_tensor) {
    range_to(2001);
    ASSERT_VALUES(total(reel_cast(tape, import_and_run(), REEL_FLOAT32)), REEL_SCALAR, 2001000);
}
END_TEST

START_TEST(an_empty_triangle_takes_no_memory) {
    EMIT(w, "Trilu", weight("x", REEL_SHAPE(0, INT32_MAX)));
    save_last();
    caps_impose(16 * MIB);
    ASSERT_SHAPE(import_and_run(), REEL_SHAPE(0, INT32_MAX));
    reel_tape_reset(tape);
    caps_lift();
}
END_TEST

// The end may be a true position, or stand for the end of any batch.
START_TEST(an_imported_slice_keeps_its_end_when_exported) {
    Name start = LIST(0), end = LIST(_i ? INT64_MAX : 4);
    EMIT(w, "Slice", given = writer_copy(w, "x"), start, end);
    save_last();
    const reel_module model = reel_onnx_import("m.onnx", NULL);
    const reel_tensor x = reel_full(tape, REEL_SHAPE(1), 1, REEL_FLOAT32, REEL_CPU);
    ASSERT_FAILS(reel_onnx_export("again.onnx", model, &x, 1,
                                  &(reel_onnx_export_config){.batch = REEL_BATCH_SYMBOLIC}),
                 _i ? REEL_OK : REEL_ERROR_UNSUPPORTED,
                 _i ? "" : "where a slice ends depends on it");
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, a_refusal_is_cheap_and_says_why, 0, REEL_COUNT(refusals));
    tcase_add_test(tests, cost_is_linear);
    tcase_add_test(tests, clashing_names_are_settled_in_linear_time);
    tcase_add_test(tests, an_empty_list_of_axes_squeezes_them_all);
    tcase_add_test(tests, a_kernel_may_be_as_short_as_its_stride);
    tcase_add_test(tests, a_range_too_long_for_the_host_is_a_tensor);
    tcase_add_test(tests, an_empty_triangle_takes_no_memory);
    tcase_add_loop_test(tests, an_imported_slice_keeps_its_end_when_exported, 0, 2);
}
