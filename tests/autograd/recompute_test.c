#include "support/modules.h"
#include "support/shared_tape.h"

static reel_module block(void) {
    const reel_conv_config conv = {.kernel = {3, 3}, .same = true, .activation = {REEL_GELU}};
    return reel_skip_new(reel_chain(reel_conv_new(4, 4, &conv), reel_batch_norm_new(4, NULL),
                                    reel_dropout_new(0.25), reel_conv_new(4, 4, &conv)),
                         NULL);
}

static reel_module network(bool recompute) {
    const reel_conv_config relu = {.kernel = {1, 1}, .activation = {REEL_RELU}};
    const reel_module shared = block();
    const reel_module model =
        prepared(reel_chain(block(), reel_module_share(shared), shared, reel_conv_new(4, 4, &relu),
                            reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}})),
                 1);
    static const char *const paths[] = {"0", "0.body.0", "1", "3"};
    for (size_t i = 0; i < REEL_COUNT(paths); i++)
        ASSERT_OK(reel_module_recompute(model, paths[i], recompute));
    return model;
}

typedef struct {
    reel_module model;
    reel_optimizer optimizer;
    bool penalty;
} Training;

static reel_status train(reel_tape on, const reel_tensor *in, reel_tensor *loss, void *user) {
    const Training *training = user;
    if (reel_watch(on, in[0])) return reel_last_status();
    *loss = reel_mean(on, reel_forward(on, training->model, in[0]), REEL_ALL_AXES, false);
    if (training->penalty) {
        const reel_tensor slope = reel_grad(on, *loss, in[0], &(reel_grad_config){.record = true});
        *loss = reel_sum(on, reel_square(on, slope), REEL_ALL_AXES, false);
    }
    const reel_status status = reel_backward(on, *loss);
    return status ? status : reel_optimizer_step(training->optimizer, on);
}

static uint64_t hash_after_training(bool recompute, bool penalty, reel_precision precision) {
    Training training = {network(recompute), .penalty = penalty};
    training.optimizer = reel_sgd_new(training.model, 0.5, NULL);
    const reel_tape own = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = precision});
    const reel_step step = reel_step_new(train, &training, 1, 1, NULL);
    const uint64_t before = tensor_hash(reel_module_tensor(training.model, "0.body.0.weight"));
    for (uint64_t i = 0; i < 4; i++) {
        reel_tensor x = noise(own, REEL_SHAPE(2, 4, 4, 4), i), loss;
        ASSERT_OK(reel_step_run(step, own, &x, 1, &loss, 1));
        ASSERT_OK(reel_tape_reset(own));
    }
    ck_assert_uint_ne(tensor_hash(reel_module_tensor(training.model, "0.body.0.weight")), before);
    const uint64_t hash = module_hash(training.model);
    reel_step_free(step);
    reel_tape_free(own);
    reel_optimizer_free(training.optimizer);
    reel_module_free(training.model);
    return hash;
}

START_TEST(training_is_the_same_bit_for_bit) {
    const reel_precision precision = _i == 2 ? REEL_MIXED_BFLOAT16 : REEL_FULL_PRECISION;
    ck_assert_uint_eq(hash_after_training(true, _i == 1, precision),
                      hash_after_training(false, _i == 1, precision));
}
END_TEST

START_TEST(only_the_input_is_kept) {
    const reel_module model = prepared(block(), 1);
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 4, 8, 8), 1);
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    const reel_module clone = reel_module_clone(model);
    const int64_t before = reel_memory_in_use(test_device());
    const reel_tensor y = reel_forward(tape, clone, x);
    ck_assert_int_le(reel_memory_in_use(test_device()) - before, 2 * 4 * 8 * 8 * 4 + 512);
    reel_module_free(model);
    reel_module_free(clone);
    ASSERT_OK(reel_backward(tape, total(y)));
}
END_TEST

START_TEST(a_change_before_the_backward_pass_is_an_error) {
    const reel_module model = prepared(block(), 1);
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 4, 3, 3), 1);
    const reel_tensor loss = total(reel_forward(tape, model, x));
    if (_i == 0) ASSERT_OK(reel_assign(x, reel_neg(tape, x)));
    if (_i == 1)
        ASSERT_OK(reel_assign(reel_module_tensor(model, "body.0.bias"), ones(REEL_SHAPE(4))));
    if (_i == 2) ASSERT_OK(reel_module_freeze(model, "body.0"));
    if (_i == 3) ASSERT_OK(reel_module_replace(model, "body.2", reel_softmax_new(1)));
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_STATE,
                 _i < 2 ? "changed since" : "other work");
    ASSERT_FAILS(reel_module_recompute(model, "head", true), REEL_ERROR_NOT_FOUND, "head");
    reel_module_free(model);
}
END_TEST

START_TEST(so_is_a_layer_that_differs_only_in_its_settings) {
    const reel_module model = reel_chain(reel_activation_new((reel_activation){REEL_TANH}));
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    const reel_tensor x = ones(REEL_SHAPE(3));
    ASSERT_OK(reel_watch(tape, x));
    const reel_tensor loss = total(reel_forward(tape, model, x));
    ASSERT_OK(
        reel_module_replace(model, "0", reel_activation_new((reel_activation){REEL_SIGMOID})));
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_STATE, "rearranged");
    reel_module_free(model);
}
END_TEST

// Unfreezing, and changing statistics that were read, each change the output of the second run.
START_TEST(a_change_of_statistics_is_an_error) {
    const reel_module model = prepared(block(), 1);
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    if (_i) ASSERT_OK(reel_module_freeze_statistics(model, NULL));
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 4, 3, 3), 1);
    const reel_tensor loss = total(reel_forward(tape, model, x));
    ASSERT_OK((_i ? reel_module_unfreeze_statistics : reel_module_freeze_statistics)(model, NULL));
    if (_i == 2) {
        ASSERT_OK(reel_check(reel_forward(tape, model, x)));
        ASSERT_OK(reel_module_freeze_statistics(model, NULL));
    }
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_STATE, "frozen or unfrozen");
    reel_module_free(model);
}
END_TEST

static reel_status apply_mask(const reel_call *call) {
    const reel_tensor x = call->inputs[0], mask = reel_module_tensor(call->self, "mask");
    call->outputs[0] = reel_tensor_dtype(mask) == REEL_INT64
                           ? reel_index_select(call->tape, x, 0, mask)
                           : reel_mul(call->tape, x, mask);
    return REEL_OK;
}

START_TEST(a_change_of_a_buffer_is_an_error) {
    const reel_module model = reel_module_new("Masked", &(reel_module_config){apply_mask});
    const reel_tensor x = ones(REEL_SHAPE(3));
    const reel_tensor mask = reel_cast(tape, x, _i ? REEL_INT64 : REEL_FLOAT32);
    ASSERT_OK(reel_module_add_value(model, "mask", REEL_BUFFER, mask));
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    ASSERT_OK(reel_watch(tape, x));
    const reel_tensor loss = total(reel_forward(tape, model, x));
    ASSERT_OK(reel_assign(reel_module_tensor(model, "mask"), reel_full_like(tape, mask, 0)));
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_STATE, "changed since");
    reel_module_free(model);
}
END_TEST

// The input is itself a parameter, as learnt queries or a learnt initial state are.
static uint64_t input_gradient_hash(reel_module layer, bool recompute) {
    const reel_module holder = prepared(reel_scale_new(REEL_SHAPE(2, 5, 4), NULL), 1);
    const reel_tensor x = reel_module_tensor(holder, "weight");
    const reel_tape own = reel_tape_new(REEL_TRAIN, NULL);
    ASSERT_OK(reel_assign(x, noise(own, REEL_SHAPE(2, 5, 4), 1)));
    ASSERT_OK(reel_module_recompute(layer, NULL, recompute));
    const reel_tensor y = reel_forward(own, layer, x);
    ASSERT_OK(reel_backward(own, reel_sum(own, y, REEL_ALL_AXES, false)));
    const uint64_t hash = tensor_hash(reel_gradient(own, x));
    reel_tape_free(own);
    reel_module_free(holder);
    return hash;
}

START_TEST(sequence_layers_take_a_parameter_and_drop_out_alike) {
    const reel_multihead_attention_config attention = {.dropout = 0.5, .causal = true};
    const reel_recurrent_config stack = {.dropout = 0.5, .layers = 2, .bidirectional = true};
    const reel_module layer = prepared(
        _i ? reel_lstm_new(4, 3, &stack) : reel_multihead_attention_new(4, 2, &attention), 1);
    ck_assert_uint_eq(input_gradient_hash(layer, true), input_gradient_hash(layer, false));
    reel_module_free(layer);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, training_is_the_same_bit_for_bit, 0, 3);
    tcase_add_test(tests, only_the_input_is_kept);
    tcase_add_loop_test(tests, a_change_before_the_backward_pass_is_an_error, 0, 4);
    tcase_add_test(tests, so_is_a_layer_that_differs_only_in_its_settings);
    tcase_add_loop_test(tests, a_change_of_statistics_is_an_error, 0, 3);
    tcase_add_loop_test(tests, a_change_of_a_buffer_is_an_error, 0, 2);
    tcase_add_loop_test(tests, sequence_layers_take_a_parameter_and_drop_out_alike, 0, 2);
}
