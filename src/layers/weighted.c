// Dense, Conv, ConvTranspose and BatchNorm.
#include "layers/weighted.h"

#include "core/state.h"
#include "layers/counts.h"
#include "layers/in_use.h"
#include "layers/initialiser.h"
#include "ops/activation.h"
#include "ops/batch_norm.h"
#include "ops/conv_geometry.h"
#include "ops/conv_norm.h"
#include "ops/spatial.h"

#include <inttypes.h>
#include <math.h>
#include <reel/layers.h>
#include <reel/tensor.h>

// A layer with a weight, stored with axis 1 fastest, and a bias unless `biases` is zero.
static reel_module affine_new(const char *function, Module *layer, const reel_shape *weight,
                              int64_t biases, bool he) {
    if (!layer) return module_publish(NULL, last_failure(), function);
    const reel_tensor_config uniform = {REEL_INIT_UNIFORM,
                                        .value = 1 / sqrt(weight_fan(weight, false))};
    const reel_tensor_config normal = {REEL_INIT_NORMAL,
                                       .value = sqrt(2 / weight_fan(weight, true))};
    reel_status status =
        module_declare(layer, "weight", REEL_PARAMETER, weight, layout_channels_last(weight->rank),
                       he ? &normal : &uniform);
    if (!status && biases)
        status = module_declare(layer, "bias", REEL_PARAMETER, &REEL_SHAPE(biases),
                                layout_row_major(), &uniform);
    return module_publish(layer, status, function);
}

static reel_tensor weight_of(const ModuleCall *call) {
    const reel_tensor weight = own_tensor(call->self, "weight");
    if (weight.id) return weight;
    return reel_weight_norm(call->tape, own_tensor(call->self, "weight_v"),
                            own_tensor(call->self, "weight_g"));
}

// ---- Dense

static reel_tensor dense(const ModuleCall *call, reel_tensor x) {
    return reel_dense(call->tape, x, weight_of(call), own_tensor(call->self, "bias"),
                      module_settings(call->self));
}

reel_module reel_dense_new(int64_t inputs, int64_t outputs, const reel_dense_config *given) {
    static const ModuleType type = {"Dense", dense};
    const reel_dense_config config = given ? *given : (reel_dense_config){0};
    Module *layer = CHECK_RESERVED(&config) || check_positive(inputs, "inputs") ||
                            check_positive(outputs, "outputs") ||
                            activation_from(config.activation, &(Activation){0})
                        ? NULL
                        : module_new(&type, &config, sizeof config);
    return affine_new(__func__, layer, &REEL_SHAPE(outputs, inputs), config.no_bias ? 0 : outputs,
                      false);
}

// ---- Conv and ConvTranspose

static reel_tensor conv(const ModuleCall *call, reel_tensor x) {
    reel_conv_config config = *(const reel_conv_config *)module_settings(call->self);
    if (call->without_activation) config.activation.kind = REEL_IDENTITY;
    return reel_conv(call->tape, x, weight_of(call), own_tensor(call->self, "bias"), &config);
}

static reel_tensor conv_transpose(const ModuleCall *call, reel_tensor x) {
    return reel_conv_transpose(call->tape, x, weight_of(call), own_tensor(call->self, "bias"),
                               module_settings(call->self));
}

static reel_status conv_weight_shape(int64_t inputs, int64_t outputs,
                                     const reel_conv_config *config, bool transposed,
                                     reel_shape *shape) {
    int axes = 0;
    while (config && axes < 3 && config->kernel[axes]) axes++;
    if (config) TRY(CHECK_RESERVED(config));
    if (!axes)
        return fail(REEL_ERROR_ARGUMENT, "the config needs a kernel, such as .kernel = {3, 3}");
    TRY(check_conv_config(config, axes, transposed));
    TRY(check_positive(inputs, "input channels"));
    TRY(check_positive(outputs, "output channels"));
    const int64_t groups = config->groups ? config->groups : 1;
    if (inputs % groups || outputs % groups)
        return fail(REEL_ERROR_ARGUMENT,
                    "%" PRId64 " input and %" PRId64 " output channels do not divide into %" PRId64
                    " groups",
                    inputs, outputs, groups);
    *shape =
        transposed ? REEL_SHAPE(inputs, outputs / groups) : REEL_SHAPE(outputs, inputs / groups);
    for (int i = 0; i < axes; i++) shape->size[shape->rank++] = config->kernel[i];
    return check_shape(shape);
}

static reel_module conv_new(const char *function, int64_t inputs, int64_t outputs,
                            const reel_conv_config *config, bool transposed, bool he) {
    static const ModuleType types[] = {{"Conv", conv}, {"ConvTranspose", conv_transpose}};
    reel_shape weight;
    const reel_status status = conv_weight_shape(inputs, outputs, config, transposed, &weight);
    if (status) return module_publish(NULL, status, function);
    return affine_new(function, module_new(&types[transposed], config, sizeof *config), &weight,
                      config->no_bias ? 0 : outputs, he);
}

reel_module reel_conv_new(int64_t inputs, int64_t outputs, const reel_conv_config *config) {
    return conv_new(__func__, inputs, outputs, config, false, false);
}

reel_module reel_conv_transpose_new(int64_t inputs, int64_t outputs,
                                    const reel_conv_config *config) {
    return conv_new(__func__, inputs, outputs, config, true, false);
}

reel_module he_conv_new(int64_t inputs, int64_t outputs, const reel_conv_config *config) {
    return conv_new("reel_conv_new", inputs, outputs, config, false, true);
}

bool has_plain_weight(const Module *module) {
    const ModuleType *type = &module->definition->type;
    return (type->apply == dense || type->apply == conv || type->apply == conv_transpose) &&
           own_tensor(module, "weight").id;
}

// ---- BatchNorm

static reel_batch_norm_tensors norm_tensors(const Module *norm, reel_tensor residual) {
    return (reel_batch_norm_tensors){.weight = own_tensor(norm, "weight"),
                                     .bias = own_tensor(norm, "bias"),
                                     .running_mean = own_tensor(norm, "running_mean"),
                                     .running_var = own_tensor(norm, "running_var"),
                                     .num_batches_tracked = own_tensor(norm, "num_batches_tracked"),
                                     .residual = residual};
}

static reel_batch_norm_config norm_config(const Module *norm) {
    reel_batch_norm_config config = *(const reel_batch_norm_config *)module_settings(norm);
    config.frozen_statistics = norm->frozen_statistics;
    return config;
}

static reel_status batch_norm(const ModuleCall *call) {
    if (call->input_count != 1 && call->input_count != 2)
        return fail(REEL_ERROR_ARGUMENT,
                    "it takes an input and perhaps a residual, but the call has %zu inputs",
                    call->input_count);
    const reel_batch_norm_tensors tensors =
        norm_tensors(call->self, call->input_count == 2 ? call->inputs[1] : REEL_NONE);
    reel_batch_norm_config config = norm_config(call->self);
    if (call->without_activation) config.activation.kind = REEL_IDENTITY;
    call->outputs[0] = reel_batch_norm(call->tape, call->inputs[0], &tensors, &config);
    return REEL_OK;
}

static reel_status declare_norm(Module *layer, int64_t channels, bool affine) {
    const reel_shape shape = REEL_SHAPE(channels);
    const Layout layout = layout_row_major();
    const reel_tensor_config zeros = {0}, ones = {.value = 1}, counter = {.dtype = REEL_INT64};
    if (affine) TRY(module_declare(layer, "weight", REEL_PARAMETER, &shape, layout, &ones));
    if (affine) TRY(module_declare(layer, "bias", REEL_PARAMETER, &shape, layout, &zeros));
    TRY(module_declare(layer, "running_mean", REEL_BUFFER, &shape, layout, &zeros));
    TRY(module_declare(layer, "running_var", REEL_BUFFER, &shape, layout, &ones));
    return module_declare(layer, "num_batches_tracked", REEL_BUFFER, &REEL_SCALAR, layout,
                          &counter);
}

reel_module reel_batch_norm_new(int64_t channels, const reel_batch_norm_config *given) {
    static const ModuleType type = {"BatchNorm", .forward = batch_norm, .inputs = REEL_ANY_COUNT};
    reel_batch_norm_config config = given ? *given : (reel_batch_norm_config){0};
    Module *layer = settle_batch_norm_config(&config) ||
                            activation_from(config.activation, &(Activation){0}) ||
                            check_positive(channels, "channels")
                        ? NULL
                        : module_new(&type, &config, sizeof config);
    if (layer) layer->frozen_statistics = config.frozen_statistics;
    return module_publish(
        layer, layer ? declare_norm(layer, channels, !config.no_affine) : last_failure(), __func__);
}

typedef struct {
    bool frozen, found;
} Freezing;

static reel_status freeze_norm(Module *module, const Path *path, void *job) {
    (void)path;
    Freezing *freezing = job;
    if (module->definition->type.forward != batch_norm && !module->has_statistics) return REEL_OK;
    if (module->frozen_statistics != freezing->frozen) state_structure_changed();
    module->frozen_statistics = freezing->frozen;
    freezing->found = true;
    return REEL_OK;
}

static reel_status freeze_statistics(Module *module, const char *path, bool frozen) {
    Place place = {0};
    if (path) TRY(tree_find(module, path, WANT_MODULE, &place));
    if (place.child) module = place.child->module;
    Freezing freezing = {frozen};
    TRY(tree_walk(module, NULL, NULL));
    TRY(tree_walk(module, freeze_norm, &freezing));
    if (freezing.found) return REEL_OK;
    return fail(REEL_ERROR_NOT_FOUND, "there is no BatchNorm in %s", path ? path : "the module");
}

reel_status reel_module_freeze_statistics(reel_module handle, const char *path) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? freeze_statistics(module, path, true) : last_failure(),
                        __func__);
}

reel_status reel_module_unfreeze_statistics(reel_module handle, const char *path) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? freeze_statistics(module, path, false) : last_failure(),
                        __func__);
}

bool ends_in_relu(const Module *module) {
    const ModuleType *type = &module->definition->type;
    const void *settings = module_settings(module);
    if (type->apply == conv)
        return ((const reel_conv_config *)settings)->activation.kind == REEL_RELU;
    return type->forward == batch_norm &&
           ((const reel_batch_norm_config *)settings)->activation.kind == REEL_RELU;
}

// ---- A Conv and a BatchNorm as one pass

// A failure in the pass is put down to the Conv, so a BatchNorm that might fail runs on its own.
static bool norm_fits(const Module *norm, const Array *weight) {
    for (const Member *member = norm->members; member; member = member->next) {
        const Array *array = &member->tensor->array;
        if (atomic_load(&array->storage->unset) || array_device(array) != array_device(weight))
            return false;
        if (array->shape.rank &&
            (array->dtype != weight->dtype || array->shape.size[0] != weight->shape.size[0]))
            return false;
    }
    return true;
}

static bool residual_fits(const reel_conv_config *config, const Array *weight, reel_tensor x,
                          reel_tensor residual) {
    const reel_shape input = reel_tensor_shape(x), given = reel_tensor_shape(residual);
    ConvGeometry g;
    if (input.rank < 0 || given.rank < 0 ||
        conv_geometry(config, &input, &weight->shape, false, &g))
        return false;
    const reel_shape output = spatial_shape(g.batch, g.out_channels, g.output, g.axes);
    return shape_equal(&given, &output) && reel_tensor_dtype(residual) == weight->dtype &&
           reel_tensor_device(residual) == array_device(weight);
}

bool norm_folds(const ModuleCall *call, const Child *first, const Child *second, reel_tensor x,
                reel_tensor residual) {
    const Module *layer = first->module, *norm = second->module;
    if (layer->definition->type.apply != conv || norm->definition->type.forward != batch_norm ||
        !has_plain_weight(layer))
        return false;
    const reel_conv_config *config = module_settings(layer);
    const Array *weight = &layer->members->tensor->array;
    const reel_batch_norm_config settings = norm_config(norm);
    return !call->observer && config->activation.kind == REEL_IDENTITY &&
           conv_norm_folds(call->tape, &settings) && norm_fits(norm, weight) &&
           (reel_is_none(residual) || residual_fits(config, weight, x, residual));
}

reel_tensor call_folded(const ModuleCall *call, const Child *first, const Child *second,
                        reel_tensor x, reel_tensor residual) {
    const Module *layer = first->module, *norm = second->module;
    const reel_batch_norm_tensors tensors = norm_tensors(norm, residual);
    const reel_batch_norm_config settings = norm_config(norm);
    Scope scope = {.name = first->name, .type = layer->definition->type.name};
    tape_begin(call->entered, &scope);
    reel_tensor y = conv_norm(call->tape, x, own_tensor(layer, "weight"), own_tensor(layer, "bias"),
                              module_settings(layer), &tensors, &settings);
    tape_end(call->entered, &scope, REEL_OK, &y, 1);
    return y;
}
