// Data sets from tensors.
#include "support/test.h"

#include <math.h>
#include <string.h>

// Reads all the samples as one batch, and frees the data set. `targets` is NULL if there are none.
static void read_whole(reel_dataset dataset, void *inputs, size_t input_bytes, void *targets,
                       size_t target_bytes) {
    const reel_loader loader = reel_loader_new(dataset, 1000, NULL);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    reel_batch batch;
    ck_assert(reel_loader_next(loader, tape, &batch));
    ASSERT_OK(reel_read(batch.input, inputs, input_bytes));
    if (targets) ASSERT_OK(reel_read(batch.target, targets, target_bytes));
    ck_assert(reel_is_none(batch.target) == !targets);
    reel_tape_free(tape);
    reel_loader_free(loader);
    reel_dataset_free(dataset);
}

// Samples of three elements: dense, with gaps between them, transposed, and all the same one.
START_TEST(inputs_of_any_strides_are_shared_and_divided) {
    const int64_t *strides = (const int64_t[][2]){{3, 1}, {5, 1}, {1, 2}, {0, 1}}[_i];
    uint8_t bytes[8];
    double reals[8];
    const reel_wrap_config wrap = {.strides = strides};
    const reel_tensor narrow =
        reel_tensor_wrap(bytes, sizeof bytes, REEL_SHAPE(2, 3), REEL_UINT8, &wrap);
    const reel_tensor wide =
        reel_tensor_wrap(reals, sizeof reals, REEL_SHAPE(2, 3), REEL_FLOAT64, &wrap);
    const reel_dataset_config config = {.input_divisor = 7};
    const reel_dataset sets[] = {reel_dataset_new(narrow, wide, &config),
                                 reel_dataset_new(wide, narrow, &config)};
    reel_tensor_free(narrow);
    reel_tensor_free(wide);
    for (int i = 0; i < 8; i++) reals[i] = bytes[i] = (uint8_t)(30 * i + 3);

    float narrow_inputs[6];
    double wide_inputs[6], wide_targets[6];
    uint8_t narrow_targets[6];
    read_whole(sets[0], narrow_inputs, sizeof narrow_inputs, wide_targets, sizeof wide_targets);
    read_whole(sets[1], wide_inputs, sizeof wide_inputs, narrow_targets, sizeof narrow_targets);
    for (int i = 0; i < 6; i++) {
        const uint8_t value = bytes[i / 3 * strides[0] + i % 3 * strides[1]];
        ck_assert(narrow_inputs[i] == (float)value / 7 && wide_inputs[i] == value / 7.0);
        ck_assert(narrow_targets[i] == value && wide_targets[i] == value);
    }
}
END_TEST

START_TEST(only_divided_inputs_change_their_dtype) {
    const int64_t numbers[] = {INT64_MAX, -100, 6};
    const reel_tensor x =
        reel_tensor_from(numbers, sizeof numbers, REEL_SHAPE(3), REEL_INT64, REEL_CPU);
    int64_t inputs[3], targets[3];
    float divided[3];
    read_whole(reel_dataset_new(x, REEL_NONE, NULL), inputs, sizeof inputs, NULL, 0);
    read_whole(reel_dataset_new(x, x, &(reel_dataset_config){.input_divisor = 4}), divided,
               sizeof divided, targets, sizeof targets);
    ck_assert_mem_eq(inputs, numbers, sizeof numbers);
    ck_assert_mem_eq(targets, numbers, sizeof numbers);
    ck_assert(divided[0] == 0x1p61F && divided[1] == -25 && divided[2] == 1.5F);
    reel_tensor_free(x);
}
END_TEST

static int64_t classes_of(const void *targets, size_t bytes, reel_shape shape, reel_dtype dtype) {
    const reel_tensor y = reel_tensor_from(targets, bytes, shape, dtype, REEL_CPU);
    const reel_dataset dataset = reel_dataset_new(y, y, NULL);
    const int64_t classes = reel_dataset_classes(dataset);
    reel_dataset_free(dataset);
    reel_tensor_free(y);
    return classes;
}

START_TEST(classes_are_counted_from_integer_targets) {
    ck_assert_int_eq(classes_of((int64_t[]){2, -100, 4}, 24, REEL_SHAPE(3), REEL_INT64), 5);
    ck_assert_int_eq(classes_of((uint8_t[]){0, 1, 2, 255}, 4, REEL_SHAPE(2, 2), REEL_UINT8), 256);
    ck_assert_int_eq(classes_of(NULL, 0, REEL_SHAPE(0), REEL_INT64), 0);
    ck_assert_int_eq(classes_of((int64_t[]){INT64_MAX}, 8, REEL_SHAPE(1), REEL_INT64), -1);
    ck_assert_int_eq(classes_of((float[]){1}, 4, REEL_SHAPE(1), REEL_FLOAT32), -1);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_DTYPE, "the targets are float32");
}
END_TEST

START_TEST(bad_tensors_and_configs_are_refused) {
    const reel_tensor three = reel_tensor_new(REEL_SHAPE(3, 2), REEL_UINT8, REEL_CPU);
    const reel_tensor four = reel_tensor_new(REEL_SHAPE(4), REEL_INT64, REEL_CPU);
    const reel_tensor scalar = reel_tensor_new(REEL_SCALAR, REEL_INT64, REEL_CPU);
    ASSERT_FAILS(reel_check(reel_dataset_new(three, four, NULL)), REEL_ERROR_SHAPE,
                 "inputs [3, 2] have 3 samples, but targets [4] have 4");
    ASSERT_FAILS(reel_check(reel_dataset_new(three, scalar, NULL)), REEL_ERROR_SHAPE, "scalar");
    ASSERT_FAILS(reel_check(reel_dataset_new(REEL_NONE, four, NULL)), REEL_ERROR_HANDLE, "inputs");
    const reel_dataset_config configs[] = {{-1}, {NAN}, {INFINITY}, {1e-60}, {.reserved = {1}}};
    for (size_t i = 0; i < REEL_COUNT(configs); i++)
        ASSERT_FAILS(reel_check(reel_dataset_new(three, REEL_NONE, &configs[i])),
                     REEL_ERROR_ARGUMENT, "");
    const reel_dataset unlabelled = reel_dataset_new(three, REEL_NONE, NULL);
    ck_assert_int_eq(reel_dataset_classes(unlabelled), -1);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_STATE, "no targets");
    reel_dataset_free(unlabelled);
    ck_assert(reel_dataset_size(unlabelled) == -1 && reel_dataset_input_shape(unlabelled).rank < 0);
    reel_tensor_free(four);
    ASSERT_FAILS(reel_check(reel_dataset_new(three, four, NULL)), REEL_ERROR_HANDLE,
                 "targets is stale");
    reel_tensor_free(three);
    reel_tensor_free(scalar);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, inputs_of_any_strides_are_shared_and_divided, 0, 4);
    tcase_add_test(tests, only_divided_inputs_change_their_dtype);
    tcase_add_test(tests, classes_are_counted_from_integer_targets);
    tcase_add_test(tests, bad_tensors_and_configs_are_refused);
}
