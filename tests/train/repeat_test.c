// A run with everything on repeats bit for bit, across a save and a new process, at any number of
// threads. Each leg of a run is this program started again, with its orders in the environment.
#include "programs/program.h"
#include "support/files.h"
#include "support/modules.h"

#include <stdlib.h>

// An activation has several times the elements that the kernels give a thread at once. The last
// batch of an epoch is short.
enum { SAMPLES = 60, BATCH = 24, EPOCH_STEPS = 3, STEPS = 5, WIDTH = 16, CLASSES = 5 };
#define SIDE (test_device() == REEL_CPU ? 16 : 4) // threads are nothing to a GPU

typedef struct {
    bool fit; // or a loop by hand
    int threads, until;
} Leg;

static reel_loader loader_new(int threads) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    const reel_dataset plain = reel_dataset_new(
        reel_random_uniform(tape, "x", REEL_SHAPE(SAMPLES, 3, SIDE, SIDE), REEL_FLOAT32, REEL_CPU),
        reel_random_integers(tape, "y", REEL_SHAPE(SAMPLES), CLASSES, REEL_CPU), NULL);
    const reel_augment_config augment = {
        .crop = REEL_CROP_RANDOM, .padding = 2, .flip = true, .cutout = 4, .mixup = 0.4};
    const reel_dataset augmented = reel_dataset_augment(plain, &augment);
    const reel_loader_config config = {.seed = 7,
                                       .device = test_device(),
                                       .shuffle = true,
                                       .threads = threads > 1 ? threads : REEL_NO_THREADS};
    const reel_loader loader = reel_loader_new(augmented, BATCH, &config);
    reel_dataset_free(augmented);
    reel_dataset_free(plain);
    reel_tape_free(tape);
    return loader;
}

static reel_module model_new(void) {
    const reel_conv_config conv = {.kernel = {3, 3}, .same = true, .activation = {REEL_RELU}};
    return reel_chain(
        reel_conv_new(3, WIDTH, &conv), reel_batch_norm_new(WIDTH, NULL), reel_dropout_new(0.2),
        reel_conv_new(WIDTH, WIDTH, &conv), reel_batch_norm_new(WIDTH, NULL),
        reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}}), reel_flatten_new(),
        reel_dropout_new(0.2), reel_dense_new(WIDTH * SIDE * SIDE / 4, CLASSES, NULL));
}

// It does what reel_fit() does with that config.
static void by_hand(reel_module model, reel_optimizer adamw, reel_loader loader,
                    const reel_fit_config *config) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, config->tape);
    int64_t step = 0;
    const reel_entry state[] = {reel_module_entry("model", model),
                                reel_optimizer_entry("optimizer", adamw),
                                reel_schedule_entry("schedule", config->schedule),
                                reel_loader_entry("loader", loader),
                                reel_tape_entry("random", tape),
                                reel_int_entry("step", &step)};
    const reel_status found =
        reel_checkpoint_load(config->checkpoint, state, REEL_COUNT(state), NULL);
    if (found != REEL_ERROR_NOT_FOUND) ASSERT_OK(found);
    for (reel_batch batch; step < config->max_steps; step++) {
        while (!reel_loader_next(loader, tape, &batch)) continue;
        const reel_tensor logits = reel_forward(tape, model, batch.input);
        ASSERT_OK(reel_backward(tape, reel_soft_cross_entropy(tape, logits, batch.target, NULL)));
        reel_clip_gradient_norm(tape, model, config->clip_norm);
        ASSERT_OK(reel_optimizer_step(adamw, tape));
        ASSERT_OK(reel_schedule_step(config->schedule));
        ASSERT_OK(reel_tape_reset(tape));
    }
    ASSERT_OK(reel_checkpoint_save(config->checkpoint, state, REEL_COUNT(state)));
    reel_tape_free(tape);
}

// Takes "run.h5" to that step, from its own if it exists.
static void take_leg(Leg leg) {
    const reel_module model = prepared(model_new(), 1);
    const reel_optimizer adamw = reel_adamw_new(model, 0.01, NULL);
    const reel_loader loader = loader_new(leg.threads);
    const reel_fit_config config = {.epochs = 2,
                                    .max_steps = leg.until,
                                    .tape = &(reel_tape_config){.seed = 3, .threads = leg.threads},
                                    .clip_norm = 1,
                                    .schedule = reel_one_cycle_schedule_new(adamw, STEPS + 1, NULL),
                                    .resume = true,
                                    .checkpoint = "run.h5"};
    if (leg.fit)
        ASSERT_OK(reel_fit(model, adamw, loader, &config, NULL));
    else
        by_hand(model, adamw, loader, &config);
    reel_schedule_free(config.schedule);
    reel_loader_free(loader);
    reel_optimizer_free(adamw);
    reel_module_free(model);
}

START_TEST(a_leg_is_taken) {
    const char *orders = getenv("REEL_TEST_LEG");
    ck_assert_ptr_nonnull(orders);
    take_leg((Leg){orders[0] == '1', orders[1] - '0', orders[2] - '0'});
}
END_TEST

static void take_leg_in_new_process(Leg leg) {
    char orders[32];
    snprintf(orders, sizeof orders, "%d%d%d", leg.fit, leg.threads, leg.until);
    setenv("REEL_TEST_LEG", orders, true);
    const Outcome outcome = run_program("reel-tests --suite train/repeat");
    unsetenv("REEL_TEST_LEG");
    ck_assert_msg(outcome.status == 0 && strstr(outcome.out, "100%: Checks: 1,"), "%.1500s%.1500s",
                  outcome.out, outcome.err);
}

// The first legs give one file at every count, so each count resumes from each.
START_TEST(a_cut_run_equals_a_whole_one) {
    const bool fit = _i;
    const int counts[] = {1, 2, 5}, cuts[] = {EPOCH_STEPS - 1, EPOCH_STEPS};
    const size_t tried = test_device() == REEL_CPU ? REEL_COUNT(counts) : 1;
    take_leg((Leg){fit, 1, STEPS});
    ck_assert_int_eq(rename("run.h5", "whole.h5"), 0);
    for (size_t cut = 0; cut < REEL_COUNT(cuts); cut++) {
        for (size_t i = 0; i < tried; i++) {
            take_leg((Leg){fit, counts[i], cuts[cut]});
            if (i == 0) {
                const Bytes first = read_bytes("run.h5");
                write_bytes("cut.h5", first.data, first.size);
                free(first.data);
            }
            ck_assert(files_are_equal("run.h5", "cut.h5") &&
                      !files_are_equal("run.h5", "whole.h5"));
            take_leg_in_new_process((Leg){fit, counts[(i + cut) % REEL_COUNT(counts)], STEPS});
            ck_assert(files_are_equal("run.h5", "whole.h5"));
            ck_assert_int_eq(remove("run.h5"), 0);
        }
    }
}
END_TEST

TESTS {
    if (getenv("REEL_TEST_LEG")) {
        tcase_add_test(tests, a_leg_is_taken);
        return;
    }
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, a_cut_run_equals_a_whole_one, 0, 2);
}
