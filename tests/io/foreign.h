// Writing files as other programs do.
#ifndef IO_FOREIGN_H
#define IO_FOREIGN_H

#include "support/files.h"

#include <hdf5.h>

// Adds a dataset to an HDF5 file, which it makes if need be, in place of any with that name. The
// values are converted to `type`.
void put_array(const char *path, const char *name, hid_t type, reel_shape shape,
               const double *values, bool compressed);

// Likewise, as h5py stores a str.
void put_text(const char *path, const char *name, const char *text);

void write_safetensors(const char *path, const char *header, const void *data, size_t bytes);

#endif
