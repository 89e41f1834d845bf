// The recipe of docs/optimizers.md, against one big batch.
#include "support/modules.h"

#include <math.h>

enum { SAMPLES = 12, FEATURES = 5 };

typedef struct {
    reel_module model;
    reel_optimizer sgd;
    reel_tape tape;
    int64_t part; // samples in each backward pass
    bool resets;  // between them
} Run;

static Run start(reel_precision precision, int64_t part) {
    const reel_dense_config tanh = {.activation = {REEL_TANH}};
    const reel_module model =
        prepared(reel_chain(reel_dense_new(FEATURES, 8, &tanh), reel_dense_new(8, 3, NULL)), 1);
    return (Run){model, reel_sgd_new(model, 0.5, &(reel_sgd_config){.momentum = 0.5}),
                 reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = precision}), part,
                 true};
}

static void finish(const Run *run) {
    reel_tape_free(run->tape);
    reel_optimizer_free(run->sgd);
    reel_module_free(run->model);
}

// Gives the norm of the whole gradient.
static reel_status train(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                         void *user) {
    const Run *run = user;
    for (int64_t first = 0; first < SAMPLES; first += run->part) {
        const reel_tensor x = reel_slice(tape, inputs[0], 0, first, first + run->part, 1);
        const reel_tensor y = reel_forward(tape, run->model, x);
        const reel_tensor loss = reel_mse(tape, y, reel_full_like(tape, y, 0), NULL);
        const double share = (double)reel_tensor_size(x, 0) / SAMPLES;
        ASSERT_OK(reel_backward(tape, reel_mul_scalar(tape, loss, share)));
        if (run->resets) ASSERT_OK(reel_tape_reset_keeping_gradients(tape));
    }
    outputs[0] = reel_clip_gradient_norm(tape, run->model, 0.05);
    return reel_optimizer_step(run->sgd, tape);
}

// `first_scale` multiplies the first sample.
static double advance(Run *run, reel_step step, float first_scale) {
    float values[SAMPLES * FEATURES];
    Draws draws = {.key = 1};
    for (size_t i = 0; i < REEL_COUNT(values); i++)
        values[i] = (float)draw_normal(&draws) * (i < FEATURES ? first_scale : 1);
    const reel_tensor x = reel_tensor_from(values, sizeof values, REEL_SHAPE(SAMPLES, FEATURES),
                                           REEL_FLOAT32, test_device());
    reel_tensor norm;
    ASSERT_OK(step.id ? reel_step_run(step, run->tape, &x, 1, &norm, 1)
                      : train(run->tape, &x, &norm, run));
    const double value = value_of(norm);
    ASSERT_OK(reel_tape_reset(run->tape));
    reel_tensor_free(x);
    return value;
}

// The last part is short. A reel_step cannot reset its tape, and need not.
START_TEST(parts_add_up_to_one_batch) {
    const double tolerance = (double[]){1e-5, 2e-2, 2e-3}[_i];
    Run whole = start(REEL_FULL_PRECISION, SAMPLES), parts = start((reel_precision)_i, 5);
    Run captured = start((reel_precision)_i, 5);
    captured.resets = false;
    const reel_step step = reel_step_new(train, &captured, 1, 1, NULL);
    for (int i = 0; i < 4; i++) {
        const double norm = advance(&whole, (reel_step){0}, 1);
        ck_assert_double_gt(norm, 0.05);
        ck_assert_double_eq_tol(advance(&parts, (reel_step){0}, 1) / norm, 1, tolerance);
        advance(&captured, step, 1);
    }
    ck_assert_double_lt(distance_between(reel_module_tensor(parts.model, "1.bias"),
                                         reel_module_tensor(whole.model, "1.bias")),
                        tolerance);
    ck_assert_uint_eq(module_hash(captured.model), module_hash(parts.model));
    reel_step_free(step);
    finish(&captured);
    finish(&parts);
    finish(&whole);
}
END_TEST

START_TEST(an_overflow_in_the_first_part_skips_that_step_alone) {
    Run run = start(REEL_MIXED_FLOAT16, 4);
    const uint64_t before = module_hash(run.model);
    ck_assert(!isfinite(advance(&run, (reel_step){0}, 1e9F)));
    ck_assert_uint_eq(module_hash(run.model), before);
    ck_assert(isfinite(advance(&run, (reel_step){0}, 1)));
    ck_assert_uint_ne(module_hash(run.model), before);
    finish(&run);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, parts_add_up_to_one_batch, 0, 3);
    tcase_add_test(tests, an_overflow_in_the_first_part_skips_that_step_alone);
}
