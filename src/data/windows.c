// Sliding windows over a data set whose samples are steps in time.
#include "core/memory.h"
#include "data/dataset.h"

#include <inttypes.h>
#include <reel/data.h>

// The steps that make one field of a window.
typedef struct {
    int field;             // of the series
    int64_t start, length; // from the window's first step
} Stretch;

typedef struct {
    Dataset dataset;
    int64_t stride;
    Stretch stretches[MAX_FIELDS];
} Windows;

// A batch of windows is, in memory, a longer batch of steps.
static reel_status gather_field(const Windows *windows, Context *cpu, uint64_t key,
                                const int64_t *indices, const Stretch *stretch,
                                const Array *batch) {
    if (!batch->storage || array_count(batch) == 0) return REEL_OK;
    const Dataset *series = windows->dataset.source;
    const int64_t count = batch->shape.size[0] * stretch->length;
    Field flat;
    TRY(field_stack(&series->fields[stretch->field], count, &flat));
    Array steps[MAX_FIELDS] = {0};
    steps[stretch->field] = (Array){batch->storage, batch->offset, flat.dtype, flat.shape};
    array_set_dense_strides(&steps[stretch->field], layout_row_major());

    int64_t *times = ALLOCATE(int64_t, (size_t)count);
    if (!times) return REEL_ERROR_MEMORY;
    for (int64_t i = 0, *time = times; i < batch->shape.size[0]; i++) {
        const int64_t first = indices[i] * windows->stride + stretch->start;
        for (int64_t step = 0; step < stretch->length; step++) *time++ = first + step;
    }
    const reel_status status = series->gather(series, cpu, key, times, steps);
    memory_free(times);
    return status;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    const Windows *windows = (const Windows *)dataset;
    for (int field = 0; field < dataset->field_count; field++)
        TRY(gather_field(windows, cpu, key, indices, &windows->stretches[field], &batch[field]));
    return REEL_OK;
}

static reel_status check(const Dataset *series, int64_t length, int64_t stride,
                         const reel_windows_config *config) {
    TRY(CHECK_RESERVED(config));
    if (length < 1 || stride < 1)
        return fail(REEL_ERROR_ARGUMENT,
                    "the length is %" PRId64 " and the stride %" PRId64 ", but each is at least 1",
                    length, stride);
    if (config->shift < 0) return fail(REEL_ERROR_ARGUMENT, "the shift is negative");
    if (length > series->size || config->shift > series->size - length)
        return fail(REEL_ERROR_SHAPE,
                    "the series has %" PRId64 " steps, too few for a window of %" PRId64
                    " and a shift of %" PRId64,
                    series->size, length, config->shift);
    const int64_t most = config->last_target ? 1 : length + config->shift;
    if (config->target_length < 0 || config->target_length > most)
        return fail(REEL_ERROR_ARGUMENT,
                    "target_length is %" PRId64 ", but can be at most %" PRId64,
                    config->target_length, most);
    if (series->field_count == 1 && !config->shift &&
        (config->target_length || config->last_target))
        return fail(REEL_ERROR_ARGUMENT, "the series has no targets, so a target needs a shift");
    return REEL_OK;
}

static reel_status lay_out(Windows *windows, int64_t length, int64_t stride,
                           const reel_windows_config *config) {
    Dataset *dataset = &windows->dataset;
    const Dataset *series = dataset->source;
    const int64_t span = length + config->shift;
    const int64_t steps = config->last_target     ? 1
                          : config->target_length ? config->target_length
                                                  : length;
    windows->stride = stride;
    windows->stretches[FIELD_INPUT] = (Stretch){FIELD_INPUT, 0, length};
    windows->stretches[FIELD_TARGET] = (Stretch){series->field_count - 1, span - steps, steps};
    dataset->size = (series->size - span) / stride + 1;
    if (config->shift) dataset->field_count = MAX_FIELDS;
    for (int field = 0; field < dataset->field_count; field++) {
        const Stretch *stretch = &windows->stretches[field];
        Field *made = &dataset->fields[field];
        *made = series->fields[stretch->field];
        if (field == FIELD_INPUT || !config->last_target)
            TRY(field_stack(made, stretch->length, made));
        TRY(field_check(made));
    }
    return REEL_OK;
}

reel_dataset reel_dataset_windows(reel_dataset dataset, int64_t length, int64_t stride,
                                  const reel_windows_config *config) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = dataset_destroy_object};
    const reel_windows_config settings = config ? *config : (reel_windows_config){0};
    Dataset *series = dataset_acquire(dataset);
    Windows *windows = series && !check(series, length, stride, &settings)
                           ? dataset_derive(&type, sizeof *windows, series, gather)
                           : NULL;
    if (windows && lay_out(windows, length, stride, &settings)) {
        object_release(windows);
        windows = NULL;
    }
    return dataset_publish(windows, series, __func__);
}
