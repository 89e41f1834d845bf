// Muon's direction (Jordan et al., 2024). It is made of operations, so it runs on any device and in
// the tape's precision. The update kernel then applies it and moves the momentum on.
#include "optim/optimizer.h"
#include "tensor/transfer.h"

#include <float.h>
#include <reel/arithmetic.h>
#include <reel/linear.h>
#include <reel/reduce.h>
#include <reel/shape.h>

static reel_tensor as_result(Tape *tape, const Array *array) {
    Array retained = array_retain(array);
    const reel_tensor result = tape_add_result(tape, &retained);
    return result.id ? result : FAILED(reel_tensor);
}

// With b the momentum, the next m is g + b * (m - g), and Nesterov's g + b * (next m - g) is the
// same with b squared. It is read on the device, where a schedule changes it between replays.
static reel_tensor blend(const Muon *muon, Tape *entered, const Array *rates, const Slot *slot) {
    const reel_tape tape = tape_handle(entered);
    reel_tensor share = reel_select(tape, as_result(entered, rates), 0,
                                    offsetof(UpdateRates, momentum) / sizeof(double));
    if (muon->nesterov) share = reel_square(tape, share);
    const reel_tensor g = as_result(entered, &slot->gradient);
    const reel_tensor gap = reel_sub(tape, as_result(entered, &slot->moments[0]->array), g);
    return reel_add(tape, g, reel_mul(tape, gap, reel_cast(tape, share, slot->gradient.dtype)));
}

// One Newton-Schulz step, for a matrix that is no taller than it is wide.
static reel_tensor iterate(const double coefficients[3], Tape *entered, reel_tensor x) {
    const reel_tape tape = tape_handle(entered);
    Scope scope = {0};
    tape_begin(entered, &scope);
    const reel_tensor gram = reel_matmul(tape, x, reel_transpose(tape, x, 0, 1));
    const reel_tensor square = reel_matmul(tape, gram, gram);
    const reel_tensor terms = reel_add(tape, reel_mul_scalar(tape, gram, coefficients[1]),
                                       reel_mul_scalar(tape, square, coefficients[2]));
    reel_tensor next =
        reel_add(tape, reel_mul_scalar(tape, x, coefficients[0]), reel_matmul(tape, terms, x));
    tape_end(entered, &scope, REEL_OK, &next, 1);
    return next;
}

// Brings the singular values near to 1.
static reel_tensor orthogonalised(const Muon *muon, Tape *entered, reel_tensor x) {
    const reel_tape tape = tape_handle(entered);
    const reel_tensor norm =
        reel_sqrt(tape, reel_sum(tape, reel_square(tape, x), REEL_ALL_AXES, false));
    x = reel_div(tape, x, reel_clamp(tape, norm, fmax(muon->eps, FLT_MIN), INFINITY));
    for (int64_t i = 0; i < muon->iterations; i++) x = iterate(muon->coefficients, entered, x);
    return x;
}

static double scale_for(int64_t scaling, double rows, double columns) {
    if (scaling == REEL_MUON_MATCH_ADAMW) return 0.2 * sqrt(fmax(rows, columns));
    return sqrt(scaling == REEL_MUON_SPECTRAL ? rows / columns : fmax(1, rows / columns));
}

static reel_tensor direction(const Muon *muon, Tape *entered, const Array *rates,
                             const Slot *slot) {
    const reel_tape tape = tape_handle(entered);
    const reel_shape *shape = &slot->gradient.shape;
    const int64_t rows = shape->size[0], columns = shape_count(shape) / rows;
    reel_tensor x = reel_flatten(tape, blend(muon, entered, rates, slot), 1);
    if (rows > columns) x = reel_transpose(tape, x, 0, 1);
    x = orthogonalised(muon, entered, x);
    if (rows > columns) x = reel_transpose(tape, x, 0, 1);
    x = reel_mul_scalar(tape, x, scale_for(muon->scaling, (double)rows, (double)columns));
    return reel_reshape(tape, x, *shape);
}

reel_status muon_direction(const Method *method, Tape *tape, const Array *rates, Slot *slot) {
    const Array *weight = &slot->parameter->array;
    Scope scope = {.operation = "reel_optimizer_step"};
    tape_begin(tape, &scope);
    Tensor *made = tensor_acquire(direction(&method->muon, tape, rates, slot), "the direction");
    const reel_status status =
        made ? array_densify(tape_context(tape, array_device(weight)), &made->array, weight->dtype,
                             layout_of(weight), &slot->direction)
             : last_failure();
    object_release(made);
    return tape_end(tape, &scope, status, NULL, 0);
}

reel_status list_muon(Muon *muon, StateList *list) {
    const struct {
        const char *name;
        StateItem item;
    } counts[] = {
        {"iterations",
         {.type = STATE_INT, .value = &muon->iterations, .high = MUON_MAX_ITERATIONS}},
        {"scaling", {.type = STATE_INT, .value = &muon->scaling, .high = REEL_MUON_SPECTRAL}},
        {"nesterov", {.type = STATE_INT, .value = &muon->nesterov, .high = 1}}};
    for (int i = 0; i < 3; i++) {
        const StateItem coefficient = {
            .type = STATE_REAL, .value = &muon->coefficients[i], .low = -DBL_MAX, .high = DBL_MAX};
        TRY(state_add(list, coefficient, "coefficients/%d", i));
    }
    for (size_t i = 0; i < REEL_COUNT(counts); i++)
        TRY(state_add(list, counts[i].item, "%s", counts[i].name));
    return REEL_OK;
}
