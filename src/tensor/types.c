#include "tensor/types.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t bytes;
} dtypes[] = {
    [REEL_FLOAT32] = {"float32", 4}, [REEL_FLOAT64] = {"float64", 8},
    [REEL_INT64] = {"int64", 8},     [REEL_UINT8] = {"uint8", 1},
    [REEL_BOOL] = {"bool", 1},       [REEL_BFLOAT16] = {"bfloat16", 2},
    [REEL_FLOAT16] = {"float16", 2},
};

const char *reel_dtype_name(reel_dtype dtype) {
    return (size_t)dtype < REEL_COUNT(dtypes) ? dtypes[dtype].name : NULL;
}

size_t reel_dtype_size(reel_dtype dtype) {
    return (size_t)dtype < REEL_COUNT(dtypes) ? dtypes[dtype].bytes : 0;
}

// A getter's failure is most likely the thread's latest, and is the cause worth reporting.
static reel_status from_failed_getter(const char *what) {
    return fail(REEL_ERROR_ARGUMENT, "the %s came from a call that failed (%s)", what,
                reel_last_error());
}

reel_status check_dtype(reel_dtype dtype) {
    if (reel_dtype_name(dtype)) return REEL_OK;
    if (dtype == REEL_DTYPE_INVALID) return from_failed_getter("dtype");
    return fail(REEL_ERROR_DTYPE, "%d is not a dtype", (int)dtype);
}

static bool is_device(reel_device device) {
    return device == REEL_CPU || (device >= REEL_CUDA && device <= REEL_CUDA_LAST);
}

reel_status check_device(reel_device device) {
    if (is_device(device)) return REEL_OK;
    if (device == REEL_DEVICE_INVALID) return from_failed_getter("device");
    return fail(REEL_ERROR_DEVICE, "%d is not a device", (int)device);
}

reel_device reel_cuda_device(int index) {
    if (index >= 0 && index <= REEL_CUDA_LAST - REEL_CUDA) return (reel_device)(REEL_CUDA + index);
    reel_fail(REEL_ERROR_DEVICE, "reel_cuda_device: %d is not from 0 to %d", index,
              REEL_CUDA_LAST - REEL_CUDA);
    return REEL_DEVICE_INVALID;
}

static char device_names[DEVICE_COUNT][sizeof "cuda:63"] = {"cpu"};

static void name_devices(void) {
    for (int i = 1; i < DEVICE_COUNT; i++)
        snprintf(device_names[i], sizeof device_names[i], "cuda:%d", i - 1);
}

const char *reel_device_name(reel_device device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, name_devices);
    return is_device(device) ? device_names[device_number(device)] : NULL;
}

reel_status reel_device_parse(const char *text, reel_device *device) {
    if (!text || !device) return fail(REEL_ERROR_ARGUMENT, "reel_device_parse: a pointer is NULL");
    const char *name = strcmp(text, "cuda") == 0 ? "cuda:0" : text;
    for (int i = 0; i < DEVICE_COUNT; i++) {
        const reel_device candidate = i ? reel_cuda_device(i - 1) : REEL_CPU;
        if (strcmp(name, reel_device_name(candidate)) == 0) {
            *device = candidate;
            return REEL_OK;
        }
    }
    return fail(REEL_ERROR_ARGUMENT, "\"%s\" is not a device: use cpu, cuda or cuda:N", text);
}

reel_shape shape_failed(void) {
    return (reel_shape){-1, {(int64_t)error_id()}};
}

reel_status check_rank(const reel_shape *shape) {
    if (shape->rank >= 0 && shape->rank <= REEL_MAX_RANK) return REEL_OK;
    if (shape->rank < 0 && id_is_failed((uint64_t)shape->size[0])) {
        error_raise((uint64_t)shape->size[0]);
        return last_failure();
    }
    return fail(REEL_ERROR_SHAPE, "a shape has from 0 to %d axes, not %d", REEL_MAX_RANK,
                shape->rank);
}

reel_status check_shape(const reel_shape *shape) {
    TRY(check_rank(shape));
    int64_t bytes = sizeof(double);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->size[axis] < 0)
            return fail(REEL_ERROR_SHAPE, "the shape %s has a negative size", SHAPE_TEXT(shape));
        if (!checked_multiply(bytes, max64(shape->size[axis], 1), &bytes))
            return fail(REEL_ERROR_SHAPE, "the shape %s has too many elements", SHAPE_TEXT(shape));
    }
    return REEL_OK;
}

reel_status resolve_axis(int axis, const reel_shape *shape, int *resolved) {
    if (axis < -shape->rank || axis >= shape->rank)
        return fail(REEL_ERROR_ARGUMENT, "the shape %s has no axis %d", SHAPE_TEXT(shape), axis);
    *resolved = axis < 0 ? axis + shape->rank : axis;
    return REEL_OK;
}

reel_status scalar_from(double value, reel_dtype dtype, Scalar *scalar) {
    *scalar = (Scalar){.real = value};
    if (dtype_is_float(dtype)) return REEL_OK;
    const double low = dtype == REEL_INT64 ? -0x1p63 : 0;
    const double end = dtype == REEL_INT64 ? 0x1p63 : dtype == REEL_UINT8 ? 256 : 2;
    if (!(value >= low && value < end && value == floor(value)))
        return fail(REEL_ERROR_DTYPE, "%s cannot hold %g: convert with reel_cast",
                    reel_dtype_name(dtype), value);
    scalar->integer = (int64_t)value;
    return REEL_OK;
}

int64_t shape_count(const reel_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) count *= shape->size[axis];
    return count;
}

bool shape_equal(const reel_shape *a, const reel_shape *b) {
    return a->rank == b->rank && memcmp(a->size, b->size, (size_t)a->rank * sizeof *a->size) == 0;
}

const char *shape_text(const reel_shape *shape, ShapeText *room) {
    char *end = room->text;
    *end++ = '[';
    for (int axis = 0; axis < shape->rank && axis < REEL_MAX_RANK; axis++)
        end += sprintf(end, axis ? ", %" PRId64 : "%" PRId64, shape->size[axis]);
    memcpy(end, "]", 2);
    return room->text;
}
