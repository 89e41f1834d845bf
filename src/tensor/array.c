#include "tensor/array.h"

#include "core/memory.h"

static _Atomic uint64_t last_version;

static Storage *storage_new(reel_device device) {
    Storage *storage = ALLOCATE(Storage, 1);
    if (!storage) return NULL;
    storage->device = device;
    atomic_init(&storage->references, 1);
    atomic_init(&storage->version, atomic_fetch_add(&last_version, 1) + 1);
    return storage;
}

reel_status array_new(Context *context, const reel_shape *shape, reel_dtype dtype, Layout layout,
                      Array *array) {
    *array = (Array){0};
    TRY(check_shape(shape));
    Array made = {.storage = storage_new(context->device), .dtype = dtype, .shape = *shape};
    if (!made.storage) return REEL_ERROR_MEMORY;
    array_set_dense_strides(&made, layout);
    if (block_allocate(context->cache, array_bytes(&made), &made.storage->block,
                       &made.storage->buffer)) {
        array_release(&made);
        return reel_fail(last_failure(), "%s, for a %s tensor %s on %s", reel_last_error(),
                         reel_dtype_name(dtype), SHAPE_TEXT(shape),
                         reel_device_name(context->device));
    }
    *array = made;
    return REEL_OK;
}

reel_status array_wrap(void *data, const reel_shape *shape, reel_dtype dtype,
                       reel_release_fn release, void *user, Array *array) {
    *array = (Array){.storage = storage_new(REEL_CPU), .dtype = dtype, .shape = *shape};
    if (!array->storage) {
        call_release(release, user);
        return REEL_ERROR_MEMORY;
    }
    array->storage->buffer = (Buffer){(uintptr_t)data};
    array->storage->release = release;
    array->storage->user = user;
    array_set_dense_strides(array, layout_row_major());
    return REEL_OK;
}

Array array_retain(const Array *array) {
    if (array->storage)
        atomic_fetch_add_explicit(&array->storage->references, 1, memory_order_relaxed);
    return *array;
}

void array_release(Array *array) {
    Storage *storage = array->storage;
    array->storage = NULL;
    if (!storage || atomic_fetch_sub(&storage->references, 1) != 1) return;
    block_free(storage->block);
    call_release(storage->release, storage->user);
    memory_free(storage);
}

void array_changed(const Array *array) {
    atomic_store(&array->storage->version, atomic_fetch_add(&last_version, 1) + 1);
    atomic_store(&array->storage->unset, false);
}

Buffer array_buffer(const Array *array) {
    if (!array || !array->storage) return (Buffer){0};
    return (Buffer){array->storage->buffer.address +
                    (size_t)array->offset * reel_dtype_size(array->dtype)};
}

void *array_host_data(const Array *array) {
    return (void *)array_buffer(array).address; // NOLINT(performance-no-int-to-ptr)
}

bool array_is_sole_owner(const Array *array) {
    return array->storage->block && atomic_load(&array->storage->references) == 1;
}
