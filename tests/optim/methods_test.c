// What must hold for every optimiser. The formulas are checked by tests/cases/optimizers.h5.
#include "support/files.h"
#include "support/modules.h"

#include <math.h>
#include <reel/average.h>

enum { METHODS = 11, MUON = 10 };

static reel_optimizer method_for(reel_module model, int method) {
    reel_rmsprop_config rmsprop = reel_rmsprop_defaults();
    rmsprop.centered = method & 1;
    rmsprop.momentum = method ? 0.5 : 0;
    reel_adagrad_config adagrad = reel_adagrad_defaults();
    adagrad.rate_decay = 0.1;
    reel_adam_config adam = reel_adamw_defaults();
    adam.beta2 = 0.9;
    adam.amsgrad = method == 5;
    switch (method) {
    case 3: return reel_adagrad_new(model, 0.01, &adagrad);
    case 4: return reel_adadelta_new(model, 0.01, NULL);
    case 5: return reel_adamw_new(model, 0.01, &adam);
    case 6: return reel_adamax_new(model, 0.01, &adam);
    case 7: return reel_nadam_new(model, 0.01, &adam);
    case 8: return reel_radam_new(model, 0.01, &adam);
    case 9: return reel_lion_new(model, 0.01, NULL);
    case MUON: return reel_muon_new(model, 0.01, NULL);
    default: return reel_rmsprop_new(model, 0.01, &rmsprop);
    }
}

typedef struct {
    reel_module model;
    reel_optimizer optimizer;
    reel_schedule schedule;
    reel_average average;
    reel_tape tape;
    reel_step step;
    int calls;
} Run;

static reel_status train(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                         void *user) {
    Run *run = user;
    run->calls++;
    outputs[0] = backward_through(tape, run->model, inputs[0]);
    const reel_status status = reel_optimizer_step(run->optimizer, tape);
    return status ? status : reel_average_update(run->average, tape);
}

// The schedule changes the momentum as well as the rates.
static void start(Run *run, int method, uint64_t seed, reel_tape_config config) {
    *run = (Run){prepared(reel_chain(reel_conv_new(2, 4, &(reel_conv_config){.kernel = {3}}),
                                     reel_batch_norm_new(4, NULL), reel_channel_dropout_new(0.3),
                                     reel_flatten_new(), reel_dense_new(12, 14, NULL),
                                     reel_prelu_new(14), reel_dense_new(14, 2, NULL)),
                          seed)};
    run->optimizer = method_for(run->model, method);
    if (method == MUON) ASSERT_OK(reel_muon_use_adamw(run->optimizer, "6.*"));
    ASSERT_OK(reel_optimizer_set_group_rate(run->optimizer, "0.*", 0.002 * (double)seed));
    ASSERT_OK(reel_optimizer_set_group_decay(run->optimizer, "*weight", 0.1));
    run->schedule = reel_one_cycle_schedule_new(run->optimizer, 10, NULL);
    run->average = reel_average_new(run->model, 0.5, &(reel_average_config){.warmup = seed == 1});
    run->tape = reel_tape_new(REEL_TRAIN, &config);
    run->step = reel_step_new(train, run, 1, 1, NULL);
}

static void advance(Run *run, int steps, bool direct) {
    for (int i = 0; i < steps; i++) {
        const reel_tensor x =
            reel_random_normal(run->tape, "x", REEL_SHAPE(6, 2, 5), REEL_FLOAT32, test_device());
        reel_tensor loss;
        ASSERT_OK(direct ? train(run->tape, &x, &loss, run)
                         : reel_step_run(run->step, run->tape, &x, 1, &loss, 1));
        ck_assert(isfinite(value_of(loss)));
        ASSERT_OK(reel_schedule_step(run->schedule));
        ASSERT_OK(reel_tape_reset(run->tape));
    }
}

static void finish_alike(const Run runs[2]) {
    ck_assert_uint_eq(module_hash(runs[0].model), module_hash(runs[1].model));
    ck_assert_uint_eq(module_hash(reel_average_module(runs[0].average)),
                      module_hash(reel_average_module(runs[1].average)));
    for (const Run *run = runs; run < runs + 2; run++) {
        reel_step_free(run->step);
        reel_tape_free(run->tape);
        reel_average_free(run->average);
        reel_schedule_free(run->schedule);
        reel_optimizer_free(run->optimizer);
        reel_module_free(run->model);
    }
}

static reel_status transfer(const Run *run, bool save) {
    const reel_entry state[] = {
        reel_module_entry("model", run->model), reel_optimizer_entry("optimizer", run->optimizer),
        reel_schedule_entry("schedule", run->schedule), reel_tape_entry("tape", run->tape),
        reel_average_entry("average", run->average)};
    return save ? reel_checkpoint_save("run.h5", state, REEL_COUNT(state))
                : reel_checkpoint_load("run.h5", state, REEL_COUNT(state), NULL);
}

START_TEST(a_run_resumes_bit_for_bit) {
    Run runs[2];
    start(&runs[0], _i, 1, (reel_tape_config){.threads = 1});
    start(&runs[1], _i, 2, (reel_tape_config){.threads = 3});
    advance(&runs[0], 3, true);
    ASSERT_OK(transfer(&runs[0], true));
    ASSERT_OK(transfer(&runs[1], false));
    const uint64_t saved = module_hash(runs[0].model);
    for (int i = 0; i < 2; i++) advance(&runs[i], 5, true);
    ck_assert_uint_ne(module_hash(runs[0].model), saved);
    finish_alike(runs);
}
END_TEST

// Past the methods come Muon's mixed precisions. In float16 the first steps overflow.
START_TEST(a_captured_step_equals_plain_calls) {
    const int method = _i < METHODS ? _i : MUON;
    const reel_tape_config config = {.precision = (reel_precision)(_i - method)};
    Run runs[2];
    for (int i = 0; i < 2; i++) {
        start(&runs[i], method, 1, config);
        advance(&runs[i], 5, i);
        ASSERT_OK(reel_optimizer_set_group_rate(runs[i].optimizer, "4.*", 0.03));
        advance(&runs[i], 3, i);
        ASSERT_OK(reel_module_freeze_statistics(runs[i].model, NULL));
        advance(&runs[i], 3, i);
    }
    ck_assert_int_eq(runs[0].calls, test_device() == REEL_CPU ? 11 : 6);
    finish_alike(runs);
}
END_TEST

START_TEST(a_float16_overflow_leaves_weights_and_state) {
    Run runs[2];
    for (int i = 0; i < 2; i++) {
        start(&runs[i], _i, 1, (reel_tape_config){0});
        advance(&runs[i], 2, true);
    }
    const reel_tape half =
        reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = REEL_MIXED_FLOAT16,
                                                      .update_statistics = REEL_OFF});
    const reel_tensor y = reel_forward(half, runs[0].model, noise(half, REEL_SHAPE(6, 2, 5), 0));
    ASSERT_OK(reel_backward(half, reel_sum(half, y, REEL_ALL_AXES, false)));
    ASSERT_OK(reel_optimizer_step(runs[0].optimizer, half));
    ASSERT_OK(reel_average_update(runs[0].average, half));
    reel_tape_free(half);
    for (int i = 0; i < 2; i++) advance(&runs[i], 2, true);
    finish_alike(runs);
}
END_TEST

START_TEST(muon_leaves_vectors_and_chosen_matrices_to_adamw) {
    reel_module models[2];
    for (int i = 0; i < 2; i++) {
        models[i] = prepared(reel_chain(reel_dense_new(3, 3, NULL), reel_dense_new(3, 3, NULL)), 1);
        reel_adam_config adamw = reel_adam_defaults();
        const reel_optimizer optimizer =
            i ? reel_muon_new(models[i], 0.5, NULL) : reel_adamw_new(models[i], 1e-3, &adamw);
        ASSERT_FAILS(reel_muon_use_adamw(optimizer, "1.w*"), i ? REEL_OK : REEL_ERROR_ARGUMENT,
                     i ? "" : "adamw, not muon");
        const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
        static const char *const paths[] = {"0.weight", "0.bias", "1.weight", "1.bias"};
        for (uint64_t k = 0; k < 12; k++) {
            const reel_tensor w = reel_module_tensor(models[i], paths[k % 4]);
            ASSERT_OK(reel_set_gradient(tape, w, noise(tape, reel_tensor_shape(w), k)));
            if (k % 4 == 3) ASSERT_OK(reel_optimizer_step(optimizer, tape));
        }
        for (int k = 0; k < 4 && i; k++) {
            const double difference = largest_difference(reel_module_tensor(models[0], paths[k]),
                                                         reel_module_tensor(models[1], paths[k]));
            ck_assert(k ? difference == 0 : difference > 0.1);
        }
        if (i) ASSERT_FAILS(reel_muon_use_adamw(optimizer, "*"), REEL_ERROR_STATE, "0.weight has");
        reel_tape_free(tape);
        reel_optimizer_free(optimizer);
    }
    for (int i = 0; i < 2; i++) reel_module_free(models[i]);
}
END_TEST

START_TEST(centred_rmsprop_survives_a_steady_gradient) {
    const reel_module model = prepared(reel_dense_new(64, 1, NULL), 0);
    reel_rmsprop_config config = reel_rmsprop_defaults();
    config.centered = true;
    config.alpha = 0.6;
    const reel_optimizer rmsprop = reel_rmsprop_new(model, 1e-9, &config);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor w = reel_module_tensor(model, "weight");
    ASSERT_OK(reel_set_gradient(tape, w, noise(tape, REEL_SHAPE(1, 64), 0)));
    for (int step = 0; step < 50; step++) ASSERT_OK(reel_optimizer_step(rmsprop, tape));
    ck_assert(isfinite(value_of(reel_sum(tape, w, REEL_ALL_AXES, false))));
    reel_tape_free(tape);
    reel_optimizer_free(rmsprop);
    reel_module_free(model);
}
END_TEST

// With an alpha of zero, each step has the size of the rate.
START_TEST(a_small_gradient_after_a_large_one_keeps_its_square) {
    const reel_module model = prepared(reel_scale_new(REEL_SHAPE(1), NULL), 0);
    reel_rmsprop_config config = reel_rmsprop_defaults();
    config.alpha = 0;
    const reel_optimizer rmsprop = reel_rmsprop_new(model, 0.25, &config);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor w = reel_module_tensor(model, "weight");
    for (int step = 0; step < 2; step++) {
        ASSERT_OK(reel_set_gradient(tape, w, reel_full_like(tape, w, step ? 0.01 : 100)));
        ASSERT_OK(reel_optimizer_step(rmsprop, tape));
    }
    ck_assert_double_eq_tol(value_of(w), 0.5, 1e-6);
    reel_tape_free(tape);
    reel_optimizer_free(rmsprop);
    reel_module_free(model);
}
END_TEST

START_TEST(configs_are_checked) {
    const reel_module model = reel_dense_new(1, 1, NULL);
    ASSERT_BAD_ARGUMENT(reel_rmsprop_new(model, 1, &(reel_rmsprop_config){0}), "rmsprop_defaults");
    ASSERT_BAD_ARGUMENT(reel_adagrad_new(model, 1, &(reel_adagrad_config){0}), "adagrad_defaults");
    ASSERT_BAD_ARGUMENT(reel_adadelta_new(model, 1, &(reel_adadelta_config){0}), "delta_defaults");
    ASSERT_BAD_ARGUMENT(reel_lion_new(model, 1, &(reel_lion_config){0}), "lion_defaults");
    ASSERT_BAD_ARGUMENT(reel_muon_new(model, 1, &(reel_muon_config){0}), "muon_defaults");
    ASSERT_BAD_ARGUMENT(reel_muon_new(model, 0, NULL), "above 0");
    reel_muon_config muon = reel_muon_defaults();
    muon.adamw_beta2 = 1;
    ASSERT_BAD_ARGUMENT(reel_muon_new(model, 1, &muon), "reel_muon_new: adamw_beta2");
    reel_adam_config adam = reel_adam_defaults();
    adam.amsgrad = true;
    ASSERT_BAD_ARGUMENT(reel_nadam_new(model, 1, &adam), "amsgrad");
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, a_run_resumes_bit_for_bit, 0, METHODS);
    tcase_add_loop_test(tests, a_captured_step_equals_plain_calls, 0, METHODS + 2);
    tcase_add_loop_test(tests, a_float16_overflow_leaves_weights_and_state, 7, METHODS);
    tcase_add_test(tests, muon_leaves_vectors_and_chosen_matrices_to_adamw);
    tcase_add_test(tests, centred_rmsprop_survives_a_steady_gradient);
    tcase_add_test(tests, a_small_gradient_after_a_large_one_keeps_its_square);
    tcase_add_test(tests, configs_are_checked);
}
