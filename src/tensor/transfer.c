#include "tensor/transfer.h"

reel_status array_fill(Context *context, const Array *array, Scalar value) {
    if (array_count(array) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(array);
    return context->backend->fill(context, &loop, array->dtype, array_buffer(array), value);
}

reel_status array_copy(Context *context, const Array *to, const Array *from) {
    if (array_count(to) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(to, from);
    return context->backend->copy(context, &loop, to->dtype, array_buffer(to), from->dtype,
                                  array_buffer(from));
}

reel_status array_combine(Context *context, BinaryKind kind, const Array *out, const Array *a,
                          const Array *b, double scalar) {
    if (array_count(out) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(out, a, b);
    const Pair operands = {array_buffer(a), array_buffer(b), {.real = scalar}};
    return context->backend->binary(context, &loop, out->dtype, kind, array_buffer(out), &operands);
}

reel_status array_apply(Context *context, Activation function, const Array *out, const Array *x) {
    if (array_count(out) == 0) return REEL_OK;
    const Loop loop = LOOP_OVER(out, x);
    return context->backend->unary(context, &loop, out->dtype, function, array_buffer(out),
                                   array_buffer(x));
}

static reel_status keep_unless_failed(reel_status status, Array *array) {
    if (status) array_release(array);
    return status;
}

reel_status array_zeros(Context *context, const reel_shape *shape, reel_dtype dtype, Layout layout,
                        Array *array) {
    TRY(array_new(context, shape, dtype, layout, array));
    return keep_unless_failed(array_fill(context, array, (Scalar){0}), array);
}

reel_status array_clone(Context *context, const Array *from, reel_dtype dtype, Layout layout,
                        Array *clone) {
    TRY(array_new(context, &from->shape, dtype, layout, clone));
    return keep_unless_failed(array_copy(context, clone, from), clone);
}

reel_status array_densify(Context *context, const Array *from, reel_dtype dtype, Layout layout,
                          Array *dense) {
    if (from->dtype != dtype || !array_is_dense(from, layout))
        return array_clone(context, from, dtype, layout, dense);
    *dense = array_retain(from);
    array_set_dense_strides(dense, layout);
    return REEL_OK;
}

reel_status array_upload(Context *context, const Array *array, const void *data) {
    TRY(check_outside_step("copying from the host"));
    const size_t bytes = array_bytes(array);
    if (!bytes) return REEL_OK;
    if (array_is_dense(array, layout_row_major()))
        return context->backend->upload(context, array_buffer(array), data, bytes);
    Array dense;
    TRY(array_new(context, &array->shape, array->dtype, layout_row_major(), &dense));
    reel_status status = context->backend->upload(context, array_buffer(&dense), data, bytes);
    if (!status) status = array_copy(context, array, &dense);
    array_release(&dense);
    return status;
}

reel_status array_download(Context *context, const Array *array, void *data) {
    const size_t bytes = array_bytes(array);
    if (!bytes) return REEL_OK;
    Array dense;
    TRY(array_densify(context, array, array->dtype, layout_row_major(), &dense));
    const reel_status status =
        context->backend->download(context, data, array_buffer(&dense), bytes);
    array_release(&dense);
    return status;
}

// A row-major array on the CPU with the elements of `from`.
static reel_status to_host(const Array *from, Array *host) {
    Context cpu, source = {0};
    *host = (Array){0};
    TRY(context_open(&cpu, REEL_CPU));
    reel_status status;
    if (array_device(from) == REEL_CPU) {
        status = array_densify(&cpu, from, from->dtype, layout_row_major(), host);
    } else {
        status = array_new(&cpu, &from->shape, from->dtype, layout_row_major(), host);
        if (!status) status = context_open(&source, array_device(from));
        if (!status) status = array_download(&source, from, array_host_data(host));
    }
    context_close(&source);
    context_close(&cpu);
    return keep_unless_failed(status, host);
}

reel_status array_transfer(Context *context, const Array *from, reel_dtype dtype, Layout layout,
                           Array *clone) {
    if (array_device(from) == context->device)
        return array_clone(context, from, dtype, layout, clone);
    *clone = (Array){0};
    Array host, arrived;
    TRY(to_host(from, &host));
    reel_status status =
        array_new(context, &from->shape, from->dtype, layout_row_major(), &arrived);
    if (!status) status = array_upload(context, &arrived, array_host_data(&host));
    if (!status) status = array_densify(context, &arrived, dtype, layout, clone);
    array_release(&arrived);
    array_release(&host);
    return status;
}
