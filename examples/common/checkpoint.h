// A run's checkpoint: its flags, and the calls by which a loop written by hand resumes and saves.
#ifndef COMMON_CHECKPOINT_H
#define COMMON_CHECKPOINT_H

#include "command.h"

typedef struct {
    const char *path; // or NULL
    int64_t every;    // 0 for only at the end
    bool resume;
} Saving;

// Three rows for a table of flags.
// clang-format off
#define SAVING_FLAGS(saving)                                                                       \
    {"checkpoint", "FILE", "save the run there at the end, and on Ctrl-C or SIGTERM",              \
     .text = &(saving).path},                                                                      \
    {"save-every", "STEPS", "and also this often", .integer = &(saving).every, .min = 1,           \
     .max = INT64_MAX},                                                                            \
    {"resume", NULL, "continue from the checkpoint, if it exists", .on = &(saving).resume}
// clang-format on

// Exits if those flags do not go together.
void check_saving(const Saving *saving);

typedef struct {
    Saving saving;
    const reel_entry *state; // everything that the next step depends on
    size_t count;
    reel_group job; // if the program has joined one
} Checkpoint;

// These do nothing without a path.

// Makes sure that the file can be written and, to resume, loads it if it exists. Exits if it is
// damaged or from another kind of run, so that it is never overwritten.
void open_checkpoint(const Checkpoint *checkpoint);

// For after each step: saves if that is due, or saves and exits if a signal has asked for it.
void checkpoint_step(const Checkpoint *checkpoint, int64_t step);

// For after the last: saves.
void close_checkpoint(const Checkpoint *checkpoint, int64_t step);

#endif
