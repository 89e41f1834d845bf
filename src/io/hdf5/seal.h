// The seal in a checkpoint's first bytes, which HDF5 skips as a user block. It catches the damage
// that HDF5's own checksums miss. docs/checkpoints.md has the layout.
#ifndef IO_HDF5_SEAL_H
#define IO_HDF5_SEAL_H

#include "core/error.h"

#include <time.h>

enum { SEAL_BYTES = 512, CHECKPOINT_VERSION = 1 };

// Ends a refusal.
#define IF_EDITED                                                                                  \
    ". If you edited a checkpoint on purpose, `reel convert --reseal` or the config's `unsealed` " \
    "imports it"

// Fills in the first SEAL_BYTES of a whole file.
void seal_write(void *file, size_t bytes, uint64_t version);

// A file as it was when its seal held.
typedef struct {
    uint64_t hash;
    struct timespec changed;
} Sealed;

// Reads all of a file, and fails unless its seal holds and its version is known.
reel_status seal_check(int descriptor, size_t bytes, Sealed *sealed);

// Reads it all again, and fails unless it is still the same.
reel_status seal_confirm(int descriptor, size_t bytes, Sealed *sealed);

// Whether the file system shows any change since the latest of those, be it only a new name.
bool seal_is_in_doubt(int descriptor, const Sealed *sealed);

// Whether the file starts with a seal, sound or not.
reel_status seal_find(int descriptor, size_t bytes, bool *found);

// For a file that does, fails unless its version is known.
reel_status seal_check_version(int descriptor, size_t bytes);

#endif
