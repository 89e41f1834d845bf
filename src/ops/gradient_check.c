// Gradients against central differences. A function's output is mixed into one number with random
// weights, so that a pass for each element of the inputs sees every element of the Jacobian.
#include "core/memory.h"
#include "tensor/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <reel/arithmetic.h>
#include <reel/autograd.h>
#include <reel/create.h>
#include <reel/reduce.h>
#include <reel/shape.h>
#include <reel/tape.h>
#include <reel/tensor.h>

typedef struct {
    reel_function function;
    void *user;
    reel_gradient_check_config config;
    int order;
    size_t count;
    reel_tensor *inputs; // parameters, and copies of the other floating tensors
} Check;

static bool varies(reel_tensor input) {
    return reel_tensor_dtype(input) == REEL_FLOAT64;
}

static reel_tape new_tape(void) {
    return reel_tape_new(REEL_TRAIN,
                         &(reel_tape_config){.threads = 1, .update_statistics = REEL_OFF});
}

static reel_tensor mix(reel_tape tape, reel_tensor x) {
    const reel_tensor weights = reel_random_normal(tape, "gradient check", reel_tensor_shape(x),
                                                   REEL_FLOAT64, reel_tensor_device(x));
    return reel_sum(tape, reel_mul(tape, x, weights), REEL_ALL_AXES, false);
}

// At order 2 the number is made from the gradients of another, whose square term makes the
// gradient that a backward rule is given vary too.
static reel_tensor objective(const Check *check, reel_tape tape) {
    for (size_t i = 0; i < check->count; i++) {
        if (varies(check->inputs[i]) && reel_watch(tape, check->inputs[i]))
            return FAILED(reel_tensor);
    }
    const reel_tensor y = check->function(tape, check->inputs, check->user);
    if (reel_check(y)) return FAILED(reel_tensor);
    if (!varies(y)) {
        reel_fail(REEL_ERROR_DTYPE, "the function's output is not float64");
        return FAILED(reel_tensor);
    }
    if (check->order == 1) return mix(tape, y);
    const reel_tensor first = mix(tape, reel_add(tape, y, reel_square(tape, y)));
    const reel_grad_config recorded = {.record = true, .allow_unused = true};
    reel_tensor total = reel_full_like(tape, first, 0);
    for (size_t i = 0; i < check->count; i++) {
        if (!varies(check->inputs[i])) continue;
        const reel_tensor part = mix(tape, reel_grad(tape, first, check->inputs[i], &recorded));
        total = reel_add(tape, total, reel_to(tape, part, reel_tensor_device(first)));
    }
    return total;
}

static reel_status read_gradient(const Check *check, size_t input, double *slopes, size_t bytes) {
    const reel_tape tape = new_tape();
    const reel_tensor gradient = reel_grad(tape, objective(check, tape), check->inputs[input],
                                           &(reel_grad_config){.allow_unused = true});
    const reel_status status = reel_read(gradient, slopes, bytes);
    reel_tape_free(tape);
    return status;
}

static reel_status evaluate(const Check *check, double *value) {
    const reel_tape tape = new_tape();
    const reel_status status = reel_item(objective(check, tape), value);
    reel_tape_free(tape);
    return status;
}

static reel_status measure(const Check *check, reel_tensor input, double *values, size_t bytes,
                           int64_t element, double *slope) {
    const double middle = values[element], step = check->config.step;
    double sides[2] = {0};
    reel_status status = REEL_OK;
    for (int side = 0; side < 2 && !status; side++) {
        values[element] = side ? middle + step : middle - step;
        status = reel_write(input, values, bytes);
        if (!status) status = evaluate(check, &sides[side]);
    }
    values[element] = middle;
    *slope = (sides[1] - sides[0]) / ((middle + step) - (middle - step));
    const reel_status restored = reel_write(input, values, bytes);
    return status ? status : restored;
}

static reel_status compare(const Check *check, size_t input, int64_t count, double *values) {
    const size_t bytes = (size_t)count * sizeof *values;
    double *slopes = values + count;
    TRY(reel_read(check->inputs[input], values, bytes));
    TRY(read_gradient(check, input, slopes, bytes));
    const int64_t most = check->config.elements, stride = most ? (count - 1) / most + 1 : 1;
    for (int64_t i = 0; i < count; i += stride) {
        double measured;
        TRY(measure(check, check->inputs[input], values, bytes, i, &measured));
        if (!(fabs(slopes[i] - measured) <= check->config.tolerance * (1 + fabs(measured))) ||
            isinf(measured))
            return fail(REEL_ERROR_MISMATCH,
                        "at element %" PRId64 " of input %zu, the %s derivative is %.9g, but "
                        "differences give %.9g",
                        i, input, check->order == 1 ? "first" : "second", slopes[i], measured);
    }
    return REEL_OK;
}

static reel_status check_input(const Check *check, size_t input) {
    const int64_t count = reel_tensor_count(check->inputs[input]);
    double *values = memory_allocate((size_t)count, 2 * sizeof *values);
    const reel_status status = values ? compare(check, input, count, values) : REEL_ERROR_MEMORY;
    memory_free(values);
    return status;
}

// Copies are results of `store`. A module reaches its parameters itself, so these stay.
static reel_status take_input(reel_tape store, reel_tensor given, size_t index,
                              reel_tensor *input) {
    Tensor *tensor = tensor_acquire(given, "an input");
    if (!tensor) return last_failure();
    const reel_dtype dtype = tensor->array.dtype;
    const bool copied = dtype == REEL_FLOAT64 && tensor->role != REEL_PARAMETER;
    object_release(tensor);
    if (dtype_is_float(dtype) && dtype != REEL_FLOAT64)
        return fail(REEL_ERROR_DTYPE,
                    "input %zu is %s, but differences need float64: convert it with reel_cast or "
                    "reel_module_cast",
                    index, reel_dtype_name(dtype));
    *input = copied ? reel_copy(store, reel_detach(store, given)) : given;
    return reel_check(*input);
}

static reel_status run(Check *check, reel_tape store, const reel_tensor *given) {
    bool any = false;
    for (size_t i = 0; i < check->count; i++) {
        TRY(take_input(store, given[i], i, &check->inputs[i]));
        any |= varies(check->inputs[i]);
    }
    if (!any)
        return fail(REEL_ERROR_ARGUMENT, "no input is floating, so there is nothing to check");
    for (check->order = 1; check->order <= 1 + check->config.second_order; check->order++) {
        for (size_t i = 0; i < check->count; i++) {
            if (varies(check->inputs[i])) TRY(check_input(check, i));
        }
    }
    return REEL_OK;
}

static reel_status check_arguments(Check *check, const reel_tensor *inputs) {
    reel_gradient_check_config *config = &check->config;
    TRY(CHECK_RESERVED(config));
    if (!check->function || !inputs)
        return fail(REEL_ERROR_ARGUMENT, "the function or the array of inputs is NULL");
    if (config->step == 0) config->step = 1e-6;
    if (config->tolerance == 0) config->tolerance = 1e-6;
    if (config->step > 0 && isfinite(config->step) && config->tolerance > 0 &&
        isfinite(config->tolerance) && config->elements >= 0)
        return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "the step, tolerance and elements must be positive and finite");
}

reel_status reel_check_gradients(reel_function function, void *user, const reel_tensor *inputs,
                                 size_t count, const reel_gradient_check_config *config) {
    Check check = {function, user, config ? *config : (reel_gradient_check_config){0},
                   .count = count};
    if (!check_arguments(&check, inputs)) check.inputs = ALLOCATE(reel_tensor, count);
    if (!check.inputs) return error_locate("%s", __func__);
    const reel_tape store = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    const reel_status status = run(&check, store, inputs);
    reel_tape_free(store);
    memory_free(check.inputs);
    return status ? error_locate("%s", __func__) : REEL_OK;
}
