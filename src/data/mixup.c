// Mixup (Zhang et al., 2018). The partner comes from the whole data set and not from the batch, so
// a sample is the same whatever the batch's size, and on whichever process it is made.
#include "data/mixup.h"

#include "core/random.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Dataset dataset;
    double alpha;
} Mixup;

// The logarithm of a gamma variate, by Marsaglia and Tsang's method. For a small shape the variate
// itself would underflow.
static double draw_log_gamma(uint64_t key, double shape) {
    const double d = shape + 2.0 / 3, c = 1 / sqrt(9 * d);
    const uint64_t normals = random_derive(key, 0);
    for (uint64_t i = 1;; i++) {
        const double x = random_normal(normals, i), v = pow(1 + c * x, 3);
        if (v > 0 && log(1 - random_uniform(key, i)) < x * x / 2 + d * (1 - v + log(v)))
            return log(d * v) + log(1 - random_uniform(key, 0)) / shape;
    }
}

// The sample itself takes the larger weight, so that each leads once in an epoch.
static float draw_weight(uint64_t key, double alpha) {
    const double gap =
        draw_log_gamma(random_derive(key, 1), alpha) - draw_log_gamma(random_derive(key, 2), alpha);
    return (float)(1 / (1 + exp(-fabs(gap))));
}

static void blend(const Array *pair, float weight, const Array *row) {
    const int64_t count = array_count(row);
    const float *own = array_host_data(pair), *other = own + count;
    float *out = array_host_data(row);
    for (int64_t i = 0; i < count; i++) out[i] = weight * own[i] + (1 - weight) * other[i];
}

static reel_status blend_labels(const Array *pair, const int64_t indices[2], float weight,
                                const Array *row) {
    const void *labels = array_host_data(pair);
    float *out = memset(array_host_data(row), 0, array_bytes(row));
    for (int i = 0; i < 2; i++) {
        const int64_t label =
            pair->dtype == REEL_UINT8 ? ((const uint8_t *)labels)[i] : ((const int64_t *)labels)[i];
        if (label < 0 || label >= array_count(row))
            return fail(REEL_ERROR_ARGUMENT,
                        "sample %" PRId64 " has the label %" PRId64 ", but there are %" PRId64
                        " classes",
                        indices[i], label, array_count(row));
        out[label] += i ? 1 - weight : weight;
    }
    return REEL_OK;
}

static reel_status mix(const Dataset *dataset, Context *cpu, uint64_t key, int64_t index,
                       const Array pair[MAX_FIELDS], const Array row[MAX_FIELDS]) {
    const Dataset *source = dataset->source;
    const uint64_t own = dataset_sample_key(dataset, key, index);
    const int64_t indices[] = {index, random_below(own, 0, source->size)};
    const float weight = draw_weight(own, ((const Mixup *)dataset)->alpha);
    TRY(source->gather(source, cpu, key, indices, pair));
    for (int field = 0; field < MAX_FIELDS; field++) {
        if (!row[field].storage) continue;
        if (pair[field].dtype == REEL_FLOAT32)
            blend(&pair[field], weight, &row[field]);
        else
            TRY(blend_labels(&pair[field], indices, weight, &row[field]));
    }
    return REEL_OK;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    return dataset_gather_each(dataset, cpu, key, indices, batch, mix, 2);
}

static reel_status find_target(const Dataset *source, Field *target, int64_t *classes) {
    *target = source->fields[FIELD_TARGET];
    *classes = source->classes;
    if (source->field_count == 1 || target->dtype == REEL_FLOAT32) return REEL_OK;
    if (!dataset_has_labels(source))
        return fail(REEL_ERROR_DTYPE,
                    "mixup takes one label or float32 targets, but a target is %s %s",
                    reel_dtype_name(target->dtype), SHAPE_TEXT(&target->shape));
    TRY(dataset_count_classes(source, classes));
    *target = (Field){REEL_FLOAT32, REEL_SHAPE(*classes)};
    return field_check(target);
}

Dataset *mixup_new(Dataset *source, double alpha) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = dataset_destroy_object};
    Field target;
    int64_t classes;
    if (find_target(source, &target, &classes)) return NULL;
    Mixup *mixup = dataset_derive(&type, sizeof *mixup, source, gather);
    if (!mixup) return NULL;
    mixup->alpha = alpha;
    mixup->dataset.fields[FIELD_TARGET] = target;
    mixup->dataset.classes = classes;
    return &mixup->dataset;
}
