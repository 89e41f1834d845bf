// Computing on data.
#include "deploy/onnx/operators/datum.h"
#include "ops/broadcast.h"

#include <math.h>
#include <reel/arithmetic.h>
#include <reel/shape.h>

double round_to_dtype(reel_dtype dtype, double number) {
    if (dtype == REEL_BOOL) return number != 0;
    if (dtype_is_float(dtype)) return dtype == REEL_FLOAT32 ? (float)number : number;
    if (isnan(number)) return 0;
    const double low = dtype == REEL_UINT8 ? 0 : -0x1p63;
    return trunc(fmax(low, fmin(number, dtype == REEL_UINT8 ? UINT8_MAX : 0x1p63))) + 0;
}

Datum datum_cast(Run *run, Datum x, reel_dtype dtype) {
    if (datum_failed(&x) || x.dtype == dtype) return x;
    if (!x.host || dtype_is_half(dtype))
        return datum_of(reel_cast(run->tape, datum_tensor(run, x), dtype));
    double *numbers;
    const Datum cast = datum_new(run, dtype, x.shape, &numbers);
    for (int64_t i = 0; numbers && i < datum_count(&x); i++)
        numbers[i] = round_to_dtype(dtype, x.host[i]);
    return cast;
}

// If the operands are on the host and broadcast to something small, repeats each to that shape and
// makes a result for the caller to fill in. `numbers` is NULL if that fails.
static bool start_on_host(Run *run, Datum *operands, size_t count, reel_dtype dtype, Datum *result,
                          double **numbers) {
    reel_shape joint = REEL_SCALAR;
    for (size_t i = 0; i < count; i++) {
        if (!operands[i].host || !broadcast_shapes(&joint, &operands[i].shape, &joint))
            return false;
    }
    if (dtype_is_half(dtype) || check_shape(&joint) || shape_count(&joint) > HOST_LIMIT)
        return false;
    *result = datum_new(run, dtype, joint, numbers);
    for (size_t i = 0; i < count && *numbers; i++) {
        operands[i] = datum_broadcast(run, operands[i], joint);
        if (operands[i].host) continue;
        *result = operands[i];
        *numbers = NULL;
    }
    return true;
}

#define POW pow
#define VALUE_CASE(kind, value)                                                                    \
    case kind: return value;

static double combine_numbers(double a, BinaryKind kind, double b) {
    switch (kind) { BINARY_FUNCTIONS(VALUE_CASE) }
    return NAN;
}

static bool compare_numbers(double a, reel_comparison comparison, double b) {
    switch (comparison) { COMPARISONS(VALUE_CASE) }
    return false;
}

static reel_tensor combine_tensors(Run *run, Datum a, BinaryKind kind, Datum b) {
    static const struct {
        reel_tensor (*tensors)(reel_tape tape, reel_tensor a, reel_tensor b);
        reel_tensor (*number)(reel_tape tape, reel_tensor a, double b);
    } forms[] = {[BINARY_ADD] = {reel_add, reel_add_scalar},
                 [BINARY_SUB] = {reel_sub, reel_sub_scalar},
                 [BINARY_MUL] = {reel_mul, reel_mul_scalar},
                 [BINARY_DIV] = {reel_div, reel_div_scalar},
                 [BINARY_POW] = {reel_pow, reel_pow_scalar},
                 [BINARY_MIN] = {reel_minimum},
                 [BINARY_MAX] = {reel_maximum}};
    const reel_tensor x = datum_tensor(run, a);
    if (!b.host || b.shape.rank || isnan(*b.host))
        return forms[kind].tensors(run->tape, x, datum_tensor(run, b));
    if (forms[kind].number) return forms[kind].number(run->tape, x, *b.host);
    return kind == BINARY_MIN ? reel_clamp(run->tape, x, -INFINITY, *b.host)
                              : reel_clamp(run->tape, x, *b.host, INFINITY);
}

Datum datum_combine(Run *run, Datum a, BinaryKind kind, Datum b) {
    if (datum_failed(&a) || datum_failed(&b)) return datum_failed(&a) ? a : b;
    if (a.dtype == REEL_UINT8 && kind != BINARY_MIN && kind != BINARY_MAX)
        return DATUM_FAIL(REEL_ERROR_UNSUPPORTED, "arithmetic on uint8 is not supported");
    Datum operands[] = {a, b}, result;
    double *numbers;
    if (start_on_host(run, operands, 2, a.dtype, &result, &numbers)) {
        for (int64_t i = 0; numbers && i < datum_count(&result); i++)
            numbers[i] = round_to_dtype(
                a.dtype, combine_numbers(operands[0].host[i], kind, operands[1].host[i]));
        return result;
    }
    if (dtype_is_float(a.dtype)) return datum_of(combine_tensors(run, a, kind, b));
    const reel_tensor wide = combine_tensors(run, datum_cast(run, a, REEL_FLOAT64), kind,
                                             datum_cast(run, b, REEL_FLOAT64));
    return datum_cast(run, datum_of(wide), a.dtype);
}

Datum datum_compare(Run *run, Datum a, reel_comparison comparison, Datum b) {
    Datum operands[] = {a, b}, result;
    double *numbers;
    if (!start_on_host(run, operands, 2, REEL_BOOL, &result, &numbers))
        return datum_of(
            reel_compare(run->tape, datum_tensor(run, a), comparison, datum_tensor(run, b)));
    for (int64_t i = 0; numbers && i < datum_count(&result); i++)
        numbers[i] = compare_numbers(operands[0].host[i], comparison, operands[1].host[i]);
    return result;
}

Datum datum_where(Run *run, Datum condition, Datum a, Datum b) {
    Datum operands[] = {condition, a, b}, result;
    double *numbers;
    if (a.dtype != b.dtype || !start_on_host(run, operands, 3, a.dtype, &result, &numbers))
        return datum_of(reel_where(run->tape, datum_tensor(run, condition), datum_tensor(run, a),
                                   datum_tensor(run, b)));
    for (int64_t i = 0; numbers && i < datum_count(&result); i++)
        numbers[i] = operands[operands[0].host[i] != 0 ? 1 : 2].host[i];
    return result;
}

// A cast drops the fraction. What is too large for one, or is NaN, stays as it is.
Datum datum_floor(Run *run, Datum x) {
    const Datum whole = datum_cast(run, datum_cast(run, x, REEL_INT64), x.dtype);
    const Datum over = datum_cast(run, datum_compare(run, whole, REEL_GREATER, x), x.dtype);
    const Datum size =
        datum_combine(run, x, BINARY_MAX, datum_combine_number(run, x, BINARY_MUL, -1));
    return datum_where(run, datum_compare_number(run, size, REEL_LESS, 0x1p53),
                       datum_combine(run, whole, BINARY_SUB, over), x);
}
