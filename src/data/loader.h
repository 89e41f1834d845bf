// What data parallelism needs of a loader.
#ifndef DATA_LOADER_H
#define DATA_LOADER_H

#include "core/object.h"

// Until the group is freed, the loader, which is locked, gives only the rows of each batch that
// fall to `rank`. The shares, in order, make up the batch that one process gets. They differ by at
// most one sample, and may be empty. With `in_pairs`, a short batch may go to fewer ranks.
// Checkpoints are the same for every rank and number of ranks.
void loader_share(Object *object, uint64_t group, int rank, int ranks, bool in_pairs);

// The id of the open group that a loader is distributed over, or 0.
uint64_t loader_group(reel_loader handle);

#endif
