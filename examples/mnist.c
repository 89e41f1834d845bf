// Trains a small classifier on MNIST-like images. The training loop is in common/training.c.
#include "common/images.h"
#include "common/training.h"

#include <reel/reel.h>
#include <string.h>

static const reel_dense_config dense_relu = {.activation = {REEL_RELU}};

static reel_module mlp(const Images *images) {
    const int64_t pixels = images->channels * images->height * images->width;
    // clang-format off
    return reel_chain(reel_flatten_new(),
                      reel_dense_new(pixels, 256, &dense_relu),
                      reel_dense_new(256, 128, &dense_relu),
                      reel_dense_new(128, images->classes, NULL));
    // clang-format on
}

static reel_module convnet(const Images *images) {
    const reel_conv_config conv_relu = {.kernel = {3, 3}, .same = true, .activation = {REEL_RELU}};
    const reel_pool_config halve = {.kernel = {2, 2}};
    const int64_t features = 64 * (images->height / 4) * (images->width / 4);
    // clang-format off
    return reel_chain(reel_conv_new(images->channels, 32, &conv_relu),
                      reel_max_pool_new(&halve),
                      reel_conv_new(32, 64, &conv_relu),
                      reel_max_pool_new(&halve),
                      reel_flatten_new(),
                      reel_dense_new(features, 128, &dense_relu),
                      reel_dense_new(128, images->classes, NULL));
    // clang-format on
}

int main(int argc, char **argv) {
    const char *name = "mlp";
    const Flag model_flag = {
        .name = "model",
        .value = "NAME",
        .help = "mlp (the default; batch 64) or convnet (batch 128)",
        .text = &name,
    };
    Options options = parse_options(argc, argv, "Trains an image classifier.", model_flag);
    const bool is_mlp = strcmp(name, "mlp") == 0;
    if (!is_mlp && strcmp(name, "convnet") != 0) die("--model is mlp or convnet, not \"%s\"", name);
    if (!options.batch) options.batch = is_mlp ? 64 : 128;
    const uint64_t seed = (uint64_t)options.seed;
    const Images images = read_images(options.data);

    reel_module model = is_mlp ? mlp(&images) : convnet(&images);
    const reel_shape input = REEL_SHAPE(1, images.channels, images.height, images.width);
    must(reel_module_summary(model, input, stdout));
    must(reel_module_init(model, seed));
    must(reel_module_to(model, options.device));

    const reel_loader_config order = {.seed = seed, .shuffle = true, .device = options.device};
    reel_loader loader = reel_loader_new(images.train, options.batch, &order);
    reel_optimizer adam = reel_adam_new(model, 1e-3, NULL);

    train(&(Training){model, loader, adam}, &options);
    printf("test accuracy %.4f\n", accuracy(model, images.test, &options));

    reel_optimizer_free(adam);
    reel_loader_free(loader);
    reel_module_free(model);
    free_images(&images);
    return 0;
}
