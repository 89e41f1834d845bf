// Squeezes MNIST-like images through a short code and back, and draws what comes out.
#include "common/checkpoint.h"
#include "common/images.h"

#include <inttypes.h>
#include <reel/formats.h>

enum { BATCH = 64, SHOWN = 12, CHANNELS = 32 };

// A stride of 2 rounds an odd size up, so the way back adds a row only to an even one.
static reel_conv_config doubling_to(int64_t height, int64_t width, reel_activation_kind kind) {
    return (reel_conv_config){.kernel = {3, 3},
                              .stride = {2, 2},
                              .pad = {1, 1},
                              .output_padding = {1 - height % 2, 1 - width % 2},
                              .activation = {kind}};
}

static reel_module autoencoder(const Images *images, int64_t code) {
    const int64_t height = images->height, width = images->width;
    const reel_shape small = REEL_SHAPE(CHANNELS, (height + 3) / 4, (width + 3) / 4);
    const int64_t features = small.size[0] * small.size[1] * small.size[2];
    const reel_conv_config halving = {
        .kernel = {3, 3}, .stride = {2, 2}, .pad = {1, 1}, .activation = {REEL_RELU}};
    const reel_conv_config to_half = doubling_to((height + 1) / 2, (width + 1) / 2, REEL_RELU);
    const reel_conv_config to_full = doubling_to(height, width, REEL_IDENTITY);
    // clang-format off
    return reel_chain(
        reel_named("encoder", reel_chain(
            reel_conv_new(images->channels, CHANNELS / 2, &halving),
            reel_conv_new(CHANNELS / 2, CHANNELS, &halving),
            reel_flatten_new(),
            reel_dense_new(features, code, NULL))),
        reel_named("decoder", reel_chain(
            reel_dense_new(code, features, &(reel_dense_config){.activation = {REEL_RELU}}),
            reel_reshape_new(small),
            reel_conv_transpose_new(CHANNELS, CHANNELS / 2, &to_half),
            reel_conv_transpose_new(CHANNELS / 2, images->channels, &to_full))));
    // clang-format on
}

static void learn(reel_module model, reel_optimizer adam, reel_tape tape, reel_tensor images) {
    const reel_tensor logits = reel_forward(tape, model, images);
    must(reel_backward(tape, reel_bce_with_logits(tape, logits, images, NULL)));
    must(reel_optimizer_step(adam, tape));
    must(reel_tape_reset(tape));
}

// Images [count, channels, height, width] side by side, as [channels, height, count * width].
static reel_tensor in_a_row(reel_tape tape, reel_tensor images) {
    const reel_tensor first = reel_slice(tape, images, 0, 0, SHOWN, 1);
    return reel_flatten(tape, reel_permute(tape, first, REEL_AXES(1, 2, 0, 3)), 2);
}

// Gives the mean squared error, and draws the first images above their reconstructions.
static double test(reel_module model, reel_loader loader, reel_tape tape, const char *picture) {
    double sum = 0, count = 0;
    for (reel_batch batch; reel_loader_next(loader, tape, &batch); reel_tape_reset(tape)) {
        const reel_tensor copies = reel_sigmoid(tape, reel_forward(tape, model, batch.input));
        double error;
        must(reel_item(reel_mse(tape, copies, batch.input, NULL), &error));
        sum += error * (double)batch.size;
        count += (double)batch.size;
        if (batch.index > 0) continue;
        const reel_tensor rows[] = {in_a_row(tape, batch.input), in_a_row(tape, copies)};
        must(reel_image_write(picture, reel_concat(tape, rows, 2, 1)));
    }
    return sum / count;
}

int main(int argc, char **argv) {
    const char *data = NULL, *picture = "reconstructions.png";
    int64_t epochs = 3, code = 32, seed = 0;
    reel_device device = REEL_CPU;
    Saving saving = {0};
    const Flag flags[] = {
        {"data", "DIR", "a folder laid out as MNIST (default: Fashion-MNIST)", .text = &data},
        {"out", "FILE", "the picture (default reconstructions.png)", .text = &picture},
        {"epochs", "N", "default 3", .integer = &epochs, .min = 1, .max = INT32_MAX},
        {"code", "N", "numbers in the code (default 32)", .integer = &code, .min = 1, .max = 4096},
        {"seed", "N", "default 0", .integer = &seed, .max = INT64_MAX},
        {"device", "NAME", "cpu (the default), cuda or cuda:N", .device = &device},
        SAVING_FLAGS(saving)};
    parse_command(argc, argv, &(Command){"Trains an autoencoder.", NULL, flags, REEL_COUNT(flags)});
    check_saving(&saving);
    const Images images = read_images(data, 0);

    reel_module model = autoencoder(&images, code);
    must(reel_module_init(model, (uint64_t)seed));
    must(reel_module_to(model, device));
    reel_optimizer adam = reel_adam_new(model, 3e-3, NULL);
    const reel_loader_config shuffled = {.seed = (uint64_t)seed, .device = device, .shuffle = true};
    reel_loader training = reel_loader_new(images.train, BATCH, &shuffled);
    reel_loader testing = reel_loader_new(images.test, BATCH, &(reel_loader_config){0, device});
    reel_tape tape = reel_tape_new(REEL_TRAIN, NULL), eval = reel_tape_new(REEL_EVAL, NULL);

    int64_t step = 0;
    const reel_entry state[] = {
        reel_module_entry("model", model), reel_optimizer_entry("optimizer", adam),
        reel_loader_entry("loader", training), reel_int_entry("step", &step)};
    const Checkpoint checkpoint = {saving, state, REEL_COUNT(state)};
    open_checkpoint(&checkpoint);

    // Testing comes first, so a picture that cannot be written costs no training.
    for (int64_t epoch = reel_loader_epoch(training);; epoch++) {
        const double error = test(model, testing, eval, picture);
        if (reel_loader_position(training) == 0)
            printf("epoch %" PRId64 ": test error %.5f\n", epoch, error);
        fflush(stdout);
        if (epoch >= epochs) break;
        for (reel_batch batch; reel_loader_next(training, tape, &batch);) {
            learn(model, adam, tape, batch.input);
            checkpoint_step(&checkpoint, ++step);
        }
    }
    close_checkpoint(&checkpoint, step);
    printf("%s has test images above their reconstructions\n", picture);

    reel_tape_free(eval);
    reel_tape_free(tape);
    reel_loader_free(testing);
    reel_loader_free(training);
    reel_optimizer_free(adam);
    reel_module_free(model);
    free_images(&images);
    return 0;
}
