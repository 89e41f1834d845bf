// The object behind a reel_group.
#ifndef DIST_GROUP_H
#define DIST_GROUP_H

#include "dist/transports.h"
#include "tensor/process_group.h"

#include <reel/distributed.h>

typedef struct Sum Sum;

typedef struct {
    ProcessGroup shared;
    int local_rank; // among those on this machine
    _Atomic int64_t bytes;

    const MpiModule *mpi;
    MpiLink link;
    Context host;      // for the memory that MPI is given
    Sum *sums, **last; // unfinished, in order

    bool uses_nccl;
    const NcclModule *nccl;
    void *nccl_link; // made for the first GPU that is used...
    Context gpu;     // ...which is this one
} Group;

// As reel_group_new(), over the given module, or alone for NULL. It returns NULL with an error.
Group *group_new(const MpiModule *mpi, const reel_group_config *config);

// ---- mpi/

reel_status mpi_load(const MpiModule **mpi);

// ---- modules.c

// The table that a module exports, from the path in an environment variable, or else from beside
// the library; or NULL with an error.
const void *transport_load(const char *variable, const char *file, const char *entry);

bool transport_exists(const char *variable, const char *file);

// Turns what a module's function has returned into a status.
reel_status transport_check(const char *library, const char *failure);

// ---- sums.c

extern const Collectives group_collectives;

// Frees the sums of a group that is going, but for any that other ranks may still write to.
void drop_sums(Group *group);

// ---- gpu_sums.c

bool nccl_is_built(void);
reel_status nccl_begin_sum(Group *group, Context *context, const Array *array);
reel_status nccl_close(Group *group);

#endif
