// Finding a data set's inputs and targets among the names in a file.
#ifndef DATA_HDF5_NAMES_H
#define DATA_HDF5_NAMES_H

#include "data/dataset.h"
#include "io/item.h"

#include <reel/hdf5.h>

// Gives readable arrays; the targets may be NULL. `has_split` is as for hdf5_dataset_new().
reel_status hdf5_find_fields(const Listing *listing, reel_split split,
                             const reel_hdf5_config *config, const Item *items[MAX_FIELDS],
                             bool *has_split);

#endif
