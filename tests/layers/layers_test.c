// The ready layers and containers, against the operations that they stand for.
#include "support/modules.h"

#include <math.h>
#include <stdlib.h>

// Frees the layer.
static void assert_gives(reel_tape tape, reel_module layer, reel_tensor x, reel_tensor expected) {
    ck_assert_double_eq(largest_difference(reel_forward(tape, layer, x), expected), 0);
    ASSERT_OK(reel_module_free(layer));
}

START_TEST(plain_layers_apply_their_operation) {
    const reel_tape t = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = noise(t, REEL_SHAPE(2, 3, 6, 5), 0);
    const reel_pool_config pool = {.kernel = {3, 2}, .pad = {1, 0}};
    const reel_shape size = REEL_SHAPE(4, 2);
    assert_gives(t, reel_activation_new((reel_activation){REEL_ELU, 2}), x, reel_elu(t, x, 2));
    assert_gives(t, reel_softmax_new(1), x, reel_softmax(t, x, 1));
    assert_gives(t, reel_log_softmax_new(-1), x, reel_log_softmax(t, x, -1));
    assert_gives(t, reel_dropout_new(0.5), x, x);
    assert_gives(t, reel_max_pool_new(&pool), x, reel_max_pool(t, x, &pool));
    assert_gives(t, reel_mean_pool_new(&pool), x, reel_mean_pool(t, x, &pool));
    assert_gives(t, reel_adaptive_mean_pool_new(size), x, reel_adaptive_mean_pool(t, x, size));
    assert_gives(t, reel_adaptive_max_pool_new(size), x, reel_adaptive_max_pool(t, x, size));
    assert_gives(t, reel_global_mean_pool_new(), x, reel_global_mean_pool(t, x));
    assert_gives(t, reel_global_max_pool_new(), x, reel_global_max_pool(t, x));
    assert_gives(t, reel_flatten_new(), x, reel_reshape(t, x, REEL_SHAPE(2, 90)));
    assert_gives(t, reel_reshape_new(REEL_SHAPE(-1, 9)), x,
                 reel_reshape(t, x, REEL_SHAPE(2, 10, 9)));
    assert_gives(t, reel_reshape_new(REEL_SHAPE(-1, 9)), reel_slice(t, x, 0, 0, 0, 1),
                 noise(t, REEL_SHAPE(0, 10, 9), 0));
    assert_gives(t, reel_chain_new(NULL, 0), x, x);
    reel_tape_free(t);
}
END_TEST

START_TEST(a_skip_merges_body_and_shortcut) {
    const reel_tape t = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor x = noise(t, REEL_SHAPE(2, 3), 0);
    const reel_activation square = {REEL_SQUARE};
    assert_gives(t, reel_skip_new(reel_activation_new(square), NULL), x,
                 reel_add(t, reel_square(t, x), x));
    const reel_skip_config config = {reel_softmax_new(1), {REEL_TANH}, REEL_MERGE_CONCAT};
    const reel_tensor parts[] = {reel_square(t, x), reel_softmax(t, x, 1)};
    assert_gives(t, reel_skip_new(reel_activation_new(square), &config), x,
                 reel_tanh(t, reel_concat(t, parts, 2, 1)));
    const reel_module narrow = prepared(reel_skip_new(reel_dense_new(3, 1, NULL), NULL), 0);
    ASSERT_FAILS(reel_check(reel_forward(t, narrow, x)), REEL_ERROR_SHAPE,
                 "model (Skip): the body gives [2, 1], but the shortcut gives [2, 3]");
    reel_module_free(narrow);
    reel_tape_free(t);
}
END_TEST

START_TEST(constructors_check_at_once) {
    const reel_activation unknown = {(reel_activation_kind)999};
    ASSERT_BAD_ARGUMENT(reel_dense_new(3, -1, NULL), "reel_dense_new: the number of outputs");
    ASSERT_BAD_ARGUMENT(reel_dense_new(3, 3, &(reel_dense_config){unknown}), "999");
    ASSERT_BAD_ARGUMENT(reel_dense_new(3, 3, &(reel_dense_config){.reserved = {1}}), "reserved");
    ASSERT_FAILS(reel_check(reel_dense_new(INT64_MAX, 3, NULL)), REEL_ERROR_SHAPE,
                 "reel_dense_new");
    ASSERT_BAD_ARGUMENT(reel_conv_new(3, 3, NULL), "needs a kernel");
    ASSERT_BAD_ARGUMENT(reel_conv_new(3, 4, &(reel_conv_config){{3, 3}, .groups = 2}), "2 groups");
    ASSERT_BAD_ARGUMENT(reel_conv_new(3, 4, &(reel_conv_config){{3, 3}, .stride = {2}}), "stride");
    ASSERT_BAD_ARGUMENT(reel_conv_new(3, 4, &(reel_conv_config){{3, 0, 3}}), "kernel");
    ASSERT_BAD_ARGUMENT(reel_conv_new(3, 4, &(reel_conv_config){{3, -3}}), "kernel");
    ASSERT_BAD_ARGUMENT(reel_conv_transpose_new(0, 4, &(reel_conv_config){{3}}), "input channels");
    ASSERT_BAD_ARGUMENT(reel_batch_norm_new(0, NULL), "channels");
    ASSERT_BAD_ARGUMENT(reel_batch_norm_new(3, &(reel_batch_norm_config){.momentum = 2}),
                        "momentum");
    ASSERT_BAD_ARGUMENT(reel_batch_norm_new(3, &(reel_batch_norm_config){.eps = NAN}), "eps");
    ASSERT_BAD_ARGUMENT(reel_activation_new(unknown), "999");
    ASSERT_BAD_ARGUMENT(reel_softmax_new(8), "axis 8");
    ASSERT_BAD_ARGUMENT(reel_dropout_new(NAN), "rate");
    ASSERT_BAD_ARGUMENT(reel_max_pool_new(NULL), "needs a kernel");
    ASSERT_BAD_ARGUMENT(reel_mean_pool_new(&(reel_pool_config){{2}, .dilation = {2}}), "dilation");
    ASSERT_BAD_ARGUMENT(reel_adaptive_max_pool_new(REEL_SHAPE(2, 0)), "positive");
    ASSERT_FAILS(reel_check(reel_reshape_new(REEL_SHAPE(-1, -1))), REEL_ERROR_SHAPE, "negative");
    ASSERT_BAD_ARGUMENT(reel_resnet_new(19, 10, NULL), "no ResNet-19");
    ASSERT_BAD_ARGUMENT(reel_resnet_new(18, 0, NULL), "classes");
}
END_TEST

// The output, and the gradients of the input, the weight and the bias.
static void run_transposed(reel_tape tape, reel_module model, reel_tensor results[4]) {
    const float bias[] = {3, 4}; // keeps the argument of log and sqrt positive
    ASSERT_OK(reel_write(reel_module_tensor(prepared(model, 0), "0.bias"), bias, sizeof bias));
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 3, 4, 5), 1);
    ASSERT_OK(reel_watch(tape, x));
    results[0] = reel_forward(tape, model, x);
    const reel_backward_config config = {.gradient = noise(tape, REEL_SHAPE(2, 2, 8, 10), 2)};
    ASSERT_OK(reel_backward_with(tape, results[0], &config));
    results[1] = reel_gradient(tape, x);
    results[2] = reel_gradient(tape, reel_module_tensor(model, "0.weight"));
    results[3] = reel_gradient(tape, reel_module_tensor(model, "0.bias"));
    reel_module_free(model);
}

START_TEST(conv_transpose_with_bias_takes_every_activation) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    for (reel_activation_kind kind = 0; reel_activation_name(kind); kind++) {
        reel_conv_config config = {.kernel = {3, 3}, .stride = {2, 2}, .same = true};
        reel_tensor apart[4], fused[4];
        run_transposed(tape,
                       reel_chain(reel_conv_transpose_new(3, 2, &config),
                                  reel_activation_new((reel_activation){kind})),
                       apart);
        config.activation.kind = kind;
        run_transposed(tape, reel_chain(reel_conv_transpose_new(3, 2, &config)), fused);
        for (int i = 0; i < 4; i++) {
            const double size =
                value_of(reel_max(tape, reel_abs(tape, apart[i]), REEL_ALL_AXES, false));
            ck_assert_msg(largest_difference(fused[i], apart[i]) <= 1e-5 * size, "%s, result %d",
                          reel_activation_name(kind), i);
        }
    }
    reel_tape_free(tape);
}
END_TEST

START_TEST(a_folded_norm_gives_the_same_and_names_the_right_layer) {
    const reel_module model = prepared(
        reel_chain(reel_conv_new(3, 4, &(reel_conv_config){.kernel = {3, 3}}),
                   reel_batch_norm_new(
                       4, &(reel_batch_norm_config){.momentum = 1, .activation = {REEL_TANH}})),
        0);
    const reel_tape train = reel_tape_new(REEL_TRAIN, NULL), tape = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_OK(reel_check(reel_forward(train, model, noise(train, REEL_SHAPE(2, 3, 5, 5), 0))));
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 3, 6, 5), 1);
    const reel_tensor apart = reel_forward(tape, reel_module_child(model, "1"),
                                           reel_forward(tape, reel_module_child(model, "0"), x));
    ck_assert_double_le(largest_difference(reel_forward(tape, model, x), apart), 1e-5);

    ASSERT_FAILS(reel_check(reel_forward(tape, model, noise(tape, REEL_SHAPE(2, 2, 5, 5), 0))),
                 REEL_ERROR_SHAPE, "model.0 (Conv): ");
    ASSERT_OK(reel_module_replace(model, "1", prepared(reel_batch_norm_new(5, NULL), 0)));
    ASSERT_FAILS(reel_check(reel_forward(tape, model, x)), REEL_ERROR_SHAPE, "model.1 (BatchNorm)");
    ASSERT_OK(reel_module_replace(model, "1", reel_batch_norm_new(4, NULL)));
    ASSERT_OK(reel_module_to(model, test_device()));
    ASSERT_FAILS(reel_check(reel_forward(tape, model, x)), REEL_ERROR_STATE, "model.1 (BatchNorm)");
    reel_tape_free(train);
    reel_tape_free(tape);
    reel_module_free(model);
}
END_TEST

START_TEST(a_summary_lists_shapes_and_counts) {
    const reel_module model = reel_chain(
        reel_conv_new(1, 4, &(reel_conv_config){.kernel = {3, 3}}), reel_batch_norm_new(4, NULL),
        reel_named("head", reel_chain(reel_flatten_new(), reel_dense_new(64, 10, NULL))));
    ASSERT_OK(reel_module_to(model, test_device()));
    ASSERT_OK(reel_module_freeze(model, "0"));
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    ASSERT_FAILS(reel_module_summary(model, REEL_SHAPE(2, 1, 7, 7), stream), REEL_ERROR_SHAPE,
                 "model.head.1 (Dense)");
    ASSERT_FAILS(reel_module_summary(model, REEL_SHAPE(2, 1, 6, 6), NULL), REEL_ERROR_ARGUMENT,
                 "NULL");
    ASSERT_OK(reel_module_summary(model, REEL_SHAPE(2, 1, 6, 6), stream));
    ck_assert_str_eq(text, "module  type       output        parameters\n"
                           "model   Chain      [2, 10]              698\n"
                           "0       Conv       [2, 4, 4, 4]          40\n"
                           "1       BatchNorm  [2, 4, 4, 4]           8\n"
                           "head    Chain      [2, 10]              650\n"
                           "head.0  Flatten    [2, 64]                0\n"
                           "head.1  Dense      [2, 10]              650\n"
                           "698 parameters (40 frozen), 9 buffer elements\n");
    fclose(stream);
    stream = fmemopen(text, length, "r");
    ASSERT_FAILS(reel_module_summary(model, REEL_SHAPE(2, 1, 6, 6), stream), REEL_ERROR_IO,
                 "could not be written");
    fclose(stream);
    free(text);
    reel_module_free(model);
}
END_TEST

START_TEST(a_summary_takes_several_inputs_from_any_tape) {
    const reel_module model = reel_named("pair", reel_chain_new(NULL, 0));
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor x = noise(tape, REEL_SHAPE(2), 0);
    ASSERT_OK(reel_watch(tape, x));
    const reel_tensor inputs[] = {reel_neg(tape, x), reel_argmax(tape, x, 0, false)};
    char text[256] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    ASSERT_OK(reel_module_summary_for(model, inputs, 2, 2, stream));
    fclose(stream);
    ck_assert_str_eq(text, "module  type   output   parameters\n"
                           "pair    Chain  [2], []           0\n"
                           "0 parameters (0 frozen), 0 buffer elements\n");
    reel_tape_free(tape);
    reel_module_free(model);
}
END_TEST

// A chain pools before the ReLU, unless a chain of one keeps the two layers apart.
START_TEST(pooling_before_a_relu_changes_only_the_memory_kept) {
    uint64_t hashes[2][2];
    int64_t kept[2];
    for (int apart = 0; apart < 2; apart++) {
        const reel_activation relu = {REEL_RELU};
        const reel_module pool =
            reel_max_pool_new(&(reel_pool_config){.kernel = {3}, .stride = {2}});
        const reel_module layer =
            _i ? reel_batch_norm_new(4, &(reel_batch_norm_config){.activation = relu})
               : reel_conv_new(4, 4, &(reel_conv_config){.kernel = {3}, .activation = relu});
        const reel_module model = prepared(reel_chain(layer, apart ? reel_chain(pool) : pool), 1);
        const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
        const reel_tensor x = noise(tape, REEL_SHAPE(3, 4, 200), 1);
        ASSERT_OK(reel_watch(tape, x));
        const reel_tensor y = reel_forward(tape, model, x);
        kept[apart] = reel_memory_in_use(test_device());
        ASSERT_OK(reel_backward(tape, reel_sum(tape, reel_exp(tape, y), REEL_ALL_AXES, false)));
        hashes[apart][0] = tensor_hash(y);
        hashes[apart][1] = tensor_hash(reel_gradient(tape, x));
        reel_tape_free(tape);
        reel_module_free(model);
    }
    ck_assert(hashes[0][0] == hashes[1][0] && hashes[0][1] == hashes[1][1]);
    ck_assert_int_lt(kept[0], kept[1]);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, pooling_before_a_relu_changes_only_the_memory_kept, 0, 2);
    tcase_add_test(tests, plain_layers_apply_their_operation);
    tcase_add_test(tests, a_skip_merges_body_and_shortcut);
    tcase_add_test(tests, constructors_check_at_once);
    tcase_add_test(tests, conv_transpose_with_bias_takes_every_activation);
    tcase_add_test(tests, a_folded_norm_gives_the_same_and_names_the_right_layer);
    tcase_add_test(tests, a_summary_lists_shapes_and_counts);
    tcase_add_test(tests, a_summary_takes_several_inputs_from_any_tape);
}
