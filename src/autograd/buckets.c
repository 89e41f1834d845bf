#include "autograd/buckets.h"

#include "core/checked.h"
#include "tensor/transfer.h"

// In elements. Kernels take their widest loads from a portion that starts at a multiple of this.
enum { PORTION_ALIGNMENT = 16 };

static reel_dtype carrier_of(reel_dtype dtype) {
    return dtype_is_float(dtype) ? dtype_wide(dtype) : REEL_INT64;
}

static reel_status add_portion(Buckets *buckets, Tensor *tensor, int64_t bucket_bytes) {
    TRY(VECTOR_RESERVE(buckets->portions, 1));
    TRY(VECTOR_RESERVE(buckets->list, 1));
    const Array *array = &tensor->array;
    const reel_dtype dtype = carrier_of(array->dtype);
    const size_t count = buckets->list.count;
    Bucket *bucket = &buckets->list.items[count ? count - 1 : 0];
    if (!count || bucket->flat.dtype != dtype || bucket->device != array_device(array) ||
        (int64_t)array_bytes(&bucket->flat) >= bucket_bytes) {
        bucket = &buckets->list.items[buckets->list.count++];
        *bucket = (Bucket){
            {.dtype = dtype, .shape = REEL_SHAPE(0)}, array_device(array), buckets->portions.count};
    }
    Portion portion = {object_retain(tensor),
                       {.offset = bucket->flat.shape.size[0], .dtype = dtype, array->shape}};
    array_set_dense_strides(&portion.place, layout_of(array));
    VECTOR_PUSH(buckets->portions, portion);
    bucket->flat.shape.size[0] += round_up(array_count(array), PORTION_ALIGNMENT);
    bucket->end = buckets->portions.count;
    return REEL_OK;
}

// Floats come apart from the rest, or each BatchNorm's count would end a bucket.
static reel_status add_portions(Buckets *buckets, const ProcessGroup *group, const bool *wanted,
                                bool floats) {
    for (size_t i = group->replicas.count; i-- > 0;) {
        if (!wanted[i]) continue;
        Tensor *tensor = tensor_acquire((reel_tensor){group->replicas.items[i].tensor},
                                        "a tensor that another rank has used");
        if (!tensor) return last_failure();
        const reel_status status = dtype_is_float(tensor->array.dtype) == floats
                                       ? add_portion(buckets, tensor, group->bucket_bytes)
                                       : REEL_OK;
        object_release(tensor);
        TRY(status);
    }
    return REEL_OK;
}

// Adding a negative zero changes no number, not even another.
static reel_status allocate(Buckets *buckets, Tape *tape, Bucket *bucket) {
    Context *context = tape_context(tape, bucket->device);
    if (!context) return last_failure();
    const Array like = bucket->flat;
    TRY(array_new(context, &like.shape, like.dtype, layout_row_major(), &bucket->flat));
    for (size_t i = bucket->first; i < bucket->end; i++)
        buckets->portions.items[i].place.storage = bucket->flat.storage;
    return array_fill(context, &bucket->flat, (Scalar){.real = -0.0});
}

reel_status buckets_plan(Buckets *buckets, Tape *tape, ProcessGroup *group, WantsReplica wants) {
    const size_t count = group->replicas.count;
    bool *wanted = ALLOCATE(bool, count);
    if (!wanted) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        Tensor *tensor = object_find(group->replicas.items[i].tensor, KIND_TENSOR);
        wanted[i] = tensor && wants(tape, &group->replicas.items[i], tensor);
        object_release(tensor);
    }
    reel_status status = group->collectives->merge(group, wanted, count);
    if (!status) status = add_portions(buckets, group, wanted, true);
    if (!status) status = add_portions(buckets, group, wanted, false);
    memory_free(wanted);
    for (size_t i = 0; i < buckets->list.count && !status; i++)
        status = allocate(buckets, tape, &buckets->list.items[i]);
    return status;
}

void buckets_free(Buckets *buckets) {
    for (size_t i = 0; i < buckets->portions.count; i++)
        object_release(buckets->portions.items[i].tensor);
    for (size_t i = 0; i < buckets->list.count; i++) array_release(&buckets->list.items[i].flat);
    memory_free(buckets->portions.items);
    memory_free(buckets->list.items);
    *buckets = (Buckets){0};
}

// ---- Buffers. The other ranks add zeros to those of rank 0, and so the host waits for no GPU.

static uint64_t version_of(const Tensor *tensor) {
    return atomic_load(&tensor->array.storage->version);
}

static bool is_changed_buffer(const Tape *tape, const Replica *replica, const Tensor *tensor) {
    (void)tape;
    return tensor->role == REEL_BUFFER && version_of(tensor) != replica->version;
}

static reel_status align_bucket(const Buckets *buckets, const Bucket *bucket, Context *context,
                                ProcessGroup *group) {
    const Portion *portions = buckets->portions.items;
    for (size_t i = bucket->first; i < bucket->end && group->rank == 0; i++)
        TRY(array_copy(context, &portions[i].place, &portions[i].tensor->array));
    TRY(group_sum(group, context, &bucket->flat));
    for (size_t i = bucket->first; i < bucket->end && group->rank != 0; i++) {
        TRY(array_copy(context, &portions[i].tensor->array, &portions[i].place));
        array_changed(&portions[i].tensor->array);
    }
    return REEL_OK;
}

reel_status align_buffers(Tape *tape, ProcessGroup *group) {
    TRY(group_meet(group, MEET_FOR_BUFFERS, 0, 0));
    Buckets buckets = {0};
    reel_status status = buckets_plan(&buckets, tape, group, is_changed_buffer);
    for (size_t i = 0; i < buckets.list.count && !status; i++) {
        const Bucket *bucket = &buckets.list.items[i];
        status = align_bucket(&buckets, bucket, tape_context(tape, bucket->device), group);
    }
    buckets_free(&buckets);
    for (size_t i = 0; i < group->replicas.count && !status; i++) {
        Replica *replica = &group->replicas.items[i];
        Tensor *tensor = object_find(replica->tensor, KIND_TENSOR);
        if (tensor) replica->version = version_of(tensor);
        object_release(tensor);
    }
    return status;
}
