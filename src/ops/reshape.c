// Operations that keep every element: reshaping, reordering axes, converting and copying.
#include "autograd/operation.h"
#include "tensor/transfer.h"

#include <reel/shape.h>

#define MOVES_ONE_INPUT .operands = {{"the input", OPERAND_ANY}}, .precision = PRECISION_MOVE

// ---- Reshaping

static reel_status infer_size(reel_shape *shape, const reel_shape *from) {
    TRY(check_rank(shape));
    const reel_shape asked = *shape;
    int64_t *open = NULL;
    for (int axis = 0; axis < shape->rank && !open; axis++) {
        if (shape->size[axis] == -1) open = &shape->size[axis];
    }
    if (open) *open = 1;
    TRY(check_shape(shape));
    const int64_t known = shape_count(shape), count = shape_count(from);
    if (open && known == 0)
        return fail(REEL_ERROR_SHAPE, "in %s, -1 could be any size", SHAPE_TEXT(&asked));
    if (open) *open = count / known;
    if (shape_count(shape) == count) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the input %s cannot take the shape %s", SHAPE_TEXT(from),
                SHAPE_TEXT(&asked));
}

static reel_status reshape_forward(Call *call) {
    reel_shape *shape = call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(infer_size(shape, &x->shape));
    Array view;
    if (!array_view_as(x, shape, &view)) {
        TRY(call_densify(call, 0, layout_row_major()));
        array_view_as(x, shape, &view);
    }
    return call_view(call, &view);
}

static reel_status reshape_backward(Backward *pass) {
    pass->operands[0].gradient = reel_reshape(pass->tape, pass->gradient, pass->operands[0].shape);
    return REEL_OK;
}

reel_tensor reel_reshape(reel_tape tape, reel_tensor x, reel_shape shape) {
    static const Operation reshape = {"reshape", MOVES_ONE_INPUT, .attribute_bytes = sizeof shape,
                                      .forward = reshape_forward, .backward = reshape_backward};
    return RUN(tape, &reshape, &shape, x);
}

static reel_tensor compose_flatten(reel_tape tape, const Call *call) {
    reel_shape shape = call->operands[0].array.shape;
    int first;
    if (resolve_axis(*(const int *)call->attributes, &shape, &first)) return REEL_NONE;
    for (; shape.rank > first + 1; shape.size[shape.rank] = 0)
        shape.size[first] *= shape.size[--shape.rank];
    return reel_reshape(tape, call->operands[0].handle, shape);
}

reel_tensor reel_flatten(reel_tape tape, reel_tensor x, int first_axis) {
    static const Operation flatten = {"flatten", MOVES_ONE_INPUT, .compose = compose_flatten};
    return RUN(tape, &flatten, &first_axis, x);
}

static reel_tensor compose_squeeze(reel_tape tape, const Call *call) {
    reel_shape shape = call->operands[0].array.shape;
    int axis;
    if (resolve_axis(*(const int *)call->attributes, &shape, &axis)) return REEL_NONE;
    if (shape.size[axis] != 1) {
        reel_fail(REEL_ERROR_SHAPE, "axis %d of the input %s does not have size 1", axis,
                  SHAPE_TEXT(&shape));
        return REEL_NONE;
    }
    for (shape.rank--; axis < shape.rank; axis++) shape.size[axis] = shape.size[axis + 1];
    shape.size[shape.rank] = 0;
    return reel_reshape(tape, call->operands[0].handle, shape);
}

reel_tensor reel_squeeze(reel_tape tape, reel_tensor x, int axis) {
    static const Operation squeeze = {"squeeze", MOVES_ONE_INPUT, .compose = compose_squeeze};
    return RUN(tape, &squeeze, &axis, x);
}

static reel_status insert_axis(reel_shape *shape, int axis) {
    if (shape->rank == REEL_MAX_RANK)
        return fail(REEL_ERROR_SHAPE, "%s has no room for another axis", SHAPE_TEXT(shape));
    if (axis < -1 - shape->rank || axis > shape->rank)
        return fail(REEL_ERROR_ARGUMENT, "a new axis of %s must be from %d to %d, not %d",
                    SHAPE_TEXT(shape), -1 - shape->rank, shape->rank, axis);
    shape->rank++;
    if (axis < 0) axis += shape->rank;
    for (int i = shape->rank - 1; i > axis; i--) shape->size[i] = shape->size[i - 1];
    shape->size[axis] = 1;
    return REEL_OK;
}

static reel_tensor compose_unsqueeze(reel_tape tape, const Call *call) {
    reel_shape shape = call->operands[0].array.shape;
    if (insert_axis(&shape, *(const int *)call->attributes)) return REEL_NONE;
    return reel_reshape(tape, call->operands[0].handle, shape);
}

reel_tensor reel_unsqueeze(reel_tape tape, reel_tensor x, int axis) {
    static const Operation unsqueeze = {"unsqueeze", MOVES_ONE_INPUT, .compose = compose_unsqueeze};
    return RUN(tape, &unsqueeze, &axis, x);
}

// ---- Reordering axes

static reel_status permute_forward(Call *call) {
    reel_axes *order = call->attributes;
    const Array *x = &call->operands[0].array;
    if (order->count != x->shape.rank)
        return fail(REEL_ERROR_ARGUMENT, "the order lists %d axes, but the input %s has %d",
                    order->count, SHAPE_TEXT(&x->shape), x->shape.rank);
    Array view = *x;
    bool seen[REEL_MAX_RANK] = {false};
    for (int i = 0; i < order->count; i++) {
        int axis;
        TRY(resolve_axis(order->axis[i], &x->shape, &axis));
        if (seen[axis]) return fail(REEL_ERROR_ARGUMENT, "axis %d is listed twice", axis);
        seen[axis] = true;
        order->axis[i] = axis;
        view.shape.size[i] = x->shape.size[axis];
        view.stride[i] = x->stride[axis];
    }
    return call_view(call, &view);
}

static reel_status permute_backward(Backward *pass) {
    const reel_axes *order = pass->attributes;
    reel_axes inverse = {order->count};
    for (int i = 0; i < order->count; i++) inverse.axis[order->axis[i]] = i;
    pass->operands[0].gradient = reel_permute(pass->tape, pass->gradient, inverse);
    return REEL_OK;
}

reel_tensor reel_permute(reel_tape tape, reel_tensor x, reel_axes order) {
    static const Operation permute = {"permute", MOVES_ONE_INPUT, .attribute_bytes = sizeof order,
                                      .forward = permute_forward, .backward = permute_backward};
    return RUN(tape, &permute, &order, x);
}

static reel_tensor compose_transpose(reel_tape tape, const Call *call) {
    const int *given = call->attributes;
    const reel_shape *shape = &call->operands[0].array.shape;
    int first, second;
    if (resolve_axis(given[0], shape, &first) || resolve_axis(given[1], shape, &second))
        return REEL_NONE;
    reel_axes order = {shape->rank, {0, 1, 2, 3, 4, 5, 6, 7}};
    order.axis[first] = second;
    order.axis[second] = first;
    return reel_permute(tape, call->operands[0].handle, order);
}

reel_tensor reel_transpose(reel_tape tape, reel_tensor x, int first, int second) {
    static const Operation transpose = {"transpose", MOVES_ONE_INPUT, .compose = compose_transpose};
    return RUN(tape, &transpose, ((int[]){first, second}), x);
}

// ---- Converting and copying

reel_tensor reel_cast(reel_tape tape, reel_tensor x, reel_dtype dtype) {
    return run_cast(tape, __func__, x, dtype);
}

typedef struct {
    reel_device to, from;
} Journey;

static reel_status to_forward(Call *call) {
    Journey *journey = call->attributes;
    const Array *x = &call->operands[0].array;
    journey->from = array_device(x);
    if (journey->to == journey->from) return call_view(call, x);
    TRY(call_use_device(call, journey->to));
    return array_transfer(call->context, x, x->dtype, layout_of(x), &call->output);
}

static reel_status to_backward(Backward *pass) {
    const Journey *journey = pass->attributes;
    pass->operands[0].gradient = reel_to(pass->tape, pass->gradient, journey->from);
    return REEL_OK;
}

reel_tensor reel_to(reel_tape tape, reel_tensor x, reel_device device) {
    static const Operation to = {"transfer", MOVES_ONE_INPUT, .attribute_bytes = sizeof(Journey),
                                 .forward = to_forward, .backward = to_backward};
    return RUN(tape, &to, &(Journey){device}, x);
}

static reel_status copy_forward(Call *call) {
    const Array *x = &call->operands[0].array;
    return array_clone(call->context, x, x->dtype, layout_row_major(), &call->output);
}

reel_tensor reel_copy(reel_tape tape, reel_tensor x) {
    static const Operation copy = {"copy", MOVES_ONE_INPUT, .forward = copy_forward,
                                   .backward = pass_gradient_on};
    return RUN(tape, &copy, NULL, x);
}
