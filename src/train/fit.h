// The state of a call of reel_fit(), which fit.c moves on and fit_files.c writes out.
#ifndef TRAIN_FIT_H
#define TRAIN_FIT_H

#include "train/objective.h"

#include <reel/logger.h>
#include <reel/progress.h>

typedef struct {
    reel_fit_config config; // with its defaults filled in
    Objective objective;
    reel_optimizer optimizer;
    reel_loader loader;
    uint64_t group; // that the loader is distributed over, or 0
    reel_tape tape;
    reel_step step;
    reel_tensor tally; // of this epoch so far
    reel_fit_report report;
    bool saved; // whether the checkpoint is up to date
    reel_logger log;
    reel_progress progress;
} Fit;

// Checks that every file can be written, and resumes if it should.
reel_status fit_open_files(Fit *fit);

// Saves the checkpoint, if there is one and it is out of date.
reel_status fit_save(Fit *fit);

// These two write out the epoch that has just ended, at that rate. The checkpoint comes after them,
// so that a run that dies in between does them again.
reel_status fit_record_epoch(Fit *fit, double rate);
reel_status fit_save_best(Fit *fit);

#endif
