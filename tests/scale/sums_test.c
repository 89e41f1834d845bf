// Sums of more ones than a float32 can count one by one: it would stall at 2^24.
#include "core/sanitizer.h"
#include "support/shared_tape.h"

// A sanitizer would be slow, and the rounding is the same without one.
enum { COUNT = SANITIZED ? 800000 : 20000000, SIDE = 4000 };

static reel_tensor filled(reel_shape shape, double value, reel_dtype dtype) {
    return reel_full(tape, shape, value, dtype, REEL_CPU);
}

static reel_tensor floats(reel_shape shape, double value) {
    return filled(shape, value, REEL_FLOAT32);
}

// Of mean 1 and variance 1, exactly.
static reel_tensor zeros_and_twos(reel_shape shape) {
    const reel_tensor pair = reel_arange(tape, 0, 4, 2, REEL_FLOAT32, REEL_CPU);
    return reel_reshape(tape, reel_broadcast(tape, pair, REEL_SHAPE(COUNT / 2, 2)), shape);
}

#define ASSERT_EXACTLY(tensor, wanted) ck_assert_double_eq(value_of(tensor), wanted)

START_TEST(the_mean_of_ones_is_one) {
    static const reel_dtype dtypes[] = {REEL_FLOAT32, REEL_BFLOAT16, REEL_FLOAT16};
    const reel_tensor x = filled(REEL_SHAPE(COUNT), 1, dtypes[_i]);
    ASSERT_EXACTLY(reel_mean(tape, x, REEL_ALL_AXES, false), 1);
}
END_TEST

START_TEST(sums_along_any_axis_are_exact) {
    const reel_tensor x = floats(REEL_SHAPE(2, COUNT), 1);
    const reel_tensor columns = reel_reshape(tape, x, REEL_SHAPE(COUNT, 2));
    const reel_tensor parted = reel_reshape(tape, x, REEL_SHAPE(SIDE, 2, COUNT / SIDE));
    const reel_tensor sums[] = {reel_sum(tape, x, REEL_AXES(1), false),
                                reel_sum(tape, columns, REEL_AXES(0), false),
                                reel_sum(tape, parted, REEL_AXES(0, 2), false)};
    for (size_t i = 0; i < REEL_COUNT(sums); i++)
        ASSERT_EXACTLY(reel_select(tape, sums[i], 0, 1), COUNT);
}
END_TEST

START_TEST(statistics_are_exact) {
    const reel_tensor x = zeros_and_twos(REEL_SHAPE(COUNT));
    ASSERT_EXACTLY(reel_variance(tape, x, 0, REEL_ALL_AXES, false), 1);
    ASSERT_EXACTLY(reel_select(tape, reel_cumsum(tape, x, 0), 0, -1), COUNT);
}
END_TEST

START_TEST(softmax_and_losses_are_exact) {
    const reel_tensor one = floats(REEL_SHAPE(COUNT), 1), zero = floats(REEL_SHAPE(COUNT), 0);
    ASSERT_EXACTLY(reel_mse(tape, one, zero, NULL), 1);
    ASSERT_EXACTLY(reel_select(tape, reel_softmax(tape, one, 0), 0, -1), (float)(1.0 / COUNT));
    const reel_tensor labels = filled(REEL_SHAPE(COUNT), 0, REEL_INT64);
    const reel_tensor column = reel_reshape(tape, one, REEL_SHAPE(COUNT, 1));
    ASSERT_EXACTLY(reel_nll_loss(tape, column, labels, NULL), -1);
}
END_TEST

// Each layer has one channel, so its bias's gradient counts the elements. Its weight's is their
// sum, which normalising makes zero.
START_TEST(gradients_count_every_element) {
    const reel_tensor weight = watched(floats(REEL_SHAPE(1), 1));
    const reel_tensor bias = watched(floats(REEL_SHAPE(1), 0));
    const reel_tensor x = zeros_and_twos(REEL_SHAPE(COUNT / SIDE / 100, 1, 100, SIDE));
    const reel_batch_norm_tensors norm = {weight, bias, .running_mean = floats(REEL_SHAPE(1), 0),
                                          .running_var = floats(REEL_SHAPE(1), 0)};
    const reel_tensor rows = reel_reshape(tape, x, REEL_SHAPE(COUNT, 1));
    const reel_tensor y =
        _i == 0 ? reel_dense(tape, rows, reel_reshape(tape, weight, REEL_SHAPE(1, 1)), bias, NULL)
        : _i == 1
            ? reel_conv(tape, x, reel_reshape(tape, weight, REEL_SHAPE(1, 1, 1, 1)), bias, NULL)
        : _i == 2 ? reel_batch_norm(tape, x, &norm, &(reel_batch_norm_config){.momentum = 1})
                  : reel_group_norm(tape, reel_reshape(tape, x, REEL_SHAPE(1, 1, COUNT)), 1, weight,
                                    bias, NULL);
    ASSERT_OK(reel_backward(tape, total(y)));
    ASSERT_EXACTLY(reel_gradient(tape, bias), COUNT);
    ASSERT_EXACTLY(reel_gradient(tape, weight), _i < 2 ? COUNT : 0);
    if (_i != 2) return;
    ASSERT_EXACTLY(norm.running_mean, 1);
    ASSERT_EXACTLY(norm.running_var, (float)(COUNT / (COUNT - 1.0)));
}
END_TEST

START_TEST(global_pooling_is_exact) {
    const reel_tensor x = floats(REEL_SHAPE(1, 1, SIDE, COUNT / SIDE), 1);
    ASSERT_EXACTLY(reel_global_mean_pool(tape, x), 1);
}
END_TEST

START_TEST(an_embeddings_gradient_counts_every_use) {
    const reel_tensor w = watched(floats(REEL_SHAPE(1, 1), 1));
    ASSERT_OK(reel_backward(
        tape, total(reel_embedding(tape, filled(REEL_SHAPE(COUNT), 0, REEL_INT64), w, NULL))));
    ASSERT_EXACTLY(reel_gradient(tape, w), COUNT);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, the_mean_of_ones_is_one, 0, 3);
    tcase_add_test(tests, sums_along_any_axis_are_exact);
    tcase_add_test(tests, statistics_are_exact);
    tcase_add_test(tests, softmax_and_losses_are_exact);
    tcase_add_loop_test(tests, gradients_count_every_element, 0, 4);
    tcase_add_test(tests, global_pooling_is_exact);
    tcase_add_test(tests, an_embeddings_gradient_counts_every_use);
}
