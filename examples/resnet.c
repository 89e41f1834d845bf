// Trains a residual network with reel_fit(), on CIFAR-10 or MNIST-like images.
#include "common/images.h"
#include "common/stop.h"
#include "common/training.h"

#include <reel/augment.h>
#include <reel/fit.h>
#include <reel/reel.h>

// The standard recipe for CIFAR-10 (He et al., 2016), with that set's statistics.
static void augment(Images *images) {
    const reel_augment_config test = {.mean = {0.4914, 0.4822, 0.4465},
                                      .std = {0.247, 0.2435, 0.2616}};
    reel_augment_config train = test;
    train.crop = REEL_CROP_RANDOM;
    train.padding = 4;
    train.flip = true;
    const Images plain = *images;
    images->train = reel_dataset_augment(plain.train, &train);
    images->test = reel_dataset_augment(plain.test, &test);
    free_images(&plain);
    printf("colour images: normalising, and training on random crops and flips\n");
}

// --max-steps 0 tests a checkpoint, but to reel_fit() a limit of zero is none.
static reel_status stop_if_asked(reel_fit_report *report, void *user) {
    const Options *options = user;
    report->stop = stop_is_asked() || options->max_steps == 0;
    return REEL_OK;
}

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
    Images images = read_images(options.data, options.size);
    if (images.channels == 3) augment(&images);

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
    must(reel_distribute(options.group, model, loader));

    const reel_sgd_config nesterov = {.momentum = 0.9, .nesterov = true, .weight_decay = 5e-4};
    reel_optimizer sgd = reel_sgd_new(model, 0.1, &nesterov);
    const int64_t steps = options.epochs * reel_loader_batches(loader);
    reel_schedule one_cycle = reel_one_cycle_schedule_new(sgd, steps, NULL);
    must(reel_schedule_allow_changes(one_cycle)); // so that a run can resume with more --epochs

    const reel_tape_config tape = tape_config(&options);
    const reel_fit_config fit = {
        .epochs = options.epochs,
        .max_steps = options.max_steps,
        .callback = stop_if_asked,
        .user = &options,
        .tape = &tape,
        .schedule = one_cycle,
        .resume = options.saving.resume,
        .checkpoint = options.saving.path,
        .save_every = options.saving.every,
        .progress = stdout,
    };
    if (fit.checkpoint) catch_stop_signals(options.group, fit.checkpoint, fit.resume);
    reel_fit_report end;
    must(reel_fit(model, sgd, loader, &fit, &end));
    exit_if_stopped(fit.checkpoint, end.step);
    printf("test accuracy %.4f\n", accuracy(model, images.test, &options));

    reel_schedule_free(one_cycle);
    reel_optimizer_free(sgd);
    reel_loader_free(loader);
    reel_module_free(model);
    free_images(&images);
    must(reel_group_free(options.group));
    return 0;
}
