// Scale, Bilinear and PReLU.
#include "layers/call.h"
#include "layers/counts.h"
#include "ops/activation.h"
#include "ops/broadcast.h"

#include <math.h>
#include <reel/arithmetic.h>
#include <reel/layers.h>
#include <reel/tensor.h>

typedef struct {
    reel_shape shape;
    reel_tensor_config start;
} Declared;

// `status` is that of checking the sizes.
static reel_module layer_new(const char *function, reel_status status, const ModuleType *type,
                             const reel_dense_config *given, Declared weight, Declared bias) {
    const reel_dense_config config = given ? *given : (reel_dense_config){0};
    Module *layer =
        status || CHECK_RESERVED(&config) || activation_from(config.activation, &(Activation){0})
            ? NULL
            : module_new(type, &config, sizeof config);
    if (!layer) return module_publish(NULL, last_failure(), function);
    const Layout layout = layout_row_major();
    status = module_declare(layer, "weight", REEL_PARAMETER, &weight.shape, layout, &weight.start);
    if (!status && !config.no_bias)
        status = module_declare(layer, "bias", REEL_PARAMETER, &bias.shape, layout, &bias.start);
    return module_publish(layer, status, function);
}

static reel_status scale(const ModuleCall *call) {
    const reel_dense_config *config = module_settings(call->self);
    const reel_tensor weight = own_tensor(call->self, "weight");
    const reel_tensor bias = own_tensor(call->self, "bias");
    const reel_shape input = reel_tensor_shape(call->inputs[0]), own = reel_tensor_shape(weight);
    reel_shape both;
    TRY(check_rank(&input));
    if (!broadcast_shapes(&input, &own, &both) || !shape_equal(&both, &input))
        return fail(REEL_ERROR_SHAPE, "the weight %s does not broadcast to the input %s",
                    SHAPE_TEXT(&own), SHAPE_TEXT(&input));
    reel_tensor y = reel_mul(call->tape, call->inputs[0], weight);
    if (bias.id) y = reel_add(call->tape, y, bias);
    if (config->activation.kind != REEL_IDENTITY)
        y = reel_activate(call->tape, y, config->activation);
    call->outputs[0] = y;
    return REEL_OK;
}

reel_module reel_scale_new(reel_shape shape, const reel_dense_config *config) {
    static const ModuleType type = {"Scale", .forward = scale};
    return layer_new(__func__, check_shape(&shape), &type, config, (Declared){shape, {.value = 1}},
                     (Declared){shape});
}

static reel_status bilinear(const ModuleCall *call) {
    call->outputs[0] = reel_bilinear(call->tape, call->inputs[0], call->inputs[1],
                                     own_tensor(call->self, "weight"),
                                     own_tensor(call->self, "bias"), module_settings(call->self));
    return REEL_OK;
}

reel_module reel_bilinear_new(int64_t first_inputs, int64_t second_inputs, int64_t outputs,
                              const reel_dense_config *config) {
    static const ModuleType type = {"Bilinear", .forward = bilinear, .inputs = 2};
    reel_status status = check_positive(min64(first_inputs, second_inputs), "inputs");
    if (!status) status = check_positive(outputs, "outputs");
    const reel_tensor_config start = {REEL_INIT_UNIFORM, .value = 1 / sqrt((double)first_inputs)};
    return layer_new(__func__, status, &type, config,
                     (Declared){REEL_SHAPE(outputs, first_inputs, second_inputs), start},
                     (Declared){REEL_SHAPE(outputs), start});
}

static reel_tensor prelu(const ModuleCall *call, reel_tensor x) {
    return reel_prelu(call->tape, x, own_tensor(call->self, "weight"));
}

reel_module reel_prelu_new(int64_t channels) {
    static const ModuleType type = {"PReLU", prelu};
    return layer_new(__func__, check_positive(channels, "channels"), &type,
                     &(reel_dense_config){.no_bias = true},
                     (Declared){REEL_SHAPE(channels), {.value = 0.25}}, (Declared){0});
}
