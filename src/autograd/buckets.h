// Tensors laid end to end in a few flat arrays, so that ranks can sum many at once.
#ifndef AUTOGRAD_BUCKETS_H
#define AUTOGRAD_BUCKETS_H

#include "autograd/tape.h"

typedef struct {
    Tensor *tensor; // with a reference
    Array place;    // a borrowed view of its bucket, laid out as the tensor is
} Portion;

typedef struct {
    Array flat;
    reel_device device;
    size_t first, end; // its portions
} Bucket;

// A zeroed one is empty.
typedef struct {
    VECTOR(Portion) portions;
    VECTOR(Bucket) list;
} Buckets;

// Fills empty buckets with the group's replicas that any rank wants, the last first, since that is
// the order in which gradients arrive. It is collective, and a meeting comes before it. Floats are
// at least float32, anything else is int64, and all are zero.
typedef bool (*WantsReplica)(const Tape *tape, const Replica *replica, const Tensor *tensor);
reel_status buckets_plan(Buckets *buckets, Tape *tape, ProcessGroup *group, WantsReplica wants);

// Leaves them empty.
void buckets_free(Buckets *buckets);

// Gives the buffers that have changed on any rank the values of rank 0. It is collective.
reel_status align_buffers(Tape *tape, ProcessGroup *group);

#endif
