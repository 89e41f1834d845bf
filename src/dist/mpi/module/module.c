// libreel_mpi.so.
#include "dist/transports.h"
#include "interface_hash.h"

#include <limits.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static_assert(_Generic((MPI_Comm)0, struct ompi_communicator_t *: true, default: false),
              "handles are kept as pointers, which Open MPI's are");

enum { BLOCKING, SCATTERING, COLLECTING, CHANNELS };

#define TRY_MPI(call)                                                                              \
    do {                                                                                           \
        const int code = (call);                                                                   \
        if (code != MPI_SUCCESS) return reason(code);                                              \
    } while (0)

static const char *reason(int code) {
    static _Thread_local char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return text;
}

static _Atomic int open_links;
static pid_t starter;

// Finalising waits for every rank. One that fails or goes early skips it, and so ends the job.
static void finalise(int status, void *unused) {
    (void)unused;
    int finalised;
    MPI_Finalized(&finalised);
    if (status == 0 && !open_links && !finalised && getpid() == starter) MPI_Finalize();
}

static const char *start(const void *communicator) {
    int started, finalised, threading;
    TRY_MPI(MPI_Initialized(&started));
    TRY_MPI(MPI_Finalized(&finalised));
    if (finalised) return "it has been finalised";
    if (started) return NULL;
    if (communicator) return "a communicator was given, but the program has not initialised MPI";
    TRY_MPI(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading));
    starter = getpid();
    return on_exit(finalise, NULL) ? "it cannot be set to finalise at exit" : NULL;
}

static const char *find_place(MPI_Comm all, Placement *placement) {
    TRY_MPI(MPI_Comm_rank(all, &placement->rank));
    TRY_MPI(MPI_Comm_size(all, &placement->ranks));
    MPI_Comm machine;
    TRY_MPI(MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    TRY_MPI(MPI_Allreduce(&placement->rank, &placement->machine, 1, MPI_INT, MPI_MIN, machine));
    TRY_MPI(MPI_Comm_free(&machine));
    return NULL;
}

static const char *open_link(MpiLink *link, const void *communicator, Placement *placement) {
    const char *failure = start(communicator);
    if (failure) return failure;
    MPI_Comm given = communicator ? *(const MPI_Comm *)communicator : MPI_COMM_WORLD;
    if (!given || given == MPI_COMM_NULL) return "the communicator is null";
    int between_groups;
    TRY_MPI(MPI_Comm_test_inter(given, &between_groups));
    if (between_groups) return "the communicator is an intercommunicator";
    open_links++;
    for (int i = 0; i < CHANNELS; i++) {
        MPI_Comm copy;
        TRY_MPI(MPI_Comm_dup(given, &copy));
        TRY_MPI(MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN));
        link->communicators[i] = copy;
    }
    return find_place(link->communicators[BLOCKING], placement);
}

static const char *close_link(MpiLink *link) {
    for (int i = 0; i < CHANNELS; i++) {
        MPI_Comm copy = link->communicators[i];
        TRY_MPI(MPI_Comm_free(&copy));
    }
    open_links--;
    return NULL;
}

static void abort_job(void) {
    int finalised;
    MPI_Finalized(&finalised);
    if (!finalised) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

// Every exchange starts with one of these, and MPI ends a program that calls it too late.
static const char *gather(MpiLink *link, const void *mine, void *all, size_t bytes) {
    int finalised;
    TRY_MPI(MPI_Finalized(&finalised));
    if (finalised) return "it was finalised before the group was freed";
    if (bytes > INT_MAX) return "it cannot gather 2 GiB from a rank at once";
    TRY_MPI(MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                          link->communicators[BLOCKING]));
    return NULL;
}

static int next_piece(size_t bytes, size_t done) {
    return bytes - done < INT_MAX ? (int)(bytes - done) : INT_MAX;
}

static const char *merge(MpiLink *link, void *bits, size_t bytes) {
    for (size_t done = 0; done < bytes; done += INT_MAX)
        TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, (char *)bits + done, next_piece(bytes, done), MPI_BYTE,
                              MPI_BOR, link->communicators[BLOCKING]));
    return NULL;
}

static const char *broadcast(MpiLink *link, void *data, size_t bytes, int from) {
    for (size_t done = 0; done < bytes; done += INT_MAX)
        TRY_MPI(MPI_Bcast((char *)data + done, next_piece(bytes, done), MPI_BYTE, from,
                          link->communicators[BLOCKING]));
    return NULL;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): test() completes these requests
static const char *begin_scatter(MpiLink *link, const void *from, void *to, int slice_bytes,
                                 MpiTransfer *transfer) {
    MPI_Request request;
    TRY_MPI(MPI_Ialltoall(from, slice_bytes, MPI_BYTE, to, slice_bytes, MPI_BYTE,
                          link->communicators[SCATTERING], &request));
    transfer->request = request;
    return NULL;
}

static const char *begin_collect(MpiLink *link, void *slices, int slice_bytes,
                                 MpiTransfer *transfer) {
    MPI_Request request;
    TRY_MPI(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, slices, slice_bytes, MPI_BYTE,
                           link->communicators[COLLECTING], &request));
    transfer->request = request;
    return NULL;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static const char *test(MpiTransfer *transfer, bool *done) {
    MPI_Request request = transfer->request;
    int flag;
    TRY_MPI(MPI_Test(&request, &flag, MPI_STATUS_IGNORE));
    transfer->request = request;
    *done = flag;
    return NULL;
}

__attribute__((visibility("default")))
const MpiModule reel_mpi_module = {INTERFACE_HASH, open_link, close_link,    abort_job,     gather,
                                   merge,          broadcast, begin_scatter, begin_collect, test};
