#include "core/object.h"
#include "support/modules.h"
#include "support/values.h"

#include <math.h>

static reel_tape tape_with(reel_precision precision) {
    return reel_tape_new(REEL_TRAIN, &(reel_tape_config){.precision = precision});
}

START_TEST(each_operation_gets_its_precision) {
    const reel_dtype low = _i == REEL_MIXED_BFLOAT16 ? REEL_BFLOAT16 : REEL_FLOAT16;
    const reel_tape tape = tape_with((reel_precision)_i);
    const reel_tensor x = VALUES(tape, REEL_SHAPE(1, 2), 1 + 0x1p-13, -1);
    const reel_tensor y = reel_matmul(tape, x, VALUES(tape, REEL_SHAPE(2, 1), 1, 1));
    ASSERT_VALUES(y, REEL_SHAPE(1, 1), 0); // the operands were rounded, not just the result
    const reel_tensor exact = reel_cast(tape, x, REEL_FLOAT64);
    const struct {
        reel_tensor tensor;
        reel_dtype dtype;
    } expected[] = {{y, low},
                    {reel_relu(tape, y), low},
                    {reel_add(tape, y, y), low},
                    {reel_max(tape, y, REEL_ALL_AXES, false), low},
                    {reel_relu(tape, x), REEL_FLOAT32},
                    {reel_add(tape, y, x), REEL_FLOAT32},
                    {reel_concat(tape, (reel_tensor[]){y, x}, 2, 1), REEL_FLOAT32},
                    {reel_exp(tape, y), REEL_FLOAT32},
                    {reel_softmax(tape, y, 0), REEL_FLOAT32},
                    {reel_mean(tape, y, REEL_ALL_AXES, false), REEL_FLOAT32},
                    {reel_mse(tape, y, y, NULL), REEL_FLOAT32},
                    {reel_dense(tape, exact, exact, REEL_NONE, NULL), REEL_FLOAT64}};
    for (size_t i = 0; i < REEL_COUNT(expected); i++)
        ck_assert_msg(reel_tensor_dtype(expected[i].tensor) == expected[i].dtype, "row %zu", i);
    ASSERT_FAILS(reel_check(reel_add(tape, y, exact)), REEL_ERROR_DTYPE, "float64");
    reel_tape_free(tape);
}
END_TEST

static reel_module small_network(void) {
    const reel_conv_config conv = {.kernel = {3, 3}, .same = true};
    return prepared(
        reel_chain(reel_conv_new(2, 4, &conv),
                   reel_batch_norm_new(4, &(reel_batch_norm_config){.activation = {REEL_TANH}}),
                   reel_skip_new(reel_conv_new(4, 4, &conv), NULL), reel_global_mean_pool_new(),
                   reel_dense_new(4, 3, NULL)),
        1);
}

// The loss is so small that float16 gradients would all be zero without scaling.
START_TEST(gradients_are_float32_and_close_to_the_exact_ones) {
    const reel_module model = small_network();
    const reel_tape tapes[] = {tape_with(REEL_FULL_PRECISION), tape_with((reel_precision)_i)};
    static const char *const names[] = {"0.weight", "1.weight", "2.body.bias", "4.weight"};
    reel_tensor gradients[2][REEL_COUNT(names)];
    for (int i = 0; i < 2; i++) {
        const reel_tape tape = tapes[i];
        const reel_tensor logits =
            reel_forward(tape, model, noise(tape, REEL_SHAPE(4, 2, 4, 4), 1));
        const reel_tensor labels = TYPED(tape, REEL_INT64, REEL_SHAPE(4), 0, 1, 2, 1);
        const reel_tensor loss = reel_cross_entropy(tape, logits, labels, NULL);
        ASSERT_OK(reel_backward(tape, reel_mul_scalar(tape, loss, 0x1p-20)));
        for (size_t k = 0; k < REEL_COUNT(names); k++) {
            const reel_tensor gradient = reel_gradient(tape, reel_module_tensor(model, names[k]));
            ck_assert_int_eq(reel_tensor_dtype(gradient), REEL_FLOAT32);
            gradients[i][k] = reel_mul_scalar(tape, gradient, 0x1p30);
        }
    }
    for (size_t k = 0; k < REEL_COUNT(names); k++) {
        const double distance = distance_between(gradients[1][k], gradients[0][k]);
        ck_assert_msg(distance > 0 && distance < 0.03, "%s is off by %g", names[k], distance);
    }
    reel_tape_free(tapes[0]);
    reel_tape_free(tapes[1]);
    reel_module_free(model);
}
END_TEST

// Returns whether the weight moved. Its float16 gradient is 16 times the scale.
static bool steep_step(reel_tape tape, reel_module model, reel_optimizer sgd) {
    const reel_tensor weight = reel_module_tensor(model, "weight");
    const double before = value_of(weight);
    const reel_tensor y = reel_forward(tape, model, VALUES(tape, REEL_SHAPE(1), 16));
    ASSERT_OK(reel_backward(tape, reel_sum(tape, y, REEL_ALL_AXES, false)));
    ASSERT_OK(reel_optimizer_step(sgd, tape));
    const double change = value_of(weight) - before;
    ck_assert(change == 0 || fabs(change + 0.16) < 1e-6);
    return change != 0;
}

START_TEST(an_overflow_skips_the_update_and_lowers_the_scale) {
    const reel_module model = prepared(reel_dense_new(1, 1, NULL), 1);
    const reel_optimizer sgd = reel_sgd_new(model, 0.01, NULL);
    reel_tape tape = tape_with(REEL_MIXED_FLOAT16);
    for (int scale = 65536; scale >= 1024; scale /= 2) {
        ck_assert(steep_step(tape, model, sgd) == (16 * scale <= 65504));
        if (scale == 16384) { // carry on with a new tape, from a checkpoint
            const reel_tape old = tape;
            tape = tape_with(REEL_MIXED_FLOAT16);
            copy_state(tape.id, old.id, KIND_TAPE);
            reel_tape_free(old);
        }
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_tape_free(tape);
    reel_optimizer_free(sgd);
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, each_operation_gets_its_precision, 1, 3);
    tcase_add_loop_test(tests, gradients_are_float32_and_close_to_the_exact_ones, 1, 3);
    tcase_add_test(tests, an_overflow_skips_the_update_and_lowers_the_scale);
}
