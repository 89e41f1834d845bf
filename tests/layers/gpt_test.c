// The multi-head layer and the GPT. tests/cases/transformer.h5 compares their values with
// PyTorch's.
#include "support/modules.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <math.h>
#include <reel/attention.h>
#include <reel/gpt.h>

static const reel_gpt_config tiny = {.layers = 1, .width = 8, .heads = 2, .dropout = 0.1};

static reel_tensor tokens_on(reel_tape on) {
    return TYPED(on, REEL_INT64, REEL_SHAPE(1, 4), 0, 3, 1, 4);
}

static double deviation_of(reel_module module, const char *path) {
    const reel_tensor squares = reel_square(tape, reel_module_tensor(module, path));
    return sqrt(value_of(reel_mean(tape, squares, REEL_ALL_AXES, false)));
}

START_TEST(the_layer_starts_as_pytorchs) {
    const reel_module layer = prepared(reel_multihead_attention_new(32, 4, NULL), 0);
    ck_assert_double_eq_tol(deviation_of(layer, "in_proj_weight"), sqrt(2.0 / (32 + 96)), 0.005);
    ck_assert_double_eq_tol(deviation_of(layer, "out_proj.weight"), sqrt(1.0 / 3 / 32), 0.005);
    ck_assert_double_eq(deviation_of(layer, "in_proj_bias") + deviation_of(layer, "out_proj.bias"),
                        0);
    reel_module_free(layer);
}
END_TEST

START_TEST(the_layer_names_what_does_not_fit) {
    ASSERT_BAD_ARGUMENT(reel_multihead_attention_new(6, 4, NULL),
                        "6 features do not divide into 4");
    ASSERT_BAD_ARGUMENT(reel_multihead_attention_new(6, 0, NULL), "heads must be positive");
    const reel_module layer = prepared(reel_multihead_attention_new(6, 2, NULL), 0);
    ASSERT_REFUSED(reel_forward(tape, layer, ones(REEL_SHAPE(3, 6))), REEL_ERROR_SHAPE,
                   "the query must be [batch, length, 6], not [3, 6]");
    reel_tensor in[7] = {ones(REEL_SHAPE(2, 3, 6)), ones(REEL_SHAPE(1, 3, 6))}, y;
    ASSERT_FAILS(reel_module_call(tape, layer, in, 2, &y, 1), REEL_ERROR_SHAPE, "batch sizes");
    ASSERT_FAILS(reel_module_call(tape, layer, in, 7, &y, 1), REEL_ERROR_ARGUMENT, "has 7 inputs");
    reel_module_free(layer);
}
END_TEST

START_TEST(the_model_starts_as_gpt_2) {
    const reel_module model =
        prepared(reel_gpt_new(50, 40, &(reel_gpt_config){.layers = 2, .width = 32}), 0);
    ck_assert_int_eq(reel_module_parameter_count(model),
                     (50 + 40 + 2) * 32 + 2 * (12 * 32 + 13) * 32);
    ck_assert_double_eq_tol(deviation_of(model, "head.weight"), 0.02, 0.002);
    ck_assert_double_eq_tol(deviation_of(model, "layers.1.self_attn.in_proj_weight"), 0.02, 0.002);
    ck_assert_double_eq_tol(deviation_of(model, "layers.1.linear2.weight"), 0.01, 0.001);
    ck_assert_double_eq(deviation_of(model, "layers.0.linear1.bias"), 0);
    ck_assert_double_eq(deviation_of(model, "norm.weight"), 1);
    reel_module_free(model);
}
END_TEST

START_TEST(the_model_names_what_does_not_fit) {
    ASSERT_BAD_ARGUMENT(reel_gpt_new(0, 4, NULL), "reel_gpt_new: the number of tokens in the voc");
    ASSERT_BAD_ARGUMENT(reel_gpt_new(5, 4, &(reel_gpt_config){.heads = 3}), "into 3 heads");
    ASSERT_BAD_ARGUMENT(reel_gpt_new(5, 4, &(reel_gpt_config){.layers = INT64_MAX}), "layers");
    const reel_module model = prepared(reel_gpt_new(5, 3, &tiny), 0);
    ASSERT_REFUSED(reel_forward(tape, model, tokens_on(tape)), REEL_ERROR_SHAPE,
                   "the tokens [1, 4] are longer than the context of 3");
    ASSERT_REFUSED(reel_forward(tape, model, ones(REEL_SHAPE(1, 3))), REEL_ERROR_DTYPE, "int64");
    reel_module_free(model);
}
END_TEST

typedef struct {
    reel_module model;
    reel_optimizer adam;
} Learner;

static reel_status learn_to_echo(reel_tape on, const reel_tensor *tokens, reel_tensor *loss,
                                 void *user) {
    const Learner *learner = user;
    const reel_tensor logits = reel_transpose(on, reel_forward(on, learner->model, *tokens), 1, 2);
    *loss = reel_cross_entropy(on, logits, *tokens, NULL);
    const reel_status status = reel_backward(on, *loss);
    return status ? status : reel_optimizer_step(learner->adam, on);
}

static uint64_t hash_after_training(reel_precision precision, bool uncaptured) {
    const reel_tape own = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = precision});
    Learner learner = {prepared(reel_gpt_new(5, 4, &tiny), 0)};
    learner.adam = reel_adam_new(learner.model, 0.03, NULL);
    const reel_step step =
        reel_step_new(learn_to_echo, &learner, 1, 1, &(reel_step_config){uncaptured});
    reel_tensor loss;
    for (int i = 0; i < 12; i++) {
        ASSERT_OK(reel_tape_reset(own));
        ASSERT_OK(reel_step_run(step, own, (reel_tensor[]){tokens_on(own)}, 1, &loss, 1));
    }
    ck_assert_double_lt(value_of(loss), log(5) / 2);
    const uint64_t hash = module_hash(learner.model);
    reel_step_free(step);
    reel_optimizer_free(learner.adam);
    reel_module_free(learner.model);
    reel_tape_free(own);
    return hash;
}

START_TEST(it_learns_alike_in_a_captured_step) {
    const reel_precision precision = (reel_precision)_i;
    ck_assert_uint_eq(hash_after_training(precision, false), hash_after_training(precision, true));
}
END_TEST

START_TEST(running_out_of_memory_is_an_error) {
    const reel_tensor tokens = tokens_on(tape);
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        const reel_tape own = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
        sweep_arm(&sweep);
        const reel_module model = reel_gpt_new(5, 4, &tiny);
        reel_status status = reel_module_init(model, 0);
        if (!status) {
            const reel_tensor logits = reel_forward(own, model, reel_detach(own, tokens));
            status = reel_backward(own, reel_sum(own, logits, REEL_ALL_AXES, false));
        }
        sweep_failed(&sweep, status);
        reel_module_free(model);
        reel_tape_free(own);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, the_layer_starts_as_pytorchs);
    tcase_add_test(tests, the_layer_names_what_does_not_fit);
    tcase_add_test(tests, the_model_starts_as_gpt_2);
    tcase_add_test(tests, the_model_names_what_does_not_fit);
    tcase_add_loop_test(tests, it_learns_alike_in_a_captured_step, 0, REEL_MIXED_FLOAT16 + 1);
    if (test_device() == REEL_CPU) tcase_add_test(tests, running_out_of_memory_is_an_error);
}
