// Trains a small classifier on MNIST-like images, in a loop written by hand.
#include "common/checkpoint.h"
#include "common/images.h"
#include "common/training.h"

#include <reel/progress.h>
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

typedef struct {
    reel_module model;
    reel_optimizer optimizer;
} Learner;

// One step, from images and labels to the loss. A GPU records it once and replays it as a graph.
// A failed operation fails whatever uses its result, so the forward pass needs no checks.
static reel_status learn(reel_tape tape, const reel_tensor *batch, reel_tensor *loss, void *user) {
    const Learner *learner = user;
    reel_tensor logits = reel_forward(tape, learner->model, batch[0]);
    *loss = reel_cross_entropy(tape, logits, batch[1], NULL);
    const reel_status status = reel_backward(tape, *loss);
    return status ? status : reel_optimizer_step(learner->optimizer, tape);
}

static void train(Learner *learner, reel_loader loader, const Options *options) {
    const int64_t epoch_steps = reel_loader_batches(loader);
    int64_t step = 0, last_step = options->epochs * epoch_steps;
    if (last_step > options->max_steps) last_step = options->max_steps;
    const reel_tape_config settings = tape_config(options);
    reel_tape tape = reel_tape_new(REEL_TRAIN, &settings);
    reel_step learning = reel_step_new(learn, learner, 2, 1, NULL);

    // Everything that the next step depends on. One list serves for loading and for saving.
    const reel_entry state[] = {
        reel_module_entry("model", learner->model),
        reel_optimizer_entry("optimizer", learner->optimizer),
        reel_loader_entry("loader", loader),
        reel_tape_entry("random", tape),
        reel_int_entry("step", &step),
    };
    const Checkpoint checkpoint = {options->saving, state, REEL_COUNT(state), options->group};
    open_checkpoint(&checkpoint);

    const reel_progress_config span = {.first_step = step, .last_step = last_step};
    reel_progress progress = reel_progress_new(stdout, options->epochs, epoch_steps, &span);
    while (step < last_step) {
        reel_batch batch;
        if (!reel_loader_next(loader, tape, &batch)) continue; // an epoch has ended
        const reel_tensor inputs[] = {batch.input, batch.target};
        reel_tensor loss;
        must(reel_step_run(learning, tape, inputs, 2, &loss, 1));
        must(reel_progress_step(progress, reel_mean_over_ranks(tape, loss)));
        reel_tape_reset(tape);
        checkpoint_step(&checkpoint, ++step);
    }
    close_checkpoint(&checkpoint, step);
    reel_progress_free(progress);
    reel_step_free(learning);
    reel_tape_free(tape);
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
    const Images images = read_images(options.data, options.size);

    reel_module model = is_mlp ? mlp(&images) : convnet(&images);
    const reel_shape input = REEL_SHAPE(1, images.channels, images.height, images.width);
    must(reel_module_summary(model, input, stdout));
    must(reel_module_init(model, seed));
    must(reel_module_to(model, options.device));

    const reel_loader_config order = {.seed = seed, .shuffle = true, .device = options.device};
    reel_loader loader = reel_loader_new(images.train, options.batch, &order);
    must(reel_distribute(options.group, model, loader));
    reel_optimizer adam = reel_adam_new(model, 1e-3, NULL);

    train(&(Learner){model, adam}, loader, &options);
    printf("test accuracy %.4f\n", accuracy(model, images.test, &options));

    reel_optimizer_free(adam);
    reel_loader_free(loader);
    reel_module_free(model);
    free_images(&images);
    must(reel_group_free(options.group));
    return 0;
}
