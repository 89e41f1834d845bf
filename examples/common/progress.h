// Training's progress: a bar on a terminal, and otherwise ten plain lines an epoch.
#ifndef COMMON_PROGRESS_H
#define COMMON_PROGRESS_H

#include <reel/reel.h>

typedef struct {
    int64_t first_step, last_step, epoch_steps, epochs;
    double start_time, shown_time;
    bool terminal;
} Progress;

Progress start_progress(int64_t first_step, int64_t last_step, int64_t epoch_steps, int64_t epochs);

// Call it after each step. The loss is read only when it is shown, since that waits for a GPU.
void show_progress(Progress *progress, int64_t step, reel_tensor loss);

#endif
