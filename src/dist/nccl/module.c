// libreel_nccl.so.
#include "dist/transports.h"
#include "interface_hash.h"

#include <nccl.h>
#include <stdio.h>
#include <string.h>

static_assert(sizeof(NcclId) == sizeof(ncclUniqueId), "an id is passed on as bytes");

static const char *reason(ncclResult_t result) {
    static _Thread_local char text[512];
    if (result == ncclSuccess) return NULL;
    snprintf(text, sizeof text, "%s: %s", ncclGetErrorString(result), ncclGetLastError(NULL));
    return text;
}

static const char *make_id(NcclId *id) {
    ncclUniqueId made = {0};
    const ncclResult_t result = ncclGetUniqueId(&made);
    memcpy(id, &made, sizeof made);
    return reason(result);
}

static const char *open_link(void **link, const NcclId *id, int rank, int ranks) {
    ncclUniqueId given;
    memcpy(&given, id, sizeof given);
    ncclComm_t communicator;
    const ncclResult_t result = ncclCommInitRank(&communicator, ranks, given, rank);
    if (result == ncclSuccess) *link = communicator;
    return reason(result);
}

static const char *close_link(void *link) {
    return reason(ncclCommDestroy(link));
}

// A failure of the network shows only later, so each sum looks for one from those before it.
static const char *sum(void *link, uintptr_t address, size_t count, reel_dtype dtype,
                       void *stream) {
    ncclResult_t earlier = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(link, &earlier);
    if (asked != ncclSuccess || earlier != ncclSuccess) return reason(asked ? asked : earlier);
    const ncclDataType_t type = dtype == REEL_FLOAT32   ? ncclFloat32
                                : dtype == REEL_FLOAT64 ? ncclFloat64
                                                        : ncclInt64;
    void *data = (void *)address; // NOLINT(performance-no-int-to-ptr)
    return reason(ncclAllReduce(data, data, count, type, ncclSum, link, stream));
}

__attribute__((visibility("default")))
const NcclModule reel_nccl_module = {INTERFACE_HASH, make_id, open_link, close_link, sum};
