// HDF5 files that exist only in memory. HDF5 does not survive a failed write, so it never meets the
// disk, and its buffer is allocated in full beforehand.
#ifndef IO_HDF5_SESSION_H
#define IO_HDF5_SESSION_H

#include "core/error.h"

#include <hdf5.h>

// Works on an open file, and closes every id that it opens. Only within such a call may HDF5 be
// used: it is silent there, and no other thread of the library is in it.
typedef reel_status (*Hdf5Work)(hid_t file, void *user);

// Makes a file in `capacity` zeroed bytes, after a user block of `reserved` bytes, and gives its
// whole length. The capacity is HDF5_FILE_BOUND plus the bounds of all that `write` puts there.
enum { HDF5_FILE_BOUND = 1 << 20 };
reel_status hdf5_create(void *image, size_t capacity, size_t reserved, Hdf5Work write, void *user,
                        size_t *bytes);

// Opens a file for reading, without copying it.
reel_status hdf5_open(void *image, size_t bytes, Hdf5Work read, void *user);

// Takes what an HDF5 call returned. If that is negative, raises "HDF5 cannot <action>: <cause>".
reel_status hdf5_check(int64_t result, const char *action);

// Closes an id of any kind. A negative one is ignored.
void hdf5_close(hid_t id);

#endif
