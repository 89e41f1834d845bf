// Operations that make positions, or mark them: arange, one-hot and top-k.
#include "ops/index.h"

#include <inttypes.h>
#include <reel/reduce.h>
#include <reel/shape.h>

// Beyond this, a double no longer counts in ones.
#define LONGEST_RANGE 0x1p53

static reel_status arange_forward(Call *call) {
    const Arange *range = call->attributes;
    TRY(check_dtype(range->dtype));
    TRY(call_use_device(call, range->device));
    call->dtype = range->dtype;
    const double length = fmax(ceil((range->stop - range->start) / range->step), 0);
    if (!isfinite(range->stop - range->start) || !isfinite(range->step) || range->step == 0 ||
        length > LONGEST_RANGE)
        return fail(REEL_ERROR_ARGUMENT, "cannot count from %g to %g in steps of %g", range->start,
                    range->stop, range->step);
    Scalar start, step = {range->step}, span;
    TRY(scalar_from(range->start, call->dtype, &start));
    if (!dtype_is_float(call->dtype)) {
        TRY(scalar_from(range->step, REEL_INT64, &step));
        TRY(scalar_from(fmax(length - 1, 0) * range->step, REEL_INT64, &span));
        TRY(scalar_from(range->start + (double)span.integer, call->dtype, &(Scalar){0}));
    }
    TRY(call_output(call, &REEL_SHAPE((int64_t)length), layout_row_major()));
    if (length == 0) return REEL_OK;
    return call->context->backend->indexing->arange(call->context, call->dtype, start, step,
                                                    (int64_t)length, array_buffer(&call->output));
}

reel_tensor reel_arange(reel_tape tape, double start, double stop, double step, reel_dtype dtype,
                        reel_device device) {
    static const Operation arange = {
        .name = "arange", .attribute_bytes = sizeof(Arange), .forward = arange_forward};
    return operation_run(tape, __func__, &arange, &(Arange){start, stop, step, dtype, device}, NULL,
                         0);
}

typedef struct {
    int64_t classes;
    reel_dtype dtype;
} OneHot;

static reel_status check_classes_forward(Call *call) {
    static const IndexNames names = {"one_hot", "index", "classes"};
    const int64_t classes = *(const int64_t *)call->attributes;
    if (classes < 1)
        return fail(REEL_ERROR_ARGUMENT, "the number of classes must be positive, not %" PRId64,
                    classes);
    TRY(call_check_indices(call, 0, &names, classes));
    return call_view(call, &call->operands[0].array);
}

static reel_tensor compose_one_hot(reel_tape tape, const Call *call) {
    static const Operation check_classes = {.name = "check_classes",
                                            .operands = {{"the index", OPERAND_INT64}},
                                            .forward = check_classes_forward};
    OneHot *one_hot = call->attributes;
    reel_tensor index = RUN(tape, &check_classes, &one_hot->classes, call->operands[0].handle);
    index = reel_unsqueeze(tape, index, -1);
    if (id_is_failed(index.id)) return index;
    const reel_tensor classes =
        reel_arange(tape, 0, (double)one_hot->classes, 1, REEL_INT64, call->context->device);
    return reel_cast(tape, reel_compare(tape, index, REEL_EQUAL, classes), one_hot->dtype);
}

reel_tensor reel_one_hot(reel_tape tape, reel_tensor index, int64_t classes, reel_dtype dtype) {
    static const Operation one_hot = {
        .name = "one_hot", .operands = {{"the index", OPERAND_INT64}}, .compose = compose_one_hot};
    return RUN(tape, &one_hot, (&(OneHot){classes, dtype}), index);
}

static reel_status top_k_forward(Call *call) {
    TopK *top = call->attributes;
    const Array *x = &call->operands[0].array;
    TRY(resolve_axis(top->axis, &x->shape, &top->axis));
    if (top->k < 0 || top->k > x->shape.size[top->axis])
        return fail(REEL_ERROR_ARGUMENT, "cannot take %" PRId64 " elements along axis %d of %s",
                    top->k, top->axis, SHAPE_TEXT(&x->shape));
    const Layout layout = layout_of(x);
    reel_shape shape = x->shape;
    shape.size[top->axis] = top->k;
    TRY(array_new(call->context, &shape, REEL_INT64, layout, &call->output));
    if (shape_count(&shape) == 0) return REEL_OK;
    TRY(call_densify(call, 0, layout));
    const Lanes lanes = lanes_along(&x->shape, layout, top->axis);
    return call->context->backend->indexing->rank(call->context, &lanes, x->dtype, top->k,
                                                  !top->smallest, array_buffer(&call->output),
                                                  array_buffer(x));
}

reel_tensor reel_top_k(reel_tape handle, reel_tensor x, int axis, int64_t k, bool smallest,
                       reel_tensor *indices) {
    static const Operation top_k = {.name = "top_k",
                                    .operands = {{"the input", OPERAND_ANY}},
                                    .precision = PRECISION_MOVE,
                                    .attribute_bytes = sizeof(TopK),
                                    .forward = top_k_forward};
    Tape *tape = tape_enter(handle);
    reel_tensor results[2];
    if (tape) {
        Scope scope = {.operation = __func__};
        tape_begin(tape, &scope);
        results[1] = RUN(handle, &top_k, (&(TopK){axis, k, smallest}), x);
        results[0] =
            id_is_failed(results[1].id) ? results[1] : reel_gather(handle, x, axis, results[1]);
        tape_end(tape, &scope, REEL_OK, results, indices ? 2 : 1);
        tape_leave(tape);
    } else {
        tape_fail(NULL, __func__);
        results[0] = results[1] = FAILED(reel_tensor);
    }
    if (indices) *indices = results[1];
    return results[0];
}
