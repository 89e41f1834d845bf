#include "tensor/tensor.h"

#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/tensor.h>

static void destroy(Object *object) {
    array_release(&((Tensor *)object)->array);
}

static const ObjectType tensor_type = {.kind = KIND_TENSOR, .destroy = destroy};

Tensor *tensor_new(Array *array) {
    Tensor *tensor = object_new(&tensor_type, sizeof *tensor);
    if (!tensor) {
        array_release(array);
        return NULL;
    }
    tensor->array = *array;
    tensor->variable = NO_VARIABLE;
    array->storage = NULL;
    return tensor;
}

reel_status check_initialised(const Array *array, const char *role) {
    if (!atomic_load(&array->storage->unset)) return REEL_OK;
    return fail(REEL_ERROR_STATE,
                "%s has no value yet: call reel_module_init, or load a checkpoint", role);
}

reel_status check_like(const Array *array, const char *role, const Array *model,
                       const char *model_role) {
    const reel_status status = !shape_equal(&array->shape, &model->shape)   ? REEL_ERROR_SHAPE
                               : array->dtype != model->dtype               ? REEL_ERROR_DTYPE
                               : array_device(array) != array_device(model) ? REEL_ERROR_DEVICE
                                                                            : REEL_OK;
    if (!status) return REEL_OK;
    return fail(status, "%s is %s %s on %s, but %s is %s %s on %s", role,
                reel_dtype_name(array->dtype), SHAPE_TEXT(&array->shape),
                reel_device_name(array_device(array)), model_role, reel_dtype_name(model->dtype),
                SHAPE_TEXT(&model->shape), reel_device_name(array_device(model)));
}

reel_status check_host_data(const void *data, size_t bytes, const reel_shape *shape,
                            reel_dtype dtype) {
    const size_t needed = (size_t)shape_count(shape) * reel_dtype_size(dtype);
    if (bytes != needed)
        return fail(REEL_ERROR_ARGUMENT, "the buffer has %zu bytes, but %s %s takes %zu", bytes,
                    reel_dtype_name(dtype), SHAPE_TEXT(shape), needed);
    if (bytes && !data) return fail(REEL_ERROR_ARGUMENT, "the buffer is NULL");
    return REEL_OK;
}

// Ends a call that makes a tensor for the caller.
static reel_tensor publish(const char *function, reel_status status, Array *array) {
    Tensor *tensor = status ? NULL : tensor_new(array);
    array_release(array);
    if (!tensor) error_locate("%s", function);
    return (reel_tensor){object_publish(tensor)};
}

reel_tensor reel_tensor_new(reel_shape shape, reel_dtype dtype, reel_device device) {
    Context context = {0};
    Array array = {0};
    reel_status status = check_dtype(dtype);
    if (!status) status = context_open(&context, device);
    if (!status) status = array_zeros(&context, &shape, dtype, layout_row_major(), &array);
    context_close(&context);
    return publish(__func__, status, &array);
}

reel_tensor reel_tensor_from(const void *data, size_t bytes, reel_shape shape, reel_dtype dtype,
                             reel_device device) {
    Context context = {0};
    Array array = {0};
    reel_status status = check_shape(&shape);
    if (!status) status = check_dtype(dtype);
    if (!status) status = check_host_data(data, bytes, &shape, dtype);
    if (!status) status = context_open(&context, device);
    if (!status) status = array_new(&context, &shape, dtype, layout_row_major(), &array);
    if (!status) status = array_upload(&context, &array, data);
    context_close(&context);
    return publish(__func__, status, &array);
}

// Gives a wrapped array the caller's strides, if any, and checks that it stays in the buffer.
static reel_status fit_to_buffer(Array *array, const int64_t *strides, size_t bytes) {
    if (array_count(array) == 0) return REEL_OK;
    const size_t item = reel_dtype_size(array->dtype);
    const uintptr_t address = array_buffer(array).address;
    if (!address) return fail(REEL_ERROR_ARGUMENT, "the buffer is NULL");
    if (address % item)
        return fail(REEL_ERROR_ARGUMENT, "the buffer is not aligned to %zu bytes, as %s needs",
                    item, reel_dtype_name(array->dtype));
    int64_t needed = (int64_t)item;
    for (int axis = 0; axis < array->shape.rank; axis++) {
        const int64_t steps = array->shape.size[axis] - 1;
        if (strides && strides[axis] < 0)
            return fail(REEL_ERROR_ARGUMENT, "the stride of axis %d is negative", axis);
        if (strides && steps) array->stride[axis] = strides[axis];
        int64_t reach;
        if (!checked_multiply(steps * (int64_t)item, array->stride[axis], &reach) ||
            !checked_add(needed, reach, &needed))
            return fail(REEL_ERROR_ARGUMENT, "the stride of axis %d is too large", axis);
    }
    if ((size_t)needed > bytes)
        return fail(REEL_ERROR_ARGUMENT, "the buffer has %zu bytes, but %s %s%s reaches %" PRId64,
                    bytes, reel_dtype_name(array->dtype), SHAPE_TEXT(&array->shape),
                    strides ? " with these strides" : "", needed);
    return REEL_OK;
}

reel_tensor reel_tensor_wrap(void *data, size_t bytes, reel_shape shape, reel_dtype dtype,
                             const reel_wrap_config *config) {
    const reel_wrap_config wrap = config ? *config : (reel_wrap_config){0};
    Array array = {0};
    // Pointers in a config that was never initialised are not to be followed.
    if (CHECK_RESERVED(&wrap)) return publish(__func__, REEL_ERROR_ARGUMENT, &array);
    reel_status status = check_shape(&shape);
    if (!status) status = check_dtype(dtype);
    if (status) call_release(wrap.release, wrap.user);
    if (!status) status = array_wrap(data, &shape, dtype, wrap.release, wrap.user, &array);
    if (!status) status = fit_to_buffer(&array, wrap.strides, bytes);
    return publish(__func__, status, &array);
}

reel_status reel_tensor_changed(reel_tensor handle) {
    Tensor *tensor = tensor_acquire(handle, "the tensor");
    const reel_status status =
        tensor ? check_initialised(&tensor->array, "the tensor") : last_failure();
    if (!status) array_changed(&tensor->array);
    object_release(tensor);
    return status ? error_locate("%s", __func__) : REEL_OK;
}

reel_status reel_tensor_free(reel_tensor tensor) {
    return object_free(tensor.id, KIND_TENSOR, __func__);
}

// Copies out the description of a tensor; the storage in it is not to be touched.
static reel_status describe(reel_tensor handle, const char *function, Array *array,
                            reel_device *device) {
    Tensor *tensor = tensor_acquire(handle, "the tensor");
    if (!tensor) {
        error_locate("%s", function);
        return last_failure();
    }
    *array = tensor->array;
    if (device) *device = array_device(array);
    object_release(tensor);
    return REEL_OK;
}

reel_shape reel_tensor_shape(reel_tensor tensor) {
    Array array;
    return describe(tensor, __func__, &array, NULL) ? shape_failed() : array.shape;
}

reel_dtype reel_tensor_dtype(reel_tensor tensor) {
    Array array;
    return describe(tensor, __func__, &array, NULL) ? REEL_DTYPE_INVALID : array.dtype;
}

reel_device reel_tensor_device(reel_tensor tensor) {
    Array array;
    reel_device device;
    return describe(tensor, __func__, &array, &device) ? REEL_DEVICE_INVALID : device;
}

int64_t reel_tensor_size(reel_tensor tensor, int axis) {
    Array array;
    if (describe(tensor, __func__, &array, NULL)) return -1;
    if (!resolve_axis(axis, &array.shape, &axis)) return array.shape.size[axis];
    error_locate("%s", __func__);
    return -1;
}

int64_t reel_tensor_count(reel_tensor tensor) {
    Array array;
    return describe(tensor, __func__, &array, NULL) ? -1 : array_count(&array);
}
