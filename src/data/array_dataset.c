// The data set whose samples are the rows of arrays in memory. They keep their dtype there, so
// pixels take a byte each, and are converted as they are batched.
#include "data/dataset.h"
#include "tensor/tensor.h"
#include "tensor/transfer.h"

#include <float.h>
#include <inttypes.h>
#include <reel/data.h>
#include <string.h>

enum { CACHE_LINE = 64 };

typedef struct {
    Dataset dataset;
    Array arrays[MAX_FIELDS];
    double input_divisor; // or 0
} ArrayDataset;

static void destroy(Object *object) {
    for (int i = 0; i < MAX_FIELDS; i++) array_release(&((ArrayDataset *)object)->arrays[i]);
    dataset_destroy((Dataset *)object);
}

static const ObjectType array_dataset_type = {.kind = KIND_DATASET, .destroy = destroy};

// A borrowed view of one place along axis 0.
static Array row_of(const Array *array, int64_t index) {
    Array row = {array->storage, array->offset + index * array->stride[0], array->dtype};
    row.shape.rank = array->shape.rank - 1;
    for (int axis = 0; axis < row.shape.rank; axis++) {
        row.shape.size[axis] = array->shape.size[axis + 1];
        row.stride[axis] = array->stride[axis + 1];
    }
    return row;
}

// Multiplying by the reciprocal would round differently.
static void divide(const Array *dense, double divisor) {
    const int64_t count = array_count(dense);
    if (dense->dtype == REEL_FLOAT64) {
        double *data = array_host_data(dense);
        for (int64_t i = 0; i < count; i++) data[i] /= divisor;
    } else {
        float *data = array_host_data(dense);
        for (int64_t i = 0; i < count; i++) data[i] /= (float)divisor;
    }
}

// Pixels: a byte has so few values that looking its quotient up beats dividing.
static void gather_divided_bytes(const Array *from, const int64_t *indices, int64_t length,
                                 float divisor, const Array *batch) {
    float quotients[UINT8_MAX + 1];
    for (int i = 0; i <= UINT8_MAX; i++) quotients[i] = (float)i / divisor;
    const uint8_t *rows = array_host_data(from);
    float *out = array_host_data(batch);
    for (int64_t i = 0, count = batch->shape.size[0]; i < count; i++, out += length) {
        const uint8_t *row = rows + indices[i] * from->stride[0];
        const uint8_t *next = rows + indices[min64(i + 1, count - 1)] * from->stride[0];
        for (int64_t j = 0; j < length; j += CACHE_LINE) __builtin_prefetch(next + j);
#pragma GCC unroll 8
        for (int64_t j = 0; j < length; j++) out[j] = quotients[row[j]];
    }
}

static void gather_unchanged(const Array *from, const int64_t *indices, size_t row_bytes,
                             const Array *batch) {
    const int64_t step = from->stride[0] * (int64_t)reel_dtype_size(from->dtype);
    const char *rows = array_host_data(from);
    char *out = array_host_data(batch);
    for (int64_t i = 0; i < batch->shape.size[0]; i++, out += row_bytes)
        memcpy(out, rows + indices[i] * step, row_bytes);
}

reel_status array_gather_rows(Context *cpu, const Array *from, const int64_t *indices,
                              double divisor, const Array *batch) {
    if (array_count(batch) == 0) return REEL_OK;
    const Array sample = row_of(from, 0);
    const bool dense = array_is_dense(&sample, layout_row_major());
    if (dense && divisor == 0) {
        gather_unchanged(from, indices, array_bytes(&sample), batch);
    } else if (dense && from->dtype == REEL_UINT8) {
        gather_divided_bytes(from, indices, array_count(&sample), (float)divisor, batch);
    } else {
        for (int64_t i = 0; i < batch->shape.size[0]; i++) {
            const Array to = row_of(batch, i), row = row_of(from, indices[i]);
            TRY(array_copy(cpu, &to, &row));
            if (divisor != 0) divide(&to, divisor);
        }
    }
    return REEL_OK;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    (void)key;
    const ArrayDataset *source = (const ArrayDataset *)dataset;
    for (int field = 0; field < dataset->field_count; field++) {
        const double divisor = field == FIELD_INPUT ? source->input_divisor : 0;
        if (batch[field].storage)
            TRY(array_gather_rows(cpu, &source->arrays[field], indices, divisor, &batch[field]));
    }
    return REEL_OK;
}

static reel_status check_samples(const Array *array, const char *role) {
    if (array_device(array) != REEL_CPU)
        return fail(
            REEL_ERROR_DEVICE,
            "%s is on %s, but a data set is kept on the CPU: the loader's config says where "
            "batches go",
            role, reel_device_name(array_device(array)));
    if (array->shape.rank == 0)
        return fail(REEL_ERROR_SHAPE, "%s is a scalar, with no axis of samples", role);
    return check_initialised(array, role);
}

#define INPUTS "the tensor of inputs"
#define TARGETS "the tensor of targets"

reel_status check_divisor(double input_divisor) {
    if (input_divisor == 0 || (input_divisor >= FLT_MIN && input_divisor <= FLT_MAX))
        return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "input_divisor is %g, but must be positive and within float32's range",
                input_divisor);
}

reel_dtype divided_dtype(reel_dtype dtype, double input_divisor) {
    return input_divisor == 0 || dtype == REEL_FLOAT64 ? dtype : REEL_FLOAT32;
}

static reel_status check(const Array *inputs, const Array *targets, double input_divisor) {
    TRY(check_divisor(input_divisor));
    TRY(check_samples(inputs, INPUTS));
    if (!targets) return REEL_OK;
    TRY(check_samples(targets, TARGETS));
    if (inputs->shape.size[0] == targets->shape.size[0]) return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "inputs %s have %" PRId64 " samples, but targets %s have %" PRId64,
                SHAPE_TEXT(&inputs->shape), inputs->shape.size[0], SHAPE_TEXT(&targets->shape),
                targets->shape.size[0]);
}

static void add_field(ArrayDataset *source, const Array *array, reel_dtype dtype) {
    const int field = source->dataset.field_count++;
    source->arrays[field] = array_retain(array);
    source->dataset.fields[field] = (Field){dtype, row_of(array, 0).shape};
}

Dataset *array_dataset_new(const Array *inputs, const Array *targets, double input_divisor) {
    if (check(inputs, targets, input_divisor)) return NULL;
    ArrayDataset *source = object_new(&array_dataset_type, sizeof *source);
    if (!source) return NULL;
    source->dataset.gather = gather;
    source->dataset.size = inputs->shape.size[0];
    source->input_divisor = input_divisor;
    add_field(source, inputs, divided_dtype(inputs->dtype, input_divisor));
    if (targets) add_field(source, targets, targets->dtype);
    return &source->dataset;
}

reel_dataset reel_dataset_new(reel_tensor inputs, reel_tensor targets,
                              const reel_dataset_config *config) {
    const reel_dataset_config settings = config ? *config : (reel_dataset_config){0};
    Tensor *x = tensor_acquire(inputs, INPUTS);
    Tensor *y = x && !reel_is_none(targets) ? tensor_acquire(targets, TARGETS) : NULL;
    Dataset *dataset = NULL;
    if (x && (y || reel_is_none(targets)) && !CHECK_RESERVED(&settings))
        dataset = array_dataset_new(&x->array, y ? &y->array : NULL, settings.input_divisor);
    object_release(y);
    object_release(x);
    return dataset_publish(dataset, NULL, __func__);
}
