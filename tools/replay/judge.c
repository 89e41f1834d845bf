#include "judge.h"

#include "operations.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Whether a call succeeded. If not, the case fails with its message.
static bool succeeds(Case *c, reel_status status) {
    return status == REEL_OK || case_fail(c, "%s", reel_last_error());
}

// ---- Comparing

typedef struct {
    char text[24 * REEL_MAX_RANK];
} ShapeText;

static ShapeText shape_text(reel_shape shape) {
    ShapeText out = {""};
    for (int i = 0, length = 0; i < shape.rank; i++) {
        length += snprintf(out.text + length, sizeof out.text - (size_t)length, "%s%" PRId64,
                           i ? ", " : "", shape.size[i]);
    }
    return out;
}

static bool compare_values(Case *c, const Item *got, const Item *want) {
    long double error = 0, norm = 0; // wide, so that the squares of large values do not overflow
    double finite_count = 0;
    for (int64_t i = 0; i < want->count; i++) {
        const long double a = item_value(got, i), b = item_value(want, i);
        if (isfinite(a) && isfinite(b)) {
            error += (a - b) * (a - b);
            norm += b * b;
            finite_count++;
        } else if (a != b && !(isnan(a) && isnan(b))) {
            return case_fail(c, "%s has %Lg at element %" PRId64 ", not %Lg", want->name, a, i, b);
        }
    }
    const long double limit = case_real(c, "tol") * (sqrtl(norm) + 0.05 * sqrt(finite_count));
    return sqrtl(error) <= limit ||
           case_fail(c, "%s is off by %.3Lg, and may be by %.3Lg", want->name, sqrtl(error), limit);
}

static bool compare(Case *c, reel_tensor tensor, const Item *want) {
    if (!succeeds(c, reel_check(tensor))) return false;
    const ShapeText shape = shape_text(reel_tensor_shape(tensor));
    const ShapeText wanted_shape = shape_text(want->shape);
    if (strcmp(shape.text, wanted_shape.text) != 0)
        return case_fail(c, "%s has the shape [%s], not [%s]", want->name, shape.text,
                         wanted_shape.text);

    Item got = {.dtype = reel_tensor_dtype(tensor)};
    if (got.dtype != REEL_FLOAT32 && got.dtype != REEL_FLOAT64 && got.dtype != REEL_INT64)
        return case_fail(c, "%s came out as %s", want->name, reel_dtype_name(got.dtype));
    const size_t bytes = (size_t)want->count * reel_dtype_size(got.dtype);
    got.data = malloc(bytes + 1);
    if (!got.data) return case_fail(c, "no memory for %s", want->name);
    const bool same =
        succeeds(c, reel_read(tensor, got.data, bytes)) && compare_values(c, &got, want);
    free(got.data);
    return same;
}

// ---- Gradients

// The input that grad/NAME, v/NAME or grad2/NAME is about.
static reel_tensor variable(Case *c, const char *name) {
    return case_tensor(c, strcmp(name, "dy") == 0 ? "" : "in/", name);
}

static reel_tensor gradient(Case *c, const char *name) {
    reel_tensor input = variable(c, name);
    reel_tensor result = reel_gradient(c->tape, input);
    return reel_is_none(result) ? reel_full_like(c->tape, input, 0) : result;
}

static bool has_folder(const Case *c, const char *folder) {
    for (int i = 0; i < c->item_count; i++) {
        if (item_name_in(&c->items[i], folder)) return true;
    }
    return false;
}

// Calls `visit` for each dataset in a folder, with its name there, until it returns false.
static bool for_each(Case *c, const char *folder,
                     bool (*visit)(Case *, const char *name, const Item *)) {
    for (int i = 0; i < c->item_count; i++) {
        const char *name = item_name_in(&c->items[i], folder);
        if (name && !visit(c, name, &c->items[i])) return false;
    }
    return true;
}

static bool watch(Case *c, const char *name, const Item *item) {
    (void)item;
    return succeeds(c, reel_watch(c->tape, variable(c, name)));
}

static bool forget_gradient(Case *c, const char *name, const Item *item) {
    (void)item;
    return succeeds(c, reel_set_gradient(c->tape, variable(c, name), REEL_NONE));
}

static bool check_gradient(Case *c, const char *name, const Item *want) {
    return compare(c, gradient(c, name), want);
}

static bool check_second_gradients(Case *c) {
    reel_tensor total = REEL_NONE;
    for (int i = 0; i < c->item_count; i++) {
        const char *name = item_name_in(&c->items[i], "v/");
        if (!name) continue;
        reel_tensor product = reel_mul(c->tape, gradient(c, name), case_tensor(c, "v/", name));
        reel_tensor term = reel_sum(c->tape, product, REEL_ALL_AXES, false);
        total = reel_is_none(total) ? term : reel_add(c->tape, total, term);
    }
    if (reel_is_none(total)) return case_fail(c, "it has grad2/ but no v/");
    return for_each(c, "grad2/", forget_gradient) && succeeds(c, reel_backward(c->tape, total)) &&
           for_each(c, "grad2/", check_gradient);
}

static bool check_gradients(Case *c, reel_tensor y) {
    const bool second_order = has_folder(c, "grad2/");
    if (!second_order && !has_folder(c, "grad/")) return true;
    const reel_backward_config config = {
        .gradient = variable(c, "dy"), .retain = second_order, .record = second_order};
    return succeeds(c, reel_backward_with(c->tape, y, &config)) &&
           for_each(c, "grad/", check_gradient) && (!second_order || check_second_gradients(c));
}

// ---- Judging

// An output other than y is an input that the operation updates.
static bool check_updated_input(Case *c, const char *name, const Item *want) {
    return strcmp(name, "y") == 0 || compare(c, case_input(c, name), want);
}

// A GPU reports some faults only when its work is waited for.
static bool is_refused(Case *c, reel_tensor y) {
    return reel_is_none(y) || reel_check(y) || reel_tape_status(c->tape);
}

static bool judge_error(Case *c) {
    if (!is_refused(c, run_operation(c))) return case_fail(c, "the call succeeded, but must fail");
    if (reel_last_status() == REEL_ERROR_MEMORY || reel_last_status() == REEL_ERROR_UNSUPPORTED)
        return case_fail(c, "the call failed, but not for its input: %s", reel_last_error());
    return *reel_last_error() || case_fail(c, "the call failed with no message");
}

static bool judge_values(Case *c) {
    const double tolerance = case_real(c, "tol");
    if (!isfinite(tolerance) || tolerance < 0) return case_fail(c, "its tol is %g", tolerance);
    if (!for_each(c, "grad/", watch) || !for_each(c, "grad2/", watch)) return false;

    reel_tensor y = run_operation(c);
    if (is_refused(c, y)) return case_fail(c, "%s", reel_last_error());
    const Item *want = case_find(c, "out/", "y");
    if (!want) return case_fail(c, "out/y is missing");
    return compare(c, y, want) && for_each(c, "out/", check_updated_input) && check_gradients(c, y);
}

void judge_case(Case *c) {
    if (case_find_option(c, "error") && case_integer(c, "error"))
        judge_error(c);
    else
        judge_values(c);
}
