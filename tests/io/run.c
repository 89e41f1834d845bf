#include "io/run.h"

#include "core/error.h"

#include <string.h>

static reel_loader loader_new(uint64_t seed) {
    float inputs[SAMPLES * 2 * 4 * 4];
    int64_t labels[SAMPLES];
    Draws draws = {.key = 1};
    for (size_t i = 0; i < REEL_COUNT(inputs); i++) inputs[i] = (float)draw_normal(&draws);
    for (size_t i = 0; i < SAMPLES; i++) labels[i] = draw_between(&draws, 0, 2);
    const reel_tensor x = reel_tensor_from(inputs, sizeof inputs, REEL_SHAPE(SAMPLES, 2, 4, 4),
                                           REEL_FLOAT32, REEL_CPU);
    const reel_tensor y =
        reel_tensor_from(labels, sizeof labels, REEL_SHAPE(SAMPLES), REEL_INT64, REEL_CPU);
    const reel_dataset dataset = reel_dataset_new(x, y, NULL);
    const reel_loader loader = reel_loader_new(
        dataset, BATCH,
        &(reel_loader_config){.seed = seed, .device = test_device(), .shuffle = true});
    reel_dataset_free(dataset);
    reel_tensor_free(x);
    reel_tensor_free(y);
    return loader;
}

void run_start(Run *run, uint64_t seed, bool adam) {
    *run = (Run){.model = reel_chain(reel_conv_new(2, 3, &(reel_conv_config){.kernel = {3, 3}}),
                                     reel_batch_norm_new(3, NULL), reel_dropout_new(0.3),
                                     reel_flatten_new(), reel_dense_new(12, 3, NULL))};
    ASSERT_OK(reel_module_to(run->model, test_device()));
    if (seed) ASSERT_OK(reel_module_init(run->model, seed));
    const double rate = 0.1 / (double)(seed + 1);
    run->optimizer = adam ? reel_adam_new(run->model, rate, NULL)
                          : reel_sgd_new(run->model, rate,
                                         &(reel_sgd_config){.momentum = 0.9, .nesterov = true});
    run->schedule = reel_one_cycle_schedule_new(run->optimizer, STEPS, NULL);
    run->tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.seed = seed});
    run->loader = loader_new(seed);
    run->mask = reel_tensor_from((bool[]){seed == 1, seed != 1}, 2, REEL_SHAPE(2), REEL_BOOL,
                                 test_device());
    snprintf(run->note, sizeof run->note, "seed %d", (int)seed);
    const reel_entry entries[ENTRIES] = {reel_module_entry("model", run->model),
                                         reel_optimizer_entry("optimizer", run->optimizer),
                                         reel_schedule_entry("schedule", run->schedule),
                                         reel_tape_entry("tape", run->tape),
                                         reel_loader_entry("loader", run->loader),
                                         reel_tensor_entry("mask", run->mask),
                                         reel_int_entry("step", &run->step),
                                         reel_real_entry("loss", &run->loss),
                                         reel_text_entry("note", run->note, sizeof run->note)};
    memcpy(run->entries, entries, sizeof entries);
}

void run_free(const Run *run) {
    reel_tensor_free(run->mask);
    reel_loader_free(run->loader);
    reel_tape_free(run->tape);
    reel_schedule_free(run->schedule);
    reel_optimizer_free(run->optimizer);
    reel_module_free(run->model);
}

reel_status run_step(Run *run) {
    reel_batch batch;
    while (!reel_loader_next(run->loader, run->tape, &batch)) continue;
    const reel_tensor logits = reel_forward(run->tape, run->model, batch.input);
    const reel_tensor loss = reel_cross_entropy(run->tape, logits, batch.target, NULL);
    TRY(reel_item(loss, &run->loss));
    TRY(reel_backward(run->tape, loss));
    TRY(reel_optimizer_step(run->optimizer, run->tape));
    TRY(reel_schedule_step(run->schedule));
    run->step++;
    return reel_tape_reset(run->tape);
}

void run_until(Run *run, int64_t step) {
    while (run->step < step) ASSERT_OK(run_step(run));
}

reel_status run_save(const Run *run, const char *path) {
    return reel_checkpoint_save(path, run->entries, ENTRIES);
}

reel_status run_load(const Run *run, const char *path) {
    return reel_checkpoint_load(path, run->entries, ENTRIES, NULL);
}

bool run_is_as_saved(const Run *run, const char *path) {
    ASSERT_OK(run_save(run, "now.h5"));
    return files_are_equal("now.h5", path);
}
