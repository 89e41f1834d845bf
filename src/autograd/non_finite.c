// The search for where a NaN or an infinity first appears.
#include "autograd/record.h"

#include "tensor/transfer.h"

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

reel_status check_result_is_finite(const Operation *operation, const Call *call,
                                   reel_tensor result) {
    if (!operation->backward && !operation->compose)
        return REEL_OK; // a constant is as it was asked for
    Health made, worst = FINITE;
    TRY(examine(call->tape, backward_array(result), &made));
    if (made == FINITE) return REEL_OK;
    const char *role = NULL;
    for (size_t i = 0; i < call->count; i++) {
        Health given;
        TRY(examine(call->tape, &call->operands[i].array, &given));
        if (given <= worst) continue;
        worst = given;
        role = operand_spec(operation, i)->role;
    }
    if (!role) return fail(REEL_ERROR_NOT_FINITE, "it made %s from finite values", worded[made]);
    // An infinity that is only passed on may be meant, as in a mask.
    if (made == HAS_INFINITY) return REEL_OK;
    return fail(REEL_ERROR_NOT_FINITE, "its result has a NaN, and %s had %s already", role,
                worded[worst]);
}

reel_status check_gradients_are_finite(Tape *tape, const Node *node, const Value *gradients) {
    for (size_t i = 0; i < node->count; i++) {
        Health health;
        TRY(examine(tape, &gradients[i].array, &health));
        if (health != FINITE)
            return fail(REEL_ERROR_NOT_FINITE, "%s made %s in the gradient of %s",
                        node->caller ? node->caller : "it", worded[health],
                        operand_spec(node->operation, i)->role);
    }
    return REEL_OK;
}
