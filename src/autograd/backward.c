// The backward pass: one sweep over the record, from the output down.
#include "autograd/backward.h"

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

reel_status gradient_accumulate(Tape *tape, Value *total, Value *part) {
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
        TRY(tape_restore(tape, &edge->saved, edge->variable, operand_spec(node->operation, i)->role,
                         &pass->operands[i].value));
    }
    for (int i = 0; i < MAX_EXTRAS; i++)
        TRY(tape_restore(tape, &node->extras[i], NO_VARIABLE, "a saved value", &pass->extras[i]));
    return tape_restore(tape, &node->output, variable, "the output", &pass->output);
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

static reel_status send_on(Tape *tape, const Node *node, size_t operand, Value *part) {
    Value *total = &node_at(tape, node->edges[operand].variable)->pending;
    TRY(gradient_accumulate(tape, total, part));
    return tape->backward_searched ? check_gradient_is_finite(tape, node, operand, &total->array)
                                   : REEL_OK;
}

// Sends a node's gradient on to its operands.
static reel_status differentiate(Tape *tape, int64_t variable, bool retain) {
    Node *node = node_at(tape, variable);
    if (node->region && !node->used_up) TRY(region_fill(tape, node->region));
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
    const uint64_t earlier_failure = tape->failure;
    if (!status) status = node->operation->backward(&pass);
    // The rule may not have needed what failed, but the tape is marked all the same.
    if (!status && tape->failure != earlier_failure) status = error_raise(tape->failure);
    if (!status) status = collect(&pass, parts);

    // With every other reference gone, the sums below can be made in place.
    tape_drop_results(tape, first);
    if (!status && !retain) {
        node_release_saved(node);
        node->used_up = true;
    }
    for (size_t i = 0; parts && i < node->count; i++) {
        if (!status && parts[i].array.storage) status = send_on(tape, node, i, &parts[i]);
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

static reel_status sweep(Tape *tape, const Pass *pass) {
    reel_status status = pass->averaged ? averaging_begin(tape, pass) : REEL_OK;
    for (int64_t i = pass->output; i >= 0; i--) {
        Node *node = node_at(tape, i);
        if (!node->pending.array.storage) continue;
        if (node->wanted)
            node->arrived = (Value){array_retain(&node->pending.array), node->pending.variable};
        if (!status && any_edge_is_needed(tape, node))
            status = differentiate(tape, i, pass->retain || pass->record);
        array_release(&node->pending.array);
        if (!status && tape->averaging.sending) status = averaging_advance(tape, i);
    }
    return pass->averaged ? averaging_end(tape, pass, status) : status;
}

reel_status tape_make_writable(Tape *tape, Array *array) {
    if (is_writable(array)) return REEL_OK;
    Context *context = tape_context(tape, array_device(array));
    if (!context) return last_failure();
    Array own;
    TRY(array_clone(context, array, array->dtype, layout_of(array), &own));
    array_release(array);
    *array = own;
    return REEL_OK;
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
                    "gradient in the config",
                    SHAPE_TEXT(&output->shape));
    Context *context = tape_context(tape, array_device(output));
    if (!context) return last_failure();
    seed->variable = NO_VARIABLE;
    TRY(array_new(context, &output->shape, output->dtype, layout_row_major(), &seed->array));
    return array_fill(context, &seed->array, (Scalar){.real = 1});
}

static reel_status make_seed(Tape *tape, const Pass *pass, const Array *output, Value *seed) {
    if (!pass->gradient.id) return seed_of_one(tape, output, seed);
    Tensor *given = tensor_acquire(pass->gradient, "config.gradient");
    if (!given) return last_failure();
    const reel_status status = seed_from(tape, output, given, pass->record, seed);
    object_release(given);
    return status;
}

reel_status backward_begin(Tape *tape, reel_tensor output, bool may_be_constant, Pass *pass) {
    if (tape->in_backward) return fail(REEL_ERROR_STATE, "a backward pass is already running");
    if (tape->region) return fail(REEL_ERROR_STATE, "a recomputed module cannot take gradients");
    Tensor *tensor = tensor_acquire(output, "the output");
    if (!tensor) return last_failure();
    int64_t variable;
    reel_status status = tape_variable(tape, tensor, "the output", true, &variable);
    if (!status) pass->output = variable;
    if (!status && pass->output == NO_VARIABLE && !may_be_constant)
        status = fail(REEL_ERROR_STATE, "the output has no gradient to send back: %s",
                      tape->settings.record == REEL_OFF
                          ? "this tape does not record (make one with REEL_TRAIN)"
                          : "it depends on no trainable parameter or watched tensor, or was made "
                            "while the tape was paused");
    if (!status && pass->output != NO_VARIABLE)
        status = make_seed(tape, pass, &tensor->array, &pass->seed);
    object_release(tensor);
    return status;
}

reel_status backward_run(Tape *tape, Pass *pass) {
    // A recorded pass is part of a forward one, whose own backward pass is scaled.
    const bool scaled = tape->settings.precision == REEL_MIXED_FLOAT16 && !pass->record &&
                        pass->seed.array.dtype != REEL_FLOAT64;
    const Share *share = &tape->share;
    const double weight = pass->averaged ? (double)share->samples / (double)share->total : 1;
    tape->backward_searched = tape->settings.find_non_finite;
    if (tape->backward_searched) TRY(check_seed_is_finite(tape, &pass->seed.array));
    if (scaled || weight != 1) TRY(scale_seed(tape, &pass->seed.array, weight, scaled));
    for (int64_t i = 0; i <= pass->output; i++) {
        Node *node = node_at(tape, i);
        node->needed = node->wanted || any_edge_is_needed(tape, node);
    }
    node_at(tape, pass->output)->pending = pass->seed;
    pass->seed = (Value){0};
    tape->in_backward = true;
    tape->backward_records = pass->record;
    tape->backward_scaled = scaled;
    TRY(sweep(tape, pass));
    return scaled ? unscale_arrived(tape) : REEL_OK;
}

void backward_end(Tape *tape, Pass *pass) {
    array_release(&pass->seed.array);
    if (pass->output == NO_VARIABLE) return;
    for (int64_t i = 0; i <= pass->output; i++) array_release(&node_at(tape, i)->arrived.array);
    tape->in_backward = tape->backward_records = false;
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
