// Large pictures are decoded once, and their samples do not depend on that.
#include "sources.h"

#include <math.h>
#include <reel/augment.h>
#include <stdlib.h>
#include <unistd.h>

enum { HEIGHT = 640, WIDTH = 960, SIDE = 64, INPUT_BYTES = SIDE * SIDE * sizeof(float) };

static const char *const paths[] = {"d/a/1.png", "d/a/2.png", "d/b/1.png"};

// Slopes, which any scaling leaves nearly as they are, each at a level of its own.
static void write_photos(void) {
    uint8_t *pixels = malloc(HEIGHT * WIDTH);
    for (int i = 0; i < (int)REEL_COUNT(paths); i++) {
        for (int at = 0; at < HEIGHT * WIDTH; at++)
            pixels[at] = (uint8_t)(40 * i + at / WIDTH / 16 + at % WIDTH / 8);
        const reel_tensor image = reel_tensor_from(pixels, HEIGHT * WIDTH,
                                                   REEL_SHAPE(HEIGHT, WIDTH), REEL_UINT8, REEL_CPU);
        write_bytes(paths[i], "", 0);
        ASSERT_OK(reel_image_write(paths[i], image));
        reel_tensor_free(image);
    }
    free(pixels);
}

static reel_dataset open_photos(int64_t cache_bytes) {
    return reel_image_folder_read(
        "d", &(reel_image_config){SIDE, .channels = 1, .cache_bytes = cache_bytes});
}

static const reel_augment_config views[] = {
    {.flip = true},
    {.crop = REEL_CROP_RANDOM_RESIZED},
    {.crop = REEL_CROP_CENTER, .shorter_side = SIDE},
};

static Epoch read_view(reel_dataset photos, size_t view, int64_t epoch, int32_t threads) {
    const reel_dataset viewed = reel_dataset_augment(photos, &views[view]);
    const reel_loader loader =
        reel_loader_new(viewed, 2, &(reel_loader_config){.threads = threads});
    ASSERT_OK(reel_loader_seek(loader, epoch));
    const Epoch result = read_epoch(loader);
    reel_loader_free(loader);
    reel_dataset_free(viewed);
    return result;
}

// How many can still be read once their files are gone. It frees the data set.
static int count_kept(reel_dataset photos) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    int kept = 0;
    for (int i = 0; i < (int)REEL_COUNT(paths); i++) {
        ck_assert_int_eq(unlink(paths[i]), 0);
        const reel_dataset one = reel_dataset_range(photos, i, 1);
        const reel_loader loader = reel_loader_new(one, 1, NULL);
        reel_batch batch;
        ck_assert(reel_loader_next(loader, tape, &batch));
        kept += reel_check(batch.input) == REEL_OK;
        reel_tape_reset(tape);
        reel_loader_free(loader);
        reel_dataset_free(one);
    }
    reel_tape_free(tape);
    reel_dataset_free(photos);
    return kept;
}

// A run that resumes at the second epoch starts with an empty cache, and an uncut one does not.
START_TEST(later_epochs_need_no_files_and_are_the_same) {
    const reel_dataset cached = open_photos(0), uncached = open_photos(REEL_NO_CACHE);
    Epoch wanted[REEL_COUNT(views)];
    for (size_t view = 0; view < REEL_COUNT(views); view++) {
        ck_assert(epochs_are_equal(read_view(cached, view, 0, 3),
                                   read_view(uncached, view, 0, REEL_NO_THREADS)));
        wanted[view] = read_view(uncached, view, 1, 2);
    }
    ck_assert_int_eq(count_kept(uncached), 0);
    for (size_t view = 0; view < REEL_COUNT(views); view++)
        ck_assert(epochs_are_equal(read_view(cached, view, 1, 1), wanted[view]));
    reel_dataset_free(cached);
}
END_TEST

START_TEST(shrinking_only_rounds_a_centre_crop_to_bytes) {
    const reel_dataset photos = open_photos(0);
    const Epoch plain = read_dataset(photos), shrunk = read_view(photos, 2, 0, 1);
    ck_assert_int_eq(shrunk.input_count, plain.input_count);
    double worst = 0;
    for (int64_t i = 0; i < plain.input_count; i++)
        worst = fmax(worst, fabs(plain.inputs[i] - shrunk.inputs[i]));
    ck_assert_double_lt(worst * 255, 0.501);
    free_epoch(plain);
    free_epoch(shrunk);
    reel_dataset_free(photos);
}
END_TEST

START_TEST(the_cache_keeps_to_its_size) {
    const reel_dataset photos = open_photos(5 * INPUT_BYTES / 2);
    free_epoch(read_view(photos, 0, 0, REEL_NO_THREADS));
    ck_assert_int_eq(count_kept(photos), 2);
}
END_TEST

// There is room to decode a picture and to keep every input, but not with much to spare.
START_TEST(short_memory_means_not_caching) {
    const reel_dataset photos =
        reel_image_folder_read("d", &(reel_image_config){300, .channels = 1});
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 1500000));
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_loader loader =
        reel_loader_new(photos, 1, &(reel_loader_config){.threads = REEL_NO_THREADS});
    for (reel_batch batch; reel_loader_next(loader, tape, &batch); reel_tape_reset(tape))
        ASSERT_OK(reel_check(batch.input));
    ASSERT_OK(reel_memory_set_limit(REEL_CPU, 0));
    reel_loader_free(loader);
    reel_tape_free(tape);
    ck_assert_int_eq(count_kept(photos), 0);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, write_photos, NULL);
    tcase_add_test(tests, later_epochs_need_no_files_and_are_the_same);
    tcase_add_test(tests, shrinking_only_rounds_a_centre_crop_to_bytes);
    tcase_add_test(tests, the_cache_keeps_to_its_size);
    tcase_add_test(tests, short_memory_means_not_caching);
}
