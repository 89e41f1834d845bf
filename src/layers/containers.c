#include "layers/containers.h"

#include "core/memory.h"
#include "layers/in_use.h"
#include "layers/plain.h"
#include "layers/weighted.h"
#include "ops/activation.h"

#include <reel/arithmetic.h>
#include <reel/layers.h>
#include <reel/shape.h>
#include <reel/tensor.h>

static reel_status identity(const ModuleCall *call) {
    if (call->input_count != call->output_count)
        return fail(REEL_ERROR_ARGUMENT, "it cannot turn %zu inputs into %zu outputs",
                    call->input_count, call->output_count);
    for (size_t i = 0; i < call->input_count; i++) call->outputs[i] = call->inputs[i];
    return REEL_OK;
}

// ReLU and max pooling commute, gradients and all. With the pooling first, the backward pass needs
// only the pooled values, and has fewer to mask.
static bool pools_first(const ModuleCall *call, const Child *first, const Child *second) {
    return !call->observer && tape_is_recording(call->entered) && ends_in_relu(first->module) &&
           is_max_pool(second->module);
}

// Runs a child and the next, if the two go faster together than apart; otherwise returns none.
static reel_tensor call_pair(const ModuleCall *call, const Child *first, reel_tensor x) {
    const Child *second = first->next;
    if (norm_folds(call, first, second, x, REEL_NONE))
        return call_folded(call, first, second, x, REEL_NONE);
    if (!pools_first(call, first, second)) return REEL_NONE;
    const reel_tensor whole = call_without_activation(call, first, x);
    const reel_tensor pooled = call_apply(call, second, whole);
    call_drop(call, whole);
    const reel_tensor y = reel_relu(call->tape, pooled);
    call_drop(call, pooled);
    return y;
}

reel_status chain_forward(const ModuleCall *call) {
    if (!call->self->children) return identity(call);
    const reel_tensor *inputs = call->inputs;
    size_t input_count = call->input_count;
    reel_tensor x = REEL_NONE;
    for (const Child *child = call->self->children;; child = child->next) {
        const bool may_pair = input_count == 1 && call->output_count == 1 && child->next;
        reel_tensor y = may_pair ? call_pair(call, child, *inputs) : REEL_NONE;
        if (y.id) child = child->next;
        const bool last = !child->next;
        reel_tensor *outputs = last ? call->outputs : &y;
        if (y.id) {
            *outputs = y;
        } else {
            TRY(call_child(call, child, inputs, input_count, outputs,
                           last ? call->output_count : 1));
        }
        call_drop(call, x);
        if (last) return REEL_OK;
        x = y;
        inputs = &x;
        input_count = 1;
    }
}

// Takes over the modules, and gives them to `container`, which is NULL after a failure.
static reel_module with_children(const char *function, Module *container,
                                 const reel_module *modules, size_t count) {
    reel_status status = container ? REEL_OK : last_failure();
    if (check_list(modules, count, "modules"))
        return module_publish(container, last_failure(), function);
    for (size_t i = 0; i < count; i++) {
        char position[24];
        snprintf(position, sizeof position, "%zu", i);
        Use use = {0};
        Module *child = object_find(modules[i].id, KIND_MODULE);
        if (child) use_begin_call(&use, child);
        status = module_adopt(container, status, child && child->name ? child->name : position,
                              modules[i]);
        use_release(&use);
    }
    return module_publish(container, status, function);
}

reel_module reel_chain_new(const reel_module *modules, size_t count) {
    static const ModuleType type = {"Chain", .forward = chain_forward, .inputs = REEL_ANY_COUNT,
                                    .outputs = REEL_ANY_COUNT};
    return with_children(__func__, module_new(&type, NULL, 0), modules, count);
}

reel_module reel_identity_new(void) {
    static const ModuleType type = {"Identity", .forward = identity, .inputs = REEL_ANY_COUNT,
                                    .outputs = REEL_ANY_COUNT};
    return with_children(__func__, module_new(&type, NULL, 0), NULL, 0);
}

// ---- Merging

// Broadcasting would hide a branch of the wrong width.
static reel_status check_alike(const char *first_name, reel_tensor first, const char *other_name,
                               reel_tensor other) {
    const reel_shape a = reel_tensor_shape(first), b = reel_tensor_shape(other);
    TRY(check_rank(&a));
    TRY(check_rank(&b));
    if (shape_equal(&a, &b)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "%s gives %s, but %s gives %s", first_name, SHAPE_TEXT(&a),
                other_name, SHAPE_TEXT(&b));
}

static reel_tensor activated(reel_tape tape, reel_tensor x, reel_activation activation) {
    return activation.kind == REEL_IDENTITY ? x : reel_activate(tape, x, activation);
}

// Joins the parts, and drops them.
static reel_tensor merge(const ModuleCall *call, const reel_parallel_config *config,
                         const reel_tensor *parts, size_t count) {
    const reel_tape tape = call->tape;
    const bool joins = config->merge == REEL_MERGE_CONCAT;
    reel_tensor y = joins ? reel_concat(tape, parts, count, config->axis) : parts[0];
    for (size_t i = 1; i < count && !joins; i++) {
        const reel_tensor so_far = y;
        y = config->merge == REEL_MERGE_MUL   ? reel_mul(tape, y, parts[i])
            : config->merge == REEL_MERGE_MAX ? reel_maximum(tape, y, parts[i])
                                              : reel_add(tape, y, parts[i]);
        call_drop(call, so_far);
    }
    for (size_t i = !joins; i < count; i++) call_drop(call, parts[i]);
    if (config->merge == REEL_MERGE_MEAN) y = reel_div_scalar(tape, y, (double)count);
    return activated(tape, y, config->activation);
}

// `last` is the last kind of merge that the container has.
static reel_status settle_merge(reel_parallel_config *config, reel_merge last) {
    if ((unsigned)config->merge > last)
        return fail(REEL_ERROR_ARGUMENT, "%d is no kind of merge for this container",
                    (int)config->merge);
    if (config->axis && config->merge != REEL_MERGE_CONCAT)
        return fail(REEL_ERROR_ARGUMENT, "only REEL_MERGE_CONCAT takes an axis");
    if (!config->axis) config->axis = 1;
    return activation_from(config->activation, &(Activation){0});
}

// ---- Skip

static reel_status skip_forward(const ModuleCall *call) {
    const reel_parallel_config *config = module_settings(call->self);
    reel_tensor parts[2] = {REEL_NONE, call->inputs[0]};
    TRY(call_child(call, own_child(call->self, "body"), call->inputs, 1, &parts[0], 1));
    const Child *shortcut = own_child(call->self, "shortcut");
    if (shortcut) TRY(call_child(call, shortcut, call->inputs, 1, &parts[1], 1));
    if (config->merge != REEL_MERGE_CONCAT)
        TRY(check_alike("the body", parts[0], "the shortcut", parts[1]));
    call->outputs[0] = merge(call, config, parts, 2);
    return REEL_OK;
}

reel_module reel_skip_new(reel_module body, const reel_skip_config *given) {
    static const ModuleType type = {"Skip", .forward = skip_forward};
    const reel_skip_config config = given ? *given : (reel_skip_config){0};
    reel_parallel_config merging = {config.merge, .activation = config.activation};
    Module *skip = CHECK_RESERVED(&config) || settle_merge(&merging, REEL_MERGE_MEAN)
                       ? NULL
                       : module_new(&type, &merging, sizeof merging);
    reel_status status = module_adopt(skip, skip ? REEL_OK : last_failure(), "body", body);
    if (!reel_is_none(config.shortcut))
        status = module_adopt(skip, status, "shortcut", config.shortcut);
    return module_publish(skip, status, __func__);
}

// ---- Parallel and Maxout

static reel_status run_branches(const ModuleCall *call, reel_tensor *parts, size_t count) {
    const reel_parallel_config *config = module_settings(call->self);
    const Child *first = call->self->children, *branch = first;
    for (size_t i = 0; i < count; i++, branch = branch->next) {
        const reel_tensor *input = &call->inputs[call->input_count == 1 ? 0 : i];
        TRY(call_child(call, branch, input, 1, &parts[i], 1));
        if (config->merge == REEL_MERGE_NONE)
            call->outputs[i] = activated(call->tape, parts[i], config->activation);
        else if (config->merge != REEL_MERGE_CONCAT)
            TRY(check_alike(first->name, parts[0], branch->name, parts[i]));
    }
    if (config->merge != REEL_MERGE_NONE) call->outputs[0] = merge(call, config, parts, count);
    return REEL_OK;
}

static reel_status parallel_forward(const ModuleCall *call) {
    const reel_parallel_config *config = module_settings(call->self);
    size_t count = 0;
    for (const Child *branch = call->self->children; branch; branch = branch->next) count++;
    if (!count) return fail(REEL_ERROR_STATE, "it has no branches");
    if (call->input_count != 1 && call->input_count != count)
        return fail(REEL_ERROR_ARGUMENT,
                    "it takes one input, or one for each of its %zu branches, but the call has %zu",
                    count, call->input_count);
    if (config->merge == REEL_MERGE_NONE && call->output_count != count)
        return fail(REEL_ERROR_ARGUMENT,
                    "it gives an output for each of its %zu branches, but the call has %zu", count,
                    call->output_count);
    reel_tensor *parts = ALLOCATE(reel_tensor, count);
    const reel_status status = parts ? run_branches(call, parts, count) : REEL_ERROR_MEMORY;
    memory_free(parts);
    return status;
}

static Module *parallel_new(const char *name, reel_parallel_config config) {
    const ModuleType type = {name, .forward = parallel_forward, .inputs = REEL_ANY_COUNT,
                             .outputs = config.merge == REEL_MERGE_NONE ? REEL_ANY_COUNT : 1};
    if (CHECK_RESERVED(&config) || settle_merge(&config, REEL_MERGE_NONE)) return NULL;
    return module_new(&type, &config, sizeof config);
}

reel_module reel_parallel_new(const reel_module *branches, size_t count,
                              const reel_parallel_config *config) {
    Module *parallel = parallel_new("Parallel", config ? *config : (reel_parallel_config){0});
    return with_children(__func__, parallel, branches, count);
}

reel_module reel_maxout_new(const reel_module *branches, size_t count) {
    Module *maxout = parallel_new("Maxout", (reel_parallel_config){REEL_MERGE_MAX});
    return with_children(__func__, maxout, branches, count);
}
