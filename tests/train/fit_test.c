#include "support/batches.h"
#include "support/sweep.h"
#include "support/values.h"
#include "train/text.h"

#include <math.h>
#include <reel/augment.h>
#include <reel/fit.h>

enum { SAMPLES = 22, CLASSES = 3, PIXELS = 6, BATCH = 4, EPOCH_STEPS = 6 };

static float pixels[SAMPLES][PIXELS];

// Noise, with a bright row whose place, plus `offset`, gives the class.
static reel_dataset pictures(int offset) {
    int64_t labels[SAMPLES];
    Draws draws = {.key = 5};
    for (int i = 0; i < SAMPLES; i++) {
        labels[i] = (i + offset) % CLASSES;
        for (int j = 0; j < PIXELS; j++)
            pixels[i][j] = (float)(0.2 * draw_normal(&draws) + (j / 2 == i % CLASSES));
    }
    return dataset_of((Samples){pixels, REEL_SHAPE(SAMPLES, 1, 3, 2)},
                      (Samples){labels, REEL_SHAPE(SAMPLES), REEL_INT64});
}

static reel_loader loader_of(reel_dataset dataset, int64_t batch, bool shuffle) {
    const reel_loader loader = reel_loader_new(
        dataset, batch, &(reel_loader_config){.device = test_device(), .shuffle = shuffle});
    reel_dataset_free(dataset);
    return loader;
}

typedef struct {
    reel_module model;
    reel_optimizer sgd;
    reel_loader train, validation;
    reel_schedule schedule;
} Run;

static Run run_of(reel_module model, reel_dataset data, int64_t batch) {
    ASSERT_OK(reel_module_init(model, 1));
    ASSERT_OK(reel_module_to(model, test_device()));
    const reel_optimizer sgd = reel_sgd_new(model, 0.2, &(reel_sgd_config){.momentum = 0.5});
    return (Run){model, sgd, loader_of(data, batch, true), loader_of(pictures(0), 5, false),
                 reel_cosine_schedule_new(sgd, 30, NULL)};
}

static Run linear_run(reel_dataset data, int64_t batch) {
    return run_of(reel_chain(reel_flatten_new(), reel_dense_new(PIXELS, CLASSES, NULL)), data,
                  batch);
}

// With everything that has a state of its own.
static Run noisy_run(void) {
    const reel_dataset plain = pictures(0);
    const reel_dataset mixed =
        reel_dataset_augment(plain, &(reel_augment_config){.flip = true, .mixup = 0.2});
    reel_dataset_free(plain);
    return run_of(reel_chain(reel_flatten_new(), reel_batch_norm_new(PIXELS, NULL),
                             reel_dropout_new(0.2), reel_dense_new(PIXELS, CLASSES, NULL)),
                  mixed, BATCH);
}

static void free_run(Run run) {
    reel_schedule_free(run.schedule);
    reel_loader_free(run.train);
    reel_loader_free(run.validation);
    reel_optimizer_free(run.sgd);
    reel_module_free(run.model);
}

static reel_status fit(Run run, reel_fit_config config, reel_fit_report *report) {
    const reel_tape_config one_thread = {.threads = 1};
    if (!config.tape) config.tape = &one_thread;
    return reel_fit(run.model, run.sgd, run.train, &config, report);
}

static double distance_of(Run a, Run b) {
    return distance_between(reel_module_tensor(a.model, "1.weight"),
                            reel_module_tensor(b.model, "1.weight"));
}

START_TEST(it_does_what_a_loop_by_hand_does) {
    const Run ready = linear_run(pictures(0), BATCH), own = linear_run(pictures(0), BATCH);
    reel_fit_report report;
    const reel_fit_config config = {
        .epochs = 2, .clip_norm = 0.5, .schedule = ready.schedule, .schedule_by_epoch = _i};
    ASSERT_OK(fit(ready, config, &report));

    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_metrics metrics = reel_metrics_new(CLASSES, NULL);
    double sum = 0;
    for (int epoch = 0; epoch < 2; epoch++) {
        sum = 0;
        ASSERT_OK(reel_metrics_reset(metrics));
        for (reel_batch batch; reel_loader_next(own.train, tape, &batch); reel_tape_reset(tape)) {
            const reel_tensor logits = reel_forward(tape, own.model, batch.input);
            const reel_tensor loss = reel_cross_entropy(tape, logits, batch.target, NULL);
            sum += value_of(loss) * (double)batch.size;
            ASSERT_OK(reel_metrics_add(metrics, tape, logits, batch.target));
            ASSERT_OK(reel_backward(tape, loss));
            reel_clip_gradient_norm(tape, own.model, 0.5);
            ASSERT_OK(reel_optimizer_step(own.sgd, tape));
            if (!_i || batch.index == EPOCH_STEPS - 1) ASSERT_OK(reel_schedule_step(own.schedule));
        }
    }
    ck_assert(distance_of(ready, own) == 0 && report.step == 2 * EPOCH_STEPS && report.epoch == 2);
    ck_assert(report.train.loss == sum / SAMPLES &&
              report.train.accuracy == reel_metrics_accuracy(metrics));
    ck_assert(report.best_epoch == 2 && report.best == report.train.loss &&
              isnan(report.validation.loss));

    reel_score score;
    ASSERT_OK(reel_evaluate(ready.model, ready.validation,
                            &(reel_evaluate_config){.metrics = metrics}, &score));
    ck_assert(score.accuracy == 1 && reel_metrics_confusion(metrics, 0, 0) == 8 &&
              score.loss < report.train.loss);
    ck_assert(reel_loader_epoch(ready.validation) == 0 &&
              reel_loader_position(ready.validation) == 0);
    reel_metrics_free(metrics);
    reel_tape_free(tape);
    free_run(ready);
    free_run(own);
}
END_TEST

// An epoch ends with a step of a full batch and a short one, of a short one, or is one step.
START_TEST(accumulated_batches_act_as_one) {
    const int64_t count = (int64_t[]){2, 5, INT64_MAX}[_i];
    const Run small = linear_run(pictures(0), BATCH),
              large = linear_run(pictures(0), _i < 2 ? count * BATCH : count);
    reel_fit_report a, b;
    ASSERT_OK(
        fit(small, (reel_fit_config){.epochs = 2, .accumulate = count, .clip_norm = 0.5}, &a));
    ASSERT_OK(fit(large, (reel_fit_config){.epochs = 2, .clip_norm = 0.5}, &b));
    ck_assert(a.step == b.step && distance_of(small, large) < 1e-6 &&
              fabs(a.train.loss - b.train.loss) < 1e-6);
    free_run(small);
    free_run(large);
}
END_TEST

typedef struct {
    reel_fit_event event;
    int step;
    bool dies;
} Interruption;

static reel_status interrupt(reel_fit_report *report, void *user) {
    const Interruption *when = user;
    if (report->event != when->event || report->step != when->step) return REEL_OK;
    report->stop = true;
    return when->dies ? reel_fail(REEL_ERROR_USER, "the power is cut") : REEL_OK;
}

static const char *const files[2][4] = {{"a.h5", "a-best.h5", "a.csv", "a.svg"},
                                        {"b.h5", "b-best.h5", "b.csv", "b.svg"}};

static reel_status noisy_fit(int which, int threads, Interruption when, reel_fit_report *report) {
    const Run run = noisy_run();
    const reel_tape_config tape = {.seed = 4, .threads = threads};
    const reel_fit_config config = {.epochs = 3,
                                    .callback = interrupt,
                                    .user = &when,
                                    .tape = &tape,
                                    .schedule = run.schedule,
                                    .validation = run.validation,
                                    .resume = true,
                                    .checkpoint = files[which][0],
                                    .save_every = 10,
                                    .best = files[which][1],
                                    .log = files[which][2],
                                    .curves = files[which][3]};
    const reel_status status = fit(run, config, report);
    free_run(run);
    return status;
}

START_TEST(a_resumed_run_writes_the_same_files_as_an_uncut_one) {
    const Interruption cuts[] = {{REEL_FIT_START, 0},        {REEL_FIT_STEP, 3},
                                 {REEL_FIT_STEP, 6},         {REEL_FIT_EPOCH, 6},
                                 {REEL_FIT_EPOCH, 12, true}, {REEL_FIT_STEP, 17, true}};
    reel_fit_report whole, cut;
    ASSERT_OK(noisy_fit(0, 1, (Interruption){0}, &whole));
    for (size_t i = 0; i < REEL_COUNT(cuts); i++) {
        ck_assert_int_eq(noisy_fit(1, 2, cuts[i], &cut), cuts[i].dies ? REEL_ERROR_USER : REEL_OK);
        ck_assert_int_eq(cut.step, cuts[i].step);
    }
    for (int again = 0; again < 2; again++) {
        ASSERT_OK(noisy_fit(1, 3, (Interruption){0}, &cut));
        ck_assert(cut.epoch == 3 && cut.best == whole.best &&
                  cut.validation.loss == whole.validation.loss);
        for (int i = 0; i < 4; i++)
            ck_assert_msg(files_are_equal(files[0][i], files[1][i]), "%s", files[1][i]);
    }
    ck_assert(count_in_file("a.csv", "\n") == 4 && count_in_file("a.svg", "<polyline") == 3);
}
END_TEST

// The training labels are wrong, so the first epoch is the best.
START_TEST(it_stops_early_and_keeps_the_best) {
    const Run run = linear_run(pictures(1), BATCH);
    const reel_schedule plateau = reel_plateau_schedule_new(run.sgd, 1, 0.5, NULL);
    FILE *out = fopen("out", "w");
    int64_t own = 7;
    const reel_entry entries[] = {reel_int_entry("own", &own),
                                  reel_module_entry("model", run.model)};
    const reel_fit_config config = {.epochs = 50,
                                    .plateau = plateau,
                                    .validation = run.validation,
                                    .patience = 2,
                                    .monitor = _i ? REEL_HIGHEST_ACCURACY : REEL_LOWEST_LOSS,
                                    .best = "best.h5",
                                    .entries = entries,
                                    .entry_count = 1,
                                    .progress = out};
    reel_fit_report report;
    ASSERT_OK(fit(run, config, &report));
    fclose(out);
    ck_assert(report.epoch == 3 && report.best_epoch == 1 &&
              (_i || reel_optimizer_rate(run.sgd) == 0.1));
    ck_assert(count_in_file("out", "validation loss") == 3 &&
              count_in_file("out", "  best\n") == 1);
    ck_assert_int_eq(count_in_file("out", "no gain since epoch 1\n"), 1);

    own = 0;
    ASSERT_OK(reel_checkpoint_load("best.h5", entries, 2, NULL));
    reel_score score;
    ASSERT_OK(reel_evaluate(run.model, run.validation, NULL, &score));
    ck_assert(own == 7 && (_i ? score.accuracy : score.loss) == report.best &&
              score.loss < report.validation.loss);
    reel_schedule_free(plateau);
    free_run(run);
}
END_TEST

static reel_tensor squared_error(reel_tape tape, reel_tensor output, reel_tensor target,
                                 void *user) {
    return reel_mse(tape, output, target, user);
}

// Targets that are the inputs, given or implied.
START_TEST(other_tasks_need_a_loss_of_their_own) {
    reel_dataset_free(pictures(0));
    const Samples rows = {pixels, REEL_SHAPE(SAMPLES, PIXELS)};
    const Run run = run_of(reel_dense_new(PIXELS, PIXELS, NULL),
                           dataset_of(rows, _i ? rows : (Samples){0}), BATCH);
    ASSERT_FAILS(fit(run, (reel_fit_config){0}, NULL), REEL_ERROR_ARGUMENT,
                 "set the config's `loss`");
    reel_loss_config each = {.reduction = REEL_REDUCE_NONE};
    ASSERT_FAILS(fit(run, (reel_fit_config){.loss = squared_error, .user = &each}, NULL),
                 REEL_ERROR_SHAPE, "the loss is [4, 6]");
    reel_fit_report report;
    ASSERT_OK(fit(run, (reel_fit_config){.epochs = 20, .loss = squared_error}, &report));
    ck_assert(report.train.loss < 0.02 && isnan(report.train.accuracy) &&
              report.step == 20 * EPOCH_STEPS);
    ASSERT_FAILS(
        fit(run, (reel_fit_config){.loss = squared_error, .monitor = REEL_HIGHEST_ACCURACY}, NULL),
        REEL_ERROR_ARGUMENT, "no accuracy");
    free_run(run);
}
END_TEST

START_TEST(mistakes_are_found_before_training) {
    const Run run = linear_run(pictures(0), BATCH);
    write_bytes("other.h5", "text", 4);
    write_bytes("log.csv", "old", 3);
    const struct {
        reel_fit_config config;
        const char *words;
    } cases[] = {{{.epochs = -1}, "reel_fit: epochs is -1"},
                 {{.clip_norm = NAN}, "clip_norm"},
                 {{.monitor = 2}, "monitor"},
                 {{.reserved = {1}}, "reserved"},
                 {{.validation = run.train}, "a loader of its own"},
                 {{.resume = true}, "resume needs a checkpoint"},
                 {{.checkpoint = "a", .best = "a"}, "both a"},
                 {{.curves = "nowhere/a.svg", .log = "log.csv"}, "nowhere/a.svg: cannot write"},
                 {{.best = "."}, "not a regular file"},
                 {{.entry_count = 1}, "array of entries is NULL"},
                 {{.resume = true, .checkpoint = "a", .curves = "b"}, "need a log"},
                 {{.resume = true, .checkpoint = "other.h5", .log = "log.csv"}, "other.h5"}};
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        ck_assert(fit(run, cases[i].config, NULL));
        ck_assert_msg(strstr(reel_last_error(), cases[i].words), "%s", reel_last_error());
    }
    ck_assert(reel_loader_position(run.train) == 0 && count_files(".") == 2);
    ck_assert(count_in_file("other.h5", "text") == 1 && count_in_file("log.csv", "old") == 1);
    free_run(run);
}
END_TEST

// The samples of training, or of validation, have the wrong size.
START_TEST(a_run_that_fails_with_nothing_to_show_leaves_the_old_files) {
    const Run run = linear_run(pictures(0), BATCH);
    const reel_loader wrong = loader_of(counting_dataset(2, (int64_t[]){0, 1}), 2, false);
    reel_fit_config config = {.checkpoint = "run.h5", .log = "log.csv", .curves = "curves.svg"};
    const char *const paths[] = {config.checkpoint, config.log, config.curves};
    for (size_t i = 0; i < REEL_COUNT(paths); i++) write_bytes(paths[i], "earlier", 7);
    config.validation = _i ? wrong : run.validation;
    ck_assert(reel_fit(run.model, run.sgd, _i ? run.train : wrong, &config, NULL));
    for (size_t i = 0; i < REEL_COUNT(paths); i++)
        ck_assert_int_eq(count_in_file(paths[i], "earlier"), 1);

    // A checkpoint from before the first row must not be left with that log either.
    ASSERT_OK(reel_loader_seek(run.train, 0));
    config.max_steps = 1;
    ASSERT_OK(fit(run, config, NULL));
    ck_assert(!count_in_file("log.csv", "earlier") && count_in_file("log.csv", "\n") == 1);
    reel_loader_free(wrong);
    free_run(run);
}
END_TEST

START_TEST(any_allocation_can_fail) {
    const Run run = linear_run(pictures(0), SAMPLES);
    const reel_loader validation = loader_of(pictures(0), SAMPLES, false);
    FILE *out = fopen("out", "w");
    const reel_fit_config config = {
        .validation = validation, .progress = out, .curves = "curves.svg"};
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        ASSERT_OK(reel_loader_seek(run.train, 0));
        sweep_arm(&sweep);
        const reel_status status = fit(run, config, NULL);
        sweep_failed(&sweep, status);
    }
    fclose(out);
    reel_loader_free(validation);
    free_run(run);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, it_does_what_a_loop_by_hand_does, 0, 2);
    tcase_add_loop_test(tests, accumulated_batches_act_as_one, 0, 3);
    tcase_add_test(tests, a_resumed_run_writes_the_same_files_as_an_uncut_one);
    tcase_add_loop_test(tests, it_stops_early_and_keeps_the_best, 0, 2);
    tcase_add_loop_test(tests, other_tasks_need_a_loss_of_their_own, 0, 2);
    tcase_add_test(tests, mistakes_are_found_before_training);
    tcase_add_loop_test(tests, a_run_that_fails_with_nothing_to_show_leaves_the_old_files, 0, 2);
    tcase_add_test(tests, any_allocation_can_fail);
}
