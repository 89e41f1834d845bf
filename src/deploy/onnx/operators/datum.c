// Making data, and moving their elements.
#include "deploy/onnx/operators/datum.h"

#include "core/budget.h"
#include "core/memory.h"

#include <inttypes.h>
#include <math.h>
#include <reel/create.h>
#include <reel/index.h>
#include <reel/shape.h>
#include <reel/tensor.h>
#include <string.h>

void *run_allocate(Run *run, size_t count, size_t item_bytes) {
    enum { BLOCK_OVERHEAD = 64 };
    const size_t left = MAX_HOST_BYTES - run->host_bytes;
    if (left < BLOCK_OVERHEAD || count > (left - BLOCK_OVERHEAD) / item_bytes) {
        reel_fail(REEL_ERROR_UNSUPPORTED,
                  "the sizes and tables that the model works out would pass the limit of %d MiB",
                  MAX_HOST_BYTES >> 20);
        return NULL;
    }
    run->host_bytes += count * item_bytes + BLOCK_OVERHEAD;
    void *block = VECTOR_RESERVE(run->blocks, 1) ? NULL : memory_allocate(count, item_bytes);
    if (block) VECTOR_PUSH(run->blocks, block);
    return block;
}

Datum datum_of(reel_tensor tensor) {
    const reel_shape shape = reel_tensor_shape(tensor);
    if (shape.rank < 0) return DATUM_FAILURE;
    return (Datum){tensor, NULL, reel_tensor_dtype(tensor), shape};
}

// Equal numbers need no upload, which a captured step could not replay.
reel_tensor datum_tensor(Run *run, Datum x) {
    if (x.tensor.id || !x.host) return x.tensor;
    const size_t count = (size_t)datum_count(&x);
    const double first = count ? x.host[0] : 0;
    size_t equal = count ? 1 : 0;
    while (equal < count && x.host[equal] == first) equal++;
    if (equal == count && (dtype_is_float(x.dtype) || fabs(first) < 0x1p63))
        return reel_full(run->tape, x.shape, first, x.dtype, run->device);
    const reel_tensor numbers = reel_constant(run->tape, x.host, count * sizeof *x.host, x.shape,
                                              REEL_FLOAT64, run->device);
    return reel_cast(run->tape, numbers, x.dtype);
}

Datum datum_new(Run *run, reel_dtype dtype, reel_shape shape, double **numbers) {
    *numbers =
        check_shape(&shape) ? NULL : run_allocate(run, (size_t)shape_count(&shape), sizeof(double));
    return *numbers ? (Datum){REEL_NONE, *numbers, dtype, shape} : DATUM_FAILURE;
}

Datum datum_full(Run *run, reel_dtype dtype, reel_shape shape, double number) {
    if (check_shape(&shape)) return DATUM_FAILURE;
    number = round_to_dtype(dtype, number);
    if (shape_count(&shape) > HOST_LIMIT)
        return datum_of(reel_full(run->tape, shape, number, dtype, run->device));
    double *numbers;
    const Datum full = datum_new(run, dtype, shape, &numbers);
    for (int64_t i = 0; numbers && i < datum_count(&full); i++) numbers[i] = number;
    return full;
}

Datum datum_on_host(Run *run, Datum x) {
    if (x.host || !x.tensor.id || datum_failed(&x)) return x;
    double *numbers;
    const Datum read = datum_new(run, x.dtype, x.shape, &numbers);
    if (numbers && reel_read(reel_cast(run->tape, x.tensor, REEL_FLOAT64), numbers,
                             (size_t)datum_count(&x) * sizeof *numbers))
        return DATUM_FAILURE;
    return read;
}

// ---- Moving elements

static void row_major_strides(const reel_shape *shape, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = shape->rank; axis-- > 0; stride *= shape->size[axis]) strides[axis] = stride;
}

// A dense copy of a strided view of x's numbers.
static Datum copy_view(Run *run, const Datum *x, reel_shape shape, int64_t offset,
                       const int64_t *strides) {
    double *numbers;
    const Datum copy = datum_new(run, x->dtype, shape, &numbers);
    for (int64_t i = 0; numbers && i < datum_count(&copy); i++) {
        int64_t from = offset, rest = i;
        for (int axis = shape.rank; axis-- > 0; rest /= shape.size[axis])
            from += rest % shape.size[axis] * strides[axis];
        numbers[i] = x->host[from];
    }
    return copy;
}

Datum datum_reshape(Run *run, Datum x, reel_shape shape) {
    if (datum_failed(&x) || shape_equal(&x.shape, &shape)) return x;
    if (check_shape(&shape)) return DATUM_FAILURE;
    if (shape_count(&shape) != datum_count(&x))
        return DATUM_FAIL(REEL_ERROR_SHAPE, "the input %s cannot take the shape %s",
                          SHAPE_TEXT(&x.shape), SHAPE_TEXT(&shape));
    if (x.tensor.id) x.tensor = reel_reshape(run->tape, x.tensor, shape);
    x.shape = shape;
    return datum_failed(&x) ? DATUM_FAILURE : x;
}

Datum datum_permute(Run *run, Datum x, reel_axes order) {
    if (!x.host) return datum_of(reel_permute(run->tape, x.tensor, order));
    int64_t own[REEL_MAX_RANK] = {0}, strides[REEL_MAX_RANK] = {0};
    row_major_strides(&x.shape, own);
    reel_shape shape = x.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.size[axis] = x.shape.size[order.axis[axis]];
        strides[axis] = own[order.axis[axis]];
    }
    return copy_view(run, &x, shape, 0, strides);
}

// A view takes no memory, but a sum over one of any size could take years.
static reel_status check_would_fit(const Run *run, reel_dtype dtype, const reel_shape *shape) {
    const size_t bytes = (size_t)shape_count(shape) * reel_dtype_size(dtype);
    if (shape_count(shape) <= HOST_LIMIT) return REEL_OK;
    if (memory_take_budget(device_number(run->device), bytes))
        return fail(REEL_ERROR_MEMORY, "out of memory: a tensor %s would not fit",
                    SHAPE_TEXT(shape));
    budget_give_back(device_number(run->device), bytes);
    return REEL_OK;
}

Datum datum_broadcast(Run *run, Datum x, reel_shape shape) {
    if (datum_failed(&x) || shape_equal(&x.shape, &shape)) return x;
    if (check_shape(&shape) || check_would_fit(run, x.dtype, &shape)) return DATUM_FAILURE;
    if (!x.host || shape_count(&shape) > HOST_LIMIT)
        return datum_of(reel_broadcast(run->tape, datum_tensor(run, x), shape));
    int64_t strides[REEL_MAX_RANK] = {0}, *own = strides + shape.rank - x.shape.rank;
    row_major_strides(&x.shape, own);
    for (int axis = 0; axis < x.shape.rank; axis++) own[axis] *= x.shape.size[axis] != 1;
    return copy_view(run, &x, shape, 0, strides);
}

Datum datum_slice(Run *run, Datum x, int axis, int64_t start, int64_t count, int64_t step) {
    if (datum_failed(&x)) return x;
    if (count < 2) step = 1;
    if (count == x.shape.size[axis] && step == 1) return x;
    if (!x.host) {
        const int64_t last = start + (count - 1) * step;
        if (step > 0) return datum_of(reel_slice(run->tape, x.tensor, axis, start, last + 1, step));
        const reel_tensor part = reel_slice(run->tape, x.tensor, axis, last, start + 1, -step);
        return datum_of(reel_flip(run->tape, part, REEL_AXES(axis)));
    }
    int64_t strides[REEL_MAX_RANK] = {0};
    row_major_strides(&x.shape, strides);
    const int64_t offset = start * strides[axis];
    strides[axis] *= step;
    reel_shape shape = x.shape;
    shape.size[axis] = count;
    return copy_view(run, &x, shape, offset, strides);
}

// Whether the parts are small and on the host, and fit together: if not, reel_concat() says why.
static bool joins_on_host(const Datum *parts, size_t count, int axis, reel_shape *joint) {
    int64_t length = 0;
    *joint = parts[0].shape;
    for (size_t i = 0; i < count; i++) {
        joint->size[axis] = parts[i].shape.size[axis];
        if (!parts[i].host || parts[i].dtype != parts[0].dtype ||
            !shape_equal(joint, &parts[i].shape) ||
            !checked_add(length, joint->size[axis], &length))
            return false;
    }
    joint->size[axis] = length;
    return !check_shape(joint) && shape_count(joint) <= HOST_LIMIT;
}

Datum datum_concat(Run *run, const Datum *parts, size_t count, int axis) {
    reel_shape shape;
    if (!joins_on_host(parts, count, axis, &shape)) {
        reel_tensor *tensors = run_allocate(run, count, sizeof *tensors);
        for (size_t i = 0; tensors && i < count; i++) tensors[i] = datum_tensor(run, parts[i]);
        return tensors ? datum_of(reel_concat(run->tape, tensors, count, axis)) : DATUM_FAILURE;
    }
    double *numbers;
    const Datum joined = datum_new(run, parts[0].dtype, shape, &numbers);
    shape.rank = axis;
    const int64_t rows = numbers && datum_count(&joined) ? shape_count(&shape) : 0;
    for (int64_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < count; i++) {
            const int64_t width = datum_count(&parts[i]) / rows;
            memcpy(numbers, parts[i].host + row * width, (size_t)width * sizeof *numbers);
            numbers += width;
        }
    }
    return joined;
}

Datum datum_take(Run *run, Datum x, int axis, Datum indices) {
    const int64_t count = datum_count(&indices), size = x.shape.size[axis];
    if (datum_failed(&x)) return x;
    for (int64_t i = 0; indices.host && i < count; i++) {
        if (!(indices.host[i] >= 0 && indices.host[i] < (double)size))
            return DATUM_FAIL(REEL_ERROR_ARGUMENT, "an index lies outside axis %d of the input %s",
                              axis, SHAPE_TEXT(&x.shape));
    }
    if (indices.host && count == 1) return datum_slice(run, x, axis, (int64_t)*indices.host, 1, 1);
    if (!x.host || !indices.host || !count || datum_count(&x) / size > HOST_LIMIT / count)
        return datum_of(
            reel_index_select(run->tape, datum_tensor(run, x), axis, datum_tensor(run, indices)));
    Datum *parts = run_allocate(run, (size_t)count, sizeof *parts);
    for (int64_t i = 0; parts && i < count; i++)
        parts[i] = datum_slice(run, x, axis, (int64_t)indices.host[i], 1, 1);
    return parts ? datum_concat(run, parts, (size_t)count, axis) : DATUM_FAILURE;
}
