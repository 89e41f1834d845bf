#include "programs/program.h"
#include "support/files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CLASSES = 3, HEIGHT = 9, WIDTH = 6 };

static FILE *start_idx(const char *prefix, const char *suffix, const uint8_t *sizes, uint8_t rank) {
    char path[64];
    snprintf(path, sizeof path, "%s-%s-ubyte", prefix, suffix);
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    fwrite((uint8_t[]){0, 0, 8, rank}, 1, 4, file);
    for (int i = 0; i < rank; i++) fwrite((uint8_t[]){0, 0, 0, sizes[i]}, 1, 4, file);
    return file;
}

// Noise, with a bright band whose place gives the class.
static void write_split(const char *prefix, uint8_t count, uint8_t width) {
    const uint8_t sizes[] = {count, HEIGHT, width};
    FILE *images = start_idx(prefix, "images-idx3", sizes, 3);
    FILE *labels = start_idx(prefix, "labels-idx1", sizes, 1);
    Draws draws = {.key = count};
    for (int i = 0; i < count; i++) {
        fputc(i % CLASSES, labels);
        for (int pixel = 0; pixel < HEIGHT * width; pixel++) {
            const bool bright = pixel / width * CLASSES / HEIGHT == i % CLASSES;
            fputc(bright * 190 + (int)draw_between(&draws, 0, 65), images);
        }
    }
    ck_assert(fclose(images) == 0 && fclose(labels) == 0);
}

// At a batch of 8, an epoch is three full batches and a short one.
static void write_data(void) {
    write_split("train", 27, WIDTH);
    write_split("t10k", 12, WIDTH);
}

static void copy_file(const char *from, const char *to) {
    const Bytes bytes = read_bytes(from);
    write_bytes(to, bytes.data, bytes.size);
    free(bytes.data);
}

static const char *const trainers[] = {"mnist --model mlp", "mnist --model convnet", "resnet"};

static Outcome train(const char *trainer, const char *flags) {
    return run_program("%s --data . --batch 8 --epochs 2 %s", trainer, flags);
}

// The whole set is one batch. With batches of a few samples, rounding decides whether a ResNet
// learns.
#define UNTIL_LEARNT "--batch 27 --epochs 40"

START_TEST(it_learns_and_ends_with_the_accuracy) {
    const Outcome outcome = train(trainers[_i], UNTIL_LEARNT);
    assert_says(outcome, "27 training and 12 test images of 9x6, in 3 classes");
    assert_says(outcome, "epoch 40/40  step 40  loss ");
    const char *ending = "\ntest accuracy 1.0000\n";
    ck_assert_str_eq(outcome.out + strlen(outcome.out) - strlen(ending), ending);
    ck_assert_ptr_null(strpbrk(outcome.out, "\r\033"));
}
END_TEST

START_TEST(a_resumed_run_equals_an_uncut_one) {
    const char *trainer = trainers[_i];
    assert_says(train(trainer, "--checkpoint whole.h5"), "step 8 ");
    assert_says(train(trainer, "--checkpoint cut.h5 --resume --max-steps 2"), "starting afresh");
    ck_assert(!files_are_equal("cut.h5", "whole.h5"));
    assert_says(train(trainer, "--checkpoint cut.h5 --resume --max-steps 4"), "step 4 ");
    const Outcome rest = train(trainer, "--checkpoint cut.h5 --resume --save-every 3");
    assert_says(rest, "resuming from cut.h5\nepoch 2/2  step 5 ");
    ck_assert(files_are_equal("cut.h5", "whole.h5"));
}
END_TEST

START_TEST(the_seed_matters_and_the_thread_count_does_not) {
    assert_says(train(trainers[_i], "--max-steps 3 --checkpoint one.h5 --threads 1"), "step 3 ");
    assert_says(train(trainers[_i], "--max-steps 3 --checkpoint three.h5 --threads 3"), "step 3 ");
    assert_says(train(trainers[_i], "--max-steps 3 --checkpoint other.h5 --seed 1"), "step 3 ");
    ck_assert(files_are_equal("one.h5", "three.h5"));
    ck_assert(!files_are_equal("one.h5", "other.h5"));
}
END_TEST

START_TEST(it_learns_in_bfloat16_and_either_precision_resumes_the_other) {
    const char *trainer = trainers[_i];
    assert_says(train(trainer, UNTIL_LEARNT " --bf16"), "test accuracy 1.0000");
    assert_says(train(trainer, "--max-steps 2 --checkpoint full.h5"), "step 2 ");
    assert_says(train(trainer, "--max-steps 2 --checkpoint mixed.h5 --bf16"), "step 2 ");
    ck_assert(!files_are_equal("full.h5", "mixed.h5"));
    assert_says(train(trainer, "--max-steps 3 --checkpoint full.h5 --resume --bf16"), "step 3 ");
    assert_says(train(trainer, "--max-steps 3 --checkpoint mixed.h5 --resume"), "step 3 ");
}
END_TEST

START_TEST(the_model_is_saved_as_model) {
    assert_says(train("resnet", "--max-steps 1 --checkpoint run.h5"), "test accuracy");
    reel_module model = reel_resnet_new(20, CLASSES, &(reel_resnet_config){.channels = 1});
    int64_t step = 0;
    const reel_entry state[] = {reel_module_entry("model", model), reel_int_entry("step", &step)};
    ASSERT_OK(reel_checkpoint_load("run.h5", state, REEL_COUNT(state), NULL));
    ck_assert_int_eq(step, 1);
    reel_module_free(model);
}
END_TEST

START_TEST(a_checkpoint_that_does_not_fit_is_left_alone) {
    assert_says(train("mnist", "--max-steps 1 --checkpoint run.h5"), "test accuracy");
    copy_file("run.h5", "before.h5");
    assert_refuses(train("mnist", "--model convnet --checkpoint run.h5 --resume"), "weight");
    assert_refuses(train("mnist", "--batch 4 --checkpoint run.h5 --resume"), "batch_size");
    ck_assert(files_are_equal("run.h5", "before.h5"));

    ck_assert_int_eq(truncate("run.h5", 4000), 0);
    copy_file("run.h5", "before.h5");
    assert_refuses(train("mnist", "--checkpoint run.h5 --resume"), "cannot resume");
    ck_assert(files_are_equal("run.h5", "before.h5"));
}
END_TEST

START_TEST(an_unwritable_checkpoint_is_found_before_training) {
    const Outcome outcome = train("mnist", "--checkpoint nowhere/run.h5");
    assert_refuses(outcome, "cannot write the checkpoint nowhere/run.h5");
    ck_assert_ptr_null(strstr(outcome.out, "epoch"));
    ck_assert_int_eq(mkdir("folder", 0700), 0);
    assert_refuses(train("mnist", "--checkpoint folder"), "not a regular file");
}
END_TEST

START_TEST(a_last_batch_of_one_does_not_break_batch_norm) {
    // These images shrink to one pixel, so one sample would give BatchNorm a single value.
    write_split("train", 9, WIDTH);
    assert_says(train("resnet", "--depth 18 --epochs 1"), "test accuracy");
}
END_TEST

// CIFAR-10's files, with two records of noise in each.
static void write_cifar(void) {
    enum { RECORD = 1 + 3 * 32 * 32 };
    uint8_t records[2 * RECORD];
    for (int file = 0; file <= 5; file++) {
        Draws draws = {.key = (uint64_t)file};
        for (int i = 0; i < 2 * RECORD; i++)
            records[i] = (uint8_t)draw_between(&draws, 0, i % RECORD ? 255 : 9);
        char path[40] = "cifar/test_batch.bin";
        if (file) snprintf(path, sizeof path, "cifar/data_batch_%d.bin", file);
        write_bytes(path, records, sizeof records);
    }
}

START_TEST(cifar_is_augmented_and_still_resumes_exactly) {
    write_cifar();
    const char *run = "resnet --data cifar --batch 4 --epochs 1 --resume --checkpoint";
    assert_says(run_program("%s whole.h5 --threads 1", run), "random crops and flips");
    assert_says(run_program("%s cut.h5 --max-steps 1", run), "step 1 ");
    const Outcome tested = run_program("%s cut.h5 --max-steps 0", run);
    assert_says(tested, "resuming from cut.h5\ntest accuracy");
    assert_says(run_program("%s cut.h5", run), "step 3 ");
    ck_assert(files_are_equal("cut.h5", "whole.h5"));
    assert_says(run_program("%s cut.h5 --epochs 2 --max-steps 4", run), "epoch 2/2  step 4 ");
}
END_TEST

START_TEST(picture_files_are_scaled_to_the_size) {
    const Bytes picture = read_bytes(TESTS_FOLDER "/io/pictures/plain.jpg");
    const char *const paths[] = {"d/a/1.jpg", "d/a/2.jpg", "d/b/1.jpg", "d/b/2.jpg"};
    for (size_t i = 0; i < REEL_COUNT(paths); i++)
        write_bytes(paths[i], picture.data, picture.size);
    free(picture.data);
    assert_says(run_program("%s --data d --epochs 1 --size 12", trainers[_i]),
                "2 training and 2 test images of 12x12");
    write_data();
    assert_refuses(train(trainers[_i], "--size 12"), "--size scales only picture files");
}
END_TEST

START_TEST(unusable_data_and_depths_are_refused) {
    assert_refuses(train("resnet", "--depth 21"), "21");
    write_split("t10k", 12, WIDTH + 1);
    assert_refuses(train("mnist", "--seed 0"), "training images of 9x6, but test images of 9x7");
    write_split("train", 0, WIDTH + 1);
    assert_refuses(train("mnist", "--seed 0"), "no training images");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, write_data, NULL);
    const int count = REEL_COUNT(trainers);
    tcase_add_loop_test(tests, it_learns_and_ends_with_the_accuracy, 0, count);
    tcase_add_loop_test(tests, a_resumed_run_equals_an_uncut_one, 0, count);
    tcase_add_loop_test(tests, the_seed_matters_and_the_thread_count_does_not, 0, count);
    tcase_add_loop_test(tests, it_learns_in_bfloat16_and_either_precision_resumes_the_other, 0,
                        count);
    tcase_add_test(tests, the_model_is_saved_as_model);
    tcase_add_test(tests, a_checkpoint_that_does_not_fit_is_left_alone);
    tcase_add_test(tests, an_unwritable_checkpoint_is_found_before_training);
    tcase_add_test(tests, a_last_batch_of_one_does_not_break_batch_norm);
    tcase_add_test(tests, cifar_is_augmented_and_still_resumes_exactly);
    tcase_add_loop_test(tests, picture_files_are_scaled_to_the_size, 1, REEL_COUNT(trainers));
    tcase_add_test(tests, unusable_data_and_depths_are_refused);
}
