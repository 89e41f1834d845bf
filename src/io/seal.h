// The seal in a checkpoint's first bytes, which HDF5 skips as a user block. HDF5 can crash on a
// damaged file, so it is shown only bytes whose seal holds. docs/checkpoints.md has the layout.
#ifndef IO_SEAL_H
#define IO_SEAL_H

#include "core/error.h"

enum { SEAL_BYTES = 512, CHECKPOINT_VERSION = 1 };

// Fills in the first SEAL_BYTES of a whole file.
void seal_write(void *file, size_t bytes, uint64_t version);

// Reads a whole file, if its seal holds and its version is known. Free it with memory_free().
reel_status seal_read_file(const char *path, void **file, size_t *bytes);

#endif
