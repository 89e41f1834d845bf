// VGG (Simonyan and Zisserman, 2015). Every ReLU is part of the layer before it.
#include "layers/containers.h"
#include "layers/models/parts.h"

#include <reel/layers.h>
#include <reel/models.h>

enum { STAGES = 5, WIDEST = 512, POOLED = 7, HIDDEN = 4096 };

static const struct {
    int depth, convs[STAGES];
} architectures[] = {
    {11, {1, 1, 2, 2, 2}}, {13, {2, 2, 2, 2, 2}}, {16, {2, 2, 3, 3, 3}}, {19, {2, 2, 4, 4, 4}}};

static reel_module features_new(const int convs[STAGES], int64_t channels, bool batch_norm) {
    const reel_conv_config conv = {
        .kernel = {3, 3}, .pad = {1, 1}, .activation = {batch_norm ? REEL_IDENTITY : REEL_RELU}};
    const reel_batch_norm_config norm = {.activation = {REEL_RELU}};
    const reel_module features = reel_chain_new(NULL, 0);
    int number = 0;
    for (int stage = 0; stage < STAGES; stage++) {
        const int64_t width = min64(INT64_C(64) << stage, WIDEST);
        for (int i = 0; i < convs[stage]; i++) {
            add_numbered(features, number++, reel_conv_new(channels, width, &conv));
            if (batch_norm) add_numbered(features, number++, reel_batch_norm_new(width, &norm));
            number++; // the ReLU
            channels = width;
        }
        add_numbered(features, number++, reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}}));
    }
    return features;
}

static reel_module classifier_new(int64_t classes, const reel_vgg_config *config) {
    const reel_dense_config relu = {.activation = {REEL_RELU}};
    const reel_module classifier = reel_chain_new(NULL, 0);
    for (int i = 0; i < 2; i++) {
        add_numbered(classifier, 3 * i,
                     reel_dense_new(i ? HIDDEN : WIDEST * POOLED * POOLED, HIDDEN, &relu));
        add_numbered(classifier, 3 * i + 2,
                     classifier_dropout_new(config->dropout, config->no_dropout, 0.5));
    }
    add_numbered(classifier, 6, reel_dense_new(HIDDEN, classes, NULL));
    return classifier;
}

static reel_status assemble(Module *model, int depth, int64_t classes,
                            const reel_vgg_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_classifier(classes, config->channels));
    const int *convs = NULL;
    for (size_t i = 0; i < REEL_COUNT(architectures); i++) {
        if (architectures[i].depth == depth) convs = architectures[i].convs;
    }
    if (!convs)
        return fail(REEL_ERROR_ARGUMENT, "there is no VGG-%d: the depths are 11, 13, 16 and 19",
                    depth);
    const int64_t channels = config->channels ? config->channels : 3;
    TRY(module_adopt(model, REEL_OK, "features",
                     features_new(convs, channels, config->batch_norm)));
    TRY(module_adopt(model, REEL_OK, "avgpool",
                     reel_adaptive_mean_pool_new(REEL_SHAPE(POOLED, POOLED))));
    TRY(module_adopt(model, REEL_OK, "flatten", reel_flatten_new()));
    TRY(module_adopt(model, REEL_OK, "classifier", classifier_new(classes, config)));
    return set_classifier_init(model);
}

reel_module reel_vgg_new(int depth, int64_t classes, const reel_vgg_config *config) {
    static const ModuleType type = {"VGG", .forward = chain_forward};
    static const reel_vgg_config defaults;
    Module *model = module_new(&type, NULL, 0);
    return module_publish(model,
                          model ? assemble(model, depth, classes, config ? config : &defaults)
                                : last_failure(),
                          __func__);
}
