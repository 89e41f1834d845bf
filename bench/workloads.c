#include "workloads.h"

#include <reel/gpt.h>
#include <reel/index.h>
#include <reel/recurrent.h>

static const reel_dense_config dense_relu = {.activation = {REEL_RELU}};

static reel_module mlp(int64_t size, int64_t classes) {
    return reel_chain(reel_dense_new(size * size, 256, &dense_relu),
                      reel_dense_new(256, 128, &dense_relu), reel_dense_new(128, classes, NULL));
}

static reel_module convnet(int64_t size, int64_t classes) {
    const reel_conv_config conv = {.kernel = {3, 3}, .same = true, .activation = {REEL_RELU}};
    const reel_pool_config halve = {.kernel = {2, 2}};
    return reel_chain(reel_conv_new(1, 32, &conv), reel_max_pool_new(&halve),
                      reel_conv_new(32, 64, &conv), reel_max_pool_new(&halve), reel_flatten_new(),
                      reel_dense_new(64 * (size / 4) * (size / 4), 128, &dense_relu),
                      reel_dense_new(128, classes, NULL));
}

static reel_module autoencoder(int64_t size, int64_t classes) {
    (void)classes;
    const reel_conv_config down = {
        .kernel = {4, 4}, .stride = {2, 2}, .pad = {1, 1}, .activation = {REEL_RELU}};
    // Where halving dropped an odd row and column, doubling puts them back.
    reel_conv_config up = down, last = down;
    up.output_padding[0] = up.output_padding[1] = size / 2 % 2;
    last.output_padding[0] = last.output_padding[1] = size % 2;
    last.activation.kind = REEL_TANH;
    return reel_chain(reel_conv_new(1, 32, &down), reel_conv_new(32, 64, &down),
                      reel_conv_transpose_new(64, 32, &up), reel_conv_transpose_new(32, 1, &last));
}

static reel_module resnet20(int64_t size, int64_t classes) {
    (void)size;
    return reel_resnet_new(20, classes, NULL);
}

static reel_module resnet18(int64_t size, int64_t classes) {
    (void)size;
    return reel_resnet_new(18, classes, NULL);
}

static reel_module resnet50(int64_t size, int64_t classes) {
    (void)size;
    return reel_resnet_new(50, classes, NULL);
}

static reel_module conv_norm_relu(int64_t inputs, int64_t outputs, reel_conv_config conv) {
    conv.no_bias = true;
    const reel_batch_norm_config norm = {.activation = {REEL_RELU}};
    return reel_chain(reel_conv_new(inputs, outputs, &conv), reel_batch_norm_new(outputs, &norm));
}

static reel_conv_config three_by_three(int64_t stride, int64_t groups) {
    return (reel_conv_config){
        .kernel = {3, 3}, .stride = {stride, stride}, .pad = {1, 1}, .groups = groups};
}

// MobileNet's first version: each block is a depthwise convolution, then a pointwise one.
static reel_module mobilenet(int64_t size, int64_t classes) {
    (void)size;
    static const struct {
        int64_t width, stride;
    } plan[] = {{64, 1},  {128, 2}, {128, 1}, {256, 2}, {256, 1},  {512, 2}, {512, 1},
                {512, 1}, {512, 1}, {512, 1}, {512, 1}, {1024, 2}, {1024, 1}};
    reel_module blocks[REEL_COUNT(plan)];
    int64_t width = 32;
    reel_module stem = conv_norm_relu(3, width, three_by_three(2, 1));
    for (size_t i = 0; i < REEL_COUNT(plan); i++) {
        blocks[i] =
            reel_chain(conv_norm_relu(width, width, three_by_three(plan[i].stride, width)),
                       conv_norm_relu(width, plan[i].width, (reel_conv_config){.kernel = {1, 1}}));
        width = plan[i].width;
    }
    return reel_chain(stem, reel_chain_new(blocks, REEL_COUNT(blocks)), reel_global_mean_pool_new(),
                      reel_dense_new(width, classes, NULL));
}

// A classifier of raw waveforms: one long strided filter, then short ones.
static reel_module conv1d(int64_t size, int64_t classes) {
    (void)size;
    const reel_conv_config wide = {.kernel = {80}, .stride = {4}, .pad = {38}};
    const reel_conv_config narrow = {.kernel = {3}, .pad = {1}};
    const reel_pool_config quarter = {.kernel = {4}};
    return reel_chain(conv_norm_relu(1, 64, wide), reel_max_pool_new(&quarter),
                      conv_norm_relu(64, 64, narrow), reel_max_pool_new(&quarter),
                      conv_norm_relu(64, 128, narrow), reel_max_pool_new(&quarter),
                      conv_norm_relu(128, 256, narrow), reel_global_mean_pool_new(),
                      reel_dense_new(256, classes, NULL));
}

static reel_module gpt(int64_t size, int64_t classes) {
    return reel_gpt_new(classes, size, &(reel_gpt_config){.layers = 4, .width = 256, .heads = 4});
}

static reel_module lstm(int64_t size, int64_t classes) {
    (void)size;
    return reel_chain(reel_embedding_new(classes, 128, NULL),
                      reel_lstm_new(128, 256, &(reel_recurrent_config){.layers = 2}),
                      reel_dense_new(256, classes, NULL));
}

static reel_optimizer adamw(reel_module model) {
    return reel_adamw_new(model, 1e-3, NULL);
}

static reel_optimizer adam(reel_module model) {
    return reel_adam_new(model, 1e-3, NULL);
}

static reel_optimizer sgd(reel_module model) {
    return reel_sgd_new(model, 0.01, &(reel_sgd_config){.momentum = 0.9, .weight_decay = 5e-4});
}

// clang-format off
const Workload workloads[] = {
    // name         model        optimiser  batch  channels  axes  size  classes
    {"mlp",         mlp,         adam,      64,    1,        0,    28,   10},
    {"convnet",     convnet,     adam,      128,   1,        2,    28,   10},
    {"autoencoder", autoencoder, adam,      128,   1,        2,    28,   0},
    {"resnet20",    resnet20,    sgd,       128,   3,        2,    32,   10},
    {"resnet18",    resnet18,    sgd,       16,    3,        2,    224,  1000},
    {"resnet50",    resnet50,    sgd,       8,     3,        2,    224,  1000},
    {"mobilenet",   mobilenet,   sgd,       16,    3,        2,    224,  1000},
    {"conv1d",      conv1d,      adam,      32,    1,        1,    8000, 10},
    {"gpt",         gpt,         adamw,     16,    0,        1,    128,  96},
    {"lstm",        lstm,        adamw,     32,    0,        1,    128,  96},
    {NULL},
};
// clang-format on
