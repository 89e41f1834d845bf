// Data sets of picture files.
#include "sources.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define PICTURE(name) TESTS_FOLDER "/io/pictures/" name

static const reel_source_config dots = {.image = {.height = 1, .channels = 1}};

static void write_grey(const char *path, int64_t height, int64_t width, const char *pixels) {
    const reel_tensor image = reel_tensor_from(pixels, (size_t)(height * width),
                                               REEL_SHAPE(height, width), REEL_UINT8, REEL_CPU);
    write_bytes(path, "", 0);
    ASSERT_OK(reel_image_write(path, image));
    reel_tensor_free(image);
}

// Pictures of one pixel each, whose levels count from 1.
#define WRITE_DOTS(...) write_dots((const char *const[]){__VA_ARGS__, NULL})
static void write_dots(const char *const *paths) {
    for (char level = 1; *paths; level++) write_grey(*paths++, 1, 1, &level);
}

START_TEST(classes_and_pictures_are_in_torchvisions_order) {
    WRITE_DOTS("d/Zebra/10.PNG", "d/Zebra/9.jpeg", "d/ant/z.webp", "d/ant/a/no ending",
               "d/ant/a-b/1.png", "d/ant/a/b/1.png", "d/train/1.JPG");
    WRITE_DOTS("d/cover.png", "d/ant/._z.png", "d/.ipynb_checkpoints/1.png",
               "d/__MACOSX/ant/1.png");
    write_text("d/ant/Thumbs.db", "?");
    write_text("d/docs/LICENSE", "BMW");
    write_text("d/train_log.csv", "");
    const reel_dataset dataset = reel_dataset_read("d", REEL_SPLIT_TRAIN, &dots);
    ck_assert_int_eq(reel_dataset_classes(dataset), 3);
    ck_assert_str_eq(reel_dataset_class_name(dataset, 2), "train");
    ck_assert_str_eq(reel_dataset_note(dataset),
                     "passed over 1 folder without pictures (d/docs), 4 stray files (such as "
                     "d/cover.png), 3 hidden files");
    ASSERT_SAMPLES(dataset, 255, 1, 2, 3, 4, 5, 6, 7, 0, 0, 1, 1, 1, 1, 2);
}
END_TEST

START_TEST(splits_share_the_train_splits_classes) {
    WRITE_DOTS("d/Training/a/1.png", "d/Training/b/1.png", "d/valid/valid/b/1.png",
               "d/test/unlabelled.png");
    ASSERT_SAMPLES(reel_dataset_read("d", REEL_SPLIT_TRAIN, &dots), 255, 1, 2, 0, 1);
    ASSERT_SAMPLES(reel_dataset_read("d", REEL_SPLIT_TEST, &dots), 255, 3, 1);
    WRITE_DOTS("d/test/c/1.png");
    ASSERT_SAMPLES(reel_dataset_read("d", REEL_SPLIT_VALIDATION, &dots), 255, 3, 1);
    ASSERT_UNREAD("d", REEL_SPLIT_TEST, REEL_ERROR_FORMAT, "d/test has the class \"c\"");
}
END_TEST

START_TEST(folders_that_are_not_classes_are_refused) {
    WRITE_DOTS("flat/1.png", "split/train/1.png", "split/test/1.png", "outer/set/a/1.png",
               "outer/set/b/1.png");
    ASSERT_UNREAD("flat", REEL_SPLIT_TRAIN, REEL_ERROR_NOT_FOUND,
                  "in a sub-folder for their class");
    ASSERT_FAILS(reel_check(reel_image_folder_read("flat", NULL)), REEL_ERROR_NOT_FOUND,
                 "no sub-folder");
    ASSERT_UNREAD("split", REEL_SPLIT_TRAIN, REEL_ERROR_NOT_FOUND, "holds test/, train/");
    ASSERT_UNREAD("outer", REEL_SPLIT_TRAIN, REEL_ERROR_FORMAT, "only \"set\" has pictures");
    WRITE_DOTS("vehicles/car/1.png", "vehicles/train/steam/1.png", "vehicles/train/diesel/1.png");
    ASSERT_UNREAD("vehicles", REEL_SPLIT_TRAIN, REEL_ERROR_ARGUMENT, "a class like \"car\"");
    ck_assert_int_eq(symlink(".", "outer/set/b/again"), 0);
    ASSERT_UNREAD("outer/set", REEL_SPLIT_TRAIN, REEL_ERROR_FORMAT, "a link leads back up");
}
END_TEST

START_TEST(no_picture_is_dropped_silently) {
    WRITE_DOTS("d/a/1.png", "d/b/1.png");
    write_text(_i ? "d/b/2.HEIC" : "d/b/2", _i ? "?" : "GIF89a");
    ASSERT_UNREAD("d", REEL_SPLIT_TRAIN, REEL_ERROR_FORMAT,
                  "is a picture, but neither JPEG nor PNG");
    write_text("d/a/0.jpg", "<html>");
    const reel_dataset dataset =
        reel_image_folder_read("d", &(reel_image_config){.skip_undecodable = true});
    ck_assert_ptr_nonnull(strstr(reel_dataset_note(dataset), "1 picture in another format (d/b/2"));
    const reel_loader loader = reel_loader_new(dataset, 1, NULL);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    reel_batch batch;
    ck_assert(reel_loader_next(loader, tape, &batch));
    ASSERT_FAILS(reel_check(batch.input), REEL_ERROR_FORMAT,
                 "d/a/0.jpg: this is not a JPEG or PNG");
    reel_tape_free(tape);
    reel_loader_free(loader);
    reel_dataset_free(dataset);
}
END_TEST

static void assert_prepared(const reel_image_config *config, const double *levels, size_t count) {
    const reel_tensor input = reel_image_prepare("a/1.png", config);
    double *values = values_of(input);
    for (size_t i = 0; i + 1 < count; i++)
        ck_assert_double_eq_tol(values[i] * 255, levels[i], 1e-4);
    assert_samples(reel_image_folder_read(".", config), 255, levels, count);
    free(values);
    reel_tensor_free(input);
}

START_TEST(the_centre_is_cut_out_alike_for_one_picture_and_a_folder) {
    write_grey("a/1.png", 3, 5,
               "\1\2\3\4\5"
               "\6\7\10\11\12"
               "\13\14\15\16\17");
    assert_prepared(&(reel_image_config){3, .channels = 1},
                    NUMBERS(2, 3, 4, 7, 8, 9, 12, 13, 14, 0));
    assert_prepared(&(reel_image_config){1, 5, .channels = 1}, NUMBERS(6, 7, 8, 9, 10, 0));
    assert_prepared(&(reel_image_config){1, .crop = 0.33}, NUMBERS(8, 8, 8, 0));
    const reel_image_config bad[] = {{-1},
                                     {1, INT64_MAX},
                                     {.crop = NAN},
                                     {.channels = 4},
                                     {.cache_bytes = -2},
                                     {.reserved = {1}}};
    for (size_t i = 0; i < REEL_COUNT(bad); i++)
        ASSERT_FAILS(reel_check(reel_image_prepare("a/1.png", &bad[i])), REEL_ERROR_ARGUMENT,
                     "reel_image_prepare");
}
END_TEST

START_TEST(a_jpeg_shrunk_in_decoding_is_close_to_one_resized_whole) {
    const reel_tensor whole = reel_image_read(PICTURE("large.jpg"), 3);
    ASSERT_OK(reel_image_write("whole.png", whole));
    const reel_image_config config = {.height = 14};
    const reel_tensor shrunk = reel_image_prepare(PICTURE("large.jpg"), &config);
    const reel_tensor resized = reel_image_prepare("whole.png", &config);
    ck_assert_double_lt(distance_between(shrunk, resized), 0.02);
    reel_tensor_free(resized);
    reel_tensor_free(shrunk);
    reel_tensor_free(whole);
}
END_TEST

START_TEST(masks_are_paired_by_name_and_cut_as_their_pictures) {
    write_grey("d/images/a.jpg", 1, 3, "\1\2\3");
    write_grey("d/images/a1.jpg", 1, 3, "\4\5\6");
    write_grey("d/masks/a_mask.png", 1, 3, "\7\xff\7");
    ASSERT_UNREAD("d", REEL_SPLIT_TRAIN, REEL_ERROR_NOT_FOUND,
                  "no mask of the same name as d/images/a1.jpg");
    write_grey("d/masks/a1_mask.png", 1, 3, "\7\0\7");
    ASSERT_SAMPLES(reel_dataset_read("d", REEL_SPLIT_TRAIN, &dots), 255, 2, 5, 255, 0);
    const reel_image_config binary = {1, 3, .channels = 1, .binary_masks = true};
    ASSERT_SAMPLES(reel_mask_folders_read("d/images/", "d/masks", &binary), 255, 1, 2, 3, 4, 5, 6,
                   1, 1, 1, 1, 0, 1);
    assert_survives_any_allocation("d");
    WRITE_DOTS("d/masks/a.png");
    ASSERT_UNREAD("d", REEL_SPLIT_TRAIN, REEL_ERROR_FORMAT, "have one name");
}
END_TEST

START_TEST(any_allocation_may_fail) {
    WRITE_DOTS("d/train/a/1.png", "d/train/b/1.png", "d/test/b/1", "d/test/stray.png");
    assert_survives_any_allocation("d");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, classes_and_pictures_are_in_torchvisions_order);
    tcase_add_test(tests, splits_share_the_train_splits_classes);
    tcase_add_test(tests, folders_that_are_not_classes_are_refused);
    tcase_add_loop_test(tests, no_picture_is_dropped_silently, 0, 2);
    tcase_add_test(tests, the_centre_is_cut_out_alike_for_one_picture_and_a_folder);
    tcase_add_test(tests, a_jpeg_shrunk_in_decoding_is_close_to_one_resized_whole);
    tcase_add_test(tests, masks_are_paired_by_name_and_cut_as_their_pictures);
    tcase_add_test(tests, any_allocation_may_fail);
}
