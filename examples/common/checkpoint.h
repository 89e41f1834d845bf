// Getting a run's checkpoint file ready, before any time goes into training.
#ifndef COMMON_CHECKPOINT_H
#define COMMON_CHECKPOINT_H

#include <reel/reel.h>

// Makes sure that `path` can be written and, to resume, loads it if it exists. Exits if it is
// damaged or from another kind of run, so that it is never overwritten.
void open_checkpoint(const char *path, bool resume, const reel_entry *state, size_t count);

#endif
