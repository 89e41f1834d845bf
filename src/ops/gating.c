// Activations that are not functions of one element alone.
#include "autograd/operation.h"

#include <math.h>
#include <reel/create.h>
#include <reel/shape.h>

typedef struct {
    const char *name;
    double lower, upper;
} Slopes;

static reel_tensor rrelu(reel_tape tape, const Call *call) {
    const Slopes *slopes = call->attributes;
    const Operand *x = &call->operands[0];
    const double spread = slopes->upper - slopes->lower;
    if (!(spread >= 0 && isfinite(spread))) {
        reel_fail(REEL_ERROR_ARGUMENT, "the slopes cannot be from %g to %g", slopes->lower,
                  slopes->upper);
        return REEL_NONE;
    }
    if (tape_settings(call->tape)->dropout == REEL_OFF)
        return reel_leaky_relu(tape, x->handle, slopes->lower + spread / 2);
    const reel_tensor draws = reel_random_uniform(tape, slopes->name, x->array.shape,
                                                  x->array.dtype, array_device(&x->array));
    const reel_tensor slope =
        reel_add_scalar(tape, reel_mul_scalar(tape, draws, spread), slopes->lower);
    return reel_where(tape, reel_compare_scalar(tape, x->handle, REEL_GREATER, 0), x->handle,
                      reel_mul(tape, x->handle, slope));
}

reel_tensor reel_rrelu(reel_tape tape, const char *name, reel_tensor x, double lower,
                       double upper) {
    static const Operation operation = {
        .name = "rrelu", .operands = {{"the input", OPERAND_FLOAT}}, .compose = rrelu};
    return RUN(tape, &operation, (&(Slopes){name, lower, upper}), x);
}

static reel_tensor glu(reel_tape tape, const Call *call) {
    const Operand *x = &call->operands[0];
    int axis;
    if (resolve_axis(*(const int *)call->attributes, &x->array.shape, &axis)) return REEL_NONE;
    const int64_t size = x->array.shape.size[axis];
    if (size % 2) {
        reel_fail(REEL_ERROR_SHAPE, "the input %s cannot be halved along axis %d",
                  SHAPE_TEXT(&x->array.shape), axis);
        return REEL_NONE;
    }
    return reel_mul(tape, reel_slice(tape, x->handle, axis, 0, size / 2, 1),
                    reel_sigmoid(tape, reel_slice(tape, x->handle, axis, size / 2, size, 1)));
}

reel_tensor reel_glu(reel_tape tape, reel_tensor x, int axis) {
    static const Operation operation = {
        .name = "glu", .operands = {{"the input", OPERAND_FLOAT}}, .compose = glu};
    return RUN(tape, &operation, &axis, x);
}
