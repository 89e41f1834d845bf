// The data set of <reel/hdf5.h>.
#ifndef DATA_HDF5_DATASET_H
#define DATA_HDF5_DATASET_H

#include "data/dataset.h"

#include <reel/hdf5.h>

// A zero split is the training split. A file that lacks the test or validation split is an error
// if `has_split` is NULL; otherwise it gives its one set, and false there. NULL on failure, with an
// error that does not name the file. With `pixels`, integers of any width are divided as bytes are.
Dataset *hdf5_dataset_new(const char *path, reel_split split, const reel_hdf5_config *config,
                          bool pixels, bool *has_split);

#endif
