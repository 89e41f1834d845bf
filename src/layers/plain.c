// Layers without parameters. Each keeps the arguments of one operation.
#include "layers/plain.h"

#include "ops/activation.h"
#include "ops/pool_geometry.h"

#include <reel/create.h>
#include <reel/layers.h>
#include <reel/shape.h>
#include <reel/tensor.h>

typedef union {
    reel_activation activation;
    int axis;
    double rate;
    reel_pool_config pool;
    reel_shape shape;
} Arguments;

static const Arguments *arguments(const ModuleCall *call) {
    return module_settings(call->self);
}

// `status` is that of checking the arguments.
static reel_module plain_new(const char *function, reel_status status, ModuleType type,
                             Arguments kept) {
    return module_publish(status ? NULL : module_new(&type, &kept, sizeof kept), status, function);
}

// ---- Elementwise, and along an axis

static reel_tensor activate(const ModuleCall *call, reel_tensor x) {
    return reel_activate(call->tape, x, arguments(call)->activation);
}

reel_module reel_activation_new(reel_activation activation) {
    return plain_new(__func__, activation_from(activation, &(Activation){0}),
                     (ModuleType){"Activation", activate}, (Arguments){.activation = activation});
}

static reel_status check_axis(int axis) {
    if (axis >= -REEL_MAX_RANK && axis < REEL_MAX_RANK) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "no tensor has an axis %d", axis);
}

static reel_tensor softmax(const ModuleCall *call, reel_tensor x) {
    return reel_softmax(call->tape, x, arguments(call)->axis);
}

reel_module reel_softmax_new(int axis) {
    return plain_new(__func__, check_axis(axis), (ModuleType){"Softmax", softmax},
                     (Arguments){.axis = axis});
}

static reel_tensor log_softmax(const ModuleCall *call, reel_tensor x) {
    return reel_log_softmax(call->tape, x, arguments(call)->axis);
}

reel_module reel_log_softmax_new(int axis) {
    return plain_new(__func__, check_axis(axis), (ModuleType){"LogSoftmax", log_softmax},
                     (Arguments){.axis = axis});
}

static reel_tensor dropout(const ModuleCall *call, reel_tensor x) {
    return reel_dropout(call->tape, NULL, x, arguments(call)->rate);
}

static reel_status check_rate(double rate) {
    if (rate >= 0 && rate <= 1) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the rate must be from 0 to 1, but is %g", rate);
}

reel_module reel_dropout_new(double rate) {
    return plain_new(__func__, check_rate(rate), (ModuleType){"Dropout", dropout},
                     (Arguments){.rate = rate});
}

static reel_tensor channel_dropout(const ModuleCall *call, reel_tensor x) {
    return reel_channel_dropout(call->tape, NULL, x, arguments(call)->rate);
}

reel_module reel_channel_dropout_new(double rate) {
    return plain_new(__func__, check_rate(rate), (ModuleType){"ChannelDropout", channel_dropout},
                     (Arguments){.rate = rate});
}

// ---- Pooling

static reel_module pool_new(const char *function, ModuleType type, const reel_pool_config *given,
                            bool is_max) {
    const reel_pool_config config = given ? *given : (reel_pool_config){0};
    int axes = 0;
    while (axes < 3 && config.kernel[axes]) axes++;
    if (!axes)
        return module_publish(
            NULL, fail(REEL_ERROR_ARGUMENT, "the config needs a kernel, such as .kernel = {2, 2}"),
            function);
    return plain_new(function, check_pool_config(&config, axes, is_max), type,
                     (Arguments){.pool = config});
}

static reel_tensor max_pool(const ModuleCall *call, reel_tensor x) {
    return reel_max_pool(call->tape, x, &arguments(call)->pool);
}

bool is_max_pool(const Module *module) {
    return module->definition->type.apply == max_pool;
}

reel_module reel_max_pool_new(const reel_pool_config *config) {
    return pool_new(__func__, (ModuleType){"MaxPool", max_pool}, config, true);
}

static reel_tensor mean_pool(const ModuleCall *call, reel_tensor x) {
    return reel_mean_pool(call->tape, x, &arguments(call)->pool);
}

reel_module reel_mean_pool_new(const reel_pool_config *config) {
    return pool_new(__func__, (ModuleType){"MeanPool", mean_pool}, config, false);
}

static reel_status check_pooled_size(const reel_shape *size) {
    TRY(check_shape(size));
    if (size->rank >= 1 && size->rank <= 3 && shape_count(size)) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the size must have one to three positive entries, but is %s",
                SHAPE_TEXT(size));
}

static reel_tensor adaptive_mean_pool(const ModuleCall *call, reel_tensor x) {
    return reel_adaptive_mean_pool(call->tape, x, arguments(call)->shape);
}

reel_module reel_adaptive_mean_pool_new(reel_shape size) {
    return plain_new(__func__, check_pooled_size(&size),
                     (ModuleType){"AdaptiveMeanPool", adaptive_mean_pool},
                     (Arguments){.shape = size});
}

static reel_tensor adaptive_max_pool(const ModuleCall *call, reel_tensor x) {
    return reel_adaptive_max_pool(call->tape, x, arguments(call)->shape);
}

reel_module reel_adaptive_max_pool_new(reel_shape size) {
    return plain_new(__func__, check_pooled_size(&size),
                     (ModuleType){"AdaptiveMaxPool", adaptive_max_pool},
                     (Arguments){.shape = size});
}

static reel_tensor global_mean_pool(const ModuleCall *call, reel_tensor x) {
    return reel_global_mean_pool(call->tape, x);
}

reel_module reel_global_mean_pool_new(void) {
    return plain_new(__func__, REEL_OK, (ModuleType){"GlobalMeanPool", global_mean_pool},
                     (Arguments){0});
}

static reel_tensor global_max_pool(const ModuleCall *call, reel_tensor x) {
    return reel_global_max_pool(call->tape, x);
}

reel_module reel_global_max_pool_new(void) {
    return plain_new(__func__, REEL_OK, (ModuleType){"GlobalMaxPool", global_max_pool},
                     (Arguments){0});
}

// ---- Shapes

static reel_tensor flatten(const ModuleCall *call, reel_tensor x) {
    return reel_flatten(call->tape, x, 1);
}

reel_module reel_flatten_new(void) {
    return plain_new(__func__, REEL_OK, (ModuleType){"Flatten", flatten}, (Arguments){0});
}

// A size of -1 is worked out from one sample, so that an empty batch has an answer too.
static reel_status reshape(const ModuleCall *call) {
    const reel_shape *sample = &arguments(call)->shape;
    reel_shape input = reel_tensor_shape(call->inputs[0]);
    TRY(check_rank(&input));
    if (!input.rank) return fail(REEL_ERROR_SHAPE, "the input is a scalar, and so has no batch");
    reel_shape shape = {sample->rank + 1, {input.size[0]}};
    int64_t known = 1;
    for (int i = 0; i < sample->rank; i++) known *= sample->size[i] < 0 ? 1 : sample->size[i];
    input.size[0] = 1;
    const int64_t count = shape_count(&input),
                  rest = known && count % known == 0 ? count / known : -1;
    for (int i = 0; i < sample->rank; i++)
        shape.size[i + 1] = sample->size[i] < 0 ? rest : sample->size[i];
    call->outputs[0] = reel_reshape(call->tape, call->inputs[0], shape);
    return REEL_OK;
}

static reel_status check_sample_shape(reel_shape shape) {
    TRY(check_rank(&shape));
    if (shape.rank == REEL_MAX_RANK)
        return fail(REEL_ERROR_SHAPE, "%s leaves no axis for the batch", SHAPE_TEXT(&shape));
    for (int i = 0; i < shape.rank; i++) {
        if (shape.size[i] != -1) continue;
        shape.size[i] = 1;
        break;
    }
    return check_shape(&shape);
}

reel_module reel_reshape_new(reel_shape shape) {
    return plain_new(__func__, check_sample_shape(shape),
                     (ModuleType){"Reshape", .forward = reshape}, (Arguments){.shape = shape});
}
