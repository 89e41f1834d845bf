#include "programs/program.h"
#include "support/files.h"
#include "support/values.h"

#include <reel/reel.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 12, PIXELS = SIDE * SIDE, PER_CLASS = 5 };
static const char *const colours[] = {"red", "green, \"light\"", "blue"};

#define TRAIN "finetune --data photos --weights start.safetensors --size 8 --batch 4"

static void write_picture(const char *path, int colour, int shade) {
    uint8_t pixels[3][PIXELS] = {0};
    memset(pixels[colour], 255 - 10 * shade, PIXELS);
    reel_tensor picture =
        reel_tensor_from(pixels, sizeof pixels, REEL_SHAPE(3, SIDE, SIDE), REEL_UINT8, REEL_CPU);
    write_bytes(path, "", 0); // for its folders
    ck_assert_int_eq(reel_image_write(path, picture), REEL_OK);
    reel_tensor_free(picture);
}

static void write_weights(const char *path, reel_module model) {
    ck_assert_int_eq(reel_module_init(model, 1), REEL_OK);
    ck_assert_int_eq(reel_weights_save(path, model, NULL), REEL_OK);
    reel_module_free(model);
}

static void write_inputs(int depth) {
    for (int i = 0; i < 3 * PER_CLASS; i++) {
        char path[64];
        snprintf(path, sizeof path, "photos/%s/%d.png", colours[i % 3], i);
        write_picture(path, i % 3, i / 3);
    }
    write_weights("start.safetensors", reel_resnet_new(depth, 10, NULL));
}

static double first_weight(const char *path, const char *name) {
    reel_archive file = reel_archive_open(path, NULL);
    reel_tensor tensor = reel_archive_tensor(file, name);
    double *values = values_of(tensor);
    const double first = values[0];
    free(values);
    reel_tensor_free(tensor);
    reel_archive_free(file);
    return first;
}

START_TEST(it_trains_reports_and_then_classifies_from_the_checkpoint_alone) {
    write_inputs(20);
    assert_says(run_program(TRAIN), "12 training and 3 test images");
    ck_assert_int_eq(count_files("."), 6); // the checkpoint and three reports are new
    ck_assert_double_ne(first_weight("finetuned.h5", "model/conv1.weight"),
                        first_weight("start.safetensors", "conv1.weight"));
    ck_assert_int_eq(rename("photos", "gone"), 0);
    ck_assert_int_eq(remove("start.safetensors"), 0);

    write_picture("a.png", 0, PER_CLASS);
    write_picture("b.png", 1, PER_CLASS);
    const Outcome both = run_program("finetune a.png b.png");
    assert_says(both, "a.png: red ");
    assert_says(both, "b.png: green, \"light\" ");
    const Outcome one = run_program("finetune absent.png a.png");
    assert_refuses(one, "absent.png");
    ck_assert_ptr_nonnull(strstr(one.out, "a.png: red "));
}
END_TEST

START_TEST(the_head_trains_alone_at_first) {
    write_inputs(32);
    assert_says(run_program(TRAIN " --head-epochs 2 --epochs 0 --checkpoint head.h5"), "ResNet-32");
    ck_assert_double_eq(first_weight("head.h5", "model/conv1.weight"),
                        first_weight("start.safetensors", "conv1.weight"));
}
END_TEST

START_TEST(it_resumes_only_with_the_same_classes_and_size) {
    write_inputs(20);
    assert_says(run_program(TRAIN " --head-epochs 1 --epochs 0"), "epoch 1 done");
    assert_refuses(run_program(TRAIN " --resume --size 9"), "other classes, or another --size");
    ck_assert_int_eq(rename("photos/red", "photos/rot"), 0);
    assert_refuses(run_program(TRAIN " --resume"), "other classes, or another --size");
}
END_TEST

START_TEST(every_damaged_picture_is_named_before_anything_is_written) {
    write_inputs(20);
    const char *const damaged[] = {"photos/blue/0.jpg", "photos/red/cut.png", "photos/red/z.jpg",
                                   "photos/red/zz.jpg", "photos/red/zzz.jpg"};
    for (size_t i = 0; i < REEL_COUNT(damaged); i++) write_bytes(damaged[i], "", 0);
    const Outcome outcome = run_program(TRAIN);
    assert_refuses(outcome, "5 of the pictures");
    for (size_t i = 0; i < REEL_COUNT(damaged); i++) assert_refuses(outcome, damaged[i]);
    ck_assert_int_eq(count_files("."), 2);
}
END_TEST

START_TEST(other_formats_are_left_out_only_if_that_is_asked_for) {
    write_inputs(20);
    write_bytes("photos/red/phone.HEIC", "", 0);
    assert_refuses(run_program(TRAIN), "phone.HEIC");
    assert_says(run_program(TRAIN " --epochs 0 --skip-undecodable"), "1 picture in another format");
}
END_TEST

START_TEST(it_refuses_what_cannot_work) {
    write_inputs(20);
    write_weights("dense.safetensors", reel_dense_new(2, 2, NULL));
    assert_refuses(run_program("finetune"), "see --help");
    assert_refuses(run_program("finetune --data photos"), "--weights");
    assert_refuses(run_program("finetune a.png"), "no finetuned.h5");
    assert_refuses(run_program("finetune --checkpoint start.safetensors a.png"), "not from");
    assert_refuses(run_program(TRAIN " --weights dense.safetensors"), "not a ResNet");
    write_weights("start.h5", reel_resnet_new(20, 10, NULL));
    assert_refuses(run_program(TRAIN " --weights start.h5 --checkpoint ./start.h5"),
                   "would replace");
    assert_refuses(run_program(TRAIN " --checkpoint photos/red/0.png"), "must end in .h5");
    write_picture("two.h5/a/0.png", 0, 0);
    write_picture("two.h5/b/0.png", 1, 0);
    assert_refuses(run_program(TRAIN " --checkpoint two.h5"), "is a folder");
    assert_refuses(run_program(TRAIN " --data two.h5"), "too few");
    assert_refuses(run_program(TRAIN " --checkpoint nowhere/out.h5"), "nowhere");
    assert_refuses(run_program(TRAIN " --rate 0"), "--rate");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, it_trains_reports_and_then_classifies_from_the_checkpoint_alone);
    tcase_add_test(tests, the_head_trains_alone_at_first);
    tcase_add_test(tests, it_resumes_only_with_the_same_classes_and_size);
    tcase_add_test(tests, every_damaged_picture_is_named_before_anything_is_written);
    tcase_add_test(tests, other_formats_are_left_out_only_if_that_is_asked_for);
    tcase_add_test(tests, it_refuses_what_cannot_work);
}
