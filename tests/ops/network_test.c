// Products, normalisation and losses.
#include "support/shared_tape.h"

#include <math.h>

START_TEST(products_have_their_values) {
    const reel_tensor a = VALUES(tape, REEL_SHAPE(2, 2), 1, 2, 3, 4);
    const reel_tensor v = VALUES(tape, REEL_SHAPE(2), 1, -1);
    ASSERT_VALUES(reel_matmul(tape, a, a), REEL_SHAPE(2, 2), 7, 10, 15, 22);
    ASSERT_VALUES(reel_matmul(tape, v, a), REEL_SHAPE(2), -2, -2);
    ASSERT_VALUES(reel_matmul(tape, a, v), REEL_SHAPE(2), -1, -1);
    ASSERT_VALUES(reel_matmul(tape, v, v), REEL_SCALAR, 2);
    ASSERT_VALUES(reel_matmul(tape, reel_broadcast(tape, v, REEL_SHAPE(2, 2)), a), REEL_SHAPE(2, 2),
                  -2, -2, -2, -2);
    ASSERT_VALUES(reel_dense(tape, a, a, v, NULL), REEL_SHAPE(2, 2), 6, 10, 12, 24);
    ASSERT_VALUES(reel_dense(tape, ones(REEL_SHAPE(1, 0)), ones(REEL_SHAPE(2, 0)), v,
                             &(reel_dense_config){.activation = {REEL_RELU}}),
                  REEL_SHAPE(1, 2), 1, 0);
    ASSERT_REFUSED(reel_matmul(tape, a, ones(REEL_SHAPE(3, 2))), REEL_ERROR_SHAPE,
                   "[2, 2] has 2 columns, but [3, 2] has 3 rows");
    ASSERT_REFUSED(reel_matmul(tape, a, ones(REEL_SCALAR)), REEL_ERROR_SHAPE, "use reel_mul");
    ASSERT_REFUSED(reel_dense(tape, ones(REEL_SHAPE(4, 3)), a, v, NULL), REEL_ERROR_SHAPE,
                   "reel_dense: input [4, 3] has 3 features, but the weight [2, 2] takes 2");
}
END_TEST

START_TEST(batch_norm_follows_the_mode) {
    const reel_tape still =
        reel_tape_new(REEL_TRAIN, &(reel_tape_config){.update_statistics = REEL_OFF});
    const reel_tensor x = VALUES(still, REEL_SHAPE(2, 1), 1, 5);
    const reel_batch_norm_tensors tensors = {.running_mean = VALUES(still, REEL_SHAPE(1), 0),
                                             .running_var = VALUES(still, REEL_SHAPE(1), 1),
                                             .num_batches_tracked =
                                                 TYPED(still, REEL_INT64, REEL_SCALAR, 0)};
    const reel_batch_norm_config config = {.momentum = 0.5, .eps = 5};
    const reel_tape evaluation = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_VALUES(reel_batch_norm(still, x, &tensors, &config), REEL_SHAPE(2, 1), -2 / 3.0,
                  2 / 3.0);
    ASSERT_VALUES(reel_batch_norm(tape, x, &tensors, &config), REEL_SHAPE(2, 1), -2 / 3.0, 2 / 3.0);
    ASSERT_VALUES(reel_batch_norm(evaluation, x, &tensors, &config), REEL_SHAPE(2, 1),
                  -0.5 / sqrt(9.5), 3.5 / sqrt(9.5));
    ASSERT_OK(reel_tape_reset(tape)); // or the failures below would take the update back
    ASSERT_REFUSED(reel_batch_norm(tape, ones(REEL_SHAPE(1, 1)), &tensors, &config),
                   REEL_ERROR_SHAPE, "one value per channel");
    ASSERT_REFUSED(reel_batch_norm(tape, ones(REEL_SHAPE(2, 3)), &tensors, &config),
                   REEL_ERROR_SHAPE,
                   "the running mean is [1], but there are 3 channels in input [2, 3]");
    ASSERT_SHAPE(reel_batch_norm(tape, ones(REEL_SHAPE(0, 1)), &tensors, &config),
                 REEL_SHAPE(0, 1));
    ASSERT_VALUES(tensors.running_mean, REEL_SHAPE(1), 1.5);
    ASSERT_VALUES(tensors.running_var, REEL_SHAPE(1), 4.5);
    ASSERT_VALUES(tensors.num_batches_tracked, REEL_SCALAR, 1);
    reel_tape_free(still);
    reel_tape_free(evaluation);
}
END_TEST

START_TEST(losses_have_their_values) {
    const reel_tensor x = VALUES(tape, REEL_SHAPE(2, 2), 0, log(3), 40, -INFINITY);
    const reel_tensor p = VALUES(tape, REEL_SHAPE(2, 2), 0.5, 0.5, 1, 0);
    const reel_loss_config each = {.reduction = REEL_REDUCE_NONE};
    ASSERT_VALUES(reel_soft_cross_entropy(tape, x, p, &each), REEL_SHAPE(2), log(16 / 3.0) / 2, 0);
    ASSERT_VALUES(reel_bce_with_logits(tape, x, p, &each), REEL_SHAPE(2, 2), log(2),
                  log(16 / 3.0) / 2, exp(-40), 0);
    ASSERT_VALUES(reel_mse(tape, p, ones(REEL_SHAPE(2, 2)), NULL), REEL_SCALAR, 0.375);
    ASSERT_REFUSED(reel_mse(tape, p, ones(REEL_SHAPE(2)), NULL), REEL_ERROR_SHAPE,
                   "reel_mse: the prediction is [2, 2], but the target is [2]");

    const reel_tensor labels = TYPED(tape, REEL_INT64, REEL_SHAPE(2), 1, 0);
    ASSERT_VALUES(reel_cross_entropy(tape, x, labels, NULL), REEL_SCALAR, log(4 / 3.0) / 2);
    ASSERT_VALUES(reel_cross_entropy(tape, x, labels, &(reel_cross_entropy_config){.ignore = true}),
                  REEL_SCALAR, log(4 / 3.0));
    ASSERT_REFUSED(
        reel_cross_entropy(tape, x, labels, &(reel_cross_entropy_config){.ignore_index = 1}),
        REEL_ERROR_ARGUMENT, "set `ignore` too");
    ASSERT_REFUSED(reel_cross_entropy(tape, x, p, NULL), REEL_ERROR_DTYPE, "must be int64");
    ASSERT_REFUSED(reel_cross_entropy(tape, x, reel_cast(tape, p, REEL_INT64), NULL),
                   REEL_ERROR_SHAPE, "the logits [2, 2] take labels [2], not [2, 2]");
}
END_TEST

START_TEST(a_label_out_of_range_fails_the_tape) {
    const reel_tensor labels = TYPED(tape, REEL_INT64, REEL_SHAPE(2), 0, _i ? -100 : 3);
    reel_cross_entropy(tape, ones(REEL_SHAPE(2, 3)), labels, NULL);
    ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_ARGUMENT, _i ? "-100" : "3");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, products_have_their_values);
    tcase_add_test(tests, batch_norm_follows_the_mode);
    tcase_add_test(tests, losses_have_their_values);
    tcase_add_loop_test(tests, a_label_out_of_range_fails_the_tape, 0, 2);
}
