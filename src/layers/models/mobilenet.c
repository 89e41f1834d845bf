// MobileNetV2 (Sandler et al., 2018). Every ReLU6 is part of a BatchNorm.
#include "layers/containers.h"
#include "layers/models/parts.h"

#include <math.h>
#include <reel/arithmetic.h>
#include <reel/layers.h>
#include <reel/models.h>

enum { STEM_CHANNELS = 32, LAST_CHANNELS = 1280, CHANNEL_MULTIPLE = 8, MAX_WIDTH = 1000 };

// Only a stage's first block has its stride.
static const struct {
    int expansion, channels, blocks, stride;
} stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
              {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};

// The nearest multiple, or the next if that would lose over a tenth.
static int64_t round_channels(double channels) {
    const int64_t nearest = (int64_t)(channels / CHANNEL_MULTIPLE + 0.5) * CHANNEL_MULTIPLE;
    return (double)nearest < 0.9 * channels ? nearest + CHANNEL_MULTIPLE : nearest;
}

static reel_module conv_norm_relu6_new(int64_t inputs, int64_t outputs, int64_t kernel,
                                       int64_t stride, int64_t groups) {
    const reel_conv_config conv = {.kernel = {kernel, kernel},
                                   .stride = {stride, stride},
                                   .pad = {kernel / 2, kernel / 2},
                                   .groups = groups,
                                   .no_bias = true};
    const reel_batch_norm_config norm = {.activation = {REEL_RELU6}};
    return reel_chain(reel_conv_new(inputs, outputs, &conv), reel_batch_norm_new(outputs, &norm));
}

// A block's settings say whether it adds its input.
static reel_tensor apply_block(const ModuleCall *call, reel_tensor x) {
    const bool *residual = module_settings(call->self);
    const reel_tensor y = call_apply(call, call->self->children, x);
    return *residual ? reel_add(call->tape, y, x) : y;
}

static reel_module block_new(int64_t inputs, int64_t outputs, int expansion, int stride) {
    static const ModuleType type = {"InvertedResidual", apply_block};
    const int64_t hidden = inputs * expansion;
    const reel_conv_config projection = {.kernel = {1, 1}, .no_bias = true};
    const reel_module conv = reel_chain_new(NULL, 0);
    int number = 0;
    if (expansion > 1) add_numbered(conv, number++, conv_norm_relu6_new(inputs, hidden, 1, 1, 1));
    add_numbered(conv, number++, conv_norm_relu6_new(hidden, hidden, 3, stride, hidden));
    add_numbered(conv, number++, reel_conv_new(hidden, outputs, &projection));
    add_numbered(conv, number, reel_batch_norm_new(outputs, NULL));
    const bool residual = stride == 1 && inputs == outputs;
    Module *block = module_new(&type, &residual, sizeof residual);
    return module_publish(block,
                          module_adopt(block, block ? REEL_OK : last_failure(), "conv", conv),
                          "reel_mobilenet_v2_new");
}

static reel_module features_new(int64_t inputs, int64_t outputs, double width) {
    const reel_module features = reel_chain_new(NULL, 0);
    int64_t channels = round_channels(STEM_CHANNELS * width);
    int number = 0;
    add_numbered(features, number++, conv_norm_relu6_new(inputs, channels, 3, 2, 1));
    for (size_t s = 0; s < REEL_COUNT(stages); s++) {
        const int64_t next = round_channels(stages[s].channels * width);
        for (int i = 0; i < stages[s].blocks; i++, channels = next)
            add_numbered(features, number++,
                         block_new(channels, next, stages[s].expansion, i ? 1 : stages[s].stride));
    }
    add_numbered(features, number, conv_norm_relu6_new(channels, outputs, 1, 1, 1));
    return features;
}

static reel_status assemble(Module *model, int64_t classes, const reel_mobilenet_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_classifier(classes, config->channels));
    const double width = config->width == 0 ? 1 : config->width;
    if (!(width > 0 && width <= MAX_WIDTH))
        return fail(REEL_ERROR_ARGUMENT, "the width must be above 0 and at most %d, but is %g",
                    MAX_WIDTH, width);
    const int64_t last = round_channels(LAST_CHANNELS * fmax(width, 1));
    TRY(module_adopt(model, REEL_OK, "features",
                     features_new(config->channels ? config->channels : 3, last, width)));
    TRY(module_adopt(model, REEL_OK, "avgpool", reel_global_mean_pool_new()));
    TRY(module_adopt(model, REEL_OK, "classifier",
                     reel_chain(classifier_dropout_new(config->dropout, config->no_dropout, 0.2),
                                reel_dense_new(last, classes, NULL))));
    return set_classifier_init(model);
}

reel_module reel_mobilenet_v2_new(int64_t classes, const reel_mobilenet_config *config) {
    static const ModuleType type = {"MobileNetV2", .forward = chain_forward};
    static const reel_mobilenet_config defaults;
    Module *model = module_new(&type, NULL, 0);
    return module_publish(
        model, model ? assemble(model, classes, config ? config : &defaults) : last_failure(),
        __func__);
}
