#include "io/file.h"
#include "train/document.h"
#include "train/fit.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <reel/reel.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The first three say where the run is, and the rest are drawn. The time is left out, so that a
// resumed run writes the same file as an uncut one.
static const char *const columns[] = {
    "epoch", "step", "rate", "loss", "accuracy", "validation_loss", "validation_accuracy"};
enum { FIRST_DRAWN = 3 };

// An earlier run's log stays until this run has a row or a checkpoint to show.
static reel_status open_log(Fit *fit, const reel_logger_config *from) {
    const reel_fit_config *config = &fit->config;
    if (!reel_is_none(fit->log) || (!config->log && !config->curves)) return REEL_OK;
    fit->log = reel_logger_new(config->log, columns, REEL_COUNT(columns), from);
    return reel_check(fit->log);
}

// ---- Checkpoints

// Everything that the rest of the run depends on. One list serves for loading and for saving.
static reel_status transfer(Fit *fit, const char *path, bool load) {
    const reel_fit_config *config = &fit->config;
    reel_fit_report *report = &fit->report;
    const reel_entry own[] = {
        reel_module_entry("model", fit->objective.model),
        reel_optimizer_entry("optimizer", fit->optimizer),
        reel_optional_entry(reel_schedule_entry("schedule", config->schedule)),
        reel_optional_entry(reel_schedule_entry("plateau", config->plateau)),
        reel_loader_entry("loader", fit->loader),
        reel_tape_entry("random", fit->tape),
        reel_int_entry("step", &report->step),
        reel_int_entry("epoch", &report->epoch),
        reel_tensor_entry("fit.tally", fit->tally),
        reel_real_entry("fit.loss", &report->train.loss),
        reel_real_entry("fit.accuracy", &report->train.accuracy),
        reel_real_entry("fit.validation_loss", &report->validation.loss),
        reel_real_entry("fit.validation_accuracy", &report->validation.accuracy),
        // A best loss must not be taken for a best accuracy.
        reel_real_entry(config->monitor == REEL_LOWEST_LOSS ? "fit.lowest_loss"
                                                            : "fit.highest_accuracy",
                        &report->best),
        reel_int_entry("fit.best_epoch", &report->best_epoch),
    };
    const size_t count = REEL_COUNT(own) + config->entry_count;
    reel_entry *entries = ALLOCATE(reel_entry, count);
    if (!entries) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++)
        entries[i] = i < REEL_COUNT(own) ? own[i] : config->entries[i - REEL_COUNT(own)];
    const reel_status status = load ? reel_checkpoint_load(path, entries, count, NULL)
                                    : reel_checkpoint_save(path, entries, count);
    memory_free(entries);
    return status;
}

reel_status fit_save(Fit *fit) {
    TRY(open_log(fit, NULL));
    if (fit->config.checkpoint && !fit->saved) TRY(transfer(fit, fit->config.checkpoint, false));
    fit->saved = true;
    return REEL_OK;
}

static reel_status open_checkpoint(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    const bool exists = access(config->checkpoint, F_OK) == 0;
    const char *before = "", *after = " does not exist yet: starting afresh";
    if (config->resume && exists) {
        TRY(transfer(fit, config->checkpoint, true));
        const reel_fit_report *report = &fit->report;
        if (report->best_epoch < 0 || report->best_epoch > report->epoch || report->step < 0)
            return fail(REEL_ERROR_FORMAT, "the counts of steps and epochs in %s make no sense",
                        config->checkpoint);
        fit->saved = true;
        before = "resuming from ";
        after = "";
    } else if (exists) {
        after = " will be replaced, since this run does not resume";
    }
    if (!config->progress || !(config->resume || exists)) return REEL_OK;
    Name path;
    TRY(name_new(config->checkpoint, &path));
    Document line = {0};
    document_add(&line, "%s%s%s\n", before, path.text, after);
    memory_free(path.text);
    return document_show(&line, config->progress);
}

// ---- Before training

// A file is replaced by making another in its folder.
static reel_status check_writable(const char *path) {
    TRY(check_path(path));
    struct stat facts;
    const bool exists = stat(path, &facts) == 0;
    if (!exists && errno != ENOENT) return fail_system("write the file");
    if (exists && !S_ISREG(facts.st_mode)) return fail(REEL_ERROR_IO, "this is not a regular file");
    if (exists && eaccess(path, W_OK)) return fail_system("write the file");
    const char *slash = strrchr(path, '/');
    char *folder = memory_format("%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    if (!folder) return REEL_ERROR_MEMORY;
    const reel_status status =
        eaccess(folder, W_OK | X_OK) ? fail_system("write the file") : REEL_OK;
    memory_free(folder);
    return status;
}

static reel_status check_files(const reel_fit_config *config) {
    const char *const paths[] = {config->checkpoint, config->best, config->log, config->curves};
    for (size_t i = 0; i < REEL_COUNT(paths); i++) {
        if (paths[i] && check_writable(paths[i])) return error_locate_file("reel_fit", paths[i]);
        for (size_t j = 0; paths[i] && j < i; j++) {
            if (paths[j] && strcmp(paths[i], paths[j]) == 0)
                return fail(REEL_ERROR_ARGUMENT, "two of the files are both %s", paths[i]);
        }
    }
    if ((config->resume || config->save_every) && !config->checkpoint)
        return fail(REEL_ERROR_ARGUMENT, "%s needs a checkpoint",
                    config->resume ? "resume" : "save_every");
    if (config->resume && config->curves && !config->log)
        return fail(REEL_ERROR_ARGUMENT,
                    "the curves of a run that resumes need a log to come from");
    return check_list(config->entries, config->entry_count, "entries");
}

reel_status fit_open_files(Fit *fit) {
    const reel_fit_config *config = &fit->config;
    TRY(check_files(config));
    if (config->checkpoint) TRY(open_checkpoint(fit));
    const reel_logger_config from = {.position = (double)fit->report.epoch, .resume = true};
    return fit->saved ? open_log(fit, &from) : REEL_OK;
}

// ---- After an epoch

static void add_score(Document *line, const char *name, reel_score score) {
    document_add(line, "  %sloss %.4f", name, score.loss);
    if (!isnan(score.accuracy)) document_add(line, "  accuracy %.4f", score.accuracy);
}

static reel_status show_epoch(const Fit *fit) {
    const reel_fit_report *report = &fit->report;
    Document line = {0};
    document_add(&line, "epoch %" PRId64 " done", report->epoch);
    add_score(&line, "", report->train);
    if (!reel_is_none(fit->config.validation)) {
        add_score(&line, "validation ", report->validation);
        if (report->best_epoch == report->epoch) document_add(&line, "  best");
    }
    document_add(&line, "\n");
    return document_show(&line, fit->config.progress);
}

reel_status fit_record_epoch(Fit *fit, double rate) {
    const reel_fit_config *config = &fit->config;
    const reel_fit_report *report = &fit->report;
    if (config->progress) TRY(show_epoch(fit));
    const double row[] = {
        (double)report->epoch,      (double)report->step,   rate,
        report->train.loss,         report->train.accuracy, report->validation.loss,
        report->validation.accuracy};
    TRY(open_log(fit, NULL));
    if (!reel_is_none(fit->log)) TRY(reel_logger_add(fit->log, row, REEL_COUNT(row)));
    if (!config->curves) return REEL_OK;
    return reel_logger_write_svg(fit->log, config->curves, columns + FIRST_DRAWN,
                                 REEL_COUNT(columns) - FIRST_DRAWN);
}

reel_status fit_save_best(Fit *fit) {
    const bool is_best = fit->report.best_epoch == fit->report.epoch;
    return fit->config.best && is_best ? transfer(fit, fit->config.best, false) : REEL_OK;
}
