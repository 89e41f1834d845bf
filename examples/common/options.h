// The flags that the training examples share.
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include "checkpoint.h"

typedef struct {
    const char *data; // NULL for Debian's Fashion-MNIST
    int64_t size;     // of picture files; 0 unless given
    int64_t epochs;
    int64_t max_steps;
    int64_t batch; // 0 unless given
    int64_t seed;
    int64_t threads; // 0 for one per core
    reel_device device;
    bool bf16;
    Saving saving;
    reel_group group; // of the processes that mpirun has started, or of this one alone
} Options;

// Reads those flags and the program's own, which chooses its model, and joins the job. Exits on bad
// input.
Options parse_options(int argc, char **argv, const char *about, Flag model_flag);

#endif
