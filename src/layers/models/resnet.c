// Residual networks (He et al., 2016). Every ReLU and every addition is part of a BatchNorm.
#include "layers/containers.h"
#include "layers/models/parts.h"
#include "layers/weighted.h"

#include <reel/layers.h>
#include <reel/models.h>

enum { MAX_STAGES = 4, BOTTLENECK_EXPANSION = 4 };

typedef struct {
    int depth;
    bool small_images, bottleneck;
    int blocks[MAX_STAGES];
} Architecture;

static const Architecture architectures[] = {
    {18, .blocks = {2, 2, 2, 2}},
    {34, .blocks = {3, 4, 6, 3}},
    {50, .bottleneck = true, .blocks = {3, 4, 6, 3}},
    {20, .small_images = true, .blocks = {3, 3, 3}},
    {32, .small_images = true, .blocks = {5, 5, 5}},
    {56, .small_images = true, .blocks = {9, 9, 9}},
};

// Runs the convolution `conv` and the normalisation that comes after it.
static reel_tensor conv_then_norm(const ModuleCall *call, const Child *conv, reel_tensor x,
                                  reel_tensor residual) {
    const Child *norm = conv->next;
    reel_tensor y = REEL_NONE;
    if (norm_folds(call, conv, norm, x, residual)) {
        y = call_folded(call, conv, norm, x, residual);
        call_drop(call, x);
    } else {
        const reel_tensor inputs[] = {call_apply(call, conv, x), residual};
        call_drop(call, x);
        call_child(call, norm, inputs, reel_is_none(residual) ? 1 : 2, &y, 1);
        call_drop(call, inputs[0]);
    }
    return y;
}

// A block's settings are the number of convolutions that its children start with.
static reel_tensor apply_block(const ModuleCall *call, reel_tensor x) {
    const int *convs = module_settings(call->self);
    const Child *conv = call->self->children;
    reel_tensor y = x;
    for (int i = 1; i < *convs; i++, conv = conv->next->next)
        y = conv_then_norm(call, conv, y, REEL_NONE);
    if (id_is_failed(y.id)) return y;
    const Child *downsample = own_child(call->self, "downsample");
    return conv_then_norm(call, conv, y, downsample ? call_apply(call, downsample, x) : x);
}

static reel_module conv_new(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride) {
    return he_conv_new(inputs, outputs,
                       &(reel_conv_config){.kernel = {kernel, kernel},
                                           .stride = {stride, stride},
                                           .pad = {kernel / 2, kernel / 2},
                                           .no_bias = true});
}

static reel_module norm_relu_new(int64_t channels) {
    return reel_batch_norm_new(channels, &(reel_batch_norm_config){.activation = {REEL_RELU}});
}

static reel_module block_new(bool bottleneck, int64_t inputs, int64_t width, int64_t outputs,
                             int64_t stride) {
    const ModuleType type = {bottleneck ? "Bottleneck" : "BasicBlock", apply_block};
    const int convs = bottleneck ? 3 : 2;
    Module *block = module_new(&type, &convs, sizeof convs);
    reel_status status = block ? REEL_OK : last_failure();
    status = module_adopt(block, status, "conv1",
                          conv_new(inputs, width, bottleneck ? 1 : 3, bottleneck ? 1 : stride));
    status = module_adopt(block, status, "bn1", norm_relu_new(width));
    status =
        module_adopt(block, status, "conv2", conv_new(width, width, 3, bottleneck ? stride : 1));
    status = module_adopt(block, status, "bn2", norm_relu_new(width));
    if (bottleneck) {
        status = module_adopt(block, status, "conv3", conv_new(width, outputs, 1, 1));
        status = module_adopt(block, status, "bn3", norm_relu_new(outputs));
    }
    if (stride != 1 || inputs != outputs)
        status = module_adopt(
            block, status, "downsample",
            reel_chain(conv_new(inputs, outputs, 1, stride), reel_batch_norm_new(outputs, NULL)));
    return module_publish(block, status, "reel_resnet_new");
}

// `channels` is the number that come in, and becomes the number that go out.
static reel_module stage_new(const Architecture *net, int stage, int64_t width, int64_t *channels) {
    const int64_t outputs = net->bottleneck ? BOTTLENECK_EXPANSION * width : width;
    const reel_module blocks = reel_chain_new(NULL, 0);
    for (int i = 0; i < net->blocks[stage]; i++) {
        add_numbered(blocks, i,
                     block_new(net->bottleneck, *channels, width, outputs, stage && !i ? 2 : 1));
        *channels = outputs;
    }
    return blocks;
}

static reel_status assemble(Module *model, const Architecture *net, int64_t inputs,
                            int64_t classes) {
    const int64_t width = net->small_images ? 16 : 64;
    TRY(module_adopt(model, REEL_OK, "conv1",
                     net->small_images ? conv_new(inputs, width, 3, 1)
                                       : conv_new(inputs, width, 7, 2)));
    TRY(module_adopt(model, REEL_OK, "bn1", norm_relu_new(width)));
    const reel_pool_config pool = {.kernel = {3, 3}, .stride = {2, 2}, .pad = {1, 1}};
    if (!net->small_images) TRY(module_adopt(model, REEL_OK, "maxpool", reel_max_pool_new(&pool)));
    int64_t channels = width;
    for (int stage = 0; stage < MAX_STAGES && net->blocks[stage]; stage++) {
        char name[24];
        snprintf(name, sizeof name, "layer%d", stage + 1);
        TRY(module_adopt(model, REEL_OK, name, stage_new(net, stage, width << stage, &channels)));
    }
    TRY(module_adopt(model, REEL_OK, "avgpool", reel_global_mean_pool_new()));
    return module_adopt(model, REEL_OK, "fc", reel_dense_new(channels, classes, NULL));
}

static reel_status choose(int depth, int64_t classes, const reel_resnet_config *config,
                          const Architecture **net) {
    TRY(CHECK_RESERVED(config));
    TRY(check_classifier(classes, config->channels));
    for (size_t i = 0; i < REEL_COUNT(architectures); i++) {
        *net = &architectures[i];
        if (architectures[i].depth == depth) return REEL_OK;
    }
    return fail(REEL_ERROR_ARGUMENT,
                "there is no ResNet-%d: the depths are 18, 34 and 50, and 20, 32 and 56 for small "
                "images",
                depth);
}

reel_module reel_resnet_new(int depth, int64_t classes, const reel_resnet_config *given) {
    static const ModuleType type = {"ResNet", .forward = chain_forward};
    const reel_resnet_config config = given ? *given : (reel_resnet_config){0};
    const Architecture *net = NULL;
    Module *model = choose(depth, classes, &config, &net) ? NULL : module_new(&type, NULL, 0);
    const int64_t inputs = config.channels ? config.channels : 3;
    return module_publish(model, model ? assemble(model, net, inputs, classes) : last_failure(),
                          __func__);
}
