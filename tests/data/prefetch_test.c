// Callbacks, and working ahead on threads.
#include "data/loader.h"
#include "support/batches.h"
#include "support/files.h"
#include "support/sweep.h"

#include <glob.h>
#include <pthread.h>
#include <reel/augment.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SAMPLES = 50, BATCH = 8, SIDE = 6, PIXELS = SIDE * SIDE, CLASSES = 5 };

static pthread_t main_thread;
static _Atomic int inputs_read, read_elsewhere, first_bad, releases;

static void setup(void) {
    main_thread = pthread_self();
    inputs_read = read_elsewhere = releases = 0;
    first_bad = SAMPLES;
}

static reel_status read_sample(const reel_sample *sample) {
    if (sample->index >= first_bad) return reel_fail(REEL_ERROR_IO, "the disk is gone");
    Draws draws = {.key = sample->seed};
    for (int i = 0; i < PIXELS; i++) ((float *)sample->input)[i] += (float)draw_normal(&draws);
    *(int64_t *)sample->target = sample->index % CLASSES;
    read_elsewhere += !pthread_equal(pthread_self(), main_thread);
    inputs_read += !sample->target_only;
    return REEL_OK;
}

static void count_release(void *user) {
    ++*(_Atomic int *)user;
}

static reel_dataset noise(bool thread_safe) {
    const reel_callback_config config = {.input_shape = REEL_SHAPE(1, SIDE, SIDE),
                                         .target_dtype = REEL_INT64,
                                         .user = &releases,
                                         .release = count_release,
                                         .thread_safe = thread_safe};
    return reel_dataset_from_callback(SAMPLES, read_sample, &config);
}

static reel_loader loader_of(reel_dataset dataset, int64_t batch, reel_loader_config config) {
    config.device = test_device();
    const reel_loader loader = reel_loader_new(dataset, batch, &config);
    reel_dataset_free(dataset);
    return loader;
}

static reel_loader augmented(int64_t batch, int threads) {
    const reel_augment_config everything = {
        .size = {4, 4}, .crop = REEL_CROP_RANDOM_RESIZED, .flip = true, .cutout = 2, .mixup = 0.4};
    const reel_dataset plain = noise(true), dataset = reel_dataset_augment(plain, &everything);
    reel_dataset_free(plain);
    return loader_of(dataset, batch,
                     (reel_loader_config){.seed = 3, .shuffle = true, .threads = threads});
}

static reel_status skip(reel_loader loader, int batches) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    reel_batch batch;
    for (int i = 0; i < batches; i++) reel_loader_next(loader, tape, &batch);
    const reel_status status = reel_tape_status(tape);
    reel_tape_free(tape);
    return status;
}

START_TEST(samples_depend_on_neither_threads_nor_batch_size) {
    const reel_loader alone = augmented(BATCH, REEL_NO_THREADS);
    const reel_loader ahead = augmented((int[]){BATCH, 1, 13, 100}[_i], (int[]){0, 1, 2, 5}[_i]);
    for (int epoch = 0; epoch < 2; epoch++)
        ck_assert(epochs_are_equal(read_epoch(alone), read_epoch(ahead)));
    ASSERT_OK(reel_loader_seek(alone, 0));
    ck_assert(!epochs_are_equal(read_epoch(alone), read_epoch(ahead)));
    reel_loader_free(alone);
    reel_loader_free(ahead);
}
END_TEST

START_TEST(it_works_two_batches_ahead_and_no_further) {
    const reel_loader loader = loader_of(noise(true), BATCH, (reel_loader_config){0});
    ASSERT_OK(skip(loader, 1));
    while (inputs_read < 3 * BATCH) sched_yield();
    reel_loader_free(loader);
    ck_assert(inputs_read == 3 * BATCH && read_elsewhere >= BATCH && releases == 1);
}
END_TEST

START_TEST(a_callback_stays_on_the_calling_thread_unless_it_is_safe) {
    const reel_dataset dataset = noise(false);
    ck_assert(reel_dataset_classes(dataset) == CLASSES && inputs_read == 0);
    const reel_loader loader = loader_of(dataset, BATCH, (reel_loader_config){.threads = 3});
    ASSERT_OK(skip(loader, 2));
    reel_loader_free(loader);
    ck_assert(inputs_read == 2 * BATCH && read_elsewhere == 0);
}
END_TEST

START_TEST(a_refused_callback_is_released) {
    const reel_callback_config configs[] = {{.input_shape = {8}},
                                            {.target_shape = {1, {-1}}},
                                            {.input_dtype = 99},
                                            {.classes = -1},
                                            {.reserved = {1}}};
    reel_callback_config config = configs[_i];
    config.user = &releases;
    config.release = count_release;
    ck_assert(reel_check(reel_dataset_from_callback(1, read_sample, &config)));
    ck_assert_int_eq(releases, !config.reserved[0]); // an uninitialised config's could be anything
    ASSERT_FAILS(reel_check(reel_dataset_from_callback(1, NULL, NULL)), REEL_ERROR_ARGUMENT,
                 "NULL");
}
END_TEST

static _Atomic uint64_t own_loader;
static _Atomic int refusals;

static reel_status meddle(const reel_sample *sample) {
    (void)sample;
    const reel_loader loader = {own_loader};
    if (!pthread_equal(pthread_self(), main_thread))
        refusals += reel_loader_seek(loader, 3) == REEL_ERROR_STATE &&
                    reel_loader_free(loader) == REEL_ERROR_STATE;
    return REEL_OK;
}

START_TEST(a_loader_refuses_its_own_threads) {
    const reel_callback_config config = {.thread_safe = true};
    const reel_loader loader = loader_of(reel_dataset_from_callback(SAMPLES, meddle, &config),
                                         BATCH, (reel_loader_config){.threads = 1});
    own_loader = loader.id;
    ASSERT_OK(skip(loader, 1));
    while (!refusals) sched_yield();
    ASSERT_OK(skip(loader, 1));
    ck_assert_int_eq(reel_loader_epoch(loader), 0);
    ASSERT_OK(reel_loader_free(loader));
}
END_TEST

START_TEST(a_read_error_arrives_at_its_place) {
    const reel_loader_config config = {.threads = _i ? 4 : REEL_NO_THREADS};
    const reel_loader loader = loader_of(noise(true), BATCH, config);
    const reel_loader sound = loader_of(noise(true), BATCH, config);
    first_bad = 2 * BATCH + 3;
    ASSERT_OK(skip(loader, 2));
    for (int attempt = 0; attempt < 2; attempt++)
        ASSERT_FAILS(skip(loader, 1), REEL_ERROR_IO,
                     "reel_loader_next: sample 19: the disk is gone");
    first_bad = SAMPLES;
    ASSERT_OK(skip(sound, 2));
    ck_assert(epochs_are_equal(read_epoch(loader), read_epoch(sound)));
    reel_loader_free(loader);
    reel_loader_free(sound);
}
END_TEST

START_TEST(loading_and_seeking_drop_the_work_in_flight) {
    const reel_loader saved = augmented(BATCH, 3), loaded = augmented(BATCH, 2);
    ASSERT_OK(skip(saved, 10));
    ASSERT_OK(skip(loaded, 1));
    const reel_entry entries[] = {reel_loader_entry("data", saved),
                                  reel_loader_entry("data", loaded)};
    ASSERT_OK(reel_checkpoint_save("run.h5", &entries[0], 1));
    ASSERT_OK(reel_checkpoint_load("run.h5", &entries[1], 1, NULL));
    ck_assert(reel_loader_epoch(loaded) == 1 && reel_loader_position(loaded) == 2);
    ck_assert(epochs_are_equal(read_epoch(saved), read_epoch(loaded)));
    ASSERT_OK(skip(loaded, 2));
    ASSERT_OK(reel_loader_seek(loaded, 2));
    ck_assert(epochs_are_equal(read_epoch(saved), read_epoch(loaded)));
    reel_loader_free(saved);
    reel_loader_free(loaded);
}
END_TEST

// A thread that is still starting may hold a lock of the sanitizer's, which a child never gets.
static void wait_until_other_threads_sleep(void) {
    glob_t found;
    ck_assert_int_eq(glob("/proc/self/task/*/stat", 0, NULL, &found), 0);
    for (size_t awake = found.gl_pathc; awake > 1; sched_yield()) {
        awake = 0;
        for (size_t i = 0; i < found.gl_pathc; i++) {
            char line[256] = "";
            FILE *file = fopen(found.gl_pathv[i], "r");
            awake += file && fgets(line, sizeof line, file) && !strstr(line, ") S ");
            if (file) fclose(file);
        }
    }
    globfree(&found);
}

START_TEST(both_sides_of_a_fork_go_on) {
    if (test_device() != REEL_CPU) return; // a GPU's context does not survive one
    const reel_loader alone = augmented(BATCH, REEL_NO_THREADS), ahead = augmented(BATCH, 4);
    for (int round = 0; round < 8; round++) {
        ASSERT_OK(skip(alone, 1));
        ASSERT_OK(skip(ahead, 1));
        if (round == 0) wait_until_other_threads_sleep();
        const pid_t child = fork();
        const bool equal = epochs_are_equal(read_epoch(alone), read_epoch(ahead));
        if (child == 0) _exit(!equal || reel_loader_free(ahead));
        int status = -1;
        ck_assert(equal && waitpid(child, &status, 0) == child && status == 0);
    }
    reel_loader_free(alone);
    reel_loader_free(ahead);
}
END_TEST

START_TEST(any_allocation_can_fail) {
    const reel_loader sound = augmented(BATCH, REEL_NO_THREADS);
    for (MemorySweep sweep = {.may_absorb = true}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_loader loader = augmented(BATCH, _i ? 2 : REEL_NO_THREADS);
        const reel_status status = skip(loader, 1);
        reel_loader_seek(loader, 0);
        sweep_failed(&sweep, status);
        ASSERT_OK(reel_loader_seek(sound, 0));
        if (sweep.n % 8 == 0 && !reel_check(loader))
            ck_assert(epochs_are_equal(read_epoch(loader), read_epoch(sound)));
        reel_loader_free(loader);
    }
    reel_loader_free(sound);
}
END_TEST

// The last batch has two samples, so the third rank's share of it is empty.
START_TEST(the_ranks_shares_make_up_each_batch) {
    enum { RANKS = 3, EACH = 16 };
    const reel_loader whole = augmented(BATCH, 1);
    const Epoch wanted = read_epoch(whole);
    int64_t taken[SAMPLES / BATCH + 1] = {0}, total = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        const reel_loader part = augmented(BATCH, rank ? rank : REEL_NO_THREADS);
        Object *locked = object_lock(part.id, KIND_LOADER, "the loader");
        loader_share(locked, 0, rank, RANKS, false);
        object_unlock(locked);
        const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
        for (reel_batch batch; reel_loader_next(part, tape, &batch);) {
            float inputs[RANKS * EACH];
            ck_assert_int_le(batch.size, RANKS);
            ASSERT_OK(reel_read(batch.input, inputs, (size_t)batch.size * EACH * sizeof(float)));
            const double *rows = wanted.inputs + (batch.index * BATCH + taken[batch.index]) * EACH;
            for (int i = 0; i < batch.size * EACH; i++) ck_assert(inputs[i] == rows[i]);
            taken[batch.index] += batch.size;
            total += batch.size;
        }
        reel_tape_free(tape);
        reel_loader_free(part);
    }
    ck_assert_int_eq(total, SAMPLES);
    free_epoch(wanted);
    reel_loader_free(whole);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, setup, NULL);
    tcase_add_loop_test(tests, samples_depend_on_neither_threads_nor_batch_size, 0, 4);
    tcase_add_test(tests, it_works_two_batches_ahead_and_no_further);
    tcase_add_test(tests, a_callback_stays_on_the_calling_thread_unless_it_is_safe);
    tcase_add_loop_test(tests, a_refused_callback_is_released, 0, 5);
    tcase_add_test(tests, a_loader_refuses_its_own_threads);
    tcase_add_loop_test(tests, a_read_error_arrives_at_its_place, 0, 2);
    tcase_add_test(tests, loading_and_seeking_drop_the_work_in_flight);
    tcase_add_test(tests, both_sides_of_a_fork_go_on);
    tcase_add_loop_test(tests, any_allocation_can_fail, 0, 2);
    tcase_add_test(tests, the_ranks_shares_make_up_each_batch);
}
