// Reading with the HDF5 library, within hdf5_open(). A damaged file can crash that, so only the
// helper program has these.
#ifndef IO_HDF5_PROGRAM_READ_H
#define IO_HDF5_PROGRAM_READ_H

#include "io/hdf5/protocol.h"
#include "io/hdf5/types.h"

// Visits everything that hard links lead to, and the root, under the name "", if it has a
// checkpoint's version. Whatever would make HDF5 open another file or load a plug-in has a problem.
reel_status hdf5_visit(hid_t file, ItemVisitor visit, void *user);

// Reads rows of a visited value that has no problem. `verify` is whether to check its checksums.
reel_status hdf5_read_rows(hid_t file, const Item *item, int64_t first, int64_t rows, bool verify,
                           void *data);

#endif
