// LayerNorm, RMSNorm, GroupNorm and InstanceNorm.
#include "layers/call.h"
#include "layers/counts.h"
#include "ops/layer_norm.h"

#include <inttypes.h>
#include <reel/tensor.h>

// Here the settings' `shape` is that of the parameters, for every kind.
static reel_tensor normalise(const ModuleCall *call, reel_tensor x) {
    const SampleNorm *norm = module_settings(call->self);
    const reel_shape input = reel_tensor_shape(x);
    if (!norm_is_trailing(norm) && input.rank >= 2 && input.size[1] != norm->shape.size[0]) {
        reel_fail(REEL_ERROR_SHAPE,
                  "input %s has %" PRId64 " channels, but the layer takes %" PRId64,
                  SHAPE_TEXT(&input), input.size[1], norm->shape.size[0]);
        return FAILED(reel_tensor);
    }
    return run_sample_norm(call->tape, *norm, x, own_tensor(call->self, "weight"),
                           own_tensor(call->self, "bias"));
}

static reel_status check_layer(const SampleNorm *norm) {
    TRY(check_rank(&norm->shape));
    for (int axis = 0; axis < norm->shape.rank; axis++)
        TRY(check_positive(norm->shape.size[axis],
                           norm_is_trailing(norm) ? "features" : "channels"));
    return check_sample_norm(norm, norm->shape.size[0]);
}

static reel_status declare(Module *layer, const SampleNorm *norm) {
    if (norm->config.no_affine) return REEL_OK;
    TRY(module_declare(layer, "weight", REEL_PARAMETER, &norm->shape, layout_row_major(),
                       &(reel_tensor_config){.value = 1}));
    if (norm->config.no_bias || norm->kind == NORM_RMS) return REEL_OK;
    return module_declare(layer, "bias", REEL_PARAMETER, &norm->shape, layout_row_major(),
                          &(reel_tensor_config){0});
}

static reel_module norm_new(const char *function, SampleNorm norm) {
    static const ModuleType types[] = {[NORM_LAYER] = {"LayerNorm", normalise},
                                       [NORM_RMS] = {"RMSNorm", normalise},
                                       [NORM_GROUP] = {"GroupNorm", normalise},
                                       [NORM_INSTANCE] = {"InstanceNorm", normalise}};
    Module *layer = check_layer(&norm) ? NULL : module_new(&types[norm.kind], &norm, sizeof norm);
    return module_publish(layer, layer ? declare(layer, &norm) : last_failure(), function);
}

reel_module reel_layer_norm_new(reel_shape shape, const reel_norm_config *config) {
    return norm_new(__func__, (SampleNorm){NORM_LAYER, norm_config_of(config), shape});
}

reel_module reel_rms_norm_new(reel_shape shape, const reel_norm_config *config) {
    return norm_new(__func__, (SampleNorm){NORM_RMS, norm_config_of(config), shape});
}

reel_module reel_group_norm_new(int64_t groups, int64_t channels, const reel_norm_config *config) {
    return norm_new(__func__,
                    (SampleNorm){NORM_GROUP, norm_config_of(config), REEL_SHAPE(channels), groups});
}

reel_module reel_instance_norm_new(int64_t channels, const reel_instance_norm_config *config) {
    return norm_new(__func__, (SampleNorm){NORM_INSTANCE, norm_config_of_instance(config),
                                           REEL_SHAPE(channels)});
}
