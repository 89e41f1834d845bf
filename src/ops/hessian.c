// Hessian-vector products: the gradient of the gradient's product with the vector.
#include "autograd/tape.h"
#include "core/memory.h"

#include <reel/arithmetic.h>
#include <reel/autograd.h>
#include <reel/reduce.h>
#include <reel/shape.h>
#include <reel/tensor.h>

static reel_status multiply(reel_tape tape, reel_tensor output, const reel_tensor *inputs,
                            const reel_tensor *vector, size_t count, reel_tensor *parts) {
    TRY(reel_grads(tape, output, inputs, count, parts, &(reel_grad_config){.record = true}));
    reel_tensor total = REEL_NONE;
    for (size_t i = 0; i < count; i++) {
        TRY(reel_check(vector[i]));
        const reel_shape given = reel_tensor_shape(vector[i]), wanted = reel_tensor_shape(parts[i]);
        TRY(check_rank(&given));
        if (!shape_equal(&given, &wanted))
            return fail(REEL_ERROR_SHAPE, "part %zu of the vector is %s, but its input is %s", i,
                        SHAPE_TEXT(&given), SHAPE_TEXT(&wanted));
        const reel_tensor term = reel_sum(
            tape, reel_mul(tape, parts[i], reel_detach(tape, vector[i])), REEL_ALL_AXES, false);
        total = i ? reel_add(tape, total, reel_cast(tape, term, reel_tensor_dtype(total))) : term;
        TRY(reel_check(total));
    }
    // Where the output is linear in an input, the gradient does not depend on it.
    const reel_grad_config config = {.retain = true, .allow_unused = true};
    return count ? reel_grads(tape, total, inputs, count, parts, &config) : REEL_OK;
}

reel_status reel_hessian_product(reel_tape handle, reel_tensor output, const reel_tensor *inputs,
                                 const reel_tensor *vector, size_t count, reel_tensor *product) {
    Tape *tape = tape_enter(handle);
    // The product may take the place of the vector.
    const bool sound = tape && !check_list(vector, count, "the vector's parts") &&
                       !check_list(product, count, "the product's parts");
    reel_tensor *parts = sound ? ALLOCATE(reel_tensor, count) : NULL;
    reel_status status = REEL_OK;
    if (parts) {
        Scope scope = {.operation = __func__};
        tape_begin(tape, &scope);
        if (!tape_is_recording(tape))
            status = fail(REEL_ERROR_STATE, "the tape is not recording");
        else
            status = multiply(handle, output, inputs, vector, count, parts);
        status = tape_end(tape, &scope, status, parts, count);
        for (size_t i = 0; i < count; i++) product[i] = parts[i];
    } else {
        status = tape_fail(tape, __func__);
        fill_with_failed(product, count);
    }
    memory_free(parts);
    tape_leave(tape);
    return status;
}
