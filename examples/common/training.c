#include "training.h"

#include "checkpoint.h"
#include "progress.h"

static reel_tape new_tape(reel_mode mode, const Options *options) {
    const reel_tape_config config = {
        .seed = (uint64_t)options->seed,
        .threads = (int32_t)options->threads,
        .precision = options->bf16 ? REEL_MIXED_BFLOAT16 : REEL_FULL_PRECISION,
    };
    reel_tape tape = reel_tape_new(mode, &config);
    must(reel_check(tape));
    return tape;
}

// One step, from images and labels to the loss. A GPU records it once and replays it as a graph.
// A failed operation fails whatever uses its result, so the forward pass needs no checks.
static reel_status learn(reel_tape tape, const reel_tensor *batch, reel_tensor *loss, void *user) {
    const Training *training = user;
    reel_tensor logits = reel_forward(tape, training->model, batch[0]);
    *loss = reel_cross_entropy(tape, logits, batch[1], NULL);
    const reel_status status = reel_backward(tape, *loss);
    return status ? status : reel_optimizer_step(training->optimizer, tape);
}

void train(Training *training, const Options *options) {
    must(reel_check(training->loader));
    const int64_t epoch_steps = reel_loader_batches(training->loader);
    int64_t step = 0, last_step = options->epochs * epoch_steps;
    if (last_step > options->max_steps) last_step = options->max_steps;
    reel_tape tape = new_tape(REEL_TRAIN, options);
    reel_step learning = reel_step_new(learn, training, 2, 1, NULL);

    // Everything that the next step depends on. One list serves for loading and for saving.
    const reel_entry state[] = {
        reel_module_entry("model", training->model),
        reel_optimizer_entry("optimizer", training->optimizer),
        reel_loader_entry("loader", training->loader),
        reel_tape_entry("random", tape),
        reel_int_entry("step", &step),
        reel_schedule_entry("schedule", training->schedule),
    };
    const size_t count = REEL_COUNT(state) - reel_is_none(training->schedule);
    if (options->checkpoint) open_checkpoint(options->checkpoint, options->resume, state, count);

    Progress progress = start_progress(step, last_step, epoch_steps, options->epochs);
    while (step < last_step) {
        reel_batch batch;
        if (!reel_loader_next(training->loader, tape, &batch)) continue; // an epoch has ended
        reel_tensor loss;
        must(
            reel_step_run(learning, tape, (reel_tensor[]){batch.input, batch.target}, 2, &loss, 1));
        if (!reel_is_none(training->schedule)) must(reel_schedule_step(training->schedule));
        show_progress(&progress, ++step, loss);
        reel_tape_reset(tape);
        if (options->save_every && step % options->save_every == 0 && step < last_step)
            must(reel_checkpoint_save(options->checkpoint, state, count));
    }
    if (options->checkpoint) must(reel_checkpoint_save(options->checkpoint, state, count));
    reel_step_free(learning);
    reel_tape_free(tape);
}

double accuracy(reel_module model, reel_dataset dataset, const Options *options) {
    reel_tape tape = new_tape(REEL_EVAL, options);
    reel_loader loader = reel_loader_new(
        dataset, options->batch, &(reel_loader_config){.device = reel_module_device(model)});
    double correct = 0;
    reel_batch batch;
    while (reel_loader_next(loader, tape, &batch)) {
        reel_tensor guess = reel_argmax(tape, reel_forward(tape, model, batch.input), 1, false);
        reel_tensor hits = reel_compare(tape, guess, REEL_EQUAL, batch.target);
        reel_tensor sum = reel_sum(tape, reel_cast(tape, hits, REEL_FLOAT64), REEL_ALL_AXES, false);
        double count;
        must(reel_item(sum, &count));
        correct += count;
        reel_tape_reset(tape);
    }
    reel_loader_free(loader);
    reel_tape_free(tape);
    return correct / (double)reel_dataset_size(dataset);
}
