// Stands in for NCCL, over the MPI of the job that it is part of. The sum is made at once, but the
// GPU gets it only when the stream reaches it, and holds NaN until then.
#include "runtime.h"

#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <cstring>

struct ncclComm {
    int device, ranks;
};

static const char the_id[] = "emulated";

const char *ncclGetErrorString(ncclResult_t) {
    return "an emulated failure";
}

const char *ncclGetLastError(ncclComm_t) {
    return "two ranks have one GPU";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    strcpy(id->internal, the_id);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int ranks, ncclUniqueId id, int rank) {
    require(strcmp(id.internal, the_id) == 0, "every rank has the id that one made");
    const int device = current_device();
    std::vector<int> devices(ranks, device);
    if (ranks > 1) MPI_Allgather(&device, 1, MPI_INT, devices.data(), 1, MPI_INT, MPI_COMM_WORLD);
    require(devices[rank] == device, "a rank gives its own number");
    std::sort(devices.begin(), devices.end());
    if (std::adjacent_find(devices.begin(), devices.end()) != devices.end())
        return ncclInvalidUsage;
    *communicator = new ncclComm{device, ranks};
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
    delete communicator;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *error) {
    *error = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
    const Locked locked;
    require(communicator->device == current_device(), "a communicator is used with its own GPU");
    require(from == to && operation == ncclSum, "only sums in place are emulated");
    const size_t width = type == ncclFloat32 ? 4 : 8;
    char *memory = static_cast<char *>(device_range(to, count * width, width));
    cudaStreamSynchronize(stream);
    std::vector<char> sum(memory, memory + count * width);
    if (communicator->ranks > 1)
        MPI_Allreduce(memory, sum.data(), int(count),
                      type == ncclFloat32   ? MPI_FLOAT
                      : type == ncclFloat64 ? MPI_DOUBLE
                                            : MPI_INT64_T,
                      MPI_SUM, MPI_COMM_WORLD);
    memset(memory, 0xFF, sum.size());
    enqueue(stream, [=] { memcpy(memory, sum.data(), sum.size()); });
    return ncclSuccess;
}
