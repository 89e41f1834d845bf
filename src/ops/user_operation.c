// Operations whose forward function and backward rule are the caller's.
#include "autograd/operation.h"
#include "core/memory.h"

#include <reel/autograd.h>
#include <string.h>

typedef struct {
    char name[64];
    reel_status (*backward)(const reel_operation_call *call);
    bool higher_order;
    unsigned char settings[256];
} Rule;

// Settings in a node are not aligned for every type.
typedef union {
    max_align_t alignment;
    unsigned char bytes[sizeof((Rule *)0)->settings];
} Settings;

// ---- The node. Its operands are the inputs and then the output, which it passes on.

static reel_status attach_forward(Call *call) {
    for (size_t i = 0; i < call->count; i++) call->operands[i].keep = true;
    call->keep_output = true;
    return call_view(call, &call->operands[call->count - 1].array);
}

static reel_status take_gradient(Backward *pass, size_t index, reel_tensor given) {
    BackwardOperand *input = &pass->operands[index];
    const Rule *rule = pass->attributes;
    if (!given.id)
        return fail(REEL_ERROR_STATE, "%s set no gradient for input %zu", rule->name, index);
    input->gradient = run_identity(pass->tape, NULL, given); // which checks the handle
    const Array *gradient = backward_array(input->gradient);
    if (!gradient) return last_failure();
    if (dtype_is_float(gradient->dtype) && shape_equal(&gradient->shape, &input->shape) &&
        array_device(gradient) == pass->context->device)
        return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "%s gave a gradient of %s %s on %s for input %zu, which is %s on %s", rule->name,
                reel_dtype_name(gradient->dtype), SHAPE_TEXT(&gradient->shape),
                reel_device_name(array_device(gradient)), index, SHAPE_TEXT(&input->shape),
                reel_device_name(pass->context->device));
}

static reel_status apply_rule(Backward *pass, reel_tensor *handles, bool *needed) {
    const Rule *rule = pass->attributes;
    const size_t count = pass->count - 1;
    for (size_t i = 0; i < count; i++) {
        handles[i] = pass->operands[i].value;
        needed[i] = pass->operands[i].needed;
    }
    Settings settings;
    memcpy(settings.bytes, rule->settings, sizeof settings.bytes);
    const reel_operation_call call = {pass->tape,   handles,        count,  &settings,
                                      pass->output, pass->gradient, needed, handles + count};
    const uint64_t failures = error_count();
    TRY(check_callback_status(rule->backward(&call), failures));
    for (size_t i = 0; i < count; i++) {
        if (pass->operands[i].needed) TRY(take_gradient(pass, i, call.gradients[i]));
    }
    return REEL_OK;
}

static reel_status attach_backward(Backward *pass) {
    const Rule *rule = pass->attributes;
    if (!rule->backward) return fail(REEL_ERROR_UNSUPPORTED, "%s has no backward rule", rule->name);
    if (pass->recorded && !rule->higher_order)
        return fail(REEL_ERROR_UNSUPPORTED,
                    "%s has no second derivative: write its backward rule with operations alone, "
                    "and set `higher_order`",
                    rule->name);
    reel_tensor *handles = ALLOCATE(reel_tensor, 2 * pass->count);
    bool *needed = handles ? ALLOCATE(bool, pass->count) : NULL;
    const reel_status status = needed ? apply_rule(pass, handles, needed) : REEL_ERROR_MEMORY;
    memory_free(handles);
    memory_free(needed);
    return status;
}

static const Operation attach = {.name = "user operation",
                                 .operands = {{"an input", OPERAND_INTERNAL}},
                                 .variadic = true,
                                 .precision = PRECISION_MOVE,
                                 .attribute_bytes = sizeof(Rule),
                                 .forward = attach_forward,
                                 .backward = attach_backward,
                                 .named_by_attributes = true};

// ---- Running one

static reel_status check_operation(const reel_operation *operation, const reel_tensor *inputs,
                                   size_t count, const void *settings) {
    if (!operation) return fail(REEL_ERROR_ARGUMENT, "the operation is NULL");
    TRY(CHECK_RESERVED(operation));
    if (!operation->name || !operation->forward)
        return fail(REEL_ERROR_ARGUMENT, "the operation needs a name and a forward function");
    if (!inputs || !count) return fail(REEL_ERROR_ARGUMENT, "the operation needs an input");
    TRY(check_list(inputs, count, "inputs"));
    if (operation->settings_bytes > sizeof(Settings))
        return fail(REEL_ERROR_ARGUMENT, "the settings take %zu bytes, and may take %zu",
                    operation->settings_bytes, sizeof(Settings));
    if (operation->settings_bytes && !settings)
        return fail(REEL_ERROR_ARGUMENT, "the settings are NULL");
    return REEL_OK;
}

// `handles` has room for the inputs and one more.
static reel_status compute(Tape *tape, const reel_operation *operation, Rule *rule,
                           const reel_tensor *inputs, size_t count, reel_tensor *handles,
                           reel_tensor *output) {
    const reel_tape handle = tape_handle(tape);
    for (size_t i = 0; i < count; i++) {
        handles[i] = reel_detach(handle, inputs[i]);
        if (id_is_failed(handles[i].id)) return last_failure();
    }
    Settings settings;
    memcpy(settings.bytes, rule->settings, sizeof settings.bytes);
    const uint64_t failures = error_count();
    *output = operation->forward(&(reel_operation_call){handle, handles, count, &settings});
    if (!output->id && error_count() != failures) return last_failure();
    if (!output->id) return fail(REEL_ERROR_STATE, "it gave no output");
    *output = handles[count] = reel_detach(handle, *output);
    if (!tape_is_recording(tape)) return REEL_OK;
    memcpy(handles, inputs, count * sizeof *handles);
    *output = operation_run(handle, NULL, &attach, rule, handles, count + 1);
    return REEL_OK;
}

reel_tensor reel_operation_run(reel_tape handle, const reel_operation *operation,
                               const reel_tensor *inputs, size_t count, const void *settings) {
    Tape *tape = tape_enter(handle);
    const bool sound = tape && !check_operation(operation, inputs, count, settings);
    reel_tensor *handles = sound ? ALLOCATE(reel_tensor, count + 1) : NULL;
    reel_tensor output = REEL_NONE;
    if (handles) {
        Rule rule = {.backward = operation->backward, .higher_order = operation->higher_order};
        snprintf(rule.name, sizeof rule.name, "%s", operation->name);
        if (operation->settings_bytes) memcpy(rule.settings, settings, operation->settings_bytes);
        Scope scope = {.operation = rule.name};
        tape_begin(tape, &scope);
        operation_begin(tape, NULL);
        reel_status status = compute(tape, operation, &rule, inputs, count, handles, &output);
        status = operation_end(tape, status, &attach, inputs, count, output);
        tape_end(tape, &scope, status, &output, 1);
    } else {
        tape_fail(tape, __func__);
        output = FAILED(reel_tensor);
    }
    memory_free(handles);
    tape_leave(tape);
    return output;
}
