// Trains a residual network on MNIST-like images. The training loop is in common/training.c.
#include "common/images.h"
#include "common/training.h"

#include <reel/reel.h>

int main(int argc, char **argv) {
    int64_t depth = 20;
    const Flag depth_flag = {
        .name = "depth",
        .value = "N",
        .help = "20 (the default), 32, 56, 18, 34 or 50, each with a batch of 128",
        .integer = &depth,
        .min = 1,
        .max = INT32_MAX,
    };
    Options options = parse_options(argc, argv, "Trains a residual network.", depth_flag);
    if (!options.batch) options.batch = 128;
    const uint64_t seed = (uint64_t)options.seed;
    const Images images = read_images(options.data);

    const reel_resnet_config input = {.channels = images.channels};
    reel_module model = reel_resnet_new((int)depth, images.classes, &input);
    must(reel_module_init(model, seed));
    must(reel_module_to(model, options.device));

    // BatchNorm cannot take statistics from one value, so a last batch of one sample is left out.
    const int64_t samples = reel_dataset_size(images.train);
    const reel_loader_config order = {
        .seed = seed,
        .shuffle = true,
        .device = options.device,
        .drop_last = samples > 1 && samples % options.batch == 1,
    };
    reel_loader loader = reel_loader_new(images.train, options.batch, &order);
    must(reel_check(loader));

    const reel_sgd_config nesterov = {.momentum = 0.9, .nesterov = true, .weight_decay = 5e-4};
    reel_optimizer sgd = reel_sgd_new(model, 0.1, &nesterov);
    const int64_t steps = options.epochs * reel_loader_batches(loader);
    reel_schedule one_cycle = reel_one_cycle_schedule_new(sgd, steps, NULL);

    train(&(Training){model, loader, sgd, one_cycle}, &options);
    printf("test accuracy %.4f\n", accuracy(model, images.test, &options));

    reel_schedule_free(one_cycle);
    reel_optimizer_free(sgd);
    reel_loader_free(loader);
    reel_module_free(model);
    free_images(&images);
    return 0;
}
