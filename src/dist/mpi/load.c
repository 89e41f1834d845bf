#include "dist/group.h"

reel_status mpi_load(const MpiModule **mpi) {
    *mpi = transport_load("REEL_MPI_MODULE", "libreel_mpi.so", MPI_MODULE_ENTRY);
    if (*mpi) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED, "%s (a build with -DREEL_MPI=ON makes it)",
                reel_last_error());
}
