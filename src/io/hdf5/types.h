// How Reel's values appear in HDF5. For use within hdf5_create() and hdf5_open().
#ifndef IO_HDF5_TYPES_H
#define IO_HDF5_TYPES_H

#include "io/hdf5/session.h"
#include "io/item.h"

// A checkpoint's attributes: of each entry, and of the root.
#define KIND_ATTRIBUTE "kind"
#define VERSION_ATTRIBUTE "format_version"

// Each gives an id to close, or a negative one.
hid_t hdf5_type_of(const Form *form);
hid_t hdf5_space_of(const Form *form);

#endif
