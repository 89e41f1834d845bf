// The loader. Seed, epoch and position are all of its state: the order follows from the first two.
#include "autograd/tape.h"
#include "core/random.h"
#include "core/state.h"
#include "data/dataset.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/data.h>

// Far enough from the end of an int64 that counting on from it cannot overflow.
#define MAX_EPOCH (INT64_C(1) << 62)

typedef struct {
    Object object;
    Dataset *dataset;
    reel_device device;
    int64_t samples, batch_size, shuffle, drop_last; // all int64_t, to be listed as state
    int64_t seed, epoch, position;
    int64_t batches; // in an epoch
    int64_t *order;  // of the samples in this epoch...
    bool ordered;    // ...if this is set
} Loader;

static void destroy(Object *object) {
    Loader *loader = (Loader *)object;
    object_release(loader->dataset);
    memory_free(loader->order);
}

static reel_status list_fixed(StateList *list, const char *name, int64_t *value) {
    return state_add(list, (StateItem){.type = STATE_INT, .value = value, .must_match = true}, "%s",
                     name);
}

static reel_status list_up_to(StateList *list, const char *name, int64_t *value, int64_t most) {
    return state_add(list, (StateItem){.type = STATE_INT, .value = value, .high = (double)most},
                     "%s", name);
}

static reel_status list_state(Object *object, StateList *list) {
    Loader *loader = (Loader *)object;
    TRY(list_fixed(list, "samples", &loader->samples));
    TRY(list_fixed(list, "batch_size", &loader->batch_size));
    TRY(list_fixed(list, "shuffle", &loader->shuffle));
    TRY(list_fixed(list, "drop_last", &loader->drop_last));
    TRY(state_add(list, (StateItem){.type = STATE_INT, .value = &loader->seed}, "seed"));
    TRY(list_up_to(list, "epoch", &loader->epoch, MAX_EPOCH));
    if (!loader->batches) return list_fixed(list, "position", &loader->position);
    return list_up_to(list, "position", &loader->position, loader->batches);
}

static void forget_order(Object *object) {
    ((Loader *)object)->ordered = false;
}

static const ObjectType loader_type = {KIND_LOADER, destroy, list_state, forget_order};

static Loader *loader_new(Dataset *dataset, int64_t batch_size, const reel_loader_config *config) {
    if (batch_size < 1) {
        reel_fail(REEL_ERROR_ARGUMENT, "the batch size is %" PRId64 ", but must be at least 1",
                  batch_size);
        return NULL;
    }
    if (CHECK_RESERVED(config) || reel_device_status(config->device)) return NULL;
    Loader *loader = object_new(&loader_type, sizeof *loader);
    if (!loader) return NULL;
    loader->dataset = object_retain(dataset);
    loader->device = config->device;
    loader->samples = dataset->size;
    loader->batch_size = batch_size;
    loader->shuffle = config->shuffle;
    loader->drop_last = config->drop_last;
    loader->seed = (int64_t)config->seed;
    loader->batches =
        config->drop_last ? dataset->size / batch_size : divide_up(dataset->size, batch_size);
    loader->order = ALLOCATE(int64_t, (size_t)dataset->size);
    if (loader->order) return loader;
    object_release(loader);
    return NULL;
}

reel_loader reel_loader_new(reel_dataset handle, int64_t batch_size,
                            const reel_loader_config *config) {
    const reel_loader_config settings = config ? *config : (reel_loader_config){0};
    Dataset *dataset = object_acquire(handle.id, KIND_DATASET, "the data set");
    Loader *loader = dataset ? loader_new(dataset, batch_size, &settings) : NULL;
    object_release(dataset);
    if (!loader) error_locate("%s", __func__);
    return (reel_loader){object_publish(loader)};
}

reel_status reel_loader_free(reel_loader loader) {
    return object_free(loader.id, KIND_LOADER, __func__);
}

// A Fisher-Yates shuffle, inside out. Checkpoints rely on it: the order must never change.
static void put_in_order(Loader *loader) {
    const uint64_t key = random_derive(random_derive_text((uint64_t)loader->seed, "shuffle"),
                                       (uint64_t)loader->epoch);
    for (int64_t i = 0; i < loader->samples; i++) {
        const int64_t place = loader->shuffle ? random_below(key, (uint64_t)i, i + 1) : i;
        loader->order[i] = loader->order[place];
        loader->order[place] = i;
    }
    loader->ordered = true;
}

static void start_epoch(Loader *loader, int64_t epoch) {
    loader->epoch = epoch;
    loader->position = 0;
    loader->ordered = false;
}

// Takes over the reference of the array, which is on the host.
static reel_status deliver(Tape *tape, reel_device device, Array *array, reel_tensor *result) {
    if (device != REEL_CPU) {
        Context *context = tape_context(tape, device);
        if (!context) return last_failure();
        Array arrived;
        TRY(array_transfer(context, array, array->dtype, layout_row_major(), &arrived));
        array_release(array);
        *array = arrived;
    }
    *result = tape_add_result(tape, array);
    return reel_is_none(*result) ? last_failure() : REEL_OK;
}

static reel_status give_batch(Loader *loader, Tape *tape, reel_batch *batch) {
    Context *cpu = tape_context(tape, REEL_CPU);
    if (!cpu) return last_failure();
    if (!loader->ordered) put_in_order(loader);
    const Dataset *dataset = loader->dataset;
    const int64_t first = loader->position * loader->batch_size;
    const int64_t size = min64(loader->batch_size, loader->samples - first);

    Array arrays[MAX_FIELDS] = {0};
    reel_tensor results[MAX_FIELDS] = {0};
    reel_status status = REEL_OK;
    for (int i = 0; i < dataset->field_count && !status; i++)
        status = dataset_batch_new(dataset, cpu, i, size, &arrays[i]);
    if (!status) status = dataset->gather(dataset, cpu, 0, loader->order + first, arrays);
    for (int i = 0; i < dataset->field_count; i++) {
        if (!status) status = deliver(tape, loader->device, &arrays[i], &results[i]);
        array_release(&arrays[i]);
    }
    if (status) return status;
    *batch = (reel_batch){results[FIELD_INPUT], results[FIELD_TARGET], size, loader->position++};
    return REEL_OK;
}

bool reel_loader_next(reel_loader handle, reel_tape tape_given, reel_batch *batch) {
    Tape *tape = tape_enter(tape_given);
    Loader *loader = tape ? object_lock(handle.id, KIND_LOADER, "the loader") : NULL;
    reel_status status = loader ? check_outside_step("loading a batch") : last_failure();
    if (!status && !batch) status = fail(REEL_ERROR_ARGUMENT, "the batch is NULL");
    const bool ended = !status && loader->position == loader->batches;
    if (ended) {
        start_epoch(loader, loader->epoch + 1);
        *batch = (reel_batch){0};
    } else if (!status) {
        status = give_batch(loader, tape, batch);
    }
    if (status) tape_fail(tape, __func__);
    if (status && batch) *batch = (reel_batch){FAILED(reel_tensor), FAILED(reel_tensor)};
    object_unlock(loader);
    tape_leave(tape);
    return !ended && batch; // with no batch to carry a failure, the caller's loop must end
}

static Loader *lock(reel_loader handle, const char *function) {
    Loader *loader = object_lock(handle.id, KIND_LOADER, "the loader");
    if (!loader) error_locate("%s", function);
    return loader;
}

int64_t reel_loader_batches(reel_loader handle) {
    Loader *loader = lock(handle, __func__);
    const int64_t batches = loader ? loader->batches : -1;
    object_unlock(loader);
    return batches;
}

int64_t reel_loader_epoch(reel_loader handle) {
    Loader *loader = lock(handle, __func__);
    const int64_t epoch = loader ? loader->epoch : -1;
    object_unlock(loader);
    return epoch;
}

int64_t reel_loader_position(reel_loader handle) {
    Loader *loader = lock(handle, __func__);
    const int64_t position = loader ? loader->position : -1;
    object_unlock(loader);
    return position;
}

reel_status reel_loader_seek(reel_loader handle, int64_t epoch) {
    Loader *loader = lock(handle, __func__);
    if (!loader) return last_failure();
    const bool in_range = epoch >= 0 && epoch <= MAX_EPOCH;
    if (in_range) start_epoch(loader, epoch);
    object_unlock(loader);
    if (in_range) return REEL_OK;
    reel_fail(REEL_ERROR_ARGUMENT, "the epoch is %" PRId64 ", but must be from 0 to 2^62", epoch);
    return error_locate("%s", __func__);
}
