#include "dist/group.h"

reel_status mpi_load(const MpiModule **mpi) {
    *mpi = NULL;
    return fail_missing_part("REEL_MPI", "training across processes");
}
