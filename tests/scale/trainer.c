#include "scale/trainer.h"

#include "core/error.h"

enum { SAMPLES = 8, BATCH = 4, CLASSES = 3, LENGTH = 3, SIDE = 6 };

static reel_module network_new(Network network) {
    const reel_conv_config same = {.kernel = {3, 3}, .same = true};
    switch (network) {
    case PERCEPTRON:
        return reel_chain(reel_dense_new(LENGTH, CLASSES, NULL), reel_batch_norm_new(CLASSES, NULL),
                          reel_dropout_new(0.25));
    case CONVOLUTIONAL: {
        const reel_module norm =
            reel_batch_norm_new(2, &(reel_batch_norm_config){.activation = {REEL_RELU}});
        const reel_module again = reel_module_share(norm);
        return reel_chain(reel_conv_new(1, 2, &same), norm,
                          reel_skip_new(reel_chain(reel_conv_new(2, 2, &same), again), NULL),
                          reel_max_pool_new(&(reel_pool_config){.kernel = {SIDE, SIDE / 2}}),
                          reel_flatten_new(), reel_dropout_new(0.25),
                          reel_dense_new(4, CLASSES, NULL));
    }
    case TRANSFORMER:
        return reel_chain(reel_gpt_new(CLASSES, LENGTH, &(reel_gpt_config){1, 4, 2, 4, 0.25}),
                          reel_flatten_new());
    default:
        return reel_chain(reel_embedding_new(CLASSES, 2, NULL),
                          reel_lstm_new(2, 2, &(reel_recurrent_config){0.25, .layers = 2}),
                          reel_flatten_new());
    }
}

static reel_status read_sample(const reel_sample *sample) {
    const Network network = (Network)(uintptr_t)sample->user;
    for (int64_t i = 0; i < (network == CONVOLUTIONAL ? SIDE * SIDE : LENGTH); i++) {
        const int64_t value = (i * i + sample->index * (i + 1)) % 11;
        if (network >= TRANSFORMER)
            ((int64_t *)sample->input)[i] = value % CLASSES;
        else
            ((float *)sample->input)[i] = (float)value;
    }
    *(int64_t *)sample->target = sample->index % CLASSES;
    return REEL_OK;
}

static reel_loader loader_new(Recipe recipe) {
    const reel_callback_config source = {
        recipe.network == CONVOLUTIONAL ? REEL_SHAPE(1, SIDE, SIDE) : REEL_SHAPE(LENGTH),
        .input_dtype = recipe.network >= TRANSFORMER ? REEL_INT64 : REEL_FLOAT32,
        .target_dtype = REEL_INT64,
        .user = (void *)(uintptr_t)recipe.network, // NOLINT(performance-no-int-to-ptr)
        .thread_safe = true};
    const reel_dataset dataset = reel_dataset_from_callback(SAMPLES, read_sample, &source);
    const reel_loader_config config = {.shuffle = true,
                                       .threads = recipe.threads > 1 ? 2 : REEL_NO_THREADS};
    const reel_loader loader = reel_loader_new(dataset, BATCH, &config);
    reel_dataset_free(dataset);
    return loader;
}

static reel_status learn(reel_tape tape, const reel_tensor *batch, reel_tensor *loss, void *user) {
    const Trainer *trainer = user;
    *loss = reel_cross_entropy(tape, reel_forward(tape, trainer->model, batch[0]), batch[1], NULL);
    TRY(reel_backward(tape, *loss));
    return reel_optimizer_step(trainer->adam, tape);
}

reel_status trainer_start(Trainer *trainer, Recipe recipe) {
    *trainer = (Trainer){network_new(recipe.network)};
    TRY(reel_module_init(trainer->model, 1));
    trainer->adam = reel_adam_new(trainer->model, 0.01, NULL);
    trainer->schedule = reel_cosine_schedule_new(trainer->adam, 1000, NULL);
    TRY(reel_check(trainer->schedule));
    trainer->loader = loader_new(recipe);
    TRY(reel_check(trainer->loader));
    trainer->tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = recipe.threads});
    TRY(reel_check(trainer->tape));
    if (!recipe.stepped) return REEL_OK;
    trainer->step = reel_step_new(learn, trainer, 2, 1, NULL);
    return reel_check(trainer->step);
}

void trainer_free(Trainer *trainer) {
    ASSERT_OK(reel_step_free(trainer->step));
    ASSERT_OK(reel_tape_free(trainer->tape));
    ASSERT_OK(reel_loader_free(trainer->loader));
    ASSERT_OK(reel_schedule_free(trainer->schedule));
    ASSERT_OK(reel_optimizer_free(trainer->adam));
    ASSERT_OK(reel_module_free(trainer->model));
}

reel_status trainer_step(Trainer *trainer) {
    reel_batch batch;
    while (!reel_loader_next(trainer->loader, trainer->tape, &batch)) continue;
    const reel_tensor inputs[] = {batch.input, batch.target};
    reel_tensor loss;
    TRY(trainer->step.id ? reel_step_run(trainer->step, trainer->tape, inputs, 2, &loss, 1)
                         : learn(trainer->tape, inputs, &loss, trainer));
    return reel_schedule_step(trainer->schedule);
}
