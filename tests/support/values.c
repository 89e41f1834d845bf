#include "support/values.h"

#include "tensor/types.h"

#include <math.h>
#include <stdlib.h>

reel_tensor values_tensor(reel_tape tape, reel_dtype dtype, reel_shape shape, const double *values,
                          size_t count) {
    const reel_tensor exact =
        reel_constant(tape, values, count * sizeof *values, shape, REEL_FLOAT64, test_device());
    const reel_tensor tensor = reel_cast(tape, exact, dtype);
    ASSERT_OK(reel_check(tensor));
    reel_release(tape, exact);
    return tensor;
}

reel_tensor drawn_tensor(reel_tape tape, Draws *draws, reel_dtype dtype, reel_shape shape) {
    const size_t count = (size_t)shape_count(&shape);
    double *values = calloc(count + 1, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = draw_normal(draws);
    const reel_tensor tensor = values_tensor(tape, dtype, shape, values, count);
    free(values);
    return tensor;
}

double *values_of(reel_tensor tensor) {
    const reel_tensor kept = reel_keep(tensor);
    ASSERT_OK(reel_check(kept));
    const size_t count = (size_t)reel_tensor_count(kept);
    double *values = calloc(count + 1, sizeof *values);
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    ASSERT_OK(reel_read(reel_cast(tape, kept, REEL_FLOAT64), values, count * sizeof *values));
    reel_tape_free(tape);
    reel_tensor_free(kept);
    return values;
}

double value_of(reel_tensor tensor) {
    double value = NAN;
    ASSERT_OK(reel_item(tensor, &value));
    return value;
}

void assert_values_at(const char *file, int line, reel_tensor tensor, reel_shape shape,
                      const double *values, size_t count) {
    assert_status_at(file, line, reel_check(tensor), REEL_OK, "");
    const reel_shape actual = reel_tensor_shape(tensor);
    if (!shape_equal(&actual, &shape) || (values && (int64_t)count != shape_count(&shape)))
        ck_abort_msg("%s:%d: the shape is %s, not %s with %zu values", file, line,
                     SHAPE_TEXT(&actual), SHAPE_TEXT(&shape), count);
    if (!values) return; // a parameter has a shape before it has values
    double *got = values_of(tensor);
    for (size_t i = 0; i < count; i++) {
        const bool close =
            isfinite(values[i]) && fabs(got[i] - values[i]) <= 1e-6 * fabs(values[i]) + 1e-7;
        if (!close && got[i] != values[i] && !(isnan(got[i]) && isnan(values[i])))
            ck_abort_msg("%s:%d: element %zu is %.9g, not %.9g", file, line, i, got[i], values[i]);
    }
    free(got);
}

double distance_between(reel_tensor got, reel_tensor wanted) {
    ASSERT_SHAPE(got, reel_tensor_shape(wanted));
    double *a = values_of(got), *b = values_of(wanted), error = 0, size = 0;
    const int64_t count = reel_tensor_count(got);
    for (int64_t i = 0; i < count; i++) {
        error += (a[i] - b[i]) * (a[i] - b[i]);
        size += b[i] * b[i];
    }
    free(a);
    free(b);
    return count ? sqrt(error) / (sqrt(size) + 0.05 * sqrt((double)count)) : 0;
}
