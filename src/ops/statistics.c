// Reductions made of others: variance, norms and logsumexp.
#include "ops/arithmetic.h"
#include "ops/reduce.h"

#include <math.h>
#include <reel/shape.h>
#include <reel/tensor.h>

typedef struct Statistic {
    // Takes float32 or float64.
    reel_tensor (*compute)(reel_tape tape, reel_tensor x, const struct Statistic *statistic);
    reel_axes axes;
    bool keepdim;
    double parameter; // the correction, or p
    double length;    // the elements in each result
} Statistic;

// For x that is not negative. Where it is zero, so is the gradient, to every order.
static reel_tensor power(reel_tape tape, reel_tensor x, double exponent) {
    const reel_tensor is_zero = reel_compare_scalar(tape, x, REEL_EQUAL, 0);
    x = reel_where(tape, is_zero, number_like(tape, x, 1), x);
    x = exponent == 0.5 ? reel_sqrt(tape, x) : reel_pow_scalar(tape, x, exponent);
    return reel_where(tape, is_zero, number_like(tape, x, exponent < 0 ? INFINITY : 0), x);
}

// The second mean is what rounding left out of the first. It also makes the first a mere shift,
// which needs no gradient.
static reel_tensor variance(reel_tape tape, reel_tensor x, const Statistic *statistic) {
    x = reel_sub(tape, x, reel_mean(tape, reel_detach(tape, x), statistic->axes, true));
    x = reel_sub(tape, x, reel_mean(tape, x, statistic->axes, true));
    return reel_div_scalar(tape, sum_of_squares(tape, x, statistic->axes, statistic->keepdim),
                           fmax(statistic->length - statistic->parameter, 0));
}

static reel_tensor deviation(reel_tape tape, reel_tensor x, const Statistic *statistic) {
    return power(tape, variance(tape, x, statistic), 0.5);
}

static reel_tensor norm(reel_tape tape, reel_tensor x, const Statistic *statistic) {
    const double p = statistic->parameter;
    const reel_axes axes = statistic->axes;
    const bool keepdim = statistic->keepdim;
    if (p == 2) return power(tape, sum_of_squares(tape, x, axes, keepdim), 0.5);
    if (p == 0) {
        const reel_tensor counts = reel_compare_scalar(tape, x, REEL_NOT_EQUAL, 0);
        return reel_sum(tape, reel_where(tape, counts, number_like(tape, x, 1), reel_abs(tape, x)),
                        axes, keepdim);
    }
    x = reel_abs(tape, x);
    if (p == 1) return reel_sum(tape, x, axes, keepdim);
    if (isinf(p)) return (p > 0 ? reel_max : reel_min)(tape, x, axes, keepdim);
    return power(tape, reel_sum(tape, power(tape, x, p), axes, keepdim), 1 / p);
}

static reel_tensor logsumexp(reel_tape tape, reel_tensor x, const Statistic *statistic) {
    const reel_axes axes = statistic->axes;
    if (statistic->length == 0) return reel_log(tape, reel_sum(tape, x, axes, statistic->keepdim));
    reel_tensor shift = reel_max(tape, reel_detach(tape, x), axes, true);
    const reel_tensor is_finite =
        reel_compare_scalar(tape, reel_abs(tape, shift), REEL_LESS, INFINITY);
    shift = reel_where(tape, is_finite, shift, number_like(tape, x, 0));
    const reel_tensor sum =
        reel_sum(tape, reel_exp(tape, reel_sub(tape, x, shift)), axes, statistic->keepdim);
    if (id_is_failed(sum.id)) return sum;
    return reel_add(tape, reel_log(tape, sum), reel_reshape(tape, shift, reel_tensor_shape(sum)));
}

static reel_status settle(Statistic *statistic, const reel_shape *shape) {
    if (statistic->compute == norm && isnan(statistic->parameter))
        return fail(REEL_ERROR_ARGUMENT, "p is not a number");
    if (statistic->compute != norm && !isfinite(statistic->parameter))
        return fail(REEL_ERROR_ARGUMENT, "the correction must be finite, not %g",
                    statistic->parameter);
    AxisSet axes;
    TRY(axis_set(&statistic->axes, shape, &axes));
    statistic->length = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axes >> axis & 1) statistic->length *= (double)shape->size[axis];
    }
    return REEL_OK;
}

static reel_tensor compose_statistic(reel_tape tape, const Call *call) {
    Statistic *statistic = call->attributes;
    const Operand *x = &call->operands[0];
    if (settle(statistic, &x->array.shape)) return REEL_NONE;
    if (!dtype_is_half(call->dtype)) return statistic->compute(tape, x->handle, statistic);
    const reel_tensor wide = reel_cast(tape, x->handle, REEL_FLOAT32);
    if (id_is_failed(wide.id)) return wide;
    return reel_cast(tape, statistic->compute(tape, wide, statistic), call->dtype);
}

static const Operation composed = {.name = "statistic",
                                   .operands = {{"the input", OPERAND_FLOAT}},
                                   .precision = PRECISION_FULL,
                                   .compose = compose_statistic};

reel_tensor reel_variance(reel_tape tape, reel_tensor x, double correction, reel_axes axes,
                          bool keepdim) {
    return RUN(tape, &composed, (&(Statistic){variance, axes, keepdim, correction}), x);
}

reel_tensor reel_std(reel_tape tape, reel_tensor x, double correction, reel_axes axes,
                     bool keepdim) {
    return RUN(tape, &composed, (&(Statistic){deviation, axes, keepdim, correction}), x);
}

reel_tensor reel_vector_norm(reel_tape tape, reel_tensor x, double p, reel_axes axes,
                             bool keepdim) {
    return RUN(tape, &composed, (&(Statistic){norm, axes, keepdim, p}), x);
}

reel_tensor reel_logsumexp(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim) {
    return RUN(tape, &composed, (&(Statistic){logsumexp, axes, keepdim}), x);
}
