#include "layers/containers.h"

#include "layers/plain.h"
#include "layers/weighted.h"
#include "ops/activation.h"

#include <reel/arithmetic.h>
#include <reel/layers.h>
#include <reel/shape.h>
#include <reel/tensor.h>

static reel_status identity(const ModuleCall *call) {
    if (call->input_count != call->output_count)
        return fail(REEL_ERROR_ARGUMENT, "an empty chain cannot turn %zu inputs into %zu outputs",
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

reel_module reel_chain_new(const reel_module *modules, size_t count) {
    static const ModuleType type = {"Chain", .forward = chain_forward, .inputs = REEL_ANY_COUNT,
                                    .outputs = REEL_ANY_COUNT};
    if (count && !modules)
        return module_publish(NULL, fail(REEL_ERROR_ARGUMENT, "the array of modules is NULL"),
                              __func__);
    Module *chain = module_new(&type, NULL, 0);
    reel_status status = chain ? REEL_OK : last_failure();
    for (size_t i = 0; i < count; i++) {
        char position[24];
        snprintf(position, sizeof position, "%zu", i);
        Module *child = object_find(modules[i].id, KIND_MODULE);
        status =
            module_adopt(chain, status, child && child->name ? child->name : position, modules[i]);
        object_release(child);
    }
    return module_publish(chain, status, __func__);
}

// Broadcasting would hide a body of the wrong width.
static reel_status check_alike(reel_tensor body, reel_tensor shortcut) {
    const reel_shape a = reel_tensor_shape(body), b = reel_tensor_shape(shortcut);
    TRY(check_rank(&a));
    TRY(check_rank(&b));
    if (shape_equal(&a, &b)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the body gives %s, but the shortcut gives %s", SHAPE_TEXT(&a),
                SHAPE_TEXT(&b));
}

static reel_status skip_forward(const ModuleCall *call) {
    const reel_skip_config *config = module_settings(call->self);
    reel_tensor parts[2] = {REEL_NONE, call->inputs[0]};
    TRY(call_child(call, own_child(call->self, "body"), call->inputs, 1, &parts[0], 1));
    const Child *shortcut = own_child(call->self, "shortcut");
    if (shortcut) TRY(call_child(call, shortcut, call->inputs, 1, &parts[1], 1));
    if (config->merge == REEL_MERGE_ADD) TRY(check_alike(parts[0], parts[1]));
    const reel_tensor merged = config->merge == REEL_MERGE_ADD
                                   ? reel_add(call->tape, parts[0], parts[1])
                                   : reel_concat(call->tape, parts, 2, 1);
    call_drop(call, parts[0]);
    call_drop(call, parts[1]);
    call->outputs[0] = config->activation.kind == REEL_IDENTITY
                           ? merged
                           : reel_activate(call->tape, merged, config->activation);
    return REEL_OK;
}

static reel_status check_skip_config(const reel_skip_config *config) {
    if (config->merge != REEL_MERGE_ADD && config->merge != REEL_MERGE_CONCAT)
        return fail(REEL_ERROR_ARGUMENT, "%d is no kind of merge", (int)config->merge);
    return activation_from(config->activation, &(Activation){0});
}

reel_module reel_skip_new(reel_module body, const reel_skip_config *given) {
    static const ModuleType type = {"Skip", .forward = skip_forward};
    const reel_skip_config config = given ? *given : (reel_skip_config){0};
    Module *skip = CHECK_RESERVED(&config) || check_skip_config(&config)
                       ? NULL
                       : module_new(&type, &config, sizeof config);
    reel_status status = module_adopt(skip, skip ? REEL_OK : last_failure(), "body", body);
    if (!reel_is_none(config.shortcut))
        status = module_adopt(skip, status, "shortcut", config.shortcut);
    return module_publish(skip, status, __func__);
}
