#include "ops/remap.h"

#include "ops/index.h"
#include "ops/reduce.h"
#include "tensor/transfer.h"

#include <reel/shape.h>

Layout spatial_layout_of(const Array *array) {
    const Layout channels_last = layout_channels_last(array->shape.rank);
    return array_is_dense(array, channels_last) && !array_is_dense(array, layout_row_major())
               ? channels_last
               : layout_of(array);
}

// For a map that only copies, and so takes every dtype.
static reel_status move_along(Context *context, const Remap *remap, const AxisMap *map, Lanes lanes,
                              const Array *out, const Array *x) {
    const struct IndexingKernels *kernels = context->backend->indexing;
    Array sources;
    TRY(array_new(context, &REEL_SHAPE(map->output), REEL_INT64, layout_row_major(), &sources));
    const Selection selection = {x->dtype, lanes, map->output, array_buffer(&sources), true, -1};
    reel_status status = kernels->map_sources(context, map, selection.index);
    if (!status)
        status = kernels->gather(context, &selection, remap->constant, array_buffer(out),
                                 array_buffer(x));
    array_release(&sources);
    return status;
}

static int64_t size_after(const Remap *remap, int axis) {
    return remap->adjoint ? remap->map[axis].input : remap->map[axis].output;
}

// Replaces the output so far, which is dense in `layout`.
static reel_status map_axis(Call *call, Layout layout, int axis) {
    const Remap *remap = call->attributes;
    const AxisMap *map = &remap->map[axis];
    Context *context = call->context;
    Array x = call->output;
    const Lanes lanes = lanes_along(&x.shape, layout, axis);
    reel_shape shape = x.shape;
    shape.size[axis] = size_after(remap, axis);
    reel_status status = call_output(call, &shape, layout);
    if (!status)
        status = remap->adjoint || map->kind == MAP_LINEAR
                     ? context->backend->indexing->resample(
                           context, &lanes, x.dtype, map, remap->adjoint,
                           array_buffer(&call->output), array_buffer(&x))
                     : move_along(context, remap, map, lanes, &call->output, &x);
    array_release(&x);
    return status;
}

reel_status remap_forward(Call *call) {
    const Remap *remap = call->attributes;
    const Array *x = &call->operands[0].array;
    const Layout layout = spatial_layout_of(x);
    const int rank = x->shape.rank;
    reel_shape shape = x->shape;
    for (int axis = 0; axis < rank; axis++) {
        if (remap->axes >> axis & 1) shape.size[axis] = size_after(remap, axis);
    }
    TRY(check_shape(&shape));
    if (array_count(x) == 0 || shape_count(&shape) == 0) {
        TRY(call_output(call, &shape, layout));
        return array_fill(call->context, &call->output, remap->constant);
    }
    TRY(array_densify(call->context, x, x->dtype, layout, &call->output));
    // The fastest axis has the shortest runs, so it goes when an enlarged tensor is smallest.
    for (int i = 0; i < rank; i++) {
        const int axis = (unsigned char)layout.axis[remap->adjoint ? i : rank - 1 - i];
        if (remap->axes >> axis & 1) TRY(map_axis(call, layout, axis));
    }
    return REEL_OK;
}

reel_status remap_backward(Backward *pass) {
    static const Operation gradient = {.name = "remap",
                                       .operands = {{"the gradient", OPERAND_FLOAT}},
                                       .attribute_bytes = sizeof(Remap),
                                       .forward = remap_forward,
                                       .backward = remap_backward};
    Remap remap = *(const Remap *)pass->attributes;
    remap.adjoint = !remap.adjoint;
    remap.constant = (Scalar){0};
    pass->operands[0].gradient = RUN(pass->tape, &gradient, &remap, pass->gradient);
    return REEL_OK;
}

static reel_status flip_forward(Call *call) {
    Remap *remap = call->attributes;
    const reel_shape *shape = &call->operands[0].array.shape;
    TRY(axis_set(remap->given, shape, &remap->axes));
    for (int axis = 0; axis < shape->rank; axis++)
        remap->map[axis] = (AxisMap){MAP_FLIP, shape->size[axis], shape->size[axis]};
    return remap_forward(call);
}

reel_tensor reel_flip(reel_tape tape, reel_tensor x, reel_axes axes) {
    static const Operation flip = {.name = "flip",
                                   .operands = {{"the input", OPERAND_ANY}},
                                   .precision = PRECISION_MOVE,
                                   .attribute_bytes = sizeof(Remap),
                                   .forward = flip_forward,
                                   .backward = remap_backward};
    return RUN(tape, &flip, &(Remap){&axes}, x);
}
