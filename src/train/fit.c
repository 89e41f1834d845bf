// The fit loop. Between any two of its steps and epochs, the checkpoint holds all that it knows.
#include "train/fit.h"

#include "core/checked.h"
#include "core/random.h"
#include "data/loader.h"
#include "tensor/process_group.h"

#include <inttypes.h>
#include <math.h>
#include <reel/distributed.h>
#include <reel/reel.h>

enum { INPUT, TARGET, STEP_INPUTS };
enum { LOSS, SUMS, STEP_OUTPUTS };

// ---- Among ranks

// Gives every rank the failure of any. None returns before all have come.
static reel_status agree(const Fit *fit, reel_status status) {
    if (!fit->group) return status;
    ProcessGroup *group = group_enter(fit->group);
    if (!group) return last_failure();
    TRY(group_leave(group, group_agree(group, MEET_IN_FIT, &status)));
    return status;
}

// Every rank stops or saves if any asks to.
static reel_status pool_requests(Fit *fit) {
    enum { STOP = 1, SAVE = 2 };
    reel_fit_report *report = &fit->report;
    ProcessGroup *group = group_enter(fit->group);
    if (!group) return last_failure();
    const reel_status status = group_meet(
        group, MEET_IN_FIT, random_derive((uint64_t)report->step, (uint64_t)report->epoch),
        report->stop * STOP | report->save * SAVE);
    for (int rank = 0; rank < group->ranks && !status; rank++) {
        report->stop |= (group->greetings[rank].value & STOP) != 0;
        report->save |= (group->greetings[rank].value & SAVE) != 0;
    }
    return group_leave(group, status);
}

// ---- A step

static reel_status update(const Fit *fit, reel_tape tape) {
    if (fit->config.clip_norm != 0)
        TRY(reel_check(reel_clip_gradient_norm(tape, fit->objective.model, fit->config.clip_norm)));
    return reel_optimizer_step(fit->optimizer, tape);
}

static reel_status learn(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                         void *user) {
    const Fit *fit = user;
    Outcome outcome;
    TRY(objective_run(&fit->objective, tape, inputs[INPUT], inputs[TARGET], &outcome));
    outputs[LOSS] = outcome.loss;
    outputs[SUMS] = outcome.sums;
    TRY(reel_backward(tape, outcome.loss));
    return update(fit, tape);
}

// A GPU records this once and replays it as a graph.
static reel_status learn_from_one(Fit *fit, reel_tensor *loss) {
    reel_batch batch;
    TRY(objective_next_batch(&fit->objective, fit->loader, fit->tape, &batch));
    reel_tensor outputs[STEP_OUTPUTS];
    TRY(reel_step_run(fit->step, fit->tape, (reel_tensor[]){batch.input, batch.target}, STEP_INPUTS,
                      outputs, STEP_OUTPUTS));
    *loss = outputs[LOSS];
    return tally_add(&fit->tally, fit->tape, outputs[SUMS]);
}

static int64_t batches_left(const Fit *fit) {
    return reel_loader_batches(fit->loader) - reel_loader_position(fit->loader);
}

// The gradient is that of one batch of all their samples. Only an epoch's last batch is short.
static reel_status learn_from_several(Fit *fit, reel_tensor *loss) {
    const reel_tape tape = fit->tape;
    const int64_t left = batches_left(fit), count = min64(fit->config.accumulate, left);
    for (int64_t i = 0, samples = 0; i < count; i++) {
        if (i) TRY(reel_tape_reset_keeping_gradients(tape));
        reel_batch batch;
        TRY(objective_next_batch(&fit->objective, fit->loader, tape, &batch));
        if (i == 0)
            samples = count == left && count > 1
                          ? reel_loader_samples(fit->loader) - batch.index * batch.total
                          : count * batch.total;
        Outcome outcome;
        TRY(objective_run(&fit->objective, tape, batch.input, batch.target, &outcome));
        TRY(reel_backward(
            tape, reel_mul_scalar(tape, outcome.loss, (double)batch.total / (double)samples)));
        TRY(tally_add(&fit->tally, tape, outcome.sums));
        *loss = outcome.loss;
    }
    return update(fit, tape);
}

// The callback gets a copy, of which only its requests are taken.
static reel_status call_back(Fit *fit, reel_tensor loss) {
    reel_fit_report report = fit->report;
    report.tape = fit->tape;
    report.loss = loss;
    const uint64_t failures = error_count();
    TRY(check_callback_status(fit->config.callback(&report, fit->config.user), failures));
    fit->report.save = report.save;
    fit->report.stop = report.stop;
    return REEL_OK;
}

static reel_status tell(Fit *fit, reel_fit_event event, reel_tensor loss) {
    fit->report.event = event;
    fit->report.save = false;
    if (fit->config.callback) TRY(call_back(fit, loss));
    if (fit->group) TRY(pool_requests(fit));
    fit->saved &= !fit->report.save; // the callback may have changed something
    return REEL_OK;
}

// A fault that a GPU has found must not be lost in the reset, nor saved over a sound checkpoint.
static reel_status end_event(Fit *fit, bool save) {
    save |= fit->report.save || fit->report.stop;
    if (save) TRY(agree(fit, reel_tape_status(fit->tape)));
    TRY(reel_tape_reset(fit->tape));
    return save ? agree(fit, fit_save(fit)) : REEL_OK;
}

static reel_status take_step(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    reel_tensor loss = REEL_NONE;
    fit->saved = false;
    TRY(config->accumulate == 1 ? learn_from_one(fit, &loss) : learn_from_several(fit, &loss));
    if (fit->group) loss = reel_mean_over_ranks(fit->tape, loss);
    TRY(reel_check(loss));
    fit->report.step++;
    if (!reel_is_none(config->schedule) && !config->schedule_by_epoch)
        TRY(reel_schedule_step(config->schedule));
    if (config->progress) TRY(reel_progress_step(fit->progress, loss));
    TRY(tell(fit, REEL_FIT_STEP, loss));
    return end_event(fit, config->save_every && fit->report.step % config->save_every == 0);
}

// ---- An epoch

static reel_status score_epoch(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    TRY(reel_tape_status(fit->tape));
    TRY(tally_read(fit->tally, &fit->report.train));
    reel_tensor_free(fit->tally);
    fit->tally = tally_new();
    TRY(reel_check(fit->tally));
    if (reel_is_none(config->validation)) return REEL_OK;
    reel_tape_config settings = config->tape ? *config->tape : (reel_tape_config){0};
    settings.record = settings.dropout = REEL_AS_MODE;
    settings.batch_statistics = settings.update_statistics = REEL_AS_MODE;
    const reel_evaluate_config how = {
        .loss = config->loss, .user = config->user, .tape = &settings};
    return reel_evaluate(fit->objective.model, config->validation, &how, &fit->report.validation);
}

static reel_status judge_epoch(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    reel_fit_report *report = &fit->report;
    const reel_score score = reel_is_none(config->validation) ? report->train : report->validation;
    const bool by_loss = config->monitor == REEL_LOWEST_LOSS;
    const double value = by_loss ? score.loss : score.accuracy;
    if (!by_loss && isnan(value))
        return fail(REEL_ERROR_ARGUMENT,
                    "the targets are not labels, so there is no accuracy to monitor");
    const double gain = by_loss ? report->best - value : value - report->best;
    if (report->best_epoch ? gain > config->min_gain : isfinite(value)) {
        report->best = value;
        report->best_epoch = report->epoch;
    }
    return reel_is_none(config->plateau) ? REEL_OK : reel_schedule_report(config->plateau, value);
}

static reel_status finish_epoch(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    const double rate = reel_optimizer_rate(fit->optimizer);
    fit->saved = false;
    TRY(score_epoch(fit));
    TRY(reel_loader_seek(fit->loader, reel_loader_epoch(fit->loader) + 1));
    fit->report.epoch++;
    TRY(judge_epoch(fit));
    if (!reel_is_none(config->schedule) && config->schedule_by_epoch)
        TRY(reel_schedule_step(config->schedule));
    TRY(fit_record_epoch(fit, rate));
    TRY(tell(fit, REEL_FIT_EPOCH, REEL_NONE));
    TRY(fit_save_best(fit));
    return end_event(fit, true);
}

// ---- The run

static reel_status check_loader(reel_loader loader, const char *role) {
    const int64_t batches = reel_loader_batches(loader);
    if (batches < 0) return last_failure();
    return batches ? REEL_OK : fail(REEL_ERROR_ARGUMENT, "the %s loader has no batches", role);
}

static reel_status settle(Fit *fit) {
    reel_fit_config *config = &fit->config;
    TRY(CHECK_RESERVED(config));
    const struct {
        const char *name;
        double value;
    } amounts[] = {
        {"epochs", (double)config->epochs},         {"max_steps", (double)config->max_steps},
        {"accumulate", (double)config->accumulate}, {"clip_norm", config->clip_norm},
        {"patience", (double)config->patience},     {"min_gain", config->min_gain},
        {"save_every", (double)config->save_every}};
    for (size_t i = 0; i < REEL_COUNT(amounts); i++) {
        if (!(amounts[i].value >= 0))
            return fail(REEL_ERROR_ARGUMENT, "%s is %g, but must be 0 or more", amounts[i].name,
                        amounts[i].value);
    }
    if ((size_t)config->monitor > REEL_HIGHEST_ACCURACY)
        return fail(REEL_ERROR_ARGUMENT, "%d is nothing to monitor", (int)config->monitor);
    if (!config->epochs) config->epochs = 1;
    if (!config->max_steps) config->max_steps = INT64_MAX;
    if (!config->accumulate) config->accumulate = 1;

    TRY(reel_check(fit->objective.model));
    TRY(reel_check(fit->optimizer));
    if (!reel_is_none(config->schedule)) TRY(reel_check(config->schedule));
    if (!reel_is_none(config->plateau)) TRY(reel_check(config->plateau));
    TRY(check_loader(fit->loader, "training"));
    if (config->validation.id == fit->loader.id)
        return fail(REEL_ERROR_ARGUMENT, "validation needs a loader of its own");
    return reel_is_none(config->validation) ? REEL_OK
                                            : check_loader(config->validation, "validation");
}

static reel_status open_progress(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    const int64_t epoch_steps = divide_up(reel_loader_batches(fit->loader), config->accumulate);
    const reel_progress_config span = {.first_step = fit->report.step,
                                       .last_step = config->max_steps};
    fit->progress = reel_progress_new(config->progress, config->epochs, epoch_steps, &span);
    return reel_check(fit->progress);
}

static reel_status start(Fit *fit) {
    TRY(settle(fit));
    fit->group = loader_group(fit->loader);
    if (group_rank(fit->group) != 0) {
        fit->config.progress = NULL;
        fit->config.log = fit->config.curves = NULL;
    }
    fit->tape = reel_tape_new(REEL_TRAIN, fit->config.tape);
    TRY(reel_check(fit->tape));
    fit->step = reel_step_new(learn, fit, STEP_INPUTS, STEP_OUTPUTS, NULL);
    TRY(reel_check(fit->step));
    fit->tally = tally_new();
    TRY(reel_check(fit->tally));
    // An epoch that the loader has begun counts as the first, with the steps that it has had.
    fit->report.step = divide_up(reel_loader_position(fit->loader), fit->config.accumulate);
    TRY(agree(fit, fit_open_files(fit)));
    TRY(tell(fit, REEL_FIT_START, REEL_NONE));
    TRY(end_event(fit, false));
    return fit->config.progress ? open_progress(fit) : REEL_OK;
}

static bool has_lost_patience(const Fit *fit) {
    return fit->config.patience &&
           fit->report.epoch - fit->report.best_epoch >= fit->config.patience;
}

static reel_status run(Fit *fit) {
    const reel_fit_report *report = &fit->report;
    TRY(start(fit));
    while (!report->stop && report->epoch < fit->config.epochs && !has_lost_patience(fit)) {
        if (batches_left(fit) == 0)
            TRY(finish_epoch(fit));
        else if (report->step < fit->config.max_steps)
            TRY(take_step(fit));
        else
            break;
    }
    TRY(end_event(fit, true));
    if (!fit->config.progress || !has_lost_patience(fit)) return REEL_OK;
    fprintf(fit->config.progress, "stopped early: no gain since epoch %" PRId64 "\n",
            report->best_epoch);
    return REEL_OK;
}

reel_status reel_fit(reel_module model, reel_optimizer optimizer, reel_loader loader,
                     const reel_fit_config *config, reel_fit_report *result) {
    Fit fit = {.config = config ? *config : (reel_fit_config){0},
               .optimizer = optimizer,
               .loader = loader,
               .report = {.train = {NAN, NAN}, .validation = {NAN, NAN}, .best = NAN}};
    fit.objective = (Objective){model, fit.config.loss, fit.config.user};
    const reel_status status = run(&fit);
    if (status) error_locate("%s", __func__);
    reel_progress_free(fit.progress);
    reel_logger_free(fit.log);
    reel_tensor_free(fit.tally);
    reel_step_free(fit.step);
    reel_tape_free(fit.tape);
    if (result) *result = fit.report;
    return status;
}
