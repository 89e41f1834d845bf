// A group's collectives. A sum over MPI is cut into a slice for each rank. That rank receives every
// rank's part of it, adds them in the order of the ranks, and sends the result to all. This moves
// as few bytes as any all-reduce, and no choice of MPI's can change the bits.
#include "core/checked.h"
#include "dist/group.h"

#include <string.h>

// So that a slice's bytes fit MPI's int.
#define MAX_PIECE (INT64_C(1) << 27)

typedef enum { SCATTERING, COLLECTING, COLLECTED, WITH_NCCL } Phase;

struct Sum {
    Sum *next;
    Phase phase;
    Context *context;
    Array array;   // one piece of the caller's, flat
    Array staging; // on the host, [2, ranks, slice]: the piece, padded; and the parts of this slice
    MpiTransfer transfer;
};

static reel_status check_mpi(const char *failure) {
    return transport_check("MPI", failure);
}

static reel_status gather(ProcessGroup *shared, const void *mine, void *all, size_t bytes) {
    Group *group = (Group *)shared;
    return check_mpi(group->mpi->gather(&group->link, mine, all, bytes));
}

static reel_status merge(ProcessGroup *shared, void *bits, size_t bytes) {
    Group *group = (Group *)shared;
    return check_mpi(group->mpi->merge(&group->link, bits, bytes));
}

static reel_status broadcast(ProcessGroup *shared, void *data, size_t bytes, int from) {
    Group *group = (Group *)shared;
    return check_mpi(group->mpi->broadcast(&group->link, data, bytes, from));
}

static size_t slice_bytes(const Sum *sum) {
    return (size_t)sum->staging.shape.size[2] * reel_dtype_size(sum->array.dtype);
}

static char *slice_at(const Sum *sum, int index) {
    return (char *)array_host_data(&sum->staging) + (size_t)index * slice_bytes(sum);
}

static reel_status scatter(Group *group, Sum *sum) {
    const int ranks = group->shared.ranks;
    const Array *array = &sum->array;
    TRY(array_new(&group->host, &REEL_SHAPE(2, ranks, divide_up(array_count(array), ranks)),
                  array->dtype, layout_row_major(), &sum->staging));
    char *padded = slice_at(sum, 0), *parts = slice_at(sum, ranks);
    const size_t bytes = array_bytes(array);
    TRY(sum->context->backend->download(sum->context, padded, array_buffer(array), bytes));
    memset(padded + bytes, 0, (size_t)(parts - padded) - bytes);
    return check_mpi(group->mpi->begin_scatter(&group->link, padded, parts, (int)slice_bytes(sum),
                                               &sum->transfer));
}

// Nothing is taken off the list after a failure: the other ranks may still write to its memory.
static reel_status begin_sum(ProcessGroup *shared, Context *context, const Array *array) {
    Group *group = (Group *)shared;
    const int64_t count = array_count(array);
    for (int64_t first = 0; first < count; first += MAX_PIECE) {
        Sum *sum = ALLOCATE(Sum, 1);
        if (!sum) return REEL_ERROR_MEMORY;
        const Array piece = {array->storage,
                             array->offset + first,
                             array->dtype,
                             REEL_SHAPE(min64(count - first, MAX_PIECE)),
                             {1}};
        const bool with_nccl = context->device != REEL_CPU && group->uses_nccl;
        *sum = (Sum){NULL, with_nccl ? WITH_NCCL : SCATTERING, context, array_retain(&piece)};
        *group->last = sum;
        group->last = &sum->next;
        TRY(with_nccl ? nccl_begin_sum(group, context, &piece) : scatter(group, sum));
        group->bytes += (int64_t)array_bytes(&piece);
    }
    return REEL_OK;
}

#define ADD_ALL(type, total, part, count)                                                          \
    for (int64_t i = 0; i < (count); i++) ((type *)(total))[i] += ((const type *)(part))[i]

static void add_slice(reel_dtype dtype, void *restrict total, const void *restrict part,
                      int64_t count) {
    if (dtype == REEL_FLOAT32)
        ADD_ALL(float, total, part, count);
    else if (dtype == REEL_FLOAT64)
        ADD_ALL(double, total, part, count);
    else
        ADD_ALL(uint64_t, total, part, count);
}

static reel_status collect(Group *group, Sum *sum) {
    const int ranks = group->shared.ranks;
    char *total = slice_at(sum, group->shared.rank);
    memcpy(total, slice_at(sum, ranks), slice_bytes(sum));
    for (int rank = 1; rank < ranks; rank++)
        add_slice(sum->array.dtype, total, slice_at(sum, ranks + rank), sum->staging.shape.size[2]);
    return check_mpi(group->mpi->begin_collect(&group->link, slice_at(sum, 0),
                                               (int)slice_bytes(sum), &sum->transfer));
}

// Moves on the sums in one phase, up to the first that has to wait: they keep their order.
static reel_status advance_phase(Group *group, Phase phase) {
    for (Sum *sum = group->sums; sum; sum = sum->next) {
        if (sum->phase != phase) continue;
        bool done;
        TRY(check_mpi(group->mpi->test(&sum->transfer, &done)));
        if (!done) break;
        const Array *array = &sum->array;
        TRY(phase == SCATTERING
                ? collect(group, sum)
                : sum->context->backend->upload(sum->context, array_buffer(array), slice_at(sum, 0),
                                                array_bytes(array)));
        sum->phase++;
    }
    return REEL_OK;
}

static Sum *take_first(Group *group) {
    Sum *sum = group->sums;
    group->sums = sum->next;
    if (!group->sums) group->last = &group->sums;
    return sum;
}

static void free_sum(Sum *sum) {
    array_release(&sum->array);
    array_release(&sum->staging);
    memory_free(sum);
}

void drop_sums(Group *group) {
    while (group->sums) {
        Sum *sum = take_first(group);
        if (sum->phase != WITH_NCCL && (sum->phase == COLLECTED || !sum->transfer.request))
            free_sum(sum);
    }
}

static reel_status advance_sums(ProcessGroup *shared, bool finish) {
    Group *group = (Group *)shared;
    do {
        TRY(advance_phase(group, SCATTERING));
        TRY(advance_phase(group, COLLECTING));
        while (group->sums &&
               (group->sums->phase == COLLECTED || (finish && group->sums->phase == WITH_NCCL))) {
            const Sum *sum = group->sums;
            if (sum->phase == WITH_NCCL) TRY(sum->context->backend->rejoin(sum->context));
            free_sum(take_first(group));
        }
    } while (finish && group->sums);
    return REEL_OK;
}

const Collectives group_collectives = {gather, merge, broadcast, begin_sum, advance_sums};
