#include "ops/reduce.h"

#include "tensor/indexing_kernels.h"
#include "tensor/transfer.h"

#include <reel/shape.h>
#include <reel/tensor.h>

static bool has(AxisSet axes, int axis) {
    return axes >> axis & 1;
}

// False if, in this layout, another axis lies between two of `axes`.
static bool find_lanes(const reel_shape *shape, AxisSet axes, Layout layout, Lanes *lanes) {
    *lanes = (Lanes){1, 1, 1};
    for (int i = 0; i < shape->rank; i++) {
        const int64_t size = shape->size[layout.axis[i]];
        if (size == 1) continue;
        if (!has(axes, layout.axis[i]))
            *(lanes->length == 1 ? &lanes->outer : &lanes->inner) *= size;
        else if (lanes->inner == 1)
            lanes->length *= size;
        else
            return false;
    }
    return true;
}

reel_status call_lanes(Call *call, size_t operand, AxisSet axes, Layout *layout, Lanes *lanes) {
    const Array *array = &call->operands[operand].array;
    const Layout own = layout_of(array);
    *layout = own;
    if (!find_lanes(&array->shape, axes, own, lanes)) {
        int next = 0;
        for (int last = 0; last < 2; last++) {
            for (int i = 0; i < array->shape.rank; i++) {
                if (has(axes, own.axis[i]) == last) layout->axis[next++] = own.axis[i];
            }
        }
        find_lanes(&array->shape, axes, *layout, lanes);
    }
    return call_densify(call, operand, *layout);
}

reel_axes axes_except(int rank, int axis) {
    reel_axes axes = {0};
    for (int i = 0; i < rank; i++) {
        if (i != axis) axes.axis[axes.count++] = i;
    }
    return axes;
}

reel_status axis_set(const reel_axes *axes, const reel_shape *shape, AxisSet *set) {
    *set = axes->count == -1 ? (1U << shape->rank) - 1 : 0;
    if (axes->count < -1 || axes->count > REEL_MAX_RANK)
        return fail(REEL_ERROR_ARGUMENT, "%d axes are listed", axes->count);
    for (int i = 0; i < axes->count; i++) {
        int axis;
        TRY(resolve_axis(axes->axis[i], shape, &axis));
        if (has(*set, axis)) return fail(REEL_ERROR_ARGUMENT, "axis %d is listed twice", axis);
        *set |= 1U << axis;
    }
    return REEL_OK;
}

static void drop_axes(Array *array, AxisSet axes) {
    const int rank = array->shape.rank;
    array->shape.rank = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (has(axes, axis)) continue;
        array->stride[array->shape.rank] = array->stride[axis];
        array->shape.size[array->shape.rank++] = array->shape.size[axis];
    }
    for (int axis = array->shape.rank; axis < rank; axis++) array->shape.size[axis] = 0;
}

static reel_status reduce_forward(Call *call) {
    Reduction *reduction = call->attributes;
    const ReduceKind kind = reduction->kind;
    Context *context = call->context;
    const Array *x = &call->operands[0].array;
    Array *out = &call->output;
    AxisSet axes;
    Layout layout;
    Lanes lanes;
    TRY(axis_set(&reduction->axes, &x->shape, &axes));
    TRY(call_lanes(call, 0, axes, &layout, &lanes));
    if (lanes.length == 0 && is_search(kind))
        return fail(REEL_ERROR_SHAPE, "the input %s has no elements along the axes to search",
                    SHAPE_TEXT(&x->shape));
    reduction->length = lanes.length;
    reduction->kept = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (has(axes, axis)) reduction->kept.size[axis] = 1;
    }
    call->keep_output = finds_extreme(kind);
    call->operands[0].keep = finds_extreme(kind) || kind == REDUCE_SUM_OF_SQUARES;

    const reel_dtype dtype = finds_position(kind) ? REEL_INT64 : dtype_wide(x->dtype);
    TRY(array_new(context, &reduction->kept, dtype, layout, out));
    if (!reduction->keepdim) drop_axes(out, axes);
    TRY(array_count(x) ? context->backend->reduce(context, &lanes, x->dtype, kind,
                                                  array_buffer(out), array_buffer(x))
                       : array_fill(context, out, (Scalar){kind == REDUCE_MEAN ? NAN : 0}));
    call->wide_output = reduction->wide || (!finds_extreme(kind) && call_is_mixed(call));
    if (finds_position(kind) || dtype == x->dtype || call->wide_output) return REEL_OK;
    Array wide = *out;
    const reel_status status = array_clone(context, &wide, x->dtype, layout_of(&wide), out);
    array_release(&wide);
    return status;
}

static reel_status reduce_backward(Backward *pass) {
    const Reduction *reduction = pass->attributes;
    const reel_tape tape = pass->tape;
    BackwardOperand *x = &pass->operands[0];
    reel_tensor g = reel_reshape(tape, pass->gradient, reduction->kept);
    if (finds_extreme(reduction->kind)) {
        const reel_tensor extreme = reel_reshape(tape, pass->output, reduction->kept);
        const reel_tensor ties = reel_cast(tape, reel_compare(tape, x->value, REEL_EQUAL, extreme),
                                           reel_tensor_dtype(x->value));
        const reel_tensor count = reel_sum(tape, ties, reduction->axes, true);
        x->gradient = reel_mul(tape, ties, reel_div(tape, g, count));
        return REEL_OK;
    }
    if (reduction->kind == REDUCE_SUM_OF_SQUARES) {
        x->gradient = reel_mul(tape, x->value, reel_mul_scalar(tape, g, 2));
        return REEL_OK;
    }
    if (reduction->kind == REDUCE_MEAN) g = reel_div_scalar(tape, g, (double)reduction->length);
    x->gradient = reel_broadcast(tape, g, x->shape);
    return REEL_OK;
}

static const Operation reduce = {.name = "reduction",
                                 .operands = {{"the input", OPERAND_FLOAT}},
                                 .attribute_bytes = sizeof(Reduction),
                                 .forward = reduce_forward,
                                 .backward = reduce_backward};

reel_tensor reel_sum(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim) {
    return RUN(tape, &reduce, (&(Reduction){REDUCE_SUM, axes, keepdim}), x);
}

reel_tensor sum_wide(reel_tape tape, reel_tensor x, reel_axes axes) {
    return RUN(tape, &reduce, (&(Reduction){REDUCE_SUM, axes, .wide = true}), x);
}

reel_tensor reel_mean(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim) {
    return RUN(tape, &reduce, (&(Reduction){REDUCE_MEAN, axes, keepdim}), x);
}

reel_tensor reel_max(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim) {
    return RUN(tape, &reduce, (&(Reduction){REDUCE_MAX, axes, keepdim}), x);
}

reel_tensor reel_min(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim) {
    return RUN(tape, &reduce, (&(Reduction){REDUCE_MIN, axes, keepdim}), x);
}

reel_tensor sum_of_squares(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim) {
    return RUN(tape, &reduce, (&(Reduction){REDUCE_SUM_OF_SQUARES, axes, keepdim}), x);
}

#define FINDS_POSITION                                                                             \
    .operands = {{"the input", OPERAND_ANY}}, .attribute_bytes = sizeof(Reduction),                \
    .forward = reduce_forward

reel_tensor reel_argmax(reel_tape tape, reel_tensor x, int axis, bool keepdim) {
    static const Operation argmax = {"argmax", FINDS_POSITION};
    return RUN(tape, &argmax, (&(Reduction){REDUCE_ARGMAX, REEL_AXES(axis), keepdim}), x);
}

reel_tensor reel_argmin(reel_tape tape, reel_tensor x, int axis, bool keepdim) {
    static const Operation argmin = {"argmin", FINDS_POSITION};
    return RUN(tape, &argmin, (&(Reduction){REDUCE_ARGMIN, REEL_AXES(axis), keepdim}), x);
}
