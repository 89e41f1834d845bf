// The data set whose samples come from a user's function.
#include "data/dataset.h"
#include "data/fork_gate.h"

#include <inttypes.h>
#include <reel/data.h>
#include <string.h>

typedef struct {
    Dataset dataset;
    reel_sample_fn read;
    reel_release_fn release;
    void *user;
} CallbackDataset;

static void destroy(Object *object) {
    CallbackDataset *source = (CallbackDataset *)object;
    call_release(source->release, source->user);
    dataset_destroy(&source->dataset);
}

// The user's code may fork, or wait for a thread that is forking, so it runs outside the gate.
static reel_status call(const CallbackDataset *source, const reel_sample *sample) {
    const uint64_t failures = error_count();
    const bool was_inside = fork_gate_leave();
    const reel_status status = source->read(sample);
    if (was_inside) fork_gate_enter();
    if (!check_callback_status(status, failures)) return REEL_OK;
    return reel_fail(last_failure(), "sample %" PRId64 ": %s", sample->index, reel_last_error());
}

// A field that is not wanted goes to `spare`, so that the function never has to ask.
static reel_status read_samples(const CallbackDataset *source, uint64_t key, const int64_t *indices,
                                const Array batch[MAX_FIELDS], const Array spare[MAX_FIELDS]) {
    for (int64_t i = 0, count = batch_count(batch); i < count; i++) {
        Array rows[MAX_FIELDS];
        batch_rows(batch, i, 1, rows);
        void *data[MAX_FIELDS] = {0};
        for (int field = 0; field < source->dataset.field_count; field++) {
            const Array *row = rows[field].storage ? &rows[field] : &spare[field];
            data[field] = memset(array_host_data(row), 0, array_bytes(row));
        }
        const reel_sample sample = {.index = indices[i],
                                    .input = data[FIELD_INPUT],
                                    .target = data[FIELD_TARGET],
                                    .seed = dataset_sample_key(&source->dataset, key, indices[i]),
                                    .target_only = !batch[FIELD_INPUT].storage,
                                    .user = source->user};
        TRY(call(source, &sample));
    }
    return REEL_OK;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    Array spare[MAX_FIELDS] = {0};
    reel_status status = REEL_OK;
    for (int field = 0; field < dataset->field_count && !status; field++) {
        if (!batch[field].storage)
            status = dataset_batch_new(dataset, cpu, field, 1, &spare[field]);
    }
    if (!status)
        status = read_samples((const CallbackDataset *)dataset, key, indices, batch, spare);
    batch_release(spare);
    return status;
}

static reel_status describe(CallbackDataset *source, int64_t size,
                            const reel_callback_config *config) {
    Dataset *dataset = &source->dataset;
    if (!source->read) return fail(REEL_ERROR_ARGUMENT, "the function is NULL");
    if (size < 0 || config->classes < 0)
        return fail(REEL_ERROR_ARGUMENT, "the number of %s is negative",
                    size < 0 ? "samples" : "classes");
    dataset->gather = gather;
    dataset->size = size;
    dataset->classes = config->classes;
    dataset->slow = true;
    dataset->caller_only = !config->thread_safe;
    dataset->field_count = config->no_targets ? 1 : MAX_FIELDS;
    dataset->fields[FIELD_INPUT] = (Field){config->input_dtype, config->input_shape};
    dataset->fields[FIELD_TARGET] = (Field){config->target_dtype, config->target_shape};
    for (int field = 0; field < MAX_FIELDS; field++) TRY(field_check(&dataset->fields[field]));
    return REEL_OK;
}

reel_dataset reel_dataset_from_callback(int64_t size, reel_sample_fn read,
                                        const reel_callback_config *config) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = destroy};
    const reel_callback_config settings = config ? *config : (reel_callback_config){0};
    if (CHECK_RESERVED(&settings)) return dataset_publish(NULL, NULL, __func__);
    CallbackDataset *source = object_new(&type, sizeof *source);
    if (!source) {
        call_release(settings.release, settings.user);
        return dataset_publish(NULL, NULL, __func__);
    }
    source->read = read;
    source->release = settings.release;
    source->user = settings.user;
    const reel_status status = describe(source, size, &settings);
    if (status) object_release(source);
    return dataset_publish(status ? NULL : source, NULL, __func__);
}
