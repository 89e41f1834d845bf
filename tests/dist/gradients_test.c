// What is averaged, and when, on three ranks.
#include "core/checked.h"
#include "core/threads.h"
#include "dist/launch.h"
#include "support/modules.h"
#include "tensor/cuda_module.h"

#include <math.h>
#include <reel/autograd.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 3, LENGTH = 16, TENSOR_BYTES = LENGTH * sizeof(float) };

static Place here;
static reel_tape tape;
static reel_module model;

static reel_module parameters(const char *names) {
    const reel_module made = reel_module_new("Parameters", NULL);
    for (; *names; names++)
        reel_module_add_parameter(made, (char[]){*names, 0}, REEL_SHAPE(LENGTH),
                                  &(reel_tensor_config){.value = 1});
    ASSERT_OK(reel_distribute_model(here.group, placed(made, 0, here.device)));
    return made;
}

// The ranks have 1, 2 and 5 of 8 samples.
static void use_tape(const reel_tape_config *config) {
    reel_tape_free(tape);
    tape = reel_tape_new(REEL_TRAIN, config);
    ASSERT_OK(reel_distribute_tape(here.group, tape, here.rank * here.rank + 1, 8));
}

static void setup(void) {
    here = join((reel_group_config){.bucket_bytes = 1, .sync_batch_norm = true});
    tape = (reel_tape){0};
    use_tape(NULL);
    model = parameters("abc");
}

static void teardown(void) {
    reel_tape_free(tape);
    reel_module_free(model);
    leave(here);
}

static reel_tensor at(const char *name) {
    return reel_module_tensor(model, name);
}

static reel_tensor term(reel_tensor x, double factor) {
    return reel_sum(tape, reel_mul_scalar(tape, x, factor), REEL_ALL_AXES, false);
}

static double first_of(reel_tensor x) {
    return value_of(reel_slice(tape, x, 0, 0, 1, 1));
}

// The first step sums them when asked, and the second during its pass.
START_TEST(a_parameter_may_be_unused_on_some_ranks_or_on_all) {
    for (int step = 0; step < 2; step++) {
        const reel_tensor loss = term(at("a"), here.rank + 1);
        ASSERT_OK(
            reel_backward(tape, here.rank == 1 ? reel_add(tape, term(at("c"), 8), loss) : loss));
        ck_assert_double_eq(first_of(reel_gradient(tape, at("a"))), (1 + 2 * 2 + 5 * 3) / 8.0);
        ck_assert_double_eq(first_of(reel_gradient(tape, at("c"))), 2);
        ck_assert(reel_is_none(reel_gradient(tape, at("b"))));
        ASSERT_OK(reel_tape_reset(tape));
    }
    ck_assert_int_eq(reel_group_bytes(here.group), 4 * (int64_t)TENSOR_BYTES);
}
END_TEST

// Only an update that is longer than the two before it costs a sum that is thrown away.
START_TEST(accumulation_sums_once_for_each_update) {
    static const int passes[] = {3, 3, 1, 3, 3, 4, 4}, sums[] = {1, 2, 3, 4, 5, 7, 8};
    for (size_t update = 0; update < REEL_COUNT(passes); update++) {
        for (int pass = 0; pass < passes[update]; pass++) {
            ASSERT_OK(reel_backward(tape, term(at("a"), here.rank)));
            ASSERT_OK(reel_tape_reset_keeping_gradients(tape));
        }
        ck_assert_double_eq(first_of(reel_gradient(tape, at("a"))), passes[update] * 1.5);
        ck_assert_int_eq(reel_group_bytes(here.group), sums[update] * (int64_t)TENSOR_BYTES);
        ASSERT_OK(reel_tape_reset(tape));
    }
}
END_TEST

static int64_t bytes_seen;

static reel_tensor probe_forward(const reel_operation_call *call) {
    return reel_mul_scalar(call->tape, call->inputs[0], 1);
}

static reel_status probe_backward(const reel_operation_call *call) {
    bytes_seen = reel_group_bytes(here.group);
    call->gradients[0] = call->gradient;
    return REEL_OK;
}

START_TEST(later_layers_are_sent_while_earlier_ones_are_differentiated) {
    const reel_operation probe = {"probe", probe_forward, probe_backward};
    for (int64_t step = 0; step < 2; step++) {
        for (int pass = 0; pass < 2; pass++) {
            const reel_tensor x =
                reel_operation_run(tape, &probe, (reel_tensor[]){at("a")}, 1, NULL);
            const reel_tensor loss = term(reel_mul(tape, reel_mul(tape, x, at("b")), at("c")), 1);
            if (_i) ASSERT_OK(reel_check(reel_mean_over_ranks(tape, loss))); // as if to print it
            const int64_t before = reel_group_bytes(here.group);
            ASSERT_OK(reel_backward(tape, loss));
            ck_assert_int_eq(bytes_seen - before, step * pass * 2 * TENSOR_BYTES);
            ASSERT_OK(reel_tape_reset_keeping_gradients(tape));
        }
        ck_assert_double_eq(first_of(reel_gradient(tape, at("b"))), 2);
        ASSERT_OK(reel_tape_reset(tape));
    }
}
END_TEST

static reel_status summing_backward(const reel_operation_call *call) {
    call->gradients[0] = reel_sum_over_ranks(call->tape, call->gradient);
    return REEL_OK;
}

// Rank 0 has no use for "c", and so could send it before the rule's sum, as the others cannot.
START_TEST(a_rule_of_the_users_may_sum_over_ranks) {
    const reel_operation summing = {"summing", probe_forward, summing_backward};
    for (int step = 0; step < 2; step++) {
        const reel_tensor early = term(at(here.rank ? "c" : "b"), 8);
        const reel_tensor x = reel_operation_run(tape, &summing, (reel_tensor[]){at("a")}, 1, NULL);
        ASSERT_OK(reel_backward(tape, reel_add(tape, early, term(x, 1))));
        ck_assert_double_eq(first_of(reel_gradient(tape, at("a"))), RANKS);
        ck_assert_double_eq(first_of(reel_gradient(tape, at("b"))), 1);
        ck_assert_double_eq(first_of(reel_gradient(tape, at("c"))), 7);
        ASSERT_OK(reel_tape_reset(tape));
    }
}
END_TEST

START_TEST(two_optimisers_share_a_tape) {
    const reel_module critic = parameters("w");
    const reel_tensor w = reel_module_tensor(critic, "w");
    const reel_optimizer own = reel_sgd_new(model, 1, NULL), other = reel_sgd_new(critic, 1, NULL);
    double a_wanted = 1, w_wanted = 1;
    for (int step = 0; step < 3; step++) {
        ASSERT_OK(reel_backward(tape, term(w, here.rank)));
        ASSERT_OK(reel_backward(tape, term(reel_mul(tape, reel_detach(tape, at("a")), w), -1)));
        ASSERT_OK(reel_optimizer_step(other, tape));
        ASSERT_OK(reel_backward(tape, term(reel_mul(tape, at("a"), w), here.rank)));
        ASSERT_OK(reel_optimizer_step(own, tape));
        w_wanted -= 1.5 - a_wanted;
        a_wanted -= 1.5 * w_wanted;
        ck_assert_double_eq(first_of(w), w_wanted);
        ck_assert_double_eq(first_of(at("a")), a_wanted);
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_optimizer_free(own);
    reel_optimizer_free(other);
    reel_module_free(critic);
}
END_TEST

START_TEST(an_overflow_on_one_rank_skips_the_update_on_all) {
    use_tape(&(reel_tape_config){.precision = REEL_MIXED_FLOAT16});
    const reel_optimizer sgd = reel_sgd_new(model, 1, NULL);
    static const double wanted[] = {0.75, 0.75, 0.5};
    for (int step = 0; step < 3; step++) {
        const reel_tensor input = reel_full_like(tape, at("a"), 0);
        ASSERT_OK(reel_watch(tape, input)); // its gradient overflows too, and skips nothing
        const reel_tensor half = reel_cast(tape, at("a"), REEL_FLOAT16);
        ASSERT_OK(reel_backward(
            tape, reel_add(tape, term(half, step == 1 && here.rank == 2 ? 1e3 : 0.25),
                           term(reel_cast(tape, input, REEL_FLOAT16), here.rank ? 0 : 1e3))));
        ASSERT_OK(reel_optimizer_step(sgd, tape));
        ck_assert_double_eq(first_of(at("a")), wanted[step]);
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_optimizer_free(sgd);
}
END_TEST

static reel_tensor rows_of_rank(reel_tensor x) {
    static const int64_t ends[] = {0, 1, 1, 8}; // one row, none, and seven
    return reel_slice(tape, reel_detach(tape, x), 0, ends[here.rank], ends[here.rank + 1], 1);
}

static reel_tensor drawn_alone(reel_tape alone, const char *name, reel_dtype dtype) {
    return reel_random_normal(alone, name, REEL_SHAPE(8, 4), dtype, here.device);
}

START_TEST(shared_statistics_keep_a_small_spread_beside_a_large_mean) {
    const reel_tape alone = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor x = reel_add_scalar(alone, drawn_alone(alone, "x", REEL_FLOAT32), 1e4);
    const reel_tensor exact = reel_batch_norm(alone, reel_cast(alone, x, REEL_FLOAT64), NULL, NULL);
    const reel_tensor y = reel_batch_norm(tape, rows_of_rank(x), NULL, NULL);
    ck_assert_double_le(largest_difference(y, rows_of_rank(exact)), 2e-3); // float32 steps by 1e-3
    reel_tape_free(alone);
}
END_TEST

// The derivative of a penalty on the gradient, as in a WGAN-GP.
static reel_tensor second_derivative(reel_tape on, reel_tensor x, reel_tensor weights) {
    ASSERT_OK(reel_watch(on, x));
    const reel_tensor y = reel_tanh(on, reel_mul(on, reel_batch_norm(on, x, NULL, NULL), weights));
    const reel_tensor first = reel_grad(on, reel_sum(on, y, REEL_ALL_AXES, false), x,
                                        &(reel_grad_config){.record = true});
    return reel_grad(on, reel_sum(on, reel_square(on, first), REEL_ALL_AXES, false), x, NULL);
}

START_TEST(shared_statistics_have_second_derivatives) {
    const reel_tape alone = reel_tape_new(REEL_TRAIN, NULL);
    const reel_tensor x = drawn_alone(alone, "x", REEL_FLOAT64);
    const reel_tensor weights = drawn_alone(alone, "weights", REEL_FLOAT64);
    const reel_tensor got = second_derivative(tape, rows_of_rank(x), rows_of_rank(weights));
    const reel_tensor wanted = second_derivative(alone, x, weights);
    ck_assert_double_le(largest_difference(got, rows_of_rank(wanted)), 1e-10);
    reel_tape_free(alone);
}
END_TEST

START_TEST(a_mean_over_ranks_is_weighted_and_has_a_gradient) {
    const reel_tensor mean = reel_mean_over_ranks(tape, reel_mul_scalar(tape, at("a"), here.rank));
    ck_assert_double_eq(first_of(mean), 1.5);
    ck_assert_double_eq(first_of(reel_sum_over_ranks(tape, at("b"))), RANKS);
    ASSERT_OK(reel_backward(tape, term(reel_square(tape, mean), 1)));
    ck_assert_double_eq(first_of(reel_gradient(tape, at("a"))), 2 * 1.5 * 1.5);

    ASSERT_OK(reel_distribute_tape(here.group, tape, here.rank == 0, 1));
    ck_assert_double_eq(
        first_of(reel_mean_over_ranks(tape, reel_full_like(tape, mean, here.rank ? NAN : 7))), 7);
}
END_TEST

START_TEST(ranks_drop_out_different_elements) {
    const reel_tensor kept = reel_dropout(
        tape, NULL, reel_full(tape, REEL_SHAPE(999), 0.5, REEL_FLOAT32, here.device), 0.5);
    const reel_tensor by_one =
        reel_compare_scalar(tape, reel_sum_over_ranks(tape, kept), REEL_EQUAL, 1);
    ck_assert_double_eq_tol(value_of(term(reel_cast(tape, by_one, REEL_FLOAT32), 1.0 / 999)),
                            3 / 8.0, 0.06);
}
END_TEST

START_TEST(ranks_divide_the_cores_and_the_gpus) {
    cpu_set_t cores;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    reel_tape_config settings;
    ASSERT_OK(reel_tape_settings(tape, &settings));
    ck_assert_int_eq(settings.threads, min64(max64(CPU_COUNT(&cores) / RANKS, 1), MAX_THREADS));
    ck_assert_int_eq(here.device, test_device() == REEL_CPU
                                      ? REEL_CPU
                                      : REEL_CUDA + here.rank % cuda_device_count());
}
END_TEST

START_TEST(a_model_or_a_tape_that_was_left_out_is_an_error) {
    const reel_module forgotten = reel_module_clone(model);
    ASSERT_FAILS(reel_backward(tape, term(reel_module_tensor(forgotten, "a"), 1)), REEL_ERROR_STATE,
                 "call reel_distribute_model");
    reel_module_free(forgotten);
    reel_tape_free(tape);
    tape = reel_tape_new(REEL_TRAIN, NULL);
    ASSERT_FAILS(reel_backward(tape, term(at("a"), 1)), REEL_ERROR_STATE, "has no share");
}
END_TEST

static void refuse(reel_module usual, reel_module odd, const char *words) {
    const reel_module mine = placed(here.rank == 2 ? odd : usual, 0, here.device);
    ASSERT_FAILS(reel_distribute_model(here.group, mine), REEL_ERROR_MISMATCH, words);
    reel_module_free(usual);
    reel_module_free(odd);
}

START_TEST(every_rank_is_told_how_models_or_loaders_differ) {
    refuse(reel_dense_new(2, 3, NULL), reel_dense_new(2, 4, NULL),
           "on rank 2: the model has weight float32 [4, 2] on");
    refuse(reel_chain(reel_dense_new(2, 3, NULL)),
           reel_chain(reel_dense_new(2, 3, NULL), reel_flatten_new()),
           "has model.1 (Flatten) where rank 0's has nothing");
    const reel_loader loader = pictures(9, 1, here.rank == 1 ? 4 : 3, REEL_CPU);
    ASSERT_FAILS(reel_distribute_loader(here.group, loader), REEL_ERROR_MISMATCH,
                 "on rank 1: the loader has batch_size 4 where rank 0's has batch_size 3");
    reel_loader_free(loader);
    ASSERT_FAILS(reel_distribute_model(here.group, here.rank ? (reel_module){0} : model),
                 REEL_ERROR_HANDLE, "on rank 1:");
}
END_TEST

// In the second step, whose pass sends the gradients, rank 0's loss leaves the BatchNorm out.
START_TEST(one_rank_skips_a_shared_rule) {
    for (int step = 0; step < 2; step++) {
        const reel_tensor y =
            reel_batch_norm(tape, reel_reshape(tape, at("a"), REEL_SHAPE(4, 4)), NULL, NULL);
        if (reel_backward(tape, term(step == 1 && here.rank == 0 ? at("b") : y, 1)))
            reel_group_abort(here.group, NULL);
        ASSERT_OK(reel_check(reel_gradient(tape, at("a"))));
        ASSERT_OK(reel_tape_reset(tape));
    }
}
END_TEST

START_TEST(a_shared_rule_that_one_rank_skips_is_an_error_and_no_hang) {
    if (!can_launch()) return;
    setenv("REEL_TEST_PART", "skip", 1);
    const Outcome outcome = launch(2, "reel-tests dist/gradients");
    unsetenv("REEL_TEST_PART");
    ck_assert_msg(strstr(outcome.err, "BatchNorm's backward pass, while rank 0 is averaging"),
                  "%.3000s", outcome.err);
    ck_assert_int_eq(outcome.status, 1);
}
END_TEST

START_TEST(on_three_ranks) {
    launch_suite(RANKS, "dist/gradients");
}
END_TEST

TESTS {
    if (!is_a_rank()) {
        tcase_add_test(tests, on_three_ranks);
        tcase_add_test(tests, a_shared_rule_that_one_rank_skips_is_an_error_and_no_hang);
        return;
    }
    tcase_add_checked_fixture(tests, setup, teardown);
    if (getenv("REEL_TEST_PART")) {
        tcase_add_test(tests, one_rank_skips_a_shared_rule);
        return;
    }
    tcase_add_test(tests, a_parameter_may_be_unused_on_some_ranks_or_on_all);
    tcase_add_test(tests, accumulation_sums_once_for_each_update);
    tcase_add_loop_test(tests, later_layers_are_sent_while_earlier_ones_are_differentiated, 0, 2);
    tcase_add_test(tests, a_rule_of_the_users_may_sum_over_ranks);
    tcase_add_test(tests, two_optimisers_share_a_tape);
    tcase_add_test(tests, an_overflow_on_one_rank_skips_the_update_on_all);
    tcase_add_test(tests, shared_statistics_keep_a_small_spread_beside_a_large_mean);
    tcase_add_test(tests, shared_statistics_have_second_derivatives);
    tcase_add_test(tests, a_mean_over_ranks_is_weighted_and_has_a_gradient);
    tcase_add_test(tests, ranks_drop_out_different_elements);
    tcase_add_test(tests, ranks_divide_the_cores_and_the_gpus);
    tcase_add_test(tests, a_model_or_a_tape_that_was_left_out_is_an_error);
    tcase_add_test(tests, every_rank_is_told_how_models_or_loaders_differ);
}
