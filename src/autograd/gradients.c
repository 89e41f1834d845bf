// The gradients that a tape holds: asking for them, adding to them, and getting at them.
#include "autograd/backward.h"

#include "core/state.h"

static reel_status watch(Tape *tape, Tensor *tensor) {
    if (!dtype_is_float(tensor->array.dtype))
        return fail(REEL_ERROR_DTYPE, "a tensor of %s has no gradient",
                    reel_dtype_name(tensor->array.dtype));
    if (tape->settings.record == REEL_OFF)
        return fail(REEL_ERROR_STATE, "this tape does not record: make one with REEL_TRAIN, or "
                                      "with REEL_EVAL and .record = REEL_ON");
    int64_t variable;
    TRY(tape_variable(tape, tensor, "the tensor", false, &variable));
    if (variable == NO_VARIABLE) TRY(tape_leaf(tape, tensor, &variable));
    tape->nodes.items[variable]->watched = true;
    return REEL_OK;
}

reel_status reel_watch(reel_tape handle, reel_tensor watched) {
    Tape *tape = tape_enter(handle);
    Tensor *tensor = tape ? tensor_acquire(watched, "the tensor") : NULL;
    const reel_status status = tensor ? watch(tape, tensor) : last_failure();
    object_release(tensor);
    return tape_finish(tape, __func__, status);
}

static reel_status mark_parameters_of(Tape *tape, reel_module module) {
    void *object = object_acquire(module.id, KIND_MODULE, "config.only");
    if (!object) return last_failure();
    StateList list = {0};
    const reel_status status = state_list(object, &list);
    for (size_t i = 0; i < list.items.count; i++) {
        const Tensor *tensor = list.items.items[i].tensor;
        const int64_t *leaf = tensor ? map_find(&tape->leaves, tensor->object.id) : NULL;
        if (leaf) tape->nodes.items[*leaf]->wanted = tensor_is_trainable(tensor);
    }
    state_list_free(&list);
    object_release(object);
    return status;
}

// Adds what a pass has found to the gradients.
static reel_status deliver(Tape *tape, int64_t output) {
    for (int64_t i = 0; i <= output; i++) {
        Node *node = tape->nodes.items[i];
        if (!node->arrived.array.storage) continue;
        node->stale |= node->spent;
        if (!node->gradient.array.storage) TRY(tape_make_writable(tape, &node->arrived.array));
        TRY(gradient_accumulate(tape, &node->gradient, &node->arrived));
    }
    return REEL_OK;
}

static reel_status add_gradients(Tape *tape, Pass *pass, reel_module only) {
    for (int64_t i = 0; i <= pass->output; i++) {
        Node *node = tape->nodes.items[i];
        node->wanted =
            !only.id && (node->watched || (node->leaf && tensor_is_trainable(node->leaf)));
    }
    if (only.id) TRY(mark_parameters_of(tape, only));
    TRY(averaging_check(tape, pass));
    TRY(backward_run(tape, pass));
    return deliver(tape, pass->output);
}

static reel_status backward(reel_tape handle, const char *caller, reel_tensor output,
                            const reel_backward_config *config) {
    Tape *tape = tape_enter(handle);
    Pass pass = {config->gradient, config->retain, config->record, NO_VARIABLE};
    reel_status status = tape ? CHECK_RESERVED(config) : last_failure();
    if (!status) status = backward_begin(tape, output, false, &pass);
    if (!status) status = add_gradients(tape, &pass, config->only);
    backward_end(tape, &pass);
    return tape_finish(tape, caller, status);
}

reel_status reel_backward(reel_tape tape, reel_tensor loss) {
    return backward(tape, __func__, loss, &(reel_backward_config){0});
}

reel_status reel_backward_with(reel_tape tape, reel_tensor output,
                               const reel_backward_config *config) {
    return backward(tape, __func__, output, config ? config : &(reel_backward_config){0});
}

// The node that holds a parameter's or watched tensor's gradient; or NULL with an error.
static Node *holder(Tape *tape, Tensor *tensor) {
    int64_t variable;
    if (tensor->role == REEL_PARAMETER)
        return tape_average_gradients(tape) || tape_leaf(tape, tensor, &variable)
                   ? NULL
                   : tape->nodes.items[variable];
    if (tape_variable(tape, tensor, "the tensor", false, &variable)) return NULL;
    if (variable != NO_VARIABLE && tape->nodes.items[variable]->watched)
        return tape->nodes.items[variable];
    reel_fail(REEL_ERROR_STATE, "the tensor is not a parameter, so its gradient is not kept: call "
                                "reel_watch on it before it is used");
    return NULL;
}

reel_tensor reel_gradient(reel_tape handle, reel_tensor of) {
    Tape *tape = tape_enter(handle);
    Tensor *tensor = tape ? tensor_acquire(of, "the tensor") : NULL;
    const Node *node = tensor ? holder(tape, tensor) : NULL;
    object_release(tensor);
    if (node && !node->gradient.array.storage) {
        tape_leave(tape);
        return REEL_NONE;
    }
    return tape_finish_tensor(tape, __func__,
                              node ? tape_publish(tape, &node->gradient) : REEL_NONE);
}

static reel_status replacement(Tape *tape, const Tensor *tensor, reel_tensor handle, Value *value) {
    const char *role = "the gradient";
    Tensor *gradient = tensor_acquire(handle, role);
    if (!gradient) return last_failure();
    reel_status status = check_like(&gradient->array, role, &tensor->array, "the tensor");
    if (!status) status = check_initialised(&gradient->array, role);
    if (!status) status = tape_variable(tape, gradient, role, false, &value->variable);
    if (!status) value->array = array_retain(&gradient->array);
    object_release(gradient);
    return status;
}

reel_status reel_set_gradient(reel_tape handle, reel_tensor of, reel_tensor gradient) {
    Tape *tape = tape_enter(handle);
    Tensor *tensor = tape ? tensor_acquire(of, "the tensor") : NULL;
    Node *node = tensor ? holder(tape, tensor) : NULL;
    Value value = {.variable = NO_VARIABLE};
    reel_status status = node ? REEL_OK : last_failure();
    if (node && gradient.id) status = replacement(tape, tensor, gradient, &value);
    if (node && !status) {
        array_release(&node->gradient.array);
        node->gradient = value;
        node->spent = false;
        node->stale = node->stale && gradient.id; // clipping does not make it fresh
    }
    object_release(tensor);
    return tape_finish(tape, __func__, status);
}

const Array *tape_gradient(const Tape *tape, const Tensor *parameter) {
    const Node *node = tape_find_leaf(tape, parameter);
    return node && node->gradient.array.storage ? &node->gradient.array : NULL;
}

void tape_spend_gradient(Tape *tape, const Tensor *parameter) {
    Node *node = tape_find_leaf(tape, parameter);
    if (node) node->spent = true;
}

bool tape_gradient_is_stale(const Tape *tape, const Tensor *parameter) {
    const Node *node = tape_find_leaf(tape, parameter);
    return node && node->stale;
}
