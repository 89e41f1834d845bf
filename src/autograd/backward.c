// The backward pass: one sweep over the record, from the output down.
#include "autograd/record.h"

#include "core/state.h"
#include "tensor/transfer.h"

static Node *node_at(const Tape *tape, int64_t variable) {
    return tape->nodes.items[variable];
}

static bool edge_is_needed(const Tape *tape, const Edge *edge) {
    return edge->variable != NO_VARIABLE && node_at(tape, edge->variable)->needed;
}

static bool any_edge_is_needed(const Tape *tape, const Node *node) {
    for (size_t i = 0; i < node->count; i++) {
        if (edge_is_needed(tape, &node->edges[i])) return true;
    }
    return false;
}

static reel_status mark_parameters_of(Tape *tape, reel_module module) {
    void *object = object_acquire(module.id, KIND_MODULE, "config.only");
    if (!object) return last_failure();
    StateList list = {0};
    const reel_status status = state_list(object, &list);
    for (size_t i = 0; i < list.items.count; i++) {
        const Tensor *tensor = list.items.items[i].tensor;
        const int64_t *leaf = tensor ? map_find(&tape->leaves, tensor->object.id) : NULL;
        if (leaf) node_at(tape, *leaf)->needed = tensor_is_trainable(tensor);
    }
    state_list_free(&list);
    object_release(object);
    return status;
}

// A node is needed if its gradient is wanted, or leads to one that is.
static reel_status mark_needed(Tape *tape, int64_t output, reel_module only) {
    for (int64_t i = 0; i <= output; i++) {
        Node *node = node_at(tape, i);
        node->needed =
            !only.id && (node->watched || (node->leaf && tensor_is_trainable(node->leaf)));
    }
    if (only.id) TRY(mark_parameters_of(tape, only));
    for (int64_t i = 0; i <= output; i++)
        node_at(tape, i)->needed |= any_edge_is_needed(tape, node_at(tape, i));
    return REEL_OK;
}

// Takes a reference to what is behind a handle, which may be a failed one.
static reel_status value_of(reel_tensor handle, Value *value) {
    Tensor *tensor = tensor_acquire(handle, "a gradient");
    if (!tensor) return last_failure();
    *value = (Value){array_retain(&tensor->array), tensor->variable};
    object_release(tensor);
    return REEL_OK;
}

static bool is_writable(const Array *array) {
    return array_is_sole_owner(array) && !array_may_overlap(array);
}

static reel_status add_by_operation(Tape *tape, Value *total, const Value *part) {
    const size_t first = tape->results.count;
    const reel_tensor a = tape_publish(tape, total);
    const reel_tensor b = a.id ? tape_publish(tape, part) : REEL_NONE;
    Value sum;
    const reel_status status =
        b.id ? value_of(run_accumulate(tape_handle(tape), a, b), &sum) : last_failure();
    if (!status) {
        array_release(&total->array);
        *total = sum;
    }
    tape_drop_results(tape, first);
    return status;
}

// total += part, taking over part's reference.
static reel_status accumulate(Tape *tape, Value *total, Value *part) {
    if (!total->array.storage || (!is_writable(&total->array) && is_writable(&part->array))) {
        const Value other = *total;
        *total = *part;
        *part = other;
    }
    if (!part->array.storage) return REEL_OK;
    const Array *sum = &total->array;
    reel_status status;
    if (!tape->backward_records && is_writable(sum) && !dtype_is_half(sum->dtype) &&
        sum->dtype == part->array.dtype && array_device(sum) == array_device(&part->array)) {
        Context *context = tape_context(tape, array_device(sum));
        total->variable = NO_VARIABLE;
        status = context ? array_combine(context, BINARY_ADD, sum, sum, &part->array, 0)
                         : last_failure();
    } else {
        status = add_by_operation(tape, total, part);
    }
    array_release(&part->array);
    return status;
}

static reel_status restore(Tape *tape, const Saved *saved, int64_t variable, const char *role,
                           reel_tensor *handle) {
    if (!saved->array.storage) return REEL_OK;
    if (atomic_load(&saved->array.storage->version) != saved->version)
        return fail(REEL_ERROR_STATE,
                    "%s %s has been changed since the forward pass, by a write or an optimiser's "
                    "step: run backward before that",
                    role, SHAPE_TEXT(&saved->array.shape));
    *handle = tape_publish(tape, &(Value){saved->array, variable});
    return handle->id ? REEL_OK : last_failure();
}

static reel_status prepare(Tape *tape, int64_t variable, Backward *pass) {
    Node *node = node_at(tape, variable);
    if (node->used_up)
        return fail(REEL_ERROR_STATE, "an earlier backward pass used up this part of the record: "
                                      "set `retain` in that pass's config");
    pass->context = tape_context(tape, node->device);
    pass->gradient = tape_publish(tape, &node->pending);
    if (!pass->gradient.id) return last_failure();
    array_release(&node->pending.array);
    for (size_t i = 0; i < node->count; i++) {
        const Edge *edge = &node->edges[i];
        pass->operands[i].shape = edge->saved.array.shape;
        pass->operands[i].needed = edge_is_needed(tape, edge);
        TRY(restore(tape, &edge->saved, edge->variable, operand_spec(node->operation, i)->role,
                    &pass->operands[i].value));
    }
    for (int i = 0; i < MAX_EXTRAS; i++)
        TRY(restore(tape, &node->extras[i], NO_VARIABLE, "a saved value", &pass->extras[i]));
    return restore(tape, &node->output, variable, "the output", &pass->output);
}

static reel_status collect(const Backward *pass, Value *parts) {
    for (size_t i = 0; i < pass->count; i++) {
        if (!pass->operands[i].needed) continue;
        const reel_dtype dtype = pass->node->edges[i].saved.array.dtype;
        const reel_tensor gradient = pass->operands[i].gradient;
        TRY(value_of(gradient, &parts[i]));
        if (parts[i].array.dtype == dtype) continue;
        array_release(&parts[i].array);
        TRY(value_of(run_cast(pass->tape, NULL, gradient, dtype), &parts[i]));
    }
    return REEL_OK;
}

// Sends a node's gradient on to its operands.
static reel_status differentiate(Tape *tape, int64_t variable, bool retain) {
    Node *node = node_at(tape, variable);
    Backward pass = {.tape = tape_handle(tape),
                     .attributes = node->attributes,
                     .recorded = tape->backward_records,
                     .operands = ALLOCATE(BackwardOperand, node->count),
                     .count = node->count,
                     .node = node,
                     .owner = tape};
    Value *parts = pass.operands ? ALLOCATE(Value, node->count) : NULL;
    const size_t first = tape->results.count;
    const Stretch stretch = profile_begin(tape);
    tape->differentiating = node;
    reel_status status = parts ? prepare(tape, variable, &pass) : REEL_ERROR_MEMORY;
    if (!status) status = node->operation->backward(&pass);
    if (!status) status = collect(&pass, parts);

    // With every other reference gone, the sums below can be made in place.
    tape_drop_results(tape, first);
    if (!status && !retain) {
        node_release_saved(node);
        node->used_up = true;
    }
    for (size_t i = 0; parts && i < node->count; i++) {
        if (!status && parts[i].array.storage)
            status = accumulate(tape, &node_at(tape, node->edges[i].variable)->pending, &parts[i]);
        array_release(&parts[i].array);
    }
    if (status)
        tape_fail(tape, NULL);
    else
        profile_end(tape, &stretch, node->operation->name);
    tape->differentiating = NULL;
    memory_free(parts);
    memory_free(pass.operands);
    return status;
}

static reel_status sweep(Tape *tape, int64_t output, const reel_backward_config *config) {
    reel_status status = REEL_OK;
    for (int64_t i = output; i >= 0; i--) {
        Node *node = node_at(tape, i);
        if (!node->pending.array.storage) continue;
        if (node->needed && (node->leaf || (node->watched && !config->only.id)))
            node->arrived = (Value){array_retain(&node->pending.array), node->pending.variable};
        if (!status && any_edge_is_needed(tape, node))
            status = differentiate(tape, i, config->retain || config->record);
        array_release(&node->pending.array);
    }
    return status;
}

// Addition sends one array to both operands, but the caller may write to either's gradient.
static reel_status make_writable(Tape *tape, Array *array) {
    if (is_writable(array)) return REEL_OK;
    Context *context = tape_context(tape, array_device(array));
    if (!context) return last_failure();
    Array own;
    TRY(array_clone(context, array, array->dtype, layout_of(array), &own));
    array_release(array);
    *array = own;
    return REEL_OK;
}

// Adds what a sweep has found to the gradients, unless it failed.
static reel_status deliver(Tape *tape, int64_t output, reel_status status) {
    for (int64_t i = 0; i <= output; i++) {
        Node *node = node_at(tape, i);
        node->stale |= !status && node->spent && node->arrived.array.storage;
        if (!status && node->arrived.array.storage && !node->gradient.array.storage)
            status = make_writable(tape, &node->arrived.array);
        if (!status && node->arrived.array.storage)
            status = accumulate(tape, &node->gradient, &node->arrived);
        array_release(&node->arrived.array);
    }
    return status;
}

// The pass starts from its own copy, so that no gradient shares the caller's storage.
static reel_status seed_from(Tape *tape, const Array *output, Tensor *given, bool record,
                             Value *seed) {
    const char *role = "config.gradient";
    TRY(check_like(&given->array, role, output, "the output"));
    TRY(check_initialised(&given->array, role));
    TRY(tape_variable(tape, given, role, record, &seed->variable));
    if (!record) seed->variable = NO_VARIABLE;
    Context *context = tape_context(tape, array_device(output));
    if (!context) return last_failure();
    return array_clone(context, &given->array, output->dtype, layout_of(output), &seed->array);
}

static reel_status seed_of_one(Tape *tape, const Array *output, Value *seed) {
    if (array_count(output) != 1)
        return fail(REEL_ERROR_SHAPE,
                    "the output %s is not one number: reduce it, with reel_mean say, or give its "
                    "gradient to reel_backward_with",
                    SHAPE_TEXT(&output->shape));
    Context *context = tape_context(tape, array_device(output));
    if (!context) return last_failure();
    seed->variable = NO_VARIABLE;
    TRY(array_new(context, &output->shape, output->dtype, layout_row_major(), &seed->array));
    return array_fill(context, &seed->array, (Scalar){.real = 1});
}

static reel_status start(Tape *tape, Tensor *output, const reel_backward_config *config,
                         int64_t *variable, Value *seed) {
    TRY(CHECK_RESERVED(config));
    TRY(tape_variable(tape, output, "the output", true, variable));
    if (*variable == NO_VARIABLE)
        return fail(REEL_ERROR_STATE, "the output has no gradient to send back: %s",
                    tape->settings.record == REEL_OFF
                        ? "this tape does not record (make one with REEL_TRAIN)"
                        : "it depends on no trainable parameter or watched tensor, or was made "
                          "while the tape was paused");
    TRY(mark_needed(tape, *variable, config->only));
    if (!config->gradient.id) return seed_of_one(tape, &output->array, seed);
    Tensor *given = tensor_acquire(config->gradient, "config.gradient");
    if (!given) return last_failure();
    const reel_status status = seed_from(tape, &output->array, given, config->record, seed);
    object_release(given);
    return status;
}

static reel_status backward(Tape *tape, reel_tensor handle, const reel_backward_config *config) {
    if (!tape) return last_failure();
    if (tape->in_backward) return fail(REEL_ERROR_STATE, "a backward pass is already running");
    Tensor *output = tensor_acquire(handle, "the output");
    if (!output) return last_failure();
    int64_t variable = NO_VARIABLE;
    Value seed = {0};
    reel_status status = start(tape, output, config, &variable, &seed);
    object_release(output);
    // A recorded pass is part of a forward one, whose own backward pass is scaled.
    const bool scaled = tape->settings.precision == REEL_MIXED_FLOAT16 && !config->record &&
                        seed.array.dtype != REEL_FLOAT64;
    if (!status && scaled) status = scale_seed(tape, &seed.array);
    if (status) {
        array_release(&seed.array);
        return status;
    }
    node_at(tape, variable)->pending = seed;
    tape->in_backward = true;
    tape->backward_records = config->record;
    status = sweep(tape, variable, config);
    if (!status && scaled) status = unscale_arrived(tape);
    status = deliver(tape, variable, status);
    tape->in_backward = tape->backward_records = false;
    return status;
}

reel_status reel_backward(reel_tape handle, reel_tensor loss) {
    Tape *tape = tape_enter(handle);
    return tape_finish(tape, __func__, backward(tape, loss, &(reel_backward_config){0}));
}

reel_status reel_backward_with(reel_tape handle, reel_tensor output,
                               const reel_backward_config *config) {
    Tape *tape = tape_enter(handle);
    return tape_finish(tape, __func__,
                       backward(tape, output, config ? config : &(reel_backward_config){0}));
}

const Array *backward_array(reel_tensor handle) {
    Tensor *tensor = object_find(handle.id, KIND_TENSOR);
    object_release(tensor); // the tape's claim keeps it
    return tensor ? &tensor->array : NULL;
}

reel_tensor backward_result(Backward *pass, reel_status status, Array *array) {
    const reel_tensor result = status ? REEL_NONE : tape_add_result(pass->owner, array);
    array_release(array);
    if (result.id) return result;
    tape_fail(pass->owner, NULL);
    return FAILED(reel_tensor);
}

bool backward_may_overwrite(const Backward *pass) {
    return !pass->recorded && is_writable(backward_array(pass->gradient));
}

reel_status backward_take_earlier(Backward *pass, size_t operand, reel_tensor *earlier) {
    Value *pending = &node_at(pass->owner, pass->node->edges[operand].variable)->pending;
    *earlier = REEL_NONE;
    if (pass->recorded || !pending->array.storage) return REEL_OK;
    *earlier = tape_add_result(pass->owner, &pending->array);
    return earlier->id ? REEL_OK : last_failure();
}
