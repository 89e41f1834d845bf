// Asking the helper program, and believing nothing that it says without a check.
#ifndef IO_HDF5_CLIENT_H
#define IO_HDF5_CLIENT_H

#include "io/hdf5/helper.h"
#include "io/hdf5/protocol.h"

typedef struct {
    int file;
    size_t file_bytes;
    Helper helper; // started when it is needed, and stopped after any failure
    bool skip_checksums;
} Client;

// As hdf5_visit() and hdf5_read_rows().
reel_status client_visit(Client *client, ItemVisitor visit, void *user);
reel_status client_read_rows(Client *client, const Item *item, int64_t first, int64_t rows,
                             void *data);

#endif
