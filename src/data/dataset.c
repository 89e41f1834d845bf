// What holds for every data set, whatever its source.
#include "data/dataset.h"

#include "core/memory.h"
#include "core/random.h"

#include <inttypes.h>
#include <reel/data.h>

// Fetching and freeing recurse through the data sets that one is made from.
enum { MAX_DEPTH = 64 };

// Labels are read about this many at a time.
enum { LABELS_AT_ONCE = 4096 };

void dataset_destroy(Dataset *dataset) {
    for (int64_t i = 0; dataset->class_names && i < dataset->classes; i++)
        memory_free(dataset->class_names[i]);
    memory_free(dataset->class_names);
    memory_free(dataset->note);
    object_release(dataset->source);
}

void dataset_destroy_object(Object *object) {
    dataset_destroy((Dataset *)object);
}

void *dataset_derive(const ObjectType *type, size_t bytes, Dataset *source, GatherFunction gather) {
    if (source->depth == MAX_DEPTH) {
        reel_fail(REEL_ERROR_ARGUMENT, "data sets can be made from each other only %d deep",
                  MAX_DEPTH);
        return NULL;
    }
    Dataset *dataset = object_new(type, bytes);
    if (!dataset) return NULL;
    dataset->gather = gather;
    dataset->size = source->size;
    dataset->field_count = source->field_count;
    for (int i = 0; i < MAX_FIELDS; i++) dataset->fields[i] = source->fields[i];
    dataset->slow = source->slow;
    dataset->caller_only = source->caller_only;
    dataset->classes = source->classes;
    dataset->source = object_retain(source);
    dataset->depth = source->depth + 1;
    return dataset;
}

reel_status dataset_gather_each(const Dataset *dataset, Context *cpu, uint64_t key,
                                const int64_t *indices, const Array batch[MAX_FIELDS],
                                SampleFunction make, int64_t reads) {
    Array room[MAX_FIELDS] = {0};
    reel_status status = dataset_batches_new(dataset->source, cpu, reads, room);
    for (int64_t i = 0; i < batch_count(batch) && !status; i++) {
        Array row[MAX_FIELDS];
        batch_rows(batch, i, 1, row);
        status = make(dataset, cpu, key, indices[i], room, row);
    }
    batch_release(room);
    return status;
}

uint64_t dataset_sample_key(const Dataset *dataset, uint64_t key, int64_t index) {
    return random_derive(random_derive(key, (uint64_t)dataset->depth), (uint64_t)index);
}

Dataset *dataset_acquire(reel_dataset handle) {
    return object_acquire(handle.id, KIND_DATASET, "the data set");
}

reel_dataset dataset_publish(void *made, Dataset *source, const char *function) {
    object_release(source);
    if (!made) error_locate("%s", function);
    return (reel_dataset){object_publish(made)};
}

reel_status field_stack(const Field *item, int64_t count, Field *stack) {
    TRY(check_dtype(item->dtype));
    TRY(check_rank(&item->shape));
    if (item->shape.rank == REEL_MAX_RANK)
        return fail(REEL_ERROR_SHAPE, "%s leaves no room for the axis of the batch",
                    SHAPE_TEXT(&item->shape));
    Field made = {item->dtype, {item->shape.rank + 1, {count}}};
    for (int axis = 0; axis < item->shape.rank; axis++)
        made.shape.size[axis + 1] = item->shape.size[axis];
    *stack = made;
    return check_shape(&made.shape);
}

reel_status field_check(const Field *field) {
    Field batch;
    return field_stack(field, 1, &batch);
}

reel_status dataset_batch_new(const Dataset *dataset, Context *cpu, int field, int64_t count,
                              Array *array) {
    Field batch;
    *array = (Array){0};
    TRY(field_stack(&dataset->fields[field], count, &batch));
    return array_new(cpu, &batch.shape, batch.dtype, layout_row_major(), array);
}

reel_status dataset_batches_new(const Dataset *dataset, Context *cpu, int64_t count,
                                Array batch[MAX_FIELDS]) {
    for (int field = 0; field < dataset->field_count; field++)
        TRY(dataset_batch_new(dataset, cpu, field, count, &batch[field]));
    return REEL_OK;
}

void batch_release(Array batch[MAX_FIELDS]) {
    for (int field = 0; field < MAX_FIELDS; field++) array_release(&batch[field]);
}

void batch_rows(const Array batch[MAX_FIELDS], int64_t first, int64_t count,
                Array rows[MAX_FIELDS]) {
    for (int field = 0; field < MAX_FIELDS; field++) {
        rows[field] = batch[field];
        rows[field].offset += first * batch[field].stride[0];
        rows[field].shape.size[0] = count;
    }
}

static Dataset *acquire(reel_dataset handle, const char *function) {
    Dataset *dataset = dataset_acquire(handle);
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

// ---- Labels

static bool holds_labels(const Field *field) {
    return field->dtype == REEL_INT64 || field->dtype == REEL_UINT8;
}

bool dataset_has_labels(const Dataset *dataset) {
    const Field *target = &dataset->fields[FIELD_TARGET];
    return dataset->field_count > FIELD_TARGET && holds_labels(target) &&
           shape_count(&target->shape) == 1;
}

static reel_status visit_batches(const Dataset *dataset, Context *cpu, const Array room[MAX_FIELDS],
                                 LabelFunction visit, void *user) {
    const Field *target = &dataset->fields[FIELD_TARGET];
    const int64_t each = shape_count(&target->shape), most = room[FIELD_TARGET].shape.size[0];
    const void *data = array_host_data(&room[FIELD_TARGET]);
    int64_t indices[LABELS_AT_ONCE];
    for (int64_t first = 0, count; first < dataset->size; first += count) {
        count = min64(most, dataset->size - first);
        for (int64_t i = 0; i < count; i++) indices[i] = first + i;
        Array batch[MAX_FIELDS];
        batch_rows(room, 0, count, batch);
        TRY(dataset->gather(dataset, cpu, 0, indices, batch));
        for (int64_t i = 0; i < count * each; i++)
            visit(user, first + i / each,
                  target->dtype == REEL_UINT8 ? ((const uint8_t *)data)[i]
                                              : ((const int64_t *)data)[i]);
    }
    return REEL_OK;
}

reel_status dataset_visit_labels(const Dataset *dataset, LabelFunction visit, void *user) {
    if (dataset->field_count <= FIELD_TARGET)
        return fail(REEL_ERROR_STATE, "the data set has no targets");
    const Field *target = &dataset->fields[FIELD_TARGET];
    if (!holds_labels(target))
        return fail(REEL_ERROR_DTYPE, "the targets are %s, but labels are int64 or uint8",
                    reel_dtype_name(target->dtype));
    if (shape_count(&target->shape) == 0) return REEL_OK;
    Context cpu;
    TRY(context_open(&cpu, REEL_CPU));
    Array room[MAX_FIELDS] = {0};
    const int64_t samples = divide_up(LABELS_AT_ONCE, shape_count(&target->shape));
    reel_status status =
        dataset_batch_new(dataset, &cpu, FIELD_TARGET, samples, &room[FIELD_TARGET]);
    if (!status) status = visit_batches(dataset, &cpu, room, visit, user);
    array_release(&room[FIELD_TARGET]);
    context_close(&cpu);
    return status;
}

static void keep_largest(void *largest, int64_t sample, int64_t label) {
    (void)sample;
    *(int64_t *)largest = max64(*(int64_t *)largest, label);
}

// A part has the classes of the whole, even if it lacks the last of them.
reel_status dataset_count_classes(const Dataset *dataset, int64_t *classes) {
    while (!dataset->classes && dataset->source && dataset->source->field_count > FIELD_TARGET)
        dataset = dataset->source;
    *classes = dataset->classes;
    if (dataset->classes) return REEL_OK;
    int64_t largest = -1; // a negative label is one to ignore
    TRY(dataset_visit_labels(dataset, keep_largest, &largest));
    if (checked_add(largest, 1, classes)) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the largest target is too large to be a label");
}

int64_t reel_dataset_classes(reel_dataset handle) {
    Dataset *dataset = acquire(handle, __func__);
    if (!dataset) return -1;
    int64_t classes = -1;
    const reel_status status = dataset_count_classes(dataset, &classes);
    object_release(dataset);
    if (!status) return classes;
    error_locate("%s", __func__);
    return -1;
}

static const Dataset *origin_of(const Dataset *dataset) {
    while (dataset->source) dataset = dataset->source;
    return dataset;
}

const char *reel_dataset_class_name(reel_dataset handle, int64_t label) {
    Dataset *dataset = acquire(handle, __func__);
    if (!dataset) return NULL;
    const Dataset *origin = origin_of(dataset);
    const char *name = NULL;
    if (!origin->class_names)
        name = "";
    else if (label >= 0 && label < origin->classes)
        name = origin->class_names[label];
    else
        reel_fail(REEL_ERROR_ARGUMENT,
                  "the label is %" PRId64 ", but there are %" PRId64 " classes", label,
                  origin->classes);
    object_release(dataset);
    if (!name) error_locate("%s", __func__);
    return name;
}

const char *reel_dataset_note(reel_dataset handle) {
    Dataset *dataset = acquire(handle, __func__);
    if (!dataset) return NULL;
    const char *note = origin_of(dataset)->note;
    object_release(dataset);
    return note ? note : "";
}
