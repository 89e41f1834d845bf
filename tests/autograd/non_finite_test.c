#include "support/modules.h"
#include "support/shared_tape.h"

#include <math.h>

static void open_searching_tape(void) {
    tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.find_non_finite = true});
}

static reel_module ending_in(reel_activation_kind kind) {
    return prepared(reel_chain(reel_activation_new((reel_activation){REEL_NEG}),
                               reel_named("root", reel_activation_new((reel_activation){kind})),
                               reel_dense_new(2, 1, NULL)),
                    1);
}

START_TEST(the_first_layer_to_make_one_is_named) {
    const reel_module model = ending_in(REEL_LOG);
    ASSERT_REFUSED(reel_forward(tape, model, VALUES(tape, REEL_SHAPE(2), -1, 1)),
                   REEL_ERROR_NOT_FINITE,
                   "model.root (Activation): reel_activate: it made a NaN from finite values");
    ASSERT_REFUSED(reel_forward(tape, model, VALUES(tape, REEL_SHAPE(2), -1, 0)),
                   REEL_ERROR_NOT_FINITE, "model.root (Activation): reel_activate: it made an inf");
    ASSERT_REFUSED(
        reel_forward(tape, model, reel_full(tape, REEL_SHAPE(2), NAN, REEL_FLOAT32, test_device())),
        REEL_ERROR_NOT_FINITE,
        "model.0 (Activation): reel_activate: its result has a NaN, and the input had a NaN");
    reel_module_free(model);
}
END_TEST

START_TEST(so_is_the_first_backward_rule) {
    const reel_module model = ending_in(REEL_SQRT);
    const reel_tensor y = reel_forward(tape, model, watched(VALUES(tape, REEL_SHAPE(2), -1, 0)));
    ASSERT_FAILS(reel_backward(tape, y), REEL_ERROR_NOT_FINITE,
                 "model.root (Activation): backward of activation: reel_activate made an infinity");
    ck_assert(reel_is_none(reel_gradient(tape, reel_module_tensor(model, "2.weight"))));
    reel_module_free(model);
}
END_TEST

START_TEST(a_mask_is_no_fault) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(3), 1, 1, 1));
    const reel_tensor masked = reel_add(tape, x, VALUES(tape, REEL_SHAPE(3), 0, -INFINITY, 0));
    ASSERT_OK(reel_check(reel_full_like(tape, x, -INFINITY)));
    const reel_tensor y = reel_softmax(tape, masked, 0);
    ASSERT_VALUES(y, REEL_SHAPE(3), 0.5, 0, 0.5);
    ASSERT_OK(reel_backward(tape, reel_select(tape, y, 0, 0)));
    ASSERT_REFUSED(reel_sub(tape, masked, masked), REEL_ERROR_NOT_FINITE,
                   "reel_sub: its result has a NaN, and the first operand had an infinity");
}
END_TEST

static reel_status take_log(reel_tape on, const reel_tensor *in, reel_tensor *out, void *user) {
    (void)user;
    *out = reel_log(on, *in);
    return REEL_OK;
}

START_TEST(a_step_is_searched_every_time) {
    const reel_step step = reel_step_new(take_log, NULL, 1, 1, NULL);
    for (int value = 4; value >= 0; value--) {
        reel_tensor x = VALUES(tape, REEL_SHAPE(1), value), y;
        const reel_status status = reel_step_run(step, tape, &x, 1, &y, 1);
        ck_assert_int_eq(status, value ? REEL_OK : REEL_ERROR_NOT_FINITE);
        reel_tape_reset(tape);
    }
    reel_step_free(step);
}
END_TEST

static void set_all(reel_module model, const char *path, double value) {
    const reel_tensor tensor = reel_module_tensor(model, path);
    ASSERT_OK(reel_assign(tensor, reel_full_like(tape, tensor, value)));
}

static reel_tensor filled(reel_shape shape, double value) {
    return reel_full(tape, shape, value, REEL_FLOAT32, test_device());
}

static void use_tape(reel_mode mode, reel_precision precision) {
    close_tape();
    tape =
        reel_tape_new(mode, &(reel_tape_config){.precision = precision, .find_non_finite = true});
}

#define ASSERT_FOUND(call, words) ASSERT_REFUSED(call, REEL_ERROR_NOT_FINITE, words)

START_TEST(a_mask_may_be_padding_or_the_bias_of_attention) {
    const reel_tensor mask = reel_pad(tape, filled(REEL_SHAPE(1, 1, 2), 0),
                                      &(reel_pad_config){.pad_hi = {1}, .value = -INFINITY});
    const reel_tensor x = watched(noise(tape, REEL_SHAPE(1, 3, 4), 1));
    const reel_attention_config config = {.bias = watched(mask), .causal = true};
    ASSERT_OK(reel_backward(tape, total(reel_attention(tape, x, x, x, &config))));
}
END_TEST

START_TEST(clipping_may_have_no_limit_but_its_norm_must_be_finite) {
    const reel_module model = prepared(reel_dense_new(1, 1, NULL), 1);
    ASSERT_OK(reel_backward(tape, reel_forward(tape, model, ones(REEL_SHAPE(1)))));
    ASSERT_VALUES(reel_clip_gradient_norm(tape, model, INFINITY), REEL_SCALAR, sqrt(2));
    ASSERT_OK(reel_backward(tape, reel_forward(tape, model, filled(REEL_SHAPE(1), 1e30))));
    ASSERT_FOUND(reel_clip_gradient_norm(tape, model, 1),
                 "reel_clip_gradient_norm: it made an inf");
    reel_module_free(model);
}
END_TEST

START_TEST(an_infinite_weight_or_input_is_found_where_it_enters) {
    const reel_module model =
        prepared(reel_chain(reel_dense_new(1, 2, NULL), reel_scale_new(REEL_SHAPE(2), NULL),
                            reel_layer_norm_new(REEL_SHAPE(2), NULL)),
                 1);
    ASSERT_FOUND(reel_forward(tape, model, filled(REEL_SHAPE(1, 1), INFINITY)),
                 "model.0 (Dense): its result has an infinity, and the input had an infinity");
    set_all(model, "1.bias", INFINITY);
    ASSERT_FOUND(reel_forward(tape, model, ones(REEL_SHAPE(1, 1))), "model.1 (Scale)");
    reel_module_free(model);
}
END_TEST

START_TEST(layers_that_are_fused_are_told_apart) {
    const reel_module model = prepared(
        reel_chain(reel_conv_new(1, 2, &(reel_conv_config){.kernel = {1, 1}}),
                   reel_batch_norm_new(2, &(reel_batch_norm_config){.activation = {REEL_RELU}}),
                   reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}})),
        1);
    const reel_shape shape = REEL_SHAPE(2, 1, 2, 2);
    // The CPU's result is finite, but the running variance would stay infinite. A GPU's is a NaN.
    const uint64_t before = module_hash(model);
    ASSERT_FOUND(reel_forward(tape, model, reel_mul_scalar(tape, noise(tape, shape, 1), 1e25)),
                 test_device() == REEL_CPU
                     ? "model.1 (BatchNorm): the statistics that it normalises by have"
                     : "model.1 (BatchNorm): it made a NaN from finite values");
    ck_assert_uint_eq(module_hash(model), before);
    for (reel_mode mode = REEL_TRAIN; mode <= REEL_EVAL; mode++) {
        use_tape(mode, REEL_FULL_PRECISION);
        ASSERT_OK(reel_module_init(model, 1));
        set_all(model, "1.bias", NAN);
        ASSERT_FOUND(reel_forward(tape, model, noise(tape, shape, 1)),
                     "model.1 (BatchNorm): its result has a NaN, and the bias had a NaN already");
        set_all(model, "0.weight", NAN);
        ASSERT_FOUND(reel_forward(tape, model, noise(tape, shape, 1)),
                     "model.0 (Conv): its result has a NaN, and the weight had a NaN already");
    }
    reel_module_free(model);
}
END_TEST

START_TEST(each_weight_of_a_sequence_model_is_blamed_on_its_layer) {
    static const char *const cases[][2] = {
        {"0.token_embedding.weight", "model.0.token_embedding (Embedding)"},
        {"0.layers.0.self_attn.in_proj_weight", "model.0.layers.0.self_attn (MultiheadAttention)"},
        {"0.layers.0.self_attn.out_proj.bias", "model.0.layers.0.self_attn.out_proj (Dense)"},
        {"0.layers.0.linear1.weight", "model.0.layers.0.linear1 (Dense)"},
        {"0.norm.weight", "model.0.norm (LayerNorm)"},
        {"1.weight_hh_l0", "model.1 (LSTM): its result has a NaN, and weight_hh had a NaN"}};
    const reel_module model = reel_chain(
        reel_gpt_new(5, 3, &(reel_gpt_config){.layers = 1, .width = 8}), reel_lstm_new(5, 2, NULL));
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        set_all(prepared(model, 1), cases[i][0], NAN);
        ASSERT_FOUND(reel_forward(tape, model, TYPED(tape, REEL_INT64, REEL_SHAPE(1, 2), 0, 4)),
                     cases[i][1]);
    }
    reel_module_free(model);
}
END_TEST

START_TEST(a_recomputed_module_names_the_same_layer) {
    const reel_module model = prepared(reel_chain(reel_identity_new(), ending_in(REEL_SQRT)), 1);
    ASSERT_OK(reel_module_recompute(model, "1", true));
    ASSERT_FAILS(
        reel_backward(tape, reel_forward(tape, model, watched(VALUES(tape, REEL_SHAPE(2), -1, 0)))),
        REEL_ERROR_NOT_FINITE, "model.1.root (Activation): backward of activation");
    ASSERT_FOUND(reel_forward(tape, model, ones(REEL_SHAPE(2))), "model.1.root (Activation)");
    reel_module_free(model);
}
END_TEST

START_TEST(a_gradient_is_blamed_on_where_it_came_from) {
    const reel_tensor x = watched(VALUES(tape, REEL_SHAPE(1), 0));
    const reel_backward_config given = {.gradient = filled(REEL_SHAPE(1), NAN)};
    ASSERT_FAILS(reel_backward_with(tape, reel_neg(tape, x), &given), REEL_ERROR_NOT_FINITE,
                 "config.gradient has a NaN");
    reel_tape_reset(tape);
    const reel_tensor y = reel_sin(tape, watched(VALUES(tape, REEL_SHAPE(1), 0)));
    const reel_tensor twice =
        reel_add(tape, reel_mul_scalar(tape, y, 3e38), reel_mul_scalar(tape, y, 3e38));
    ASSERT_FAILS(reel_backward(tape, twice), REEL_ERROR_NOT_FINITE,
                 "reel_mul_scalar made an infinity");
    reel_tape_reset(tape);
    // The second derivative is made of operations that the user never called.
    const reel_tensor z = watched(VALUES(tape, REEL_SHAPE(1), 0));
    const reel_tensor slope =
        reel_grad(tape, reel_pow_scalar(tape, z, 1.5), z, &(reel_grad_config){.record = true});
    ASSERT_FAILS(reel_backward(tape, slope), REEL_ERROR_NOT_FINITE, "reel_pow_scalar made");
}
END_TEST

// ---- Mixed precision

START_TEST(rounding_an_operand_to_float16_can_be_what_overflows) {
    use_tape(REEL_TRAIN, REEL_MIXED_FLOAT16);
    const reel_module model = prepared(reel_chain(reel_dense_new(1, 1, NULL)), 1);
    ASSERT_FOUND(reel_forward(tape, model, filled(REEL_SHAPE(1, 1), 1e5)),
                 "model.0 (Dense): it made an infinity from finite values, in float16");
    reel_module_free(model);
}
END_TEST

// How many steps succeed, of at most 20.
static int steps_survived(reel_tensor (*loss_of)(reel_tensor y)) {
    use_tape(REEL_TRAIN, REEL_MIXED_FLOAT16);
    const reel_module model = prepared(reel_dense_new(1, 1, NULL), 1);
    int steps = 0;
    while (steps < 20 &&
           !reel_backward(tape, loss_of(reel_forward(tape, model, ones(REEL_SHAPE(1)))))) {
        ASSERT_OK(reel_check(reel_clip_gradient_norm(tape, model, 1)));
        reel_tape_reset(tape);
        steps++;
    }
    reel_module_free(model);
    return steps;
}

static reel_tensor amplified(reel_tensor y, double factor) {
    const reel_tensor wide = reel_cast(tape, y, REEL_FLOAT32);
    return reel_mul_scalar(tape, wide, factor);
}

static reel_tensor steep(reel_tensor y) {
    return amplified(y, 100);
}

static reel_tensor too_steep_for_any_scale(reel_tensor y) {
    return amplified(y, 1e6);
}

static reel_tensor root_of_zero(reel_tensor y) {
    return reel_sqrt(tape, amplified(y, 0));
}

START_TEST(only_an_overflow_that_the_loss_scale_explains_is_let_pass) {
    ck_assert_int_eq(steps_survived(steep), 20);
    ck_assert_int_eq(steps_survived(root_of_zero), 0);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_NOT_FINITE, "reel_sqrt made an infinity");
    ck_assert_int_eq(steps_survived(too_steep_for_any_scale), 16);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_NOT_FINITE, "reel_cast made an infinity");
}
END_TEST

// ---- Operations of the user's

// x log x, which is 0 at 0, though its parts and its gradient are not finite there.
static reel_tensor entropy_forward(const reel_operation_call *call) {
    const reel_tensor x = *call->inputs, zero = reel_compare_scalar(tape, x, REEL_EQUAL, 0);
    return reel_where(tape, zero, x, reel_mul(tape, x, reel_log(tape, x)));
}

static reel_status entropy_backward(const reel_operation_call *call) {
    const reel_tensor slope = reel_add_scalar(tape, reel_log(tape, *call->inputs), 1);
    *call->gradients = reel_mul(tape, call->gradient, slope);
    return REEL_OK;
}

static reel_tensor log_on_the_host(const reel_operation_call *call) {
    return VALUES(tape, REEL_SHAPE(1), log(value_of(*call->inputs)));
}

static reel_tensor apply(const reel_operation *operation, reel_tensor x) {
    return reel_operation_run(tape, operation, &x, 1, NULL);
}

START_TEST(an_operation_of_the_users_is_examined_as_a_whole) {
    const reel_operation entropy = {"entropy", entropy_forward, entropy_backward};
    const reel_tensor y = apply(&entropy, watched(VALUES(tape, REEL_SHAPE(1), 0)));
    ASSERT_VALUES(y, REEL_SHAPE(1), 0);
    ASSERT_FAILS(reel_backward(tape, y), REEL_ERROR_NOT_FINITE,
                 "entropy made an infinity in the gradient of an input");
    for (reel_mode mode = REEL_TRAIN; mode <= REEL_EVAL; mode++) {
        use_tape(mode, REEL_FULL_PRECISION);
        ASSERT_FOUND(
            apply(&(reel_operation){"host log", log_on_the_host}, filled(REEL_SHAPE(1), -1)),
            "host log: it made a NaN from finite values");
    }
}
END_TEST

static reel_status train_once(reel_tape on, const reel_tensor *in, reel_tensor *out, void *user) {
    const reel_module *model = user;
    *out = reel_forward(on, *model, *in);
    return reel_backward(on, *out);
}

START_TEST(the_backward_pass_of_a_step_is_searched_too) {
    reel_module model =
        prepared(reel_chain(reel_scale_new(REEL_SHAPE(2), NULL), ending_in(REEL_SQRT)), 1);
    const reel_step step = reel_step_new(train_once, &model, 1, 1, NULL);
    for (int value = -4; value <= 0; value++) {
        reel_tensor x = VALUES(tape, REEL_SHAPE(2), -1, value), y;
        ASSERT_FAILS(reel_step_run(step, tape, &x, 1, &y, 1),
                     value ? REEL_OK : REEL_ERROR_NOT_FINITE,
                     value ? "" : "model.1.root (Activation): backward of activation");
        reel_tape_reset(tape);
    }
    reel_step_free(step);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_searching_tape, close_tape);
    tcase_add_test(tests, the_first_layer_to_make_one_is_named);
    tcase_add_test(tests, so_is_the_first_backward_rule);
    tcase_add_test(tests, a_mask_is_no_fault);
    tcase_add_test(tests, a_step_is_searched_every_time);
    tcase_add_test(tests, a_mask_may_be_padding_or_the_bias_of_attention);
    tcase_add_test(tests, clipping_may_have_no_limit_but_its_norm_must_be_finite);
    tcase_add_test(tests, an_infinite_weight_or_input_is_found_where_it_enters);
    tcase_add_test(tests, layers_that_are_fused_are_told_apart);
    tcase_add_test(tests, each_weight_of_a_sequence_model_is_blamed_on_its_layer);
    tcase_add_test(tests, a_recomputed_module_names_the_same_layer);
    tcase_add_test(tests, a_gradient_is_blamed_on_where_it_came_from);
    tcase_add_test(tests, rounding_an_operand_to_float16_can_be_what_overflows);
    tcase_add_test(tests, only_an_overflow_that_the_loss_scale_explains_is_let_pass);
    tcase_add_test(tests, an_operation_of_the_users_is_examined_as_a_whole);
    tcase_add_test(tests, the_backward_pass_of_a_step_is_searched_too);
}
