// The fit loop, metrics and checkpoints on several ranks, and the ways in which a job can end
// early.
#include "dist/launch.h"
#include "support/files.h"
#include "support/modules.h"

#include <reel/fit.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CUT = 5, STEPS = 9 };

static Place here;

// What the last rank does after step CUT.
typedef enum { GO_ON, STOP, DIE, FAIL, LEAVE } Mishap;

static reel_status meddle(reel_fit_report *report, void *user) {
    const Mishap mishap = *(const Mishap *)user;
    if (report->event != REEL_FIT_STEP || report->step != CUT || here.rank != here.ranks - 1)
        return REEL_OK;
    if (mishap == DIE) raise(SIGKILL);
    if (mishap == LEAVE && reel_group_free(here.group)) pause(); // until rank 0 ends the job
    report->stop = mishap == STOP;
    return mishap == FAIL ? reel_fail(REEL_ERROR_USER, "the disk is on fire") : REEL_OK;
}

// With dropout and each rank's own BatchNorm, results depend on the number of ranks.
static reel_module network(bool depends_on_ranks) {
    const reel_module middle = depends_on_ranks
                                   ? reel_chain(reel_batch_norm_new(4, NULL), reel_dropout_new(0.2))
                                   : reel_activation_new((reel_activation){REEL_TANH});
    return placed(reel_chain(reel_conv_new(3, 4, &(reel_conv_config){.kernel = {1, 1}}), middle,
                             reel_flatten_new(), reel_dense_new(16, 10, NULL)),
                  0, here.device);
}

// An epoch is four steps of two batches, the last of which has a single sample.
static reel_fit_report train(reel_module model, bool shared, const char *checkpoint,
                             Mishap mishap) {
    const reel_loader loader = pictures(29, 2, 4, here.device);
    const reel_optimizer sgd = reel_sgd_new(model, 0.05, &(reel_sgd_config){.momentum = 0.9});
    const reel_fit_config config = {.epochs = 9,
                                    .max_steps = STEPS,
                                    .accumulate = 2,
                                    .validation = pictures(11, 2, 5, here.device),
                                    .callback = meddle,
                                    .user = &mishap,
                                    .checkpoint = checkpoint,
                                    .resume = checkpoint,
                                    .save_every = checkpoint ? 2 : 0};
    if (shared) {
        ASSERT_OK(reel_distribute(here.group, model, loader));
        ASSERT_OK(reel_distribute_loader(here.group, config.validation));
    }
    reel_fit_report report;
    const reel_status status = reel_fit(model, sgd, loader, &config, &report);
    if (status) reel_group_abort(here.group, NULL);
    ASSERT_OK(status);
    reel_loader_free(config.validation);
    reel_loader_free(loader);
    reel_optimizer_free(sgd);
    return report;
}

static int64_t steps_after(bool depends_on_ranks, const char *checkpoint, Mishap mishap) {
    const reel_module model = network(depends_on_ranks);
    const int64_t steps = train(model, true, checkpoint, mishap).step;
    assert_ranks_agree(here, module_hash(model));
    reel_module_free(model);
    return steps;
}

static void setup(void) {
    here = join((reel_group_config){0});
}

static void teardown(void) {
    leave(here);
}

// ---- On three ranks

START_TEST(a_run_that_one_rank_stops_resumes_bit_for_bit) {
    ck_assert_int_eq(steps_after(true, "uncut.h5", GO_ON), STEPS);
    ck_assert_int_eq(steps_after(true, "cut.h5", STOP), CUT);
    ck_assert_int_eq(steps_after(true, "cut.h5", GO_ON), STEPS);
    ck_assert(files_are_equal("cut.h5", "uncut.h5"));
    ck_assert_int_eq(steps_after(false, "three.h5", STOP), CUT);
}
END_TEST

static double draw(reel_tape tape) {
    return value_of(reel_random_normal(tape, "noise", REEL_SCALAR, REEL_FLOAT32, REEL_CPU));
}

START_TEST(random_numbers_resume_although_rank_zero_has_drawn_none) {
    const reel_module model = network(false);
    const reel_loader loader = pictures(6, 2, 6, here.device);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    ASSERT_OK(reel_distribute(here.group, model, loader));
    reel_batch batch;
    ck_assert(reel_loader_next(loader, tape, &batch));
    if (here.rank) draw(tape);
    ASSERT_OK(reel_backward(tape, reel_cross_entropy(tape, reel_forward(tape, model, batch.input),
                                                     batch.target, NULL)));
    ASSERT_OK(reel_tape_reset(tape));
    const reel_entry state[] = {reel_module_entry("model", model), reel_tape_entry("random", tape)};
    ASSERT_OK(reel_checkpoint_save("drawn.h5", state, REEL_COUNT(state)));
    const double uncut = draw(tape);
    ASSERT_OK(reel_tape_reset(tape));
    ASSERT_OK(reel_group_wait(here.group));
    ASSERT_OK(reel_checkpoint_load("drawn.h5", state, REEL_COUNT(state), NULL));
    ck_assert_double_eq(draw(tape), uncut);
    reel_tape_free(tape);
    reel_loader_free(loader);
    reel_module_free(model);
}
END_TEST

static const struct {
    bool normed;
    int64_t batch, last, shares[3];
} short_batches[] = {{true, 7, 6, {2, 2, 2}}, {true, 7, 5, {3, 2, 0}}, {true, 7, 4, {2, 2, 0}},
                     {true, 7, 3, {3, 0, 0}}, {true, 7, 1, {1, 0, 0}}, {true, 6, 5, {2, 2, 1}},
                     {false, 7, 4, {2, 1, 1}}};

START_TEST(a_short_batch_leaves_batch_norm_no_lone_sample) {
    const int64_t size = short_batches[_i].batch, samples = size + short_batches[_i].last;
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_module model = network(short_batches[_i].normed);
    double sums[2];
    reel_batch batch;
    for (int shared = 0; shared < 2; shared++) {
        const reel_loader loader = pictures(samples, 1, size, here.device);
        if (shared) ASSERT_OK(reel_distribute(here.group, model, loader));
        for (int i = 0; i < 2; i++) ck_assert(reel_loader_next(loader, tape, &batch));
        sums[shared] =
            value_of(reel_sum_over_ranks(tape, reel_sum(tape, batch.input, REEL_ALL_AXES, false)));
        reel_loader_free(loader);
    }
    ck_assert_int_eq(batch.size, short_batches[_i].shares[here.rank]);
    ck_assert_double_eq_tol(sums[1], sums[0], 1e-5);
    reel_module_free(model);
    reel_tape_free(tape);
}
END_TEST

START_TEST(every_rank_has_the_metrics_of_the_whole_set) {
    const reel_module model = network(false);
    reel_metrics metrics[2];
    reel_score scores[2];
    for (int shared = 0; shared < 2; shared++) {
        const reel_loader loader = pictures(61, 2, 20, here.device);
        if (shared) ASSERT_OK(reel_distribute_loader(here.group, loader));
        metrics[shared] = reel_metrics_new(10, NULL);
        ASSERT_OK(reel_evaluate(model, loader, &(reel_evaluate_config){.metrics = metrics[shared]},
                                &scores[shared]));
        reel_loader_free(loader);
    }
    ck_assert_double_eq_tol(scores[1].loss, scores[0].loss, 1e-6);
    ck_assert_double_eq(scores[1].accuracy, scores[0].accuracy);
    ck_assert_double_eq(reel_metrics_top_k(metrics[1], 3), reel_metrics_top_k(metrics[0], 3));
    for (int cell = 0; cell < 100; cell++)
        ck_assert_int_eq(reel_metrics_confusion(metrics[1], cell / 10, cell % 10),
                         reel_metrics_confusion(metrics[0], cell / 10, cell % 10));
    for (int i = 0; i < 2; i++) reel_metrics_free(metrics[i]);
    reel_module_free(model);
}
END_TEST

START_TEST(only_rank_zero_writes_a_model) {
    const reel_module model = network(false);
    ASSERT_OK(reel_distribute_model(here.group, model));
    const reel_entry entry = reel_module_entry("model", model);
    ASSERT_OK(reel_checkpoint_save(here.rank ? "others.h5" : "first.h5", &entry, 1));
    ASSERT_OK(reel_group_wait(here.group));
    ASSERT_OK(reel_checkpoint_load("first.h5", &entry, 1, NULL));
    ASSERT_FAILS(reel_checkpoint_load("others.h5", &entry, 1, NULL), REEL_ERROR_NOT_FOUND, "");
    reel_module_free(model);
}
END_TEST

// ---- On two

START_TEST(the_run_of_three_ends_as_that_of_one_process) {
    const reel_module shared = network(false), alone = network(false);
    const reel_fit_report got = train(shared, true, "three.h5", GO_ON);
    const reel_fit_report wanted = train(alone, false, NULL, GO_ON);
    ck_assert_double_le(modules_apart(shared, alone), 1e-5);
    ck_assert_double_eq_tol(got.train.loss, wanted.train.loss, 1e-5);
    ck_assert_double_eq_tol(got.validation.loss, wanted.validation.loss, 1e-5);
    ck_assert_double_eq(got.train.accuracy, wanted.train.accuracy);
    reel_module_free(shared);
    reel_module_free(alone);
}
END_TEST

START_TEST(the_last_rank_meets_its_mishap) {
    ck_assert_int_lt(steps_after(false, "run.h5", (Mishap)_i), 0); // it must not come back
}
END_TEST

// ---- Launching those

START_TEST(on_three_ranks_and_then_on_two) {
    setenv("REEL_TEST_PART", "three", 1);
    launch_suite(3, "dist/fit");
    setenv("REEL_TEST_PART", "two", 1);
    launch_suite(2, "dist/fit");
}
END_TEST

static const struct {
    const char *part, *words;
} endings[] = {[DIE] = {"die", "rank 1 with PID"},
               [FAIL] = {"fail", "rank 1 of 2: reel_fit: the disk is on fire"},
               [LEAVE] = {"leave", "rank 1 is leaving the group, while rank 0 is between"}};

START_TEST(a_mishap_ends_the_job_and_leaves_the_last_checkpoint) {
    if (!can_launch()) return;
    setenv("REEL_TEST_PART", endings[_i].part, 1);
    const Outcome outcome = launch(2, "reel-tests dist/fit");
    ck_assert_msg(strstr(outcome.err, endings[_i].words), "%.3000s", outcome.err);
    ck_assert_int_eq(outcome.status, _i == DIE ? 128 + SIGKILL : 1);
    int64_t step = 0;
    ASSERT_OK(
        reel_checkpoint_load("run.h5", (reel_entry[]){reel_int_entry("step", &step)}, 1, NULL));
    ck_assert_int_eq(step, CUT - 1);
}
END_TEST

TESTS {
    const char *part = getenv("REEL_TEST_PART");
    if (!part) {
        tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
        tcase_add_test(tests, on_three_ranks_and_then_on_two);
        tcase_add_loop_test(tests, a_mishap_ends_the_job_and_leaves_the_last_checkpoint, DIE,
                            LEAVE + 1);
        return;
    }
    tcase_add_checked_fixture(tests, setup, teardown);
    if (strcmp(part, "three") == 0) {
        tcase_add_test(tests, a_run_that_one_rank_stops_resumes_bit_for_bit);
        tcase_add_test(tests, random_numbers_resume_although_rank_zero_has_drawn_none);
        tcase_add_loop_test(tests, a_short_batch_leaves_batch_norm_no_lone_sample, 0,
                            (int)REEL_COUNT(short_batches));
        tcase_add_test(tests, every_rank_has_the_metrics_of_the_whole_set);
        tcase_add_test(tests, only_rank_zero_writes_a_model);
    }
    if (strcmp(part, "two") == 0)
        tcase_add_test(tests, the_run_of_three_ends_as_that_of_one_process);
    for (int mishap = DIE; mishap <= LEAVE; mishap++) {
        if (strcmp(part, endings[mishap].part) == 0)
            tcase_add_loop_test(tests, the_last_rank_meets_its_mishap, mishap, mishap + 1);
    }
}
