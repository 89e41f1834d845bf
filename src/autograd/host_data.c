// Moving elements between tensors and the caller's arrays. Reading a result waits for its device,
// and so is also where its tape's faults come to light.
#include "autograd/record.h"

#include "autograd/trace.h"
#include "tensor/transfer.h"

#include <reel/tensor.h>
#include <string.h>

// A tensor, with its tape's context if it is a result and that tape is free, or else one of its
// own.
typedef struct {
    Tensor *tensor;
    Tape *tape;
    Context *context, own;
} Access;

static reel_status begin(Access *access, reel_tensor handle, bool reading) {
    *access = (Access){.tensor = tensor_acquire(handle, "the tensor")};
    if (!access->tensor) return last_failure();
    TRY(check_outside_step(reading ? "reading a tensor" : "writing a tensor"));
    const Array *array = &access->tensor->array;
    TRY(trace_host_access(array, reading));
    if (reading) TRY(check_initialised(array, "the tensor"));
    if (!reading && array_may_overlap(array))
        return fail(REEL_ERROR_ARGUMENT, "the tensor's elements share memory, as a broadcast "
                                         "view's do, so it cannot be written");
    access->tape = tape_try_enter(access->tensor->tape);
    access->context = access->tape ? tape_context(access->tape, array_device(array)) : &access->own;
    if (!access->context) return last_failure();
    return access->tape ? REEL_OK : context_open(&access->own, array_device(array));
}

static reel_status end(Access *access, const char *function, reel_status status) {
    if (!status && access->tape) status = tape_check_faults(access->tape, false);
    context_close(&access->own);
    tape_leave(access->tape);
    object_release(access->tensor);
    return status ? error_locate("%s", function) : REEL_OK;
}

static reel_status check_buffer(const Access *access, const void *data, size_t bytes) {
    const Array *array = &access->tensor->array;
    return check_host_data(data, bytes, &array->shape, array->dtype);
}

reel_status reel_read(reel_tensor tensor, void *data, size_t bytes) {
    Access access;
    reel_status status = begin(&access, tensor, true);
    if (!status) status = check_buffer(&access, data, bytes);
    if (!status) status = array_download(access.context, &access.tensor->array, data);
    return end(&access, __func__, status);
}

static reel_status read_item(Context *context, const Array *array, double *value) {
    if (!value) return fail(REEL_ERROR_ARGUMENT, "the place for the value is NULL");
    if (array_count(array) != 1)
        return fail(REEL_ERROR_SHAPE, "the tensor %s is not one number: use reel_read",
                    SHAPE_TEXT(&array->shape));
    Array number;
    TRY(array_densify(context, array, REEL_FLOAT64, layout_row_major(), &number));
    const reel_status status = array_download(context, &number, value);
    array_release(&number);
    return status;
}

reel_status reel_item(reel_tensor tensor, double *value) {
    Access access;
    reel_status status = begin(&access, tensor, true);
    if (!status) status = read_item(access.context, &access.tensor->array, value);
    return end(&access, __func__, status);
}

reel_status reel_write(reel_tensor tensor, const void *data, size_t bytes) {
    Access access;
    reel_status status = begin(&access, tensor, false);
    if (!status) status = check_buffer(&access, data, bytes);
    if (!status) status = array_upload(access.context, &access.tensor->array, data);
    if (!status) array_changed(&access.tensor->array);
    return end(&access, __func__, status);
}

static reel_status assign(Context *context, const Array *to, const Array *from) {
    TRY(check_initialised(from, "the source"));
    TRY(trace_host_access(from, true));
    if (!shape_equal(&to->shape, &from->shape) || to->dtype != from->dtype)
        return check_like(from, "the source", to, "the tensor");
    // A copy comes between if the two may be the same memory, as any that the caller lent may.
    Array source;
    if (array_device(from) == context->device && from->storage != to->storage &&
        from->storage->block && to->storage->block)
        source = array_retain(from);
    else
        TRY(array_transfer(context, from, from->dtype, layout_of(to), &source));
    const reel_status status = array_copy(context, to, &source);
    array_release(&source);
    if (!status) array_changed(to);
    return status;
}

reel_status reel_assign(reel_tensor tensor, reel_tensor source) {
    Access access;
    reel_status status = begin(&access, tensor, false);
    Tensor *from = status ? NULL : tensor_acquire(source, "the source");
    status = from ? assign(access.context, &access.tensor->array, &from->array) : last_failure();
    object_release(from);
    return end(&access, __func__, status);
}

static reel_status lend(const Array *array, const void **data, int64_t *strides) {
    if (!data || !strides) return fail(REEL_ERROR_ARGUMENT, "data or strides is NULL");
    if (array_device(array) != REEL_CPU)
        return fail(REEL_ERROR_DEVICE,
                    "the tensor is on %s, whose memory the host cannot read: copy it out with "
                    "reel_read, or move it with reel_to",
                    reel_device_name(array_device(array)));
    *data = array_host_data(array);
    memcpy(strides, array->stride, (size_t)array->shape.rank * sizeof *strides);
    return REEL_OK;
}

reel_status reel_tensor_data(reel_tensor tensor, const void **data,
                             int64_t strides[REEL_MAX_RANK]) {
    Access access;
    reel_status status = begin(&access, tensor, true);
    if (!status) status = lend(&access.tensor->array, data, strides);
    return end(&access, __func__, status);
}
