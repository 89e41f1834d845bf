// Some of the samples of another data set.
#include "core/memory.h"
#include "data/dataset.h"

#include <inttypes.h>
#include <reel/data.h>

typedef struct {
    Dataset dataset;
    int64_t *indices; // in the source; NULL for a range...
    int64_t first;    // ...which starts here
} Subset;

static void destroy(Object *object) {
    memory_free(((Subset *)object)->indices);
    dataset_destroy((Dataset *)object);
}

static int64_t source_index(const Dataset *dataset, int64_t index) {
    const Subset *subset = (const Subset *)dataset;
    return subset->indices ? subset->indices[index] : subset->first + index;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    const int64_t count = batch_count(batch);
    int64_t *mapped = ALLOCATE(int64_t, (size_t)count);
    if (!mapped) return REEL_ERROR_MEMORY;
    for (int64_t i = 0; i < count; i++) mapped[i] = source_index(dataset, indices[i]);
    const reel_status status = dataset->source->gather(dataset->source, cpu, key, mapped, batch);
    memory_free(mapped);
    return status;
}

static reel_status read_picture(const Dataset *dataset, int64_t index, int64_t least_side,
                                Raster *picture, void **owned) {
    const Dataset *source = dataset->source;
    return source->read_picture(source, source_index(dataset, index), least_side, picture, owned);
}

static Subset *range_new(Dataset *source, int64_t first, int64_t count) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = destroy};
    Subset *subset = dataset_derive(&type, sizeof *subset, source, gather);
    if (!subset) return NULL;
    subset->dataset.size = count;
    subset->dataset.read_picture = source->read_picture ? read_picture : NULL;
    subset->first = first;
    return subset;
}

Dataset *subset_new(Dataset *source, int64_t *indices, int64_t count) {
    Subset *subset = range_new(source, 0, count);
    if (subset)
        subset->indices = indices;
    else
        memory_free(indices);
    return (Dataset *)subset;
}

static int64_t *copy_indices(const Dataset *source, const int64_t *indices, size_t count) {
    if (count && !indices) {
        reel_fail(REEL_ERROR_ARGUMENT, "the list of indices is NULL");
        return NULL;
    }
    int64_t *copy = ALLOCATE(int64_t, count);
    for (size_t i = 0; copy && i < count; i++) {
        copy[i] = indices[i];
        if (copy[i] >= 0 && copy[i] < source->size) continue;
        reel_fail(REEL_ERROR_ARGUMENT,
                  "index %zu is %" PRId64 ", but the data set has %" PRId64 " samples", i, copy[i],
                  source->size);
        memory_free(copy);
        return NULL;
    }
    return copy;
}

reel_dataset reel_dataset_subset(reel_dataset dataset, const int64_t *indices, size_t count) {
    Dataset *source = dataset_acquire(dataset);
    int64_t *copy = source ? copy_indices(source, indices, count) : NULL;
    return dataset_publish(copy ? subset_new(source, copy, (int64_t)count) : NULL, source,
                           __func__);
}

reel_dataset reel_dataset_range(reel_dataset dataset, int64_t first, int64_t count) {
    Dataset *source = dataset_acquire(dataset);
    Subset *range = NULL;
    if (source && (first < 0 || count < 0 || count > source->size - first))
        reel_fail(REEL_ERROR_ARGUMENT,
                  "%" PRId64 " samples from %" PRId64 " on are not within the data set's %" PRId64,
                  count, first, source->size);
    else if (source)
        range = range_new(source, first, count);
    return dataset_publish(range, source, __func__);
}
