#include "support/modules.h"

#include "core/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RULES = 6 };

static reel_optimizer optimizer_for(reel_module model, int rule) {
    reel_sgd_config sgd = {.momentum = 0.9, .weight_decay = 0.01, .nesterov = rule == 2};
    reel_adam_config adam = reel_adam_defaults();
    adam.beta1 = 0;
    adam.beta2 = 0.9;
    adam.eps = 1e-3;
    adam.weight_decay = 0.1;
    if (rule < 3) return reel_sgd_new(model, 0.1, rule ? &sgd : NULL);
    if (rule < 5) return reel_adam_new(model, 0.1, rule == 4 ? &adam : NULL);
    return reel_adamw_new(model, 0.1, NULL);
}

static void cube_step(reel_optimizer optimizer, reel_tensor w) {
    const reel_tape t = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor cubes = reel_mul(t, reel_square(t, w), w);
    ASSERT_OK(reel_backward(t, reel_sum(t, cubes, REEL_ALL_AXES, false)));
    ASSERT_OK(reel_optimizer_step(optimizer, t));
    reel_tape_free(t);
}

START_TEST(four_steps_match_pytorch) {
    static const double expected[RULES][3] = {
        {0.397429810959013, -116.06767941661501, 0.2969786078440079},
        {-0.48391294444262395, -267.5532020631919, 0.031866959514543415},
        {-0.44846946400610865, -14954.762292998805, 0.010887950831183357},
        {0.610132834470109, -2.401161272900253, 0.13167263877336938},
        {0.6585357084260524, -2.4263069734940697, 0.21534577194247956},
        {0.6068860821744335, -2.3925687303370986, 0.13048990497380203}};
    const reel_module model = holder_of((double[]){1, -2, 0.5}, 3);
    const reel_optimizer optimizer = optimizer_for(model, _i);
    const reel_tensor w = reel_module_tensor(model, "w");
    for (int step = 0; step < 4; step++) cube_step(optimizer, w);
    double *values = values_of(w);
    for (int i = 0; i < 3; i++) ck_assert_double_eq_tol(values[i] / expected[_i][i], 1, 1e-12);
    free(values);
    reel_optimizer_free(optimizer);
    reel_module_free(model);
}
END_TEST

static reel_module small_net(uint64_t seed) {
    return prepared(reel_chain(reel_conv_new(2, 3, &(reel_conv_config){.kernel = {2, 2}}),
                               reel_batch_norm_new(3, NULL), reel_global_max_pool_new(),
                               reel_dense_new(3, 2, NULL)),
                    seed);
}

static void train(reel_module model, reel_optimizer optimizer, int steps) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    for (int step = 0; step < steps; step++) {
        backward_through(tape, model, noise(tape, REEL_SHAPE(4, 2, 3, 3), 0));
        ASSERT_OK(reel_optimizer_step(optimizer, tape));
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_tape_free(tape);
}

START_TEST(a_fresh_optimiser_resumes_exactly) {
    const reel_module model = small_net(1), resumed = small_net(2);
    const reel_optimizer first = optimizer_for(model, _i), second = optimizer_for(resumed, _i);
    ASSERT_OK(reel_optimizer_set_rate(first, 0.03));
    train(model, first, 3);
    copy_state(resumed.id, model.id, KIND_MODULE);
    copy_state(second.id, first.id, KIND_OPTIMIZER);
    ck_assert_double_eq(reel_optimizer_rate(second), 0.03);
    train(model, first, 3);
    train(resumed, second, 3);
    ck_assert_uint_eq(module_hash(resumed), module_hash(model));
    reel_optimizer_free(first);
    reel_optimizer_free(second);
    reel_module_free(model);
    reel_module_free(resumed);
}
END_TEST

static void assert_state_names(reel_optimizer optimizer, const char *expected) {
    void *object = object_find(optimizer.id, KIND_OPTIMIZER);
    StateList list = {0};
    ASSERT_OK(state_list(object, &list));
    char names[512] = "";
    for (size_t i = 0; i < list.items.count; i++)
        snprintf(names + strlen(names), 32, "%s ", list.items.items[i].name);
    ck_assert_str_eq(names, expected);
    state_list_free(&list);
    object_release(object);
}

START_TEST(state_follows_new_children_ties_moves_and_casts) {
    const reel_module model = reel_chain(holder_of((double[]){1}, 1), holder_of((double[]){1}, 1));
    const reel_optimizer sgd = reel_sgd_new(model, 1, &(reel_sgd_config){.momentum = 0.5});
    const reel_tensor w = reel_module_tensor(model, "1.w");
    cube_step(sgd, w); // m = 3 and w = -2
    ASSERT_OK(reel_module_replace(model, "0", reel_chain(holder_of((double[]){5}, 1))));
    ASSERT_OK(reel_module_cast(model, REEL_FLOAT32));
    ASSERT_OK(reel_module_to(model, REEL_CPU));
    assert_state_names(sgd, "kind rate weight_decay momentum m/0.0.w steps/0.0.w m/1.w steps/1.w ");
    cube_step(sgd, reel_module_tensor(model, "0.0.w"));
    ck_assert_double_eq(value_of(reel_module_tensor(model, "0.0.w")), 5 - 75);
    ck_assert_double_eq(value_of(w), -2);

    ASSERT_OK(reel_module_tie(model, "0.0.w", w));
    ASSERT_OK(reel_module_free(model)); // the optimiser keeps it alive
    cube_step(sgd, w);
    ck_assert_double_eq(value_of(w), -2 - (0.5 * 3 + 12));
    assert_state_names(sgd, "kind rate weight_decay momentum m/0.0.w steps/0.0.w ");
    reel_optimizer_free(sgd);
}
END_TEST

START_TEST(each_dtype_is_updated_and_frozen_parameters_are_not) {
    const reel_module model =
        reel_chain(holder_of((double[]){1}, 1), holder_of((double[]){2}, 1),
                   holder_of((double[]){3}, 1), holder_of((double[]){4}, 1), holder_of(NULL, 0));
    ASSERT_OK(reel_module_cast(reel_module_child(model, "1"), REEL_FLOAT32));
    const reel_optimizer sgd = reel_sgd_new(model, 0.25, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    reel_tensor w[5];
    for (int i = 0; i < 5; i++) {
        w[i] = reel_module_tensor(model, (char[]){(char)('0' + i), '.', 'w', 0});
        ASSERT_OK(reel_set_gradient(tape, w[i], reel_full_like(tape, w[i], 2)));
    }
    ASSERT_OK(reel_set_gradient(tape, w[2], reel_detach(tape, w[0]))); // its value from before
    ASSERT_OK(reel_module_freeze(model, "3"));
    ASSERT_OK(reel_optimizer_step(sgd, tape));
    const double expected[] = {0.5, 1.5, 2.75, 4};
    for (int i = 0; i < 4; i++) ck_assert_double_eq(value_of(w[i]), expected[i]);
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

START_TEST(a_gradient_may_be_in_any_layout) {
    const reel_module model = small_net(0);
    const reel_optimizer sgd = reel_sgd_new(model, 1, NULL);
    const reel_tape t = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor w = reel_module_tensor(model, "0.weight");
    const reel_tensor gradients[] = {
        noise(t, REEL_SHAPE(3, 2, 2, 2), 0),
        reel_broadcast(t, noise(t, REEL_SHAPE(2, 1, 2), 0), REEL_SHAPE(3, 2, 2, 2))};
    for (int i = 0; i < 2; i++) {
        const reel_tensor expected = reel_sub(t, w, gradients[i]);
        ASSERT_OK(reel_set_gradient(t, w, gradients[i]));
        ASSERT_OK(reel_optimizer_step(sgd, t));
        ck_assert_double_eq(largest_difference(w, expected), 0);
    }
    reel_tape_free(t);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

START_TEST(a_refused_step_changes_nothing) {
    const reel_module model = small_net(0), head = reel_module_child(model, "3");
    const reel_optimizer adam = reel_adam_new(model, 0.1, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    ASSERT_FAILS(reel_optimizer_step(adam, tape), REEL_ERROR_STATE, "no gradient");
    backward_through(tape, model, noise(tape, REEL_SHAPE(4, 2, 3, 3), 0));
    const uint64_t before = tensor_hash(reel_module_tensor(model, "0.weight"));
    ASSERT_OK(reel_module_cast(head, REEL_FLOAT64));
    ASSERT_FAILS(reel_optimizer_step(adam, tape), REEL_ERROR_STATE, "3.weight is float64");
    ASSERT_OK(reel_module_cast(head, REEL_FLOAT32));
    // That took BatchNorm's statistics back, and so has marked the tape.
    ASSERT_FAILS(reel_optimizer_step(adam, tape), REEL_ERROR_STATE, "3.weight is float64");
    ASSERT_OK(reel_tape_reset(tape));
    backward_through(tape, model, noise(tape, REEL_SHAPE(4, 2, 3, 3), 0));
    ASSERT_OK(reel_module_cast(head, REEL_BFLOAT16));
    ASSERT_FAILS(reel_optimizer_step(adam, tape), REEL_ERROR_DTYPE, "keep the weights in float32");
    ASSERT_OK(reel_module_cast(head, REEL_FLOAT32));
    ASSERT_OK(reel_tape_reset(tape));
    reel_forward(tape, head, noise(tape, REEL_SHAPE(4, 9), 0));
    ASSERT_FAILS(reel_optimizer_step(adam, tape), REEL_ERROR_SHAPE, "(Dense)");
    reel_tape_free(tape);
    ASSERT_FAILS(reel_optimizer_step(adam, tape), REEL_ERROR_HANDLE, "the tape");
    ck_assert_uint_eq(tensor_hash(reel_module_tensor(model, "0.weight")), before);
    reel_optimizer_free(adam);
    reel_module_free(model);
}
END_TEST

START_TEST(backward_after_a_step_is_refused) {
    const reel_module model = holder_of((double[]){3}, 1);
    const reel_optimizer sgd = reel_sgd_new(model, 0.1, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor loss = reel_square(tape, reel_module_tensor(model, "w"));
    ASSERT_OK(reel_backward_with(tape, loss, &(reel_backward_config){.retain = true}));
    ASSERT_OK(reel_optimizer_step(sgd, tape));
    ASSERT_FAILS(reel_backward(tape, loss), REEL_ERROR_STATE, "changed");
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

START_TEST(settings_are_checked) {
    const reel_module model = reel_dense_new(1, 1, NULL);
    ASSERT_BAD_ARGUMENT(reel_sgd_new(model, -1, NULL), "reel_sgd_new: the rate must be");
    ASSERT_BAD_ARGUMENT(reel_sgd_new(model, 1, &(reel_sgd_config){.momentum = 1}), "below 1");
    ASSERT_BAD_ARGUMENT(reel_sgd_new(model, 1, &(reel_sgd_config){.nesterov = true}), "a momentum");
    ASSERT_BAD_ARGUMENT(reel_sgd_new(model, 1, &(reel_sgd_config){.weight_decay = NAN}), "decay");
    ASSERT_BAD_ARGUMENT(reel_adam_new(model, 1, &(reel_adam_config){.beta1 = 0.5}), "_defaults()");
    reel_adam_config config = reel_adamw_defaults();
    config.beta2 = 1;
    ASSERT_BAD_ARGUMENT(reel_adamw_new(model, 1, &config), "beta2");
    const reel_optimizer adam = reel_adam_new(model, 0.5, NULL);
    ASSERT_FAILS(reel_optimizer_set_rate(adam, INFINITY), REEL_ERROR_ARGUMENT, "finite");
    ck_assert_double_eq(reel_optimizer_rate(adam), 0.5);
    ASSERT_OK(reel_optimizer_free(adam));
    ck_assert_double_nan(reel_optimizer_rate(adam));
    reel_module_free(model);
    ASSERT_FAILS(reel_check(reel_adam_new(model, 1, NULL)), REEL_ERROR_HANDLE, "freed");
}
END_TEST

START_TEST(a_forgotten_reset_is_refused) {
    const reel_module model = prepared(reel_dense_new(2, 2, NULL), 1);
    const reel_optimizer sgd = reel_sgd_new(model, 0.1, NULL);
    const reel_tape own = reel_tape_new(REEL_TRAIN, NULL);
    for (int round = 0; round < 2; round++) {
        backward_through(own, model, noise(own, REEL_SHAPE(3, 2), 1));
        ASSERT_OK(reel_optimizer_step(sgd, own));
        const uint64_t before = module_hash(model);
        backward_through(own, model, noise(own, REEL_SHAPE(3, 2), 2));
        ASSERT_OK(reel_clip_gradient_value(own, model, 1));
        ASSERT_FAILS(reel_optimizer_step(sgd, own), REEL_ERROR_STATE, "applied already");
        ck_assert_uint_eq(module_hash(model), before);
        ASSERT_OK(reel_tape_reset(own));
    }
    reel_tape_free(own);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_test(tests, a_forgotten_reset_is_refused);
    tcase_add_loop_test(tests, four_steps_match_pytorch, 0, RULES);
    tcase_add_loop_test(tests, a_fresh_optimiser_resumes_exactly, 0, RULES);
    tcase_add_test(tests, state_follows_new_children_ties_moves_and_casts);
    tcase_add_test(tests, each_dtype_is_updated_and_frozen_parameters_are_not);
    tcase_add_test(tests, a_gradient_may_be_in_any_layout);
    tcase_add_test(tests, a_refused_step_changes_nothing);
    tcase_add_test(tests, backward_after_a_step_is_refused);
    tcase_add_test(tests, settings_are_checked);
}
