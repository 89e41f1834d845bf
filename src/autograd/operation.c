#include "autograd/record.h"

#include "autograd/trace.h"
#include "tensor/transfer.h"

static reel_status resolve(Call *call, const Operation *operation, size_t index,
                           reel_tensor handle) {
    const OperandSpec *spec = operand_spec(operation, index);
    Operand *operand = &call->operands[index];
    array_release(&operand->array);
    *operand = (Operand){.handle = handle, .variable = NO_VARIABLE};
    if (!handle.id && (spec->optional || spec->kind == OPERAND_UNUSED)) return REEL_OK;
    Tensor *tensor = tensor_acquire(handle, spec->role);
    if (!tensor) return last_failure();
    operand->array = array_retain(&tensor->array);
    if (tensor->role) operand->state_version = atomic_load(&operand->array.storage->version);
    if (tensor->role == REEL_PARAMETER) operand->weight_version = operand->state_version;

    const bool differentiable = operation->backward && tape_is_recording(call->tape) &&
                                dtype_is_float(tensor->array.dtype) && spec->kind != OPERAND_STATE;
    reel_status status =
        call->tape->allow_unset ? REEL_OK : check_initialised(&operand->array, spec->role);
    if (!status)
        status = tape_variable(call->tape, tensor, spec->role, differentiable, &operand->variable);
    object_release(tensor);
    operand->needs_gradient = differentiable && operand->variable != NO_VARIABLE;
    call->recording |= operand->needs_gradient;
    return status;
}

static reel_status choose_device(Call *call, const Operation *operation) {
    const char *first = NULL;
    for (size_t i = 0; i < call->count; i++) {
        const Array *array = &call->operands[i].array;
        const char *role = operand_spec(operation, i)->role;
        if (!array->storage) continue;
        if (!first) {
            TRY(call_use_device(call, array_device(array)));
            first = role;
        } else if (array_device(array) != call->context->device) {
            return fail(REEL_ERROR_DEVICE,
                        "%s is on %s, but %s is on %s: move one with reel_to or reel_module_to, or "
                        "set the loader's device",
                        first, reel_device_name(call->context->device),
                        role == first ? "another" : role, reel_device_name(array_device(array)));
        }
    }
    return REEL_OK;
}

static bool needs_converting(const Call *call, const Operation *operation, size_t index,
                             reel_dtype dtype) {
    const Operand *operand = &call->operands[index];
    return operand->array.storage &&
           operand->array.dtype != operand_dtype(operand_spec(operation, index), operand, dtype);
}

static reel_status compute(Call *call, const Operation *operation, reel_tensor *result) {
    if (operation->compose) {
        *result = operation->compose(tape_handle(call->tape), call);
        if (id_is_failed(result->id)) error_raise(result->id);
        return !result->id || id_is_failed(result->id) ? last_failure() : REEL_OK;
    }
    const Stretch stretch = profile_begin(call->tape);
    TRY(trace_forward(operation, call));
    profile_end(call->tape, &stretch, operation->name);
    if (call->tape->region) region_note_state(call->tape->region, call);
    Value value = {call->output, NO_VARIABLE};
    if (call->recording && dtype_is_float(call->output.dtype))
        TRY(tape_record(call->tape, operation, call, &value.variable));
    *result = tape_publish(call->tape, &value);
    return result->id ? REEL_OK : last_failure();
}

// Conversions are operations of their own, so gradients find their way back through them.
static reel_status convert_operands(Call *call, const Operation *operation, reel_dtype dtype) {
    for (size_t i = 0; i < call->count; i++) {
        if (!needs_converting(call, operation, i, dtype)) continue;
        const Operand *operand = &call->operands[i];
        const reel_dtype wanted = operand_dtype(operand_spec(operation, i), operand, dtype);
        TRY(resolve(call, operation, i,
                    run_cast(tape_handle(call->tape), NULL, operand->handle, wanted)));
    }
    return REEL_OK;
}

// A back end without 16-bit arithmetic gets operands that have been rounded all the same.
static reel_status compute_converted(Call *call, const Operation *operation, reel_dtype dtype,
                                     reel_tensor *result) {
    const reel_tape tape = tape_handle(call->tape);
    TRY(convert_operands(call, operation, dtype));
    TRY(convert_operands(call, operation, call->dtype));
    TRY(compute(call, operation, result));
    if (dtype != call->dtype && call->output.dtype == call->dtype && !call->wide_output)
        *result = run_cast(tape, NULL, *result, dtype);
    return REEL_OK;
}

static reel_status run(Call *call, const char *caller, const Operation *operation,
                       const reel_tensor *operands, size_t count, reel_tensor *result) {
    for (size_t i = 0; i < call->count; i++)
        TRY(resolve(call, operation, i, i < count ? operands[i] : REEL_NONE));
    TRY(choose_device(call, operation));
    reel_dtype dtype;
    TRY(plan_precision(operation, call, &dtype));

    bool plain = !operation->compose && dtype == call->dtype;
    for (size_t i = 0; i < call->count; i++) plain &= !needs_converting(call, operation, i, dtype);
    if (plain) return compute(call, operation, result);
    Scope scope = {.operation = caller};
    tape_begin(call->tape, &scope);
    const reel_status status = compute_converted(call, operation, dtype, result);
    return tape_end(call->tape, &scope, status, result, 1);
}

void operation_begin(Tape *tape, const char *caller) {
    if (tape->operations++ == 0) tape->caller = caller;
}

static bool is_searched(const Tape *tape) {
    return tape->settings.find_non_finite && !tape->operations && !tape->in_backward;
}

reel_status operation_end(Tape *tape, reel_status status, const Operation *operation,
                          const reel_tensor *operands, size_t count, reel_tensor result) {
    tape->operations--;
    if (status || !is_searched(tape)) return status;
    return check_result_is_finite(tape, operation, operands, count, result);
}

static reel_status run_and_examine(Call *call, const char *caller, const Operation *operation,
                                   const reel_tensor *operands, size_t count, reel_tensor *result) {
    operation_begin(call->tape, caller);
    const reel_status status = run(call, caller, operation, operands, count, result);
    TRY(operation_end(call->tape, status, operation, operands, count, *result));
    return operation->has_statistics && is_searched(call->tape) ? check_statistics_are_finite(call)
                                                                : REEL_OK;
}

static size_t operand_count(const Operation *operation, size_t given) {
    if (operation->variadic) return given;
    size_t count = MAX_OPERANDS;
    while (count && operation->operands[count - 1].kind == OPERAND_UNUSED) count--;
    return count;
}

reel_tensor operation_run(reel_tape tape, const char *caller, const Operation *operation,
                          void *attributes, const reel_tensor *operands, size_t count) {
    Call call = {.tape = tape_enter(tape), .attributes = attributes};
    if (!call.tape) return tape_finish_tensor(NULL, caller, REEL_NONE);
    call.count = operand_count(operation, count);
    call.operands = ALLOCATE(Operand, call.count);
    reel_tensor result = REEL_NONE;
    if (!call.operands || run_and_examine(&call, caller, operation, operands, count, &result)) {
        tape_fail(call.tape, caller);
        result = FAILED(reel_tensor);
    }
    for (size_t i = 0; call.operands && i < call.count; i++) array_release(&call.operands[i].array);
    for (int i = 0; i < MAX_EXTRAS; i++) array_release(&call.extras[i]);
    array_release(&call.output);
    memory_free(call.operands);
    tape_leave(call.tape);
    return result;
}

reel_status call_densify(Call *call, size_t index, Layout layout) {
    Operand *operand = &call->operands[index];
    if (!operand->array.storage) return REEL_OK;
    Array dense;
    TRY(array_densify(call->context, &operand->array, operand->array.dtype, layout, &dense));
    if (dense.storage != operand->array.storage) operand->weight_version = 0;
    array_release(&operand->array);
    operand->array = dense;
    return REEL_OK;
}

reel_status call_output(Call *call, const reel_shape *shape, Layout layout) {
    return array_new(call->context, shape, call->dtype, layout, &call->output);
}

reel_status call_view(Call *call, const Array *view) {
    call->output = array_retain(view);
    return REEL_OK;
}

reel_status call_use_device(Call *call, reel_device device) {
    call->context = tape_context(call->tape, device);
    return call->context ? REEL_OK : last_failure();
}
