// A tiny training run, with an entry of most kinds.
#ifndef IO_RUN_H
#define IO_RUN_H

#include "support/files.h"

enum { SAMPLES = 10, BATCH = 4, BATCHES = 3, STEPS = 8, ENTRIES = 9 };

// version_1.h5 is a save of this, after 4 steps from seed 1 with Adam, so none of it may change.
typedef struct {
    reel_module model;
    reel_optimizer optimizer;
    reel_schedule schedule;
    reel_tape tape;
    reel_loader loader;
    reel_tensor mask;
    int64_t step;
    double loss;
    char note[16];
    reel_entry entries[ENTRIES];
} Run;

// Everything that a checkpoint holds depends on the seed. With seed 0 the model has no values.
void run_start(Run *run, uint64_t seed, bool adam);
void run_free(const Run *run);

// A step that does not fail the test, for a child process; and steps that do.
reel_status run_step(Run *run);
void run_until(Run *run, int64_t step);

reel_status run_save(const Run *run, const char *path);
reel_status run_load(const Run *run, const char *path);

// It saves "now.h5" to find that out.
bool run_is_as_saved(const Run *run, const char *path);

#endif
