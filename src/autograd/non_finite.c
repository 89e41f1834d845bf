// The search for where a NaN or an infinity first appears.
#include "autograd/record.h"

#include "tensor/transfer.h"

#include <reel/tensor.h>

typedef enum { FINITE, HAS_INFINITY, HAS_NAN } Health;

static const char *const worded[] = {[HAS_INFINITY] = "an infinity", [HAS_NAN] = "a NaN"};

static reel_status largest_magnitude(Context *context, const Array *array, Array *sizes,
                                     Array *largest, double *value) {
    const Layout layout = layout_of(array);
    TRY(array_clone(context, array, REEL_FLOAT64, layout, sizes));
    TRY(array_apply(context, (Activation){REEL_ABS}, sizes, sizes));
    TRY(array_new(context, &REEL_SCALAR, REEL_FLOAT64, layout_row_major(), largest));
    TRY(context->backend->reduce(context, &(Lanes){1, array_count(array), 1}, REEL_FLOAT64,
                                 REDUCE_MAX, array_buffer(largest), array_buffer(sizes)));
    return array_download(context, largest, value);
}

static reel_status examine(Tape *tape, const Array *array, Health *health) {
    *health = FINITE;
    if (!array || !array->storage || !dtype_is_float(array->dtype) || !array_count(array))
        return REEL_OK;
    Context *context = tape_context(tape, array_device(array));
    if (!context) return last_failure();
    Array sizes = {0}, largest = {0};
    double value = 0;
    const reel_status status = largest_magnitude(context, array, &sizes, &largest, &value);
    array_release(&sizes);
    array_release(&largest);
    *health = isnan(value) ? HAS_NAN : isinf(value) ? HAS_INFINITY : FINITE;
    return status;
}

// A handle that is none or has failed counts as finite.
static reel_status examine_tensor(Tape *tape, reel_tensor handle, Health *health, reel_role *role) {
    Tensor *tensor = object_find(handle.id, KIND_TENSOR);
    *role = tensor ? tensor->role : 0;
    const reel_status status = examine(tape, tensor ? &tensor->array : NULL, health);
    object_release(tensor);
    return status;
}

// An infinity may be meant, as in a mask; but not in a parameter, or in a factor of a product.
static bool may_be_infinite(const Operation *operation, size_t index, reel_role role) {
    return role != REEL_PARAMETER && !(operation->precision == PRECISION_LOW &&
                                       operand_spec(operation, index)->kind == OPERAND_FLOAT);
}

reel_status check_result_is_finite(Tape *tape, const Operation *operation,
                                   const reel_tensor *operands, size_t count, reel_tensor result) {
    if (operation->forward && !operation->backward)
        return REEL_OK; // a constant is as it was asked for
    Health made, worst = FINITE;
    reel_role role;
    TRY(examine_tensor(tape, result, &made, &role));
    if (made == FINITE) return REEL_OK;
    LossScaler scaler;
    TRY(read_scaler(tape, &scaler));
    if (scaler.overflow != 0) return REEL_OK; // clipping, say, in a step that will be skipped

    const char *source = NULL;
    bool meant = true;
    for (size_t i = 0; i < count; i++) {
        Health given;
        TRY(examine_tensor(tape, operands[i], &given, &role));
        if (given == FINITE) continue;
        const bool allowed = may_be_infinite(operation, i, role);
        if (given < worst || (given == worst && (allowed || !meant))) continue;
        worst = given;
        source = operand_spec(operation, i)->role;
        meant = allowed;
    }
    if (made == HAS_INFINITY && (source ? meant : operation->fills)) return REEL_OK;
    if (source)
        return fail(REEL_ERROR_NOT_FINITE, "its result has %s, and %s had %s already", worded[made],
                    source, worded[worst]);
    const bool narrow =
        tape->settings.precision == REEL_MIXED_FLOAT16 && reel_tensor_dtype(result) == REEL_FLOAT16;
    return fail(REEL_ERROR_NOT_FINITE, "it made %s from finite values%s", worded[made],
                narrow ? ", in float16, whose largest number is 65504" : "");
}

reel_status check_statistics_are_finite(const Call *call) {
    for (int i = 0; i < MAX_EXTRAS; i++) {
        Health health;
        TRY(examine(call->tape, &call->extras[i], &health));
        if (health != FINITE)
            return fail(REEL_ERROR_NOT_FINITE, "the statistics that it normalises by have %s",
                        worded[health]);
    }
    return REEL_OK;
}

reel_status check_seed_is_finite(Tape *tape, const Array *seed) {
    Health health;
    TRY(examine(tape, seed, &health));
    return health ? fail(REEL_ERROR_NOT_FINITE, "config.gradient has %s", worded[health]) : REEL_OK;
}

// Loss scaling is meant to overflow float16 now and then. It is no excuse in a wider dtype, or once
// the scale has fallen to 1.
static reel_status blame_the_scale(Tape *tape, const Node *node, const Array *gradient) {
    if (!tape->backward_scaled ||
        (gradient->dtype != REEL_FLOAT16 && node->output.array.dtype != REEL_FLOAT16))
        return REEL_OK;
    LossScaler scaler;
    TRY(read_scaler(tape, &scaler));
    tape->backward_searched = scaler.scale <= 1;
    return REEL_OK;
}

reel_status check_gradient_is_finite(Tape *tape, const Node *node, size_t operand,
                                     const Array *gradient) {
    Health health;
    TRY(examine(tape, gradient, &health));
    if (health == FINITE) return REEL_OK;
    TRY(blame_the_scale(tape, node, gradient));
    if (!tape->backward_searched) return REEL_OK;
    const char *name = node->operation->named_by_attributes ? node->attributes : node->caller;
    return fail(REEL_ERROR_NOT_FINITE, "%s made %s in the gradient of %s", name ? name : "it",
                worded[health], operand_spec(node->operation, operand)->role);
}
