// On a GPU these steps are recorded and replayed. They must equal plain calls, bit for bit.
#include "support/modules.h"
#include "support/values.h"

typedef struct {
    reel_module model;
    reel_optimizer optimizer;
    reel_schedule schedule;
    reel_tape tape;
    reel_step step;
    int calls;
} Run;

static reel_status train(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                         void *user) {
    Run *run = user;
    run->calls++;
    outputs[0] = reel_mse(tape, reel_forward(tape, run->model, inputs[0]), inputs[1], NULL);
    const reel_status status = reel_backward(tape, outputs[0]);
    outputs[1] = reel_clip_gradient_norm(tape, run->model, 1);
    return status ? status : reel_optimizer_step(run->optimizer, tape);
}

static void start(Run *run, reel_precision precision) {
    *run = (Run){prepared(reel_chain(reel_conv_new(2, 4, &(reel_conv_config){.kernel = {3}}),
                                     reel_batch_norm_new(4, NULL), reel_dropout_new(0.3),
                                     reel_flatten_new(), reel_dense_new(12, 2, NULL)),
                          1)};
    run->optimizer = reel_adam_new(run->model, 0.01, NULL);
    run->schedule = reel_one_cycle_schedule_new(run->optimizer, 30, NULL);
    run->tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = precision});
    run->step = reel_step_new(train, run, 2, 2, NULL);
}

static void finish(const Run *run) {
    ASSERT_OK(reel_step_free(run->step));
    reel_tape_free(run->tape);
    reel_schedule_free(run->schedule);
    reel_optimizer_free(run->optimizer);
    reel_module_free(run->model);
}

static double advance(Run *run, bool direct, int64_t batch) {
    const reel_tensor inputs[] = {
        reel_random_normal(run->tape, "x", REEL_SHAPE(batch, 2, 5), REEL_FLOAT32, test_device()),
        reel_random_normal(run->tape, "y", REEL_SHAPE(batch, 2), REEL_FLOAT32, test_device())};
    reel_tensor outputs[2];
    ASSERT_OK(direct ? train(run->tape, inputs, outputs, run)
                     : reel_step_run(run->step, run->tape, inputs, 2, outputs, 2));
    const double loss = value_of(outputs[0]);
    ASSERT_OK(reel_schedule_step(run->schedule));
    ASSERT_OK(reel_tape_reset(run->tape));
    return loss;
}

static void advance_both(Run *plain, Run *stepped, int steps, int64_t batch) {
    for (int i = 0; i < steps; i++)
        ck_assert(advance(plain, true, batch) == advance(stepped, false, batch));
    ck_assert_uint_eq(module_hash(plain->model), module_hash(stepped->model));
}

static void assert_calls(const Run *run, int on_a_gpu, int on_the_cpu) {
    ck_assert_int_eq(run->calls, test_device() == REEL_CPU ? on_the_cpu : on_a_gpu);
}

START_TEST(a_step_equals_plain_calls) {
    Run plain, stepped;
    start(&plain, (reel_precision)_i);
    start(&stepped, (reel_precision)_i);
    advance_both(&plain, &stepped, 5, 4);
    assert_calls(&stepped, 2, 5);
    advance_both(&plain, &stepped, 3, 3);
    advance_both(&plain, &stepped, 2, 4);
    assert_calls(&stepped, 4, 10);
    finish(&plain);
    finish(&stepped);
}
END_TEST

static void change(Run *run, int how) {
    if (how == 0) ASSERT_OK(reel_module_freeze(run->model, "0"));
    if (how == 1) ASSERT_OK(reel_module_replace(run->model, "2", reel_dropout_new(0.1)));
    if (how == 2) {
        ASSERT_OK(reel_module_cast(run->model, REEL_FLOAT64));
        ASSERT_OK(reel_module_cast(run->model, REEL_FLOAT32));
    }
    if (how == 3) {
        reel_optimizer_free(run->optimizer);
        run->optimizer = reel_sgd_new(run->model, 0.1, NULL);
    }
    if (how == 4) ASSERT_OK(reel_module_init(run->model, 2));
}

START_TEST(a_step_notices_what_changes_around_it) {
    Run plain, stepped;
    start(&plain, REEL_FULL_PRECISION);
    start(&stepped, REEL_FULL_PRECISION);
    advance_both(&plain, &stepped, 3, 4);
    change(&plain, _i);
    change(&stepped, _i);
    advance_both(&plain, &stepped, 3, 4);
    finish(&plain);
    finish(&stepped);
}
END_TEST

START_TEST(a_replay_counts_as_a_change_to_the_weights) {
    Run run;
    start(&run, REEL_FULL_PRECISION);
    for (int i = 0; i < 3; i++) advance(&run, false, 4);
    const reel_tape other = reel_tape_new(REEL_EVAL, &(reel_tape_config){.record = REEL_ON});
    const reel_tensor y = reel_forward(other, run.model, noise(other, REEL_SHAPE(1, 2, 5), 1));
    advance(&run, false, 4);
    ASSERT_FAILS(reel_backward(other, reel_sum(other, y, REEL_ALL_AXES, false)), REEL_ERROR_STATE,
                 "has been changed");
    reel_tape_free(other);
    finish(&run);
}
END_TEST

// Misbehaves from its second call on, which on a GPU is the recording.
static reel_status misbehave(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                             void *user) {
    Run *run = user;
    double value = 0;
    outputs[0] = reel_neg(tape, inputs[0]);
    switch (run->calls) {
    case 1: return reel_item(inputs[0], &value);
    case 2:
        return reel_check(reel_constant(tape, &value, 8, REEL_SCALAR, REEL_FLOAT64, test_device()));
    case 3: return reel_check(reel_keep(outputs[0]));
    case 4: return reel_schedule_step(run->schedule);
    case 5: return reel_module_init(run->model, 1);
    case 6: return reel_optimizer_set_rate(run->optimizer, 1);
    default: return REEL_OK;
    }
}

START_TEST(what_a_replay_could_not_repeat_is_refused) {
    Run run;
    start(&run, REEL_FULL_PRECISION);
    const reel_step step = reel_step_new(misbehave, &run, 1, 1, NULL);
    for (int i = 0; i < 5; i++) {
        const reel_tensor x = VALUES(run.tape, REEL_SCALAR, i);
        reel_tensor y;
        run.calls = i == 1 ? _i : 0;
        const reel_status status = reel_step_run(step, run.tape, &x, 1, &y, 1);
        if (i == 1) ASSERT_FAILS(status, REEL_ERROR_STATE, "could not be replayed");
        if (i == 1) ASSERT_FAILS(reel_check(y), REEL_ERROR_STATE, "could not be replayed");
        if (i != 1) ASSERT_VALUES(y, REEL_SCALAR, -i);
        ASSERT_OK(reel_tape_reset(run.tape));
    }
    reel_step_free(step);
    finish(&run);
}
END_TEST

START_TEST(a_run_checks_its_arguments) {
    Run run;
    start(&run, REEL_FULL_PRECISION);
    reel_tensor pair[] = {noise(run.tape, REEL_SHAPE(2, 2, 5), 1), REEL_NONE}, outputs[2];
    ASSERT_FAILS(reel_step_run(run.step, run.tape, pair, 1, outputs, 2), REEL_ERROR_ARGUMENT,
                 "takes 2 inputs");
    ASSERT_FAILS(reel_step_run(run.step, run.tape, pair, 2, outputs, 2), REEL_ERROR_ARGUMENT,
                 "takes 2 inputs"); // the tape is still marked
    ASSERT_OK(reel_tape_reset(run.tape));
    pair[0] = pair[1] = reel_forward(run.tape, run.model, noise(run.tape, REEL_SHAPE(2, 2, 5), 1));
    ASSERT_FAILS(reel_step_run(run.step, run.tape, pair, 2, outputs, 2), REEL_ERROR_STATE,
                 "reset it first");
    ASSERT_FAILS(reel_check(reel_step_new(NULL, NULL, 0, 0, NULL)), REEL_ERROR_ARGUMENT, "NULL");
    finish(&run);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, a_step_equals_plain_calls, 0, 3);
    tcase_add_loop_test(tests, a_step_notices_what_changes_around_it, 0, 5);
    tcase_add_test(tests, a_replay_counts_as_a_change_to_the_weights);
    tcase_add_loop_test(tests, what_a_replay_could_not_repeat_is_refused, 1, 7);
    tcase_add_test(tests, a_run_checks_its_arguments);
}
