// The seal in a checkpoint's first bytes, which HDF5 skips as a user block. HDF5 can crash on a
// damaged file, so in this process it is shown only bytes whose seal holds. docs/checkpoints.md has
// the layout.
#ifndef IO_HDF5_SEAL_H
#define IO_HDF5_SEAL_H

#include "core/error.h"

enum { SEAL_BYTES = 512, CHECKPOINT_VERSION = 1 };

// Ends a refusal.
#define IF_EDITED                                                                                  \
    ". If you edited a checkpoint on purpose, `reel convert --reseal` or the config's `unsealed` " \
    "imports it"

// Fills in the first SEAL_BYTES of a whole file.
void seal_write(void *file, size_t bytes, uint64_t version);

// Reads a whole file, if its seal holds and its version is known. Free it with memory_free().
reel_status seal_read_file(int descriptor, size_t bytes, void **file);

// Whether the file starts with a seal, sound or not.
reel_status seal_find(int descriptor, size_t bytes, bool *found);

// For a file that does, fails unless its version is known.
reel_status seal_check_version(int descriptor, size_t bytes);

#endif
