// Gradients for chosen inputs, as results.
#include "autograd/backward.h"

#include "tensor/transfer.h"

#include <reel/autograd.h>
#include <stdio.h>

typedef struct {
    Tensor *tensor;
    int64_t variable;
} Input;

static reel_status find_input(Tape *tape, reel_tensor handle, size_t index, Input *input) {
    char role[32];
    snprintf(role, sizeof role, "input %zu", index);
    Tensor *tensor = input->tensor = tensor_acquire(handle, role);
    if (!tensor) return last_failure();
    if (!dtype_is_float(tensor->array.dtype))
        return fail(REEL_ERROR_DTYPE, "%s is of %s, and so has no gradient", role,
                    reel_dtype_name(tensor->array.dtype));
    TRY(tape_variable(tape, tensor, role, true, &input->variable));
    if (input->variable != NO_VARIABLE) return REEL_OK;
    return fail(REEL_ERROR_STATE, "%s is %s: call reel_watch on it before it is used", role,
                tensor->role == REEL_PARAMETER ? "frozen" : "not in the record");
}

static reel_status publish(Tape *tape, const Input *input, size_t index, bool allow_unused,
                           reel_tensor *result) {
    Value *arrived = &tape->nodes.items[input->variable]->arrived;
    if (arrived->array.storage) {
        TRY(tape_make_writable(tape, &arrived->array));
        *result = tape_publish(tape, arrived);
        return result->id ? REEL_OK : last_failure();
    }
    if (!allow_unused)
        return fail(REEL_ERROR_STATE,
                    "the output does not depend on input %zu, or did only before that was watched: "
                    "leave it out, or have reel_grad give zeros with `allow_unused`",
                    index);
    const Array *like = &input->tensor->array;
    Context *context = tape_context(tape, array_device(like));
    if (!context) return last_failure();
    Array zeros;
    TRY(array_zeros(context, &like->shape, like->dtype, layout_of(like), &zeros));
    *result = tape_add_result(tape, &zeros);
    return result->id ? REEL_OK : last_failure();
}

static reel_status differentiate(Tape *tape, Pass *pass, const reel_tensor *handles, Input *inputs,
                                 size_t count, bool allow_unused, reel_tensor *gradients) {
    for (int64_t i = 0; i <= pass->output; i++) tape->nodes.items[i]->wanted = false;
    for (size_t i = 0; i < count; i++) {
        TRY(find_input(tape, handles[i], i, &inputs[i]));
        tape->nodes.items[inputs[i].variable]->wanted = true;
    }
    if (pass->output != NO_VARIABLE) TRY(backward_run(tape, pass));
    for (size_t i = 0; i < count; i++)
        TRY(publish(tape, &inputs[i], i, allow_unused, &gradients[i]));
    return REEL_OK;
}

static reel_status grads(Tape *tape, reel_tensor output, const reel_tensor *handles, size_t count,
                         reel_tensor *gradients, const reel_grad_config *config) {
    if (!tape) return last_failure();
    TRY(CHECK_RESERVED(config));
    TRY(check_list(handles, count, "inputs"));
    TRY(check_list(gradients, count, "gradients"));
    Input *inputs = ALLOCATE(Input, count);
    if (!inputs) return REEL_ERROR_MEMORY;
    Pass pass = {config->gradient, config->retain, config->record, NO_VARIABLE};
    reel_status status = backward_begin(tape, output, config->allow_unused, &pass);
    if (!status)
        status =
            differentiate(tape, &pass, handles, inputs, count, config->allow_unused, gradients);
    backward_end(tape, &pass);
    for (size_t i = 0; i < count; i++) object_release(inputs[i].tensor);
    memory_free(inputs);
    return status;
}

static reel_status run(reel_tape handle, const char *caller, reel_tensor output,
                       const reel_tensor *inputs, size_t count, reel_tensor *gradients,
                       const reel_grad_config *config) {
    Tape *tape = tape_enter(handle);
    const reel_status status = tape_finish(
        tape, caller,
        grads(tape, output, inputs, count, gradients, config ? config : &(reel_grad_config){0}));
    if (status) fill_with_failed(gradients, count);
    return status;
}

reel_status reel_grads(reel_tape tape, reel_tensor output, const reel_tensor *inputs, size_t count,
                       reel_tensor *gradients, const reel_grad_config *config) {
    return run(tape, __func__, output, inputs, count, gradients, config);
}

reel_tensor reel_grad(reel_tape tape, reel_tensor output, reel_tensor input,
                      const reel_grad_config *config) {
    reel_tensor gradient = REEL_NONE;
    run(tape, __func__, output, &input, 1, &gradient, config);
    return gradient;
}
