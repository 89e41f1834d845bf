// The paths of everything in an HDF5 file, for a reader to tick off.
#ifndef IO_HDF5_LISTING_H
#define IO_HDF5_LISTING_H

#include "core/memory.h"
#include "io/hdf5_file.h"

typedef struct {
    char *path; // with no leading slash
    bool is_dataset;
    bool used; // the reader's to set
} Listed;

typedef struct {
    VECTOR(Listed) objects; // sorted by path
} Listing;

// Fills in a zeroed listing, which the caller then frees, on failure too. A file with a soft or
// external link is refused, so opening a listed path never leads out of the file.
reel_status hdf5_list(hid_t file, Listing *listing);
void listing_free(Listing *listing);

// NULL if there is none.
Listed *listing_find(const Listing *listing, const char *path);

#endif
