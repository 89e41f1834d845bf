#include "support/shared_tape.h"

#include <stdlib.h>

START_TEST(data_goes_in_and_out_by_copy) {
    float data[] = {1, 2, 3, 4, 5, 6};
    const reel_shape shape = REEL_SHAPE(2, 3);
    const reel_tensor x = reel_tensor_from(data, sizeof data, shape, REEL_FLOAT32, test_device());
    const reel_tensor zeros = reel_tensor_new(REEL_SHAPE(3, 2), REEL_FLOAT32, REEL_CPU);
    data[0] = 9;
    ck_assert(reel_tensor_size(x, -1) == 3 && reel_tensor_count(x) == 6);
    ck_assert(reel_tensor_dtype(x) == REEL_FLOAT32 && reel_tensor_device(x) == test_device());
    ASSERT_VALUES(zeros, REEL_SHAPE(3, 2), 0, 0, 0, 0, 0, 0);
    const reel_tensor turned = reel_transpose(tape, x, 0, 1);
    ASSERT_OK(reel_read(turned, data, sizeof data));
    ck_assert(data[0] == 1 && data[1] == 4 && data[5] == 6);
    ASSERT_OK(reel_assign(zeros, turned));
    ASSERT_OK(reel_tensor_free(x));
    ASSERT_VALUES(turned, REEL_SHAPE(3, 2), 1, 4, 2, 5, 3, 6);
    ASSERT_VALUES(zeros, REEL_SHAPE(3, 2), 1, 4, 2, 5, 3, 6);
    ASSERT_OK(reel_tensor_free(zeros));
}
END_TEST

START_TEST(a_tensor_can_be_assigned_its_own_transpose) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(2, 2), 1, 2, 3, 4);
    ASSERT_OK(reel_assign(x, reel_transpose(tape, x, 0, 1)));
    ASSERT_VALUES(x, REEL_SHAPE(2, 2), 1, 3, 2, 4);
}
END_TEST

START_TEST(bad_arguments_are_named) {
    double doubles[2] = {0};
    const reel_tensor x = ones(REEL_SHAPE(2));
    ASSERT_FAILS(reel_read(x, doubles, sizeof doubles), REEL_ERROR_ARGUMENT,
                 "reel_read: the buffer has 16 bytes, but float32 [2] takes 8");
    ASSERT_FAILS(reel_write(x, NULL, 8), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_item(x, doubles), REEL_ERROR_SHAPE, "not one number");
    ASSERT_FAILS(reel_assign(x, ones(REEL_SHAPE(3))), REEL_ERROR_SHAPE,
                 "the source is float32 [3]");
    ASSERT_FAILS(reel_write(reel_broadcast(tape, x, REEL_SHAPE(2, 2)), doubles, sizeof doubles),
                 REEL_ERROR_ARGUMENT, "share memory");
    ASSERT_REFUSED(reel_tensor_new(REEL_SHAPE(2, -1), REEL_FLOAT32, REEL_CPU), REEL_ERROR_SHAPE,
                   "reel_tensor_new: the shape [2, -1] has a negative size");
    ASSERT_REFUSED(reel_tensor_new(REEL_SHAPE(1LL << 40, 0, 1LL << 40), REEL_UINT8, REEL_CPU),
                   REEL_ERROR_SHAPE, "too many elements");
    ASSERT_REFUSED(reel_tensor_new(REEL_SHAPE(1LL << 50), REEL_UINT8, REEL_CPU), REEL_ERROR_MEMORY,
                   "for a uint8 tensor [1125899906842624] on cpu");
    ASSERT_REFUSED(reel_tensor_new(REEL_SCALAR, REEL_BOOL, (reel_device)3), REEL_ERROR_DEVICE,
                   "3 is not a device");
    ASSERT_REFUSED(reel_full(tape, REEL_SCALAR, 256, REEL_UINT8, REEL_CPU), REEL_ERROR_DTYPE,
                   "uint8 cannot hold 256");
    ck_assert(reel_tensor_size(x, 1) == -1 && reel_tensor_dtype(REEL_NONE) == REEL_DTYPE_INVALID);
}
END_TEST

static void count_release(void *user) {
    ++*(int *)user;
}

START_TEST(a_wrapped_buffer_lasts_while_the_tape_needs_it) {
    float data[] = {1, 2, 3, 4, 5, 6};
    int released = 0;
    const reel_wrap_config config = {(int64_t[]){1, 3}, count_release, &released};
    const reel_tensor x =
        reel_tensor_wrap(data, 5 * sizeof *data, REEL_SHAPE(2, 2), REEL_FLOAT32, &config);
    ASSERT_VALUES(x, REEL_SHAPE(2, 2), 1, 4, 2, 5);
    const void *lent = NULL;
    int64_t strides[REEL_MAX_RANK] = {0};
    ASSERT_OK(reel_tensor_data(x, &lent, strides));
    ck_assert(lent == data && strides[0] == 1 && strides[1] == 3);

    const reel_tensor w = watched(reel_full(tape, REEL_SCALAR, 1, REEL_FLOAT32, REEL_CPU));
    const reel_tensor outdated = total(reel_mul(tape, x, w));
    data[0] = 10;
    ASSERT_OK(reel_tensor_changed(x));
    ASSERT_FAILS(reel_backward(tape, outdated), REEL_ERROR_STATE, "has been changed");
    const reel_tensor loss = total(reel_mul(tape, x, w));
    ASSERT_OK(reel_tensor_free(x));
    ck_assert_int_eq(released, 0);
    ASSERT_OK(reel_backward(tape, loss));
    ASSERT_VALUES(reel_gradient(tape, w), REEL_SCALAR, 21);
    ASSERT_OK(reel_tape_reset(tape));
    ck_assert_int_eq(released, 1);
}
END_TEST

START_TEST(a_wrap_that_leaves_its_buffer_is_refused_and_released) {
    float data[4] = {0};
    int released = 0;
    static const int64_t strides[][2] = {{3, 1}, {-2, 1}, {INT64_MAX, 1}};
    static const char *const words[] = {"reaches 20", "negative", "too large"};
    reel_wrap_config config = {.release = count_release, .user = &released};
    ASSERT_REFUSED(reel_tensor_wrap((char *)data + 1, 8, REEL_SHAPE(2), REEL_FLOAT32, &config),
                   REEL_ERROR_ARGUMENT, "not aligned");
    ASSERT_REFUSED(reel_tensor_wrap(data, 8, REEL_SHAPE(-2), REEL_FLOAT32, &config),
                   REEL_ERROR_SHAPE, "negative");
    for (int i = 0; i < 3; i++) {
        config.strides = strides[i];
        ASSERT_REFUSED(reel_tensor_wrap(data, sizeof data, REEL_SHAPE(2, 2), REEL_FLOAT32, &config),
                       REEL_ERROR_ARGUMENT, words[i]);
    }
    ck_assert_int_eq(released, 5);
}
END_TEST

static void assert_prints(reel_tensor tensor, const char *expected) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    ASSERT_OK(reel_tensor_print(reel_to(tape, tensor, REEL_CPU), stream));
    fclose(stream);
    ck_assert_str_eq(text, expected);
    free(text);
}

START_TEST(printing_aligns_and_abridges) {
    assert_prints(VALUES(tape, REEL_SHAPE(2, 2), 1, -2.5, 30, 4),
                  "float32 [2, 2] on cpu\n[[   1, -2.5],\n [  30,    4]]\n");
    assert_prints(TYPED(tape, REEL_BOOL, REEL_SCALAR, 1), "bool [] on cpu\ntrue\n");
    assert_prints(ones(REEL_SHAPE(0, 3)), "float32 [0, 3] on cpu\n");
    assert_prints(ones(REEL_SHAPE(1000)), "float32 [1000] on cpu\n[1, 1, 1, ..., 1, 1, 1]\n");
}
END_TEST

START_TEST(devices_have_names) {
    reel_device device = REEL_CPU;
    ASSERT_OK(reel_device_parse("cuda", &device));
    ck_assert_int_eq(device, REEL_CUDA);
    ASSERT_OK(reel_device_parse("cuda:12", &device));
    ck_assert_int_eq(device, reel_cuda_device(12));
    ck_assert_str_eq(reel_device_name(device), "cuda:12");
    ASSERT_FAILS(reel_device_parse("gpu", &device), REEL_ERROR_ARGUMENT, "use cpu, cuda or cuda:N");
    ASSERT_FAILS(reel_device_status(reel_cuda_device(64)), REEL_ERROR_ARGUMENT, "not from 0 to 63");
}
END_TEST

static void use_the_tape(void *status) {
    *(reel_status *)status = reel_watch(tape, ones(REEL_SCALAR));
    reel_fail(REEL_ERROR_USER, "%2000s", "a long message of its own");
}

START_TEST(a_release_function_cannot_disturb_the_call_that_it_interrupts) {
    float data[2] = {0};
    reel_status inside = REEL_ERROR_USER;
    const reel_wrap_config config = {.release = use_the_tape, .user = &inside};
    ASSERT_REFUSED(reel_tensor_wrap(data, 4, REEL_SHAPE(2), REEL_FLOAT32, &config),
                   REEL_ERROR_ARGUMENT, "reel_tensor_wrap: the buffer has 4 bytes");
    ck_assert_int_eq(inside, REEL_OK);

    const reel_tensor x = reel_tensor_wrap(data, 8, REEL_SHAPE(2), REEL_FLOAT32, &config);
    total(reel_square(tape, watched(x)));
    ASSERT_OK(reel_tensor_free(x));
    reel_fail(REEL_ERROR_IO, "%2000s", "an earlier one");
    ASSERT_OK(reel_tape_reset(tape));
    ck_assert_int_eq(inside, REEL_ERROR_STATE);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_IO, "an earlier one");
    ASSERT_OK(reel_tape_status(tape));
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, data_goes_in_and_out_by_copy);
    tcase_add_test(tests, a_tensor_can_be_assigned_its_own_transpose);
    tcase_add_test(tests, bad_arguments_are_named);
    tcase_add_test(tests, a_wrapped_buffer_lasts_while_the_tape_needs_it);
    tcase_add_test(tests, a_wrap_that_leaves_its_buffer_is_refused_and_released);
    tcase_add_test(tests, printing_aligns_and_abridges);
    tcase_add_test(tests, devices_have_names);
    tcase_add_test(tests, a_release_function_cannot_disturb_the_call_that_it_interrupts);
}
