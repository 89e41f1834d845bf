// The loader. Seed, epoch and position are all of its state: the order follows from the first two.
// Batches that were made ahead of time are no part of it, and are dropped when it changes.
#include "data/loader.h"

#include "autograd/tape.h"
#include "core/random.h"
#include "core/state.h"
#include "core/threads.h"
#include "data/prefetch.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/data.h>

// Far enough from the end of an int64 that counting on from it cannot overflow.
#define MAX_EPOCH (INT64_C(1) << 62)

enum { MAX_DEFAULT_THREADS = 16 };

typedef struct {
    Object object;
    Dataset *dataset;
    reel_device device;
    int64_t samples, batch_size, shuffle, drop_last, streams; // all int64_t, to be listed as state
    int64_t seed, epoch, position;
    int64_t batches; // in an epoch
    int64_t *order;  // of the samples in this epoch...
    bool ordered;    // ...if this is set
    uint64_t group;  // whose ranks share each batch, or 0
    int rank, ranks;
    bool in_pairs;      // see ranks_for()
    int threads;        // that work ahead
    Prefetch *prefetch; // it holds the batches from `position` on, and reads `order`
} Loader;

static void destroy(Object *object) {
    Loader *loader = (Loader *)object;
    prefetch_free(loader->prefetch);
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
    const StateItem streams = {.type = STATE_INT,
                               .value = &loader->streams,
                               .must_match = true,
                               .optional = !loader->streams};
    TRY(state_add(list, streams, "streams"));
    TRY(state_add(list, (StateItem){.type = STATE_INT, .value = &loader->seed}, "seed"));
    TRY(list_up_to(list, "epoch", &loader->epoch, MAX_EPOCH));
    if (!loader->batches) return list_fixed(list, "position", &loader->position);
    return list_up_to(list, "position", &loader->position, loader->batches);
}

static void forget_order(Object *object) {
    Loader *loader = (Loader *)object;
    prefetch_clear(loader->prefetch);
    loader->ordered = false;
}

static const ObjectType loader_type = {KIND_LOADER, destroy, list_state, forget_order};

static reel_status check_config(int64_t batch_size, const reel_loader_config *config) {
    if (batch_size < 1)
        return fail(REEL_ERROR_ARGUMENT, "the batch size is %" PRId64 ", but must be at least 1",
                    batch_size);
    TRY(CHECK_RESERVED(config));
    if (config->threads < REEL_NO_THREADS)
        return fail(REEL_ERROR_ARGUMENT, "the thread count is %d", config->threads);
    if (config->streams && config->shuffle)
        return fail(REEL_ERROR_ARGUMENT, "streams are in order, so they cannot be shuffled");
    return reel_device_status(config->device);
}

static int threads_for(const Dataset *dataset, int asked) {
    if (dataset->caller_only || asked == REEL_NO_THREADS) return 0;
    if (asked) return (int)min64(asked, MAX_THREADS);
    return dataset->slow ? (int)min64(threads_available(), MAX_DEFAULT_THREADS) : 0;
}

static Loader *loader_new(Dataset *dataset, int64_t batch_size, const reel_loader_config *config) {
    if (check_config(batch_size, config)) return NULL;
    Loader *loader = object_new(&loader_type, sizeof *loader);
    if (!loader) return NULL;
    loader->dataset = object_retain(dataset);
    loader->device = config->device;
    loader->samples = dataset->size;
    loader->batch_size = batch_size;
    loader->shuffle = config->shuffle;
    loader->streams = config->streams;
    loader->drop_last = config->drop_last || config->streams;
    loader->seed = (int64_t)config->seed;
    loader->batches =
        loader->drop_last ? dataset->size / batch_size : divide_up(dataset->size, batch_size);
    loader->ranks = 1;
    loader->threads = threads_for(dataset, config->threads);
    loader->order = ALLOCATE(int64_t, (size_t)dataset->size);
    if (loader->order) return loader;
    object_release(loader);
    return NULL;
}

reel_loader reel_loader_new(reel_dataset handle, int64_t batch_size,
                            const reel_loader_config *config) {
    const reel_loader_config settings = config ? *config : (reel_loader_config){0};
    Dataset *dataset = dataset_acquire(handle);
    Loader *loader = dataset ? loader_new(dataset, batch_size, &settings) : NULL;
    object_release(dataset);
    if (!loader) error_locate("%s", __func__);
    return (reel_loader){object_publish(loader)};
}

reel_status reel_loader_free(reel_loader loader) {
    return object_free(loader.id, KIND_LOADER, __func__);
}

static uint64_t epoch_key(const Loader *loader, const char *use) {
    return random_derive(random_derive_text((uint64_t)loader->seed, use), (uint64_t)loader->epoch);
}

// A Fisher-Yates shuffle, inside out. Checkpoints rely on it: the order must never change.
static void put_in_order(Loader *loader) {
    const uint64_t key = epoch_key(loader, "shuffle");
    for (int64_t i = 0; i < loader->samples; i++) {
        const int64_t place = loader->shuffle ? random_below(key, (uint64_t)i, i + 1) : i;
        loader->order[i] = loader->order[place];
        loader->order[place] = i;
    }
    for (int64_t i = 0; loader->streams && i < loader->batches * loader->batch_size; i++)
        loader->order[i] = i % loader->batch_size * loader->batches + i / loader->batch_size;
    loader->ordered = true;
}

static void start_epoch(Loader *loader, int64_t epoch) {
    forget_order(&loader->object);
    loader->epoch = epoch;
    loader->position = 0;
}

static int64_t size_at(const Loader *loader, int64_t position) {
    return min64(loader->batch_size, loader->samples - position * loader->batch_size);
}

void loader_share(Object *object, uint64_t group, int rank, int ranks, bool in_pairs) {
    Loader *loader = (Loader *)object;
    prefetch_clear(loader->prefetch);
    loader->group = group;
    loader->rank = rank;
    loader->ranks = ranks;
    loader->in_pairs = in_pairs;
}

// BatchNorm can take no statistics from one sample, so a short batch may go to fewer ranks, in twos
// and threes, unless three is more than a rank has of a full batch.
static int64_t ranks_for(const Loader *loader, int64_t size) {
    if (!loader->in_pairs || loader->batch_size <= 2 * (int64_t)loader->ranks) return loader->ranks;
    return min64(loader->ranks, max64(size / 2, 1));
}

// This rank's share of the batch at `position`.
static Request request_at(const Loader *loader, int64_t position) {
    const int64_t first = position * loader->batch_size;
    const int64_t size = size_at(loader, position);
    const int64_t ranks = ranks_for(loader, size), rank = min64(loader->rank, ranks);
    const int64_t each = size / ranks, spare = size % ranks;
    return (Request){.key = epoch_key(loader, "samples"),
                     .indices = loader->order + first + rank * each + min64(rank, spare),
                     .count = rank < ranks ? each + (rank < spare) : 0};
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

// Has the threads start on this batch and the next few of the epoch.
static reel_status work_ahead(Loader *loader, Context *cpu) {
    if (loader->prefetch && prefetch_was_forked(loader->prefetch)) {
        prefetch_free(loader->prefetch);
        loader->prefetch = NULL;
    }
    if (!loader->prefetch)
        loader->prefetch = prefetch_new(loader->object.id, loader->dataset, loader->threads);
    if (!loader->prefetch) return last_failure();
    const int64_t end = min64(loader->position + PREFETCH_BATCHES, loader->batches);
    for (int64_t i = loader->position + prefetch_count(loader->prefetch); i < end; i++)
        TRY(prefetch_add(loader->prefetch, cpu, request_at(loader, i)));
    return REEL_OK;
}

// A batch that failed on another thread is made again on this one. That raises the error of its
// first bad sample, whichever thread met which.
static reel_status make_batch(Loader *loader, Context *cpu, Request request,
                              Array arrays[MAX_FIELDS]) {
    const Dataset *dataset = loader->dataset;
    if (loader->threads) {
        TRY(work_ahead(loader, cpu));
        if (prefetch_take(loader->prefetch, cpu, arrays)) return REEL_OK;
    } else {
        TRY(dataset_batches_new(dataset, cpu, request.count, arrays));
    }
    if (request.count == 0) return REEL_OK;
    return dataset->gather(dataset, cpu, request.key, request.indices, arrays);
}

static reel_status give_batch(Loader *loader, Tape *tape, reel_batch *batch) {
    Context *cpu = tape_context(tape, REEL_CPU);
    if (!cpu) return last_failure();
    if (!loader->ordered) put_in_order(loader);
    if (loader->group && !group_is_open(loader->group))
        loader_share(&loader->object, 0, 0, 1, false);
    const Request request = request_at(loader, loader->position);
    const int64_t total = size_at(loader, loader->position);
    Array arrays[MAX_FIELDS] = {0};
    reel_tensor results[MAX_FIELDS] = {0};
    reel_status status = make_batch(loader, cpu, request, arrays);
    for (int i = 0; i < loader->dataset->field_count; i++) {
        if (!status) status = deliver(tape, loader->device, &arrays[i], &results[i]);
        array_release(&arrays[i]);
    }
    if (status) {
        prefetch_clear(loader->prefetch);
        return status;
    }
    tape_set_share(tape, (Share){loader->group, loader->rank, request.count, total,
                                 random_derive(request.key, (uint64_t)loader->position)});
    *batch = (reel_batch){results[FIELD_INPUT], results[FIELD_TARGET], request.count,
                          loader->position++, total};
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

int64_t reel_loader_samples(reel_loader handle) {
    Loader *loader = lock(handle, __func__);
    if (!loader) return -1;
    const int64_t samples =
        loader->drop_last ? loader->batches * loader->batch_size : loader->samples;
    object_unlock(loader);
    return samples;
}

uint64_t loader_group(reel_loader handle) {
    Loader *loader = object_lock(handle.id, KIND_LOADER, "the loader");
    const uint64_t group = loader && group_is_open(loader->group) ? loader->group : 0;
    object_unlock(loader);
    return group;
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
