// The processes that train together, as the rest of the library sees them. src/dist makes one and
// supplies its collectives. Others know a group only by its id, so that once it has been freed they
// are alone again; and a group of one that no launcher started is never given to them.
#ifndef TENSOR_PROCESS_GROUP_H
#define TENSOR_PROCESS_GROUP_H

#include "core/memory.h"
#include "tensor/tensor.h"

#include <pthread.h>

typedef struct ProcessGroup ProcessGroup;

// Every rank calls these in the same order, with the same sizes.
typedef struct {
    // On the host. `all` gets each rank's bytes in turn, and `bits` the OR of all ranks'.
    reel_status (*gather)(ProcessGroup *group, const void *mine, void *all, size_t bytes);
    reel_status (*merge)(ProcessGroup *group, void *bits, size_t bytes);
    reel_status (*broadcast)(ProcessGroup *group, void *data, size_t bytes, int from);

    // Starts to replace a dense array of float32, float64 or int64 by its sum over the ranks. All
    // get the same bits, on every run.
    reel_status (*begin_sum)(ProcessGroup *group, Context *context, const Array *array);
    // Moves the sums on. Once it has been told to `finish`, their arrays may be used.
    reel_status (*advance_sums)(ProcessGroup *group, bool finish);
} Collectives;

// What ranks meet for.
typedef enum {
    MEET_TO_JOIN,
    MEET_TO_DISTRIBUTE,
    MEET_FOR_GRADIENTS,
    MEET_FOR_BUCKETS,
    MEET_FOR_BUFFERS,
    MEET_FOR_STATISTICS,
    MEET_FOR_STATISTICS_GRADIENT,
    MEET_TO_SUM,
    MEET_FOR_METRICS,
    MEET_IN_FIT,
    MEET_TO_WAIT,
    MEET_TO_LEAVE,
    PURPOSE_COUNT
} Purpose;

typedef struct {
    uint64_t purpose, signature;
    int64_t value;
} Greeting;

// A parameter or buffer that every rank has.
typedef struct {
    uint64_t tensor;  // its id, which may have closed
    uint64_t version; // of its storage, when the ranks last agreed on it
} Replica;

struct ProcessGroup {
    Object object;
    const Collectives *collectives; // NULL if no launcher started this process
    int rank, ranks;
    int64_t bucket_bytes;
    bool sync_batch_norm;

    pthread_mutex_t lock; // recursive, for what follows
    int entries;
    bool broken;
    VECTOR(Replica) replicas;
    bool has_buffers;    // among those, as a BatchNorm has
    Greeting *greetings; // each rank's at the latest meeting
    int64_t meetings;
};

// This rank's part of a batch. Zero means the whole of it, and no group.
typedef struct {
    uint64_t group;
    int rank;
    int64_t samples, total;
    uint64_t batch; // tells it from other batches
} Share;

// Whether an id, which may be zero, is that of a group that has not been freed.
bool group_is_open(uint64_t id);

// This process's rank in that group; 0 if there is none.
int group_rank(uint64_t id);

// The group, for this thread's use until group_leave(); or NULL with an error. Entering nests.
ProcessGroup *group_enter(uint64_t id);

// Returns `status`. A failure breaks the group, since the other ranks have gone on without this
// one. It takes NULL.
reel_status group_leave(ProcessGroup *group, reel_status status);

// Comes before every exchange, and fails on all ranks unless they bring the same purpose and
// signature. Their values are then in `greetings`.
reel_status group_meet(ProcessGroup *group, Purpose purpose, uint64_t signature, int64_t value);

// Meets after work that came to `*status`, and replaces that by the failure of the first rank that
// had one. The result is the meeting's own.
reel_status group_agree(ProcessGroup *group, Purpose purpose, reel_status *status);

// Begins a sum and finishes it.
reel_status group_sum(ProcessGroup *group, Context *context, const Array *array);

#endif
