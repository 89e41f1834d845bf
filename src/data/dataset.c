// What holds for every data set, whatever its source.
#include "data/dataset.h"

#include <reel/data.h>

reel_status dataset_batch_new(const Dataset *dataset, Context *cpu, int field, int64_t count,
                              Array *array) {
    const Field *sample = &dataset->fields[field];
    reel_shape shape = {sample->shape.rank + 1, {count}};
    for (int axis = 1; axis < shape.rank; axis++) shape.size[axis] = sample->shape.size[axis - 1];
    return array_new(cpu, &shape, sample->dtype, layout_row_major(), array);
}

static Dataset *acquire(reel_dataset handle, const char *function) {
    Dataset *dataset = object_acquire(handle.id, KIND_DATASET, "the data set");
    if (!dataset) error_locate("%s", function);
    return dataset;
}

reel_status reel_dataset_free(reel_dataset dataset) {
    return object_free(dataset.id, KIND_DATASET, __func__);
}

int64_t reel_dataset_size(reel_dataset handle) {
    Dataset *dataset = acquire(handle, __func__);
    const int64_t size = dataset ? dataset->size : -1;
    object_release(dataset);
    return size;
}

reel_shape reel_dataset_input_shape(reel_dataset handle) {
    Dataset *dataset = acquire(handle, __func__);
    const reel_shape shape = dataset ? dataset->fields[FIELD_INPUT].shape : shape_failed();
    object_release(dataset);
    return shape;
}

static reel_status raise_to_largest(const Dataset *dataset, Context *cpu, int64_t index,
                                    const Array batch[MAX_FIELDS], int64_t *largest) {
    TRY(dataset->gather(dataset, cpu, &index, batch));
    const Array *labels = &batch[FIELD_TARGET];
    const void *data = array_host_data(labels);
    for (int64_t i = 0, count = array_count(labels); i < count; i++) {
        const bool bytes = labels->dtype == REEL_UINT8;
        *largest = max64(*largest, bytes ? ((const uint8_t *)data)[i] : ((const int64_t *)data)[i]);
    }
    return REEL_OK;
}

static reel_status count_classes(const Dataset *dataset, int64_t *classes) {
    if (dataset->field_count <= FIELD_TARGET)
        return fail(REEL_ERROR_STATE, "the data set has no targets");
    const reel_dtype dtype = dataset->fields[FIELD_TARGET].dtype;
    if (dtype != REEL_INT64 && dtype != REEL_UINT8)
        return fail(REEL_ERROR_DTYPE, "the targets are %s, but labels are int64 or uint8",
                    reel_dtype_name(dtype));
    Context cpu;
    TRY(context_open(&cpu, REEL_CPU));
    Array batch[MAX_FIELDS] = {0};
    int64_t largest = -1; // a negative label is one to ignore
    reel_status status = dataset_batch_new(dataset, &cpu, FIELD_TARGET, 1, &batch[FIELD_TARGET]);
    for (int64_t i = 0; i < dataset->size && !status; i++)
        status = raise_to_largest(dataset, &cpu, i, batch, &largest);
    array_release(&batch[FIELD_TARGET]);
    context_close(&cpu);
    if (!status && !checked_add(largest, 1, classes))
        return fail(REEL_ERROR_ARGUMENT, "the largest target is too large to be a label");
    return status;
}

int64_t reel_dataset_classes(reel_dataset handle) {
    Dataset *dataset = acquire(handle, __func__);
    if (!dataset) return -1;
    int64_t classes = -1;
    const reel_status status = count_classes(dataset, &classes);
    object_release(dataset);
    if (!status) return classes;
    error_locate("%s", __func__);
    return -1;
}
