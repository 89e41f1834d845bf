// Training's progress, with its rate and the time left: a bar on a terminal, and otherwise ten
// plain lines an epoch.
#ifndef REEL_PROGRESS_H
#define REEL_PROGRESS_H

#include <reel/error.h>
#include <stdio.h>

typedef struct reel_progress {
    uint64_t id;
} reel_progress;

typedef struct reel_progress_config {
    int64_t first_step; // the steps already taken, in a resumed run
    int64_t last_step;  // where the run stops, if that is before the end of its epochs
    uint64_t reserved[6];
} reel_progress_config;
REEL_FIXED_SIZE(reel_progress_config, 64);

// The clock starts here. The stream must stay open until the bar is freed, which ends its line.
REEL_API reel_progress reel_progress_new(FILE *stream, int64_t epochs, int64_t epoch_steps,
                                         const reel_progress_config *config);
REEL_API reel_status reel_progress_free(reel_progress progress);

// Call it after each step. The loss, which may be REEL_NONE, is read only when it is shown, since
// that waits for a GPU. A stream that cannot be written is no failure.
REEL_API reel_status reel_progress_step(reel_progress progress, reel_tensor loss);

#endif
