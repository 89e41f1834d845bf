#include "deploy/trace.h"
#include "support/modules.h"
#include "support/shared_tape.h"

static Graph graph;

static void teardown(void) {
    graph_free(&graph);
    close_tape();
}

// Frees the module.
static reel_status trace(reel_module module, reel_shape shape) {
    const reel_tensor x = noise(tape, shape, 1);
    const reel_status status = graph_trace("tracing", prepared(module, 1), &x, 1, 0, &graph);
    reel_module_free(module);
    return status;
}

static reel_module user_module(reel_forward_fn forward) {
    const reel_module module = reel_module_new("Mine", &(reel_module_config){forward});
    reel_module_add_parameter(module, "w", REEL_SHAPE(3), &(reel_tensor_config){.value = 2});
    return module;
}

#define ASSERT_OPS(...) assert_ops((const GraphOp[]){__VA_ARGS__}, REEL_ARGUMENT_COUNT(__VA_ARGS__))

static void assert_ops(const GraphOp *ops, size_t count) {
    ck_assert_uint_eq(graph.nodes.count, count);
    for (size_t i = 0; i < count; i++) ck_assert_int_eq(graph.nodes.items[i].op, ops[i]);
}

static const GraphValue *operand(size_t node, size_t index) {
    return &graph.values.items[graph.nodes.items[node].inputs[index]];
}

START_TEST(fused_layers_come_apart_and_keep_their_names) {
    ASSERT_OK(trace(
        reel_chain(
            reel_conv_new(2, 3, &(reel_conv_config){.kernel = {3}, .stride = {2}, .pad = {1}}),
            reel_batch_norm_new(3, &(reel_batch_norm_config){.activation = {REEL_LEAKY_RELU}}),
            reel_dropout_new(0.5), reel_flatten_new(),
            reel_named("head", reel_dense_new(12, 2, &(reel_dense_config){{REEL_TANH}}))),
        REEL_SHAPE(5, 2, 8)));
    ASSERT_OPS(GRAPH_CONV, GRAPH_BATCH_NORM, GRAPH_FUNCTION, GRAPH_RESHAPE, GRAPH_GEMM,
               GRAPH_FUNCTION);
    ck_assert_str_eq(operand(0, 1)->name, "0.weight");
    ck_assert_str_eq(operand(1, 4)->name, "1.running_var");
    ck_assert_str_eq(operand(4, 2)->name, "head.bias");
    ck_assert(array_is_dense(&operand(0, 1)->constant, layout_row_major()));
    ck_assert_int_eq(graph.nodes.items[0].attributes.window.pad_hi[0], 1);
    ck_assert_double_eq(graph.nodes.items[2].attributes.parameter, 0.01);
    ck_assert_int_eq(graph.outputs.items[0], graph.nodes.items[5].output);
}
END_TEST

static reel_status scale_by_square(const reel_call *call) {
    const reel_tensor x = call->inputs[0],
                      square = reel_square(call->tape, reel_module_tensor(call->self, "w"));
    double first;
    TRY(reel_item(reel_select(call->tape, square, 0, 0), &first));
    reel_exp(call->tape, x);
    const reel_tensor kept =
        reel_keep(reel_add(call->tape, x, reel_full_like(call->tape, x, first)));
    call->outputs[0] = reel_mul(call->tape, kept, square);
    return reel_tensor_free(kept);
}

START_TEST(constant_work_is_folded_and_unused_work_is_dropped) {
    ASSERT_OK(trace(user_module(scale_by_square), REEL_SHAPE(2, 3)));
    ASSERT_OPS(GRAPH_ADD, GRAPH_MUL);
    ck_assert_uint_eq(graph.values.count, 5);
    ck_assert_float_eq(((const float *)array_host_data(&operand(0, 1)->constant))[5], 4);
    ck_assert_float_eq(((const float *)array_host_data(&operand(1, 1)->constant))[2], 4);
    ck_assert_ptr_null(operand(1, 1)->name);
}
END_TEST

static reel_status subtract(const reel_call *call) {
    call->outputs[0] = reel_sub(call->tape, call->inputs[0], call->inputs[1]);
    return REEL_OK;
}

START_TEST(one_tensor_given_twice_is_two_inputs) {
    const reel_module module = reel_module_new("Sub", &(reel_module_config){subtract, .inputs = 2});
    const reel_tensor x = ones(REEL_SHAPE(2));
    ASSERT_OK(graph_trace("tracing", module, (const reel_tensor[]){x, x}, 2, 0, &graph));
    ck_assert_int_eq(graph.nodes.items[0].inputs[0], 0);
    ck_assert_int_eq(graph.nodes.items[0].inputs[1], 1);
    reel_module_free(module);
}
END_TEST

// It takes a failed read for a no.
static reel_status branch(const reel_call *call) {
    double sum = 0;
    const bool positive =
        !reel_item(reel_sum(call->tape, call->inputs[0], REEL_ALL_AXES, false), &sum) && sum > 0;
    call->outputs[0] = positive ? call->inputs[0] : reel_neg(call->tape, call->inputs[0]);
    return REEL_OK;
}

static reel_status store(const reel_call *call) {
    call->outputs[0] = reel_module_tensor(call->self, "w");
    return reel_assign(call->outputs[0], call->inputs[0]);
}

static reel_status sample(const reel_call *call) {
    call->outputs[0] =
        reel_random_normal(call->tape, NULL, REEL_SHAPE(3), REEL_FLOAT32, test_device());
    return REEL_OK;
}

static reel_status lose(const reel_call *call) {
    const reel_tensor label = reel_full(call->tape, REEL_SHAPE(1), 0, REEL_INT64, test_device());
    call->outputs[0] =
        reel_cross_entropy(call->tape, reel_unsqueeze(call->tape, call->inputs[0], 0), label, NULL);
    return REEL_OK;
}

static reel_status differentiate(const reel_call *call) {
    const reel_tape own = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor x = reel_keep(call->inputs[0]);
    reel_watch(own, x);
    const reel_status status =
        reel_backward(own, reel_sum(own, reel_tanh(own, x), REEL_ALL_AXES, false));
    const reel_tensor slope = status ? REEL_NONE : reel_keep(reel_gradient(own, x));
    if (!status) call->outputs[0] = reel_detach(call->tape, slope);
    reel_tensor_free(slope);
    reel_tensor_free(x);
    reel_tape_free(own);
    return status;
}

static const struct {
    reel_forward_fn forward;
    const char *words;
} refusals[] = {{branch, "reading a tensor [] that depends on the module's input"},
                {store, "reading a tensor [3] that depends"},
                {differentiate, "recording for gradients"},
                {sample, "drawing random numbers"},
                {lose, "the operation \"cross_entropy\" cannot be exported"}};

START_TEST(what_no_graph_can_hold_is_refused_by_name) {
    ASSERT_FAILS(trace(reel_chain(user_module(refusals[_i].forward)), REEL_SHAPE(3)),
                 REEL_ERROR_UNSUPPORTED, refusals[_i].words);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_UNSUPPORTED, "model.0 (Mine)");
    ck_assert_uint_eq(graph.values.count, 0);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, teardown);
    tcase_add_test(tests, fused_layers_come_apart_and_keep_their_names);
    tcase_add_test(tests, constant_work_is_folded_and_unused_work_is_dropped);
    tcase_add_test(tests, one_tensor_given_twice_is_two_inputs);
    tcase_add_loop_test(tests, what_no_graph_can_hold_is_refused_by_name, 0, REEL_COUNT(refusals));
}
