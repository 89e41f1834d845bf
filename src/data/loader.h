// What data parallelism needs of a loader.
#ifndef DATA_LOADER_H
#define DATA_LOADER_H

#include <reel/error.h>

// From now on it gives only the rows of each batch that fall to `rank`, which is from 0 to
// ranks - 1. The shares, in order, make up the batch that one process gets. They differ by at most
// one sample, and may be empty. Checkpoints are the same for every rank and number of ranks.
reel_status loader_share(reel_loader handle, int rank, int ranks);

#endif
