// Taking part of a tensor along an axis, and putting parts together.
#include "ops/slice.h"

#include "autograd/operation.h"
#include "core/memory.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/shape.h>

// A borrowed view, for 0 <= start <= stop <= size.
static Array slice_view(const Array *array, const Slice *slice) {
    Array view = *array;
    const int64_t size = divide_up(slice->stop - slice->start, slice->step);
    view.shape.size[slice->axis] = size;
    if (size > 0) view.offset += slice->start * array->stride[slice->axis];
    if (size > 1) view.stride[slice->axis] *= slice->step;
    return view;
}

static int64_t clamp_position(int64_t position, int64_t size) {
    return position < 0 ? max64(position + size, 0) : min64(position, size);
}

// Programs write "the end" as the largest number of some type.
static bool overshoots(int64_t position, int64_t size) {
    return (position > size && position < INT32_MAX) || (position < -size && position > -INT32_MAX);
}

static reel_status slice_forward(Call *call) {
    Slice *slice = call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(resolve_axis(slice->axis, &x->shape, &slice->axis));
    if (slice->step < 1)
        return fail(REEL_ERROR_ARGUMENT, "the step must be positive, not %" PRId64, slice->step);
    slice->whole = x->shape;
    const int64_t size = x->shape.size[slice->axis];
    slice->clamped = overshoots(slice->start, size) || overshoots(slice->stop, size);
    slice->start = clamp_position(slice->start, size);
    slice->stop = max64(slice->start, clamp_position(slice->stop, size));
    const Array view = slice_view(x, slice);
    return call_view(call, &view);
}

// The adjoint of slicing: the slice in its place among zeros.
static reel_status unslice_forward(Call *call) {
    const Slice *slice = call->attributes;
    const Array *part = &call->operands[0].array;
    TRY(array_zeros(call->context, &slice->whole, part->dtype, layout_of(part), &call->output));
    const Array place = slice_view(&call->output, slice);
    return array_copy(call->context, &place, part);
}

static reel_status unslice_backward(Backward *pass) {
    const Slice *slice = pass->attributes;
    pass->operands[0].gradient =
        reel_slice(pass->tape, pass->gradient, slice->axis, slice->start, slice->stop, slice->step);
    return REEL_OK;
}

static reel_status slice_backward(Backward *pass) {
    static const Operation unslice = {.name = "unslice",
                                      .operands = {{"the gradient", OPERAND_FLOAT}},
                                      .precision = PRECISION_MOVE,
                                      .attribute_bytes = sizeof(Slice),
                                      .forward = unslice_forward,
                                      .backward = unslice_backward};
    Slice slice = *(const Slice *)pass->attributes;
    reel_tensor *gradient = &pass->operands[0].gradient;
    TRY(backward_take_earlier(pass, 0, gradient));
    // Adding in place makes the gradients of all the parts of a tensor cost one pass over it.
    const Array *total = backward_array(*gradient), *part = backward_array(pass->gradient);
    if (total && array_is_sole_owner(total) && !array_may_overlap(total) &&
        total->dtype == part->dtype &&
        (!dtype_is_half(part->dtype) || pass->context->backend->computes_half)) {
        const Array place = slice_view(total, &slice);
        return array_combine(pass->context, BINARY_ADD, &place, &place, part, 0);
    }
    const reel_tensor whole = RUN(pass->tape, &unslice, &slice, pass->gradient);
    *gradient = total ? run_accumulate(pass->tape, *gradient, whole) : whole;
    return REEL_OK;
}

reel_tensor reel_slice(reel_tape tape, reel_tensor x, int axis, int64_t start, int64_t stop,
                       int64_t step) {
    static const Operation slice = {.name = "slice",
                                    .operands = {{"the input", OPERAND_ANY}},
                                    .precision = PRECISION_MOVE,
                                    .attribute_bytes = sizeof(Slice),
                                    .forward = slice_forward,
                                    .backward = slice_backward};
    return RUN(tape, &slice, (&(Slice){axis, start, stop, step}), x);
}

static reel_tensor compose_select(reel_tape tape, const Call *call) {
    const Slice *given = call->attributes;
    const reel_shape *shape = &call->operands[0].array.shape;
    int axis;
    if (resolve_axis(given->axis, shape, &axis)) return REEL_NONE;
    const int64_t size = shape->size[axis];
    if (given->start < -size || given->start >= size) {
        reel_fail(REEL_ERROR_ARGUMENT, "the input %s has no position %" PRId64 " along axis %d",
                  SHAPE_TEXT(shape), given->start, axis);
        return REEL_NONE;
    }
    reel_shape rest = {0};
    for (int i = 0; i < shape->rank; i++) {
        if (i != axis) rest.size[rest.rank++] = shape->size[i];
    }
    const int64_t index = clamp_position(given->start, size);
    return reel_reshape(tape, reel_slice(tape, call->operands[0].handle, axis, index, index + 1, 1),
                        rest);
}

reel_tensor reel_select(reel_tape tape, reel_tensor x, int axis, int64_t index) {
    static const Operation select = {.name = "select",
                                     .operands = {{"the input", OPERAND_ANY}},
                                     .precision = PRECISION_MOVE,
                                     .compose = compose_select};
    return RUN(tape, &select, (&(Slice){axis, index}), x);
}

static reel_status concat_forward(Call *call) {
    int *axis = call->attributes;
    if (call->count == 0) return fail(REEL_ERROR_ARGUMENT, "there are no tensors to join");
    const Array *first = &call->operands[0].array;
    TRY(resolve_axis(*axis, &first->shape, axis));
    reel_shape shape = first->shape;
    for (size_t i = 1; i < call->count; i++) {
        const reel_shape *part = &call->operands[i].array.shape;
        reel_shape fitting = first->shape;
        fitting.size[*axis] = part->size[*axis];
        if (!shape_equal(part, &fitting))
            return fail(REEL_ERROR_SHAPE,
                        "part 0 is %s and part %zu is %s, but only axis %d may differ",
                        SHAPE_TEXT(&first->shape), i, SHAPE_TEXT(part), *axis);
        if (!checked_add(shape.size[*axis], part->size[*axis], &shape.size[*axis]))
            return fail(REEL_ERROR_SHAPE, "the joined axis is too long");
    }
    TRY(call_output(call, &shape, layout_of(first)));
    Slice slice = {.axis = *axis, .step = 1};
    for (size_t i = 0; i < call->count; i++, slice.start = slice.stop) {
        slice.stop += call->operands[i].array.shape.size[*axis];
        const Array place = slice_view(&call->output, &slice);
        TRY(array_copy(call->context, &place, &call->operands[i].array));
    }
    return REEL_OK;
}

static reel_status concat_backward(Backward *pass) {
    const int axis = *(const int *)pass->attributes;
    int64_t start = 0;
    for (size_t i = 0; i < pass->count; i++) {
        BackwardOperand *part = &pass->operands[i];
        const int64_t stop = start + part->shape.size[axis];
        if (part->needed)
            part->gradient = reel_slice(pass->tape, pass->gradient, axis, start, stop, 1);
        start = stop;
    }
    return REEL_OK;
}

reel_tensor reel_concat(reel_tape tape, const reel_tensor *parts, size_t count, int axis) {
    static const Operation concat = {.name = "concat",
                                     .operands = {{"a part", OPERAND_ANY}},
                                     .variadic = true,
                                     .precision = PRECISION_MOVE,
                                     .attribute_bytes = sizeof axis,
                                     .forward = concat_forward,
                                     .backward = concat_backward};
    return operation_run(tape, __func__, &concat, &axis, parts, parts ? count : 0);
}

static reel_tensor compose_stack(reel_tape tape, const Call *call) {
    const int axis = *(const int *)call->attributes;
    for (size_t i = 1; i < call->count; i++) {
        const reel_shape *first = &call->operands[0].array.shape;
        const reel_shape *part = &call->operands[i].array.shape;
        if (shape_equal(first, part)) continue;
        reel_fail(REEL_ERROR_SHAPE, "part 0 is %s and part %zu is %s, but all must have one shape",
                  SHAPE_TEXT(first), i, SHAPE_TEXT(part));
        return REEL_NONE;
    }
    reel_tensor *parts = ALLOCATE(reel_tensor, call->count);
    if (!parts) return REEL_NONE;
    for (size_t i = 0; i < call->count; i++)
        parts[i] = reel_unsqueeze(tape, call->operands[i].handle, axis);
    const reel_tensor whole = reel_concat(tape, parts, call->count, axis);
    memory_free(parts);
    return whole;
}

reel_tensor reel_stack(reel_tape tape, const reel_tensor *parts, size_t count, int axis) {
    static const Operation stack = {.name = "stack",
                                    .operands = {{"a part", OPERAND_ANY}},
                                    .variadic = true,
                                    .precision = PRECISION_MOVE,
                                    .compose = compose_stack};
    return operation_run(tape, __func__, &stack, &axis, parts, parts ? count : 0);
}

static reel_status check_split(const reel_shape *shape, int axis, const int64_t *sizes,
                               size_t count) {
    int64_t left = shape->size[axis];
    if (!sizes && (size_t)left % count)
        return fail(REEL_ERROR_SHAPE,
                    "axis %d of the input %s does not divide into %zu equal parts", axis,
                    SHAPE_TEXT(shape), count);
    for (size_t i = 0; sizes && i < count && left >= 0; i++) {
        if (sizes[i] < 0)
            return fail(REEL_ERROR_ARGUMENT, "part %zu has the size %" PRId64, i, sizes[i]);
        left -= sizes[i];
    }
    if (!sizes || left == 0) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the sizes add up to %s than axis %d of the input %s",
                left < 0 ? "more" : "less", axis, SHAPE_TEXT(shape));
}

static reel_status split(reel_tape tape, reel_tensor x, int axis, const int64_t *sizes,
                         reel_tensor *parts, size_t count) {
    if (!count) return fail(REEL_ERROR_ARGUMENT, "there is no room for the parts");
    Tensor *tensor = tensor_acquire(x, "the input");
    if (!tensor) return last_failure();
    const reel_shape shape = tensor->array.shape;
    object_release(tensor);
    TRY(resolve_axis(axis, &shape, &axis));
    TRY(check_split(&shape, axis, sizes, count));
    int64_t start = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t stop = start + (sizes ? sizes[i] : shape.size[axis] / (int64_t)count);
        parts[i] = reel_slice(tape, x, axis, start, stop, 1);
        start = stop;
    }
    return REEL_OK;
}

reel_status reel_split_along(reel_tape handle, reel_tensor x, int axis, const int64_t *sizes,
                             reel_tensor *parts, size_t count) {
    Tape *tape = tape_enter(handle);
    if (!tape || check_list(parts, count, "parts")) {
        const reel_status status = tape_fail(tape, __func__);
        fill_with_failed(parts, count);
        tape_leave(tape);
        return status;
    }
    Scope scope = {.operation = __func__};
    tape_begin(tape, &scope);
    const reel_status status =
        tape_end(tape, &scope, split(handle, x, axis, sizes, parts, count), parts, count);
    tape_leave(tape);
    return status;
}
