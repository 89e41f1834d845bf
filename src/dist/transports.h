// What the library asks of its two modules. Each only wraps its library, which a program therefore
// loads only if it uses it. A function returns NULL, or the reason why it failed. A table
// starts with the INTERFACE_HASH that the build makes from the headers.
#ifndef DIST_TRANSPORTS_H
#define DIST_TRANSPORTS_H

#include <reel/types.h>

// Room for the module's own handles.
typedef struct {
    void *communicators[3];
} MpiLink;

typedef struct {
    void *request;
} MpiTransfer;

typedef struct {
    int rank, ranks;
    int machine; // the lowest rank on this one
} Placement;

// libreel_mpi.so exports one of these.
#define MPI_MODULE_ENTRY "reel_mpi_module"
typedef struct {
    uint64_t interface;
    const char *(*open)(MpiLink *link, const void *communicator, Placement *placement);
    const char *(*close)(MpiLink *link);
    void (*abort)(void);

    // As in tensor/process_group.h.
    const char *(*gather)(MpiLink *link, const void *mine, void *all, size_t bytes);
    const char *(*merge)(MpiLink *link, void *bits, size_t bytes);
    const char *(*broadcast)(MpiLink *link, void *data, size_t bytes, int from);

    // Over arrays of one slice for each rank. The first sends each slice to its rank, and the
    // second fills in the other ranks' own. Each keeps its own order, apart from all other calls.
    const char *(*begin_scatter)(MpiLink *link, const void *from, void *to, int slice_bytes,
                                 MpiTransfer *transfer);
    const char *(*begin_collect)(MpiLink *link, void *slices, int slice_bytes,
                                 MpiTransfer *transfer);
    const char *(*test)(MpiTransfer *transfer, bool *done);
} MpiModule;

typedef struct {
    char bytes[128];
} NcclId;

// libreel_nccl.so exports one of these. The GPU is current for all but the first.
#define NCCL_MODULE_ENTRY "reel_nccl_module"
typedef struct {
    uint64_t interface;
    const char *(*make_id)(NcclId *id);
    const char *(*open)(void **link, const NcclId *id, int rank, int ranks);
    const char *(*close)(void *link);
    const char *(*sum)(void *link, uintptr_t address, size_t count, reel_dtype dtype, void *stream);
} NcclModule;

#endif
