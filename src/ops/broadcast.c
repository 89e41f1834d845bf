#include "ops/broadcast.h"

#include "ops/reduce.h"

#include <reel/shape.h>
#include <reel/tensor.h>

// The size along an axis of a shape that is aligned to the end of `rank` axes.
static int64_t aligned_size(const reel_shape *shape, int axis, int rank) {
    const int own = axis - (rank - shape->rank);
    return own < 0 ? 1 : shape->size[own];
}

bool broadcast_shapes(const reel_shape *a, const reel_shape *b, reel_shape *joint) {
    reel_shape shape = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t first = aligned_size(a, axis, shape.rank);
        const int64_t second = aligned_size(b, axis, shape.rank);
        if (first != second && first != 1 && second != 1) return false;
        shape.size[axis] = first == 1 ? second : first;
    }
    *joint = shape;
    return true;
}

Array broadcast_view(const Array *array, const reel_shape *shape) {
    Array view = *array;
    view.shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        const bool repeats = aligned_size(&array->shape, axis, shape->rank) == 1;
        view.stride[axis] = repeats ? 0 : array->stride[axis - (shape->rank - array->shape.rank)];
    }
    return view;
}

reel_status broadcast_output(Call *call, reel_dtype dtype) {
    reel_shape shape = call->operands[0].array.shape;
    for (size_t i = 1; i < call->count; i++) {
        const reel_shape *next = &call->operands[i].array.shape;
        if (!broadcast_shapes(&shape, next, &shape))
            return fail(REEL_ERROR_SHAPE, "the shapes %s and %s do not broadcast together",
                        SHAPE_TEXT(&shape), SHAPE_TEXT(next));
    }
    Layout layout = layout_row_major();
    for (size_t i = call->count; i-- > 0;) {
        const Array *array = &call->operands[i].array;
        if (shape_equal(&array->shape, &shape) && !array_may_overlap(array))
            layout = layout_of(array);
    }
    return array_new(call->context, &shape, dtype, layout, &call->output);
}

reel_tensor sum_to_shape(reel_tape tape, reel_tensor gradient, const reel_shape *shape) {
    const reel_shape full = reel_tensor_shape(gradient);
    if (full.rank < 0 || shape_equal(&full, shape)) return gradient;
    reel_axes axes = {0};
    for (int axis = 0; axis < full.rank; axis++) {
        if (aligned_size(shape, axis, full.rank) != full.size[axis]) axes.axis[axes.count++] = axis;
    }
    return reel_reshape(tape, axes.count ? sum_wide(tape, gradient, axes) : gradient, *shape);
}

static reel_status broadcast_forward(Call *call) {
    const reel_shape *shape = call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(check_shape(shape));
    reel_shape joint;
    if (!broadcast_shapes(&x->shape, shape, &joint) || !shape_equal(&joint, shape))
        return fail(REEL_ERROR_SHAPE, "the shape %s does not broadcast to %s",
                    SHAPE_TEXT(&x->shape), SHAPE_TEXT(shape));
    const Array view = broadcast_view(x, shape);
    return call_view(call, &view);
}

static reel_status broadcast_backward(Backward *pass) {
    pass->operands[0].gradient = sum_to_shape(pass->tape, pass->gradient, &pass->operands[0].shape);
    return REEL_OK;
}

reel_tensor reel_broadcast(reel_tape tape, reel_tensor x, reel_shape shape) {
    static const Operation broadcast = {.name = "broadcast",
                                        .operands = {{"the input", OPERAND_ANY}},
                                        .precision = PRECISION_MOVE,
                                        .attribute_bytes = sizeof shape,
                                        .forward = broadcast_forward,
                                        .backward = broadcast_backward};
    return RUN(tape, &broadcast, &shape, x);
}
