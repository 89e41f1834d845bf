// The tensors that a tape owns.
#include "autograd/record.h"

reel_tensor tape_adopt(Tape *tape, Tensor *tensor) {
    const reel_tensor handle = tensor_handle(tensor);
    tensor->tape = tape->object.id;
    tensor->within_step = tape->stepping;
    object_claim(tensor);
    object_release(tensor);
    VECTOR_PUSH(tape->results, handle.id);
    return handle;
}

reel_tensor tape_publish(Tape *tape, const Value *value) {
    if (VECTOR_RESERVE(tape->results, 1)) return REEL_NONE;
    Array array = array_retain(&value->array);
    Tensor *tensor = tensor_new(&array);
    if (!tensor) return REEL_NONE;
    tensor->variable = value->variable;
    return tape_adopt(tape, tensor);
}

reel_tensor tape_add_result(Tape *tape, Array *array) {
    const reel_tensor result = tape_publish(tape, &(Value){*array, NO_VARIABLE});
    array_release(array);
    return result;
}

void tape_drop_results(Tape *tape, size_t first) {
    while (tape->results.count > first) {
        Tensor *tensor = object_find(tape->results.items[--tape->results.count], KIND_TENSOR);
        object_unclaim(tensor);
        object_release(tensor);
    }
}

static reel_status release(Tape *tape, reel_tensor handle) {
    if (!tape) return last_failure();
    if (!handle.id || id_is_failed(handle.id)) return REEL_OK;
    Tensor *tensor = tensor_acquire(handle, "the result");
    if (!tensor) return last_failure();
    const bool ours = tensor->tape == tape->object.id;
    if (ours) object_unclaim(tensor);
    object_release(tensor);
    return ours ? REEL_OK : fail(REEL_ERROR_HANDLE, "the tensor is not a result of this tape");
}

reel_status reel_release(reel_tape handle, reel_tensor result) {
    Tape *tape = tape_enter(handle);
    return tape_finish(tape, __func__, release(tape, result));
}

reel_tensor reel_keep(reel_tensor handle) {
    Tensor *tensor = tensor_acquire(handle, "the tensor"), *kept = NULL;
    if (tensor && !check_outside_step("keeping a tensor")) {
        Array array = array_retain(&tensor->array);
        kept = tensor_new(&array);
    }
    object_release(tensor);
    if (!kept) error_locate("%s", __func__);
    return (reel_tensor){object_publish(kept)};
}

reel_tensor reel_detach(reel_tape handle, reel_tensor x) {
    Tape *tape = tape_enter(handle);
    Tensor *tensor = tape ? tensor_acquire(x, "the input") : NULL;
    const reel_tensor result = tensor && !tape_depend_on(tape, tensor)
                                   ? tape_publish(tape, &(Value){tensor->array, NO_VARIABLE})
                                   : REEL_NONE;
    object_release(tensor);
    return tape_finish_tensor(tape, __func__, result);
}
