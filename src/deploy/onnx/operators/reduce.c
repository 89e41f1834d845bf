// Operators along axes.
#include "deploy/onnx/operators/operators.h"

#include <math.h>
#include <reel/reduce.h>

typedef enum { SUM, MEAN, MAX, MIN, PRODUCT, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP } Reducer;

// By halves, which also serves for sizes on the host.
static Datum product_along(Run *run, Datum x, int axis) {
    for (int64_t size; (size = x.shape.size[axis]) > 1;) {
        const int64_t half = size / 2;
        const Datum parts[] = {datum_combine(run, datum_slice(run, x, axis, 0, half, 1), BINARY_MUL,
                                             datum_slice(run, x, axis, half, half, 1)),
                               datum_slice(run, x, axis, 2 * half, size % 2, 1)};
        x = size % 2 ? datum_concat(run, parts, 2, axis) : parts[0];
    }
    return x;
}

static reel_tensor reduce_floats(reel_tape tape, Reducer reducer, reel_tensor x, reel_axes axes) {
    switch (reducer) {
    case MEAN: return reel_mean(tape, x, axes, true);
    case MAX: return reel_max(tape, x, axes, true);
    case MIN: return reel_min(tape, x, axes, true);
    case L1: return reel_sum(tape, reel_abs(tape, x), axes, true);
    case L2: return reel_vector_norm(tape, x, 2, axes, true);
    case SUM_SQUARE: return reel_sum(tape, reel_square(tape, x), axes, true);
    case LOG_SUM: return reel_log(tape, reel_sum(tape, x, axes, true));
    case LOG_SUM_EXP: return reel_logsumexp(tape, x, axes, true);
    default: return reel_sum(tape, x, axes, true);
    }
}

// The axes stay, with size 1.
static Datum reduced(Run *run, Datum x, reel_axes axes) {
    const Reducer reducer = (Reducer)variant(run);
    if (!datum_count(&x) && (reducer == MAX || reducer == MIN || reducer == PRODUCT)) {
        for (int i = 0; i < axes.count; i++) x.shape.size[axes.axis[i]] = 1;
        const double least = x.dtype == REEL_BOOL ? 0 : -INFINITY;
        return datum_full(run, x.dtype, x.shape,
                          reducer == MAX   ? least
                          : reducer == MIN ? INFINITY
                                           : 1);
    }
    if (reducer == PRODUCT) {
        for (int i = 0; i < axes.count; i++) x = product_along(run, x, axes.axis[i]);
        return x;
    }
    const reel_tensor result =
        reduce_floats(run->tape, reducer, datum_tensor(run, datum_as_floats(run, x)), axes);
    return datum_cast(run, datum_of(result), x.dtype);
}

static reel_status reduce(Run *run) {
    const Datum x = input(run, 0);
    Datum listed;
    reel_axes axes = {0};
    TRY(read_setting(run, 1, "axes", &listed));
    drop_if_empty(&listed);
    if (listed.host || !integer_attribute(run, "noop_with_empty_axes", 0))
        TRY(read_axes(&listed, x.shape.rank, &axes));
    const Datum result = reduced(run, x, axes);
    if (integer_attribute(run, "keepdims", 1)) return give(run, result);
    return give(run, datum_reshape(run, result, without_axes(&x.shape, &axes)));
}

static reel_status reduce_spatial(Run *run) {
    const Datum x = input(run, 0);
    if (x.shape.rank < 2)
        return fail(REEL_ERROR_SHAPE, "the input %s has no channels", SHAPE_TEXT(&x.shape));
    const reel_axes axes = {x.shape.rank - 2, {2, 3, 4, 5, 6, 7}};
    if (variant(run) != L2) return give(run, reduced(run, x, axes));
    return give_tensor(run, reel_vector_norm(run->tape, input_tensor(run, 0),
                                             (double)integer_attribute(run, "p", 2), axes, true));
}

static reel_status find_extreme(Run *run) {
    Datum x = input(run, 0);
    int axis;
    TRY(read_axis(integer_attribute(run, "axis", 0), x.shape.rank, &axis));
    const int64_t size = x.shape.size[axis];
    const bool last = integer_attribute(run, "select_last_index", 0) && size;
    if (last) x = datum_slice(run, x, axis, size - 1, size, -1);
    const Datum place = datum_of((variant(run) == MAX ? reel_argmax : reel_argmin)(
        run->tape, datum_tensor(run, x), axis, integer_attribute(run, "keepdims", 1)));
    if (!last) return give(run, place);
    return give(run, datum_combine(run, datum_scalar(run, REEL_INT64, (double)(size - 1)),
                                   BINARY_SUB, place));
}

static reel_status top_k(Run *run) {
    double k = (double)integer_attribute(run, "k", -1);
    int axis;
    TRY(read_number(run, 1, &k));
    TRY(read_axis(integer_attribute(run, "axis", -1), input(run, 0).shape.rank, &axis));
    reel_tensor places;
    TRY(give_tensor(run, reel_top_k(run->tape, input_tensor(run, 0), axis, whole_number(k),
                                    !integer_attribute(run, "largest", 1), &places)));
    return give_at(run, 1, datum_of(places));
}

static reel_status cumsum(Run *run) {
    Datum x = input(run, 0);
    double given = 0;
    int axis;
    TRY(read_number(run, 1, &given));
    TRY(read_axis(whole_number(given), x.shape.rank, &axis));
    const reel_dtype dtype = x.dtype;
    const int64_t size = x.shape.size[axis];
    const bool reverse = integer_attribute(run, "reverse", 0) && size;
    if (reverse) x = datum_slice(run, x, axis, size - 1, size, -1);
    if (integer_attribute(run, "exclusive", 0) && size) {
        int64_t before[REEL_MAX_RANK] = {0}, after[REEL_MAX_RANK] = {0};
        before[axis] = 1;
        x = pad_with_number(run, datum_slice(run, x, axis, 0, size - 1, 1), before, after, 0);
    }
    x = datum_cast(
        run, datum_of(reel_cumsum(run->tape, datum_tensor(run, datum_as_floats(run, x)), axis)),
        dtype);
    return give(run, reverse ? datum_slice(run, x, axis, size - 1, size, -1) : x);
}

// Before opset 13 it is over all the axes from the given one on.
static reel_status softmax(Run *run) {
    Datum x = input(run, 0);
    const reel_shape shape = x.shape;
    const bool flattens = run->program->opset < 13;
    int axis;
    TRY(read_axis(integer_attribute(run, "axis", flattens ? 1 : -1), shape.rank, &axis));
    if (flattens && axis < shape.rank - 1) {
        x = datum_reshape(run, x, as_matrix(&shape, axis));
        axis = 1;
    }
    const reel_tensor y =
        (variant(run) ? reel_log_softmax : reel_softmax)(run->tape, datum_tensor(run, x), axis);
    return give(run, datum_reshape(run, datum_of(y), shape));
}

#define REDUCTION(reducer)                                                                         \
    reduce, 1, 2, reducer, SETTINGS_FROM(1),                                                       \
        ATTRIBUTES(INTEGERS("axes"), INTEGER("keepdims"), INTEGER("noop_with_empty_axes"))
#define SEARCH ATTRIBUTES(INTEGER("axis"), INTEGER("keepdims"), INTEGER("select_last_index"))

const Operator reduce_operators[] = {
    {"ReduceSum", REDUCTION(SUM)},
    {"ReduceMean", REDUCTION(MEAN)},
    {"ReduceMax", REDUCTION(MAX)},
    {"ReduceMin", REDUCTION(MIN)},
    {"ReduceProd", REDUCTION(PRODUCT)},
    {"ReduceL1", REDUCTION(L1)},
    {"ReduceL2", REDUCTION(L2)},
    {"ReduceSumSquare", REDUCTION(SUM_SQUARE)},
    {"ReduceLogSum", REDUCTION(LOG_SUM)},
    {"ReduceLogSumExp", REDUCTION(LOG_SUM_EXP)},
    {"GlobalAveragePool", reduce_spatial, 1, 1, MEAN},
    {"GlobalMaxPool", reduce_spatial, 1, 1, MAX},
    {"GlobalLpPool", reduce_spatial, 1, 1, L2, ATTRIBUTES(POSITIVE("p"))},
    {"ArgMax", find_extreme, 1, 1, MAX, SEARCH},
    {"ArgMin", find_extreme, 1, 1, MIN, SEARCH},
    {"TopK", top_k, 1, 2, .extra_outputs = 1, SETTINGS_FROM(1),
     ATTRIBUTES(INTEGER("axis"), INTEGER("k"), INTEGER("largest"), INTEGER("sorted"))},
    {"CumSum", cumsum, 2, 2, SETTINGS_FROM(1),
     ATTRIBUTES(INTEGER("exclusive"), INTEGER("reverse"))},
    {"Softmax", softmax, 1, 1, false, ATTRIBUTES(INTEGER("axis"))},
    {"LogSoftmax", softmax, 1, 1, true, ATTRIBUTES(INTEGER("axis"))},
    {NULL}};
