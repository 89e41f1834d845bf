// Whether the loader keeps up with a ResNet-18 step on the CPU, and at what share of its time.
#include "common/command.h"

#include <inttypes.h>
#include <reel/augment.h>
#include <reel/datasets.h>
#include <time.h>

typedef struct {
    reel_tape tape;
    reel_module model;
    reel_optimizer sgd;
} Learner;

// In milliseconds a step. The processor's time is that of all threads.
typedef struct {
    double wall, processor, waiting;
} Times;

static double processor_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static reel_batch next_batch(reel_loader loader, reel_tape tape) {
    reel_batch batch;
    while (!reel_loader_next(loader, tape, &batch)) {
    }
    must(reel_check(batch.input));
    return batch;
}

static void learn(const Learner *learner, reel_batch batch) {
    reel_tensor logits = reel_forward(learner->tape, learner->model, batch.input);
    must(reel_backward(learner->tape,
                       reel_cross_entropy(learner->tape, logits, batch.target, NULL)));
    must(reel_optimizer_step(learner->sgd, learner->tape));
}

// With no loader, it learns from `batch` every time. A step that learns is first run untimed.
static Times measure(const Learner *learner, bool learns, reel_loader loader, reel_batch batch,
                     int64_t steps) {
    double start = 0, processor_start = 0, waiting = 0;
    for (int64_t step = learns ? -1 : 0; step < steps; step++) {
        const double before = seconds_now();
        if (step == 0) {
            start = before;
            processor_start = processor_seconds();
        }
        if (!reel_is_none(loader)) batch = next_batch(loader, learner->tape);
        if (step >= 0) waiting += seconds_now() - before;
        if (learns) learn(learner, batch);
        reel_tape_reset(learner->tape);
    }
    const double scale = 1e3 / (double)steps;
    return (Times){scale * (seconds_now() - start), scale * (processor_seconds() - processor_start),
                   scale * waiting};
}

int main(int argc, char **argv) {
    int64_t size = 16, steps = 10, threads = 0, cache_mib = 1024;
    const Flag flags[] = {
        {"batch", "N", "pictures in a step (default 16)", .integer = &size, .min = 2,
         .max = INT32_MAX},
        {"cache", "MIB", "for shrunk pictures, or 0 for none (default 1024)", .integer = &cache_mib,
         .max = INT32_MAX},
        {"steps", "N", "of training to time, of each kind (default 10)", .integer = &steps,
         .min = 1, .max = INT32_MAX},
        {"threads", "N", "for the step, and as many for the loader (default: one per core)",
         .integer = &threads, .min = 1, .max = INT32_MAX},
    };
    const Command command = {
        "Times the loader beside a ResNet-18 step, on random resized crops of 224 pixels\n"
        "from a folder with a sub-folder of pictures for each class. Loading is timed over\n"
        "two whole epochs, since the first fills the cache of shrunk pictures.",
        "DIR", flags, REEL_COUNT(flags)};
    const char *folder = parse_command(argc, argv, &command);
    const reel_image_config pictures = {.cache_bytes = cache_mib ? cache_mib << 20 : REEL_NO_CACHE};
    reel_dataset photos = reel_image_folder_read(folder, &pictures);
    const reel_augment_config recipe = {
        .crop = REEL_CROP_RANDOM_RESIZED, .flip = true, REEL_IMAGENET_STATISTICS};
    reel_dataset crops = reel_dataset_augment(photos, &recipe);
    reel_loader_config order = {.shuffle = true, .drop_last = true, .threads = REEL_NO_THREADS};
    reel_loader inline_loader = reel_loader_new(crops, size, &order);
    order.threads = (int32_t)threads;
    reel_loader ahead = reel_loader_new(crops, size, &order);
    must(reel_check(ahead));
    if (reel_loader_batches(ahead) == 0)
        die("there are fewer pictures than a batch of %" PRId64, size);

    Learner learner = {reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = (int32_t)threads}),
                       reel_resnet_new(18, reel_dataset_classes(photos), NULL)};
    must(reel_module_init(learner.model, 0));
    learner.sgd = reel_sgd_new(learner.model, 0.01, &(reel_sgd_config){.momentum = 0.9});
    const int64_t epoch = reel_loader_batches(inline_loader);
    const Times cold = measure(&learner, false, inline_loader, (reel_batch){0}, epoch);
    const Times warm = measure(&learner, false, inline_loader, (reel_batch){0}, epoch);
    const reel_batch first = next_batch(inline_loader, learner.tape);
    const reel_batch kept = {reel_keep(first.input), reel_keep(first.target)};

    const Times alone = measure(&learner, true, (reel_loader){0}, kept, steps);
    const Times fed = measure(&learner, true, ahead, kept, steps);
    printf("%-24s %10s %14s\n", "ms for each batch", "wall", "processor");
    printf("%-24s %10.1f %14.1f\n", "loading, first epoch", cold.wall, cold.processor);
    printf("%-24s %10.1f %14.1f\n", "loading, later epochs", warm.wall, warm.processor);
    printf("%-24s %10.1f %14.1f\n", "step on a kept batch", alone.wall, alone.processor);
    printf("%-24s %10.1f %14.1f\n", "step fed by the loader", fed.wall, fed.processor);
    printf("loading takes %.1f%% of a step's processor time in the first epoch, and %.1f%% later\n",
           100 * cold.processor / alone.processor, 100 * warm.processor / alone.processor);
    printf("a step then waits %.1f ms for its batch\n", fed.waiting);

    reel_tensor_free(kept.input);
    reel_tensor_free(kept.target);
    reel_optimizer_free(learner.sgd);
    reel_module_free(learner.model);
    reel_tape_free(learner.tape);
    reel_loader_free(ahead);
    reel_loader_free(inline_loader);
    reel_dataset_free(crops);
    reel_dataset_free(photos);
    return 0;
}
