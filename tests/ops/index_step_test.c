// A training step that uses every indexing kernel: captured, on several threads, in mixed precision
// and short of memory.
#include "support/modules.h"
#include "support/sweep.h"

#include <math.h>
#include <reel/index.h>
#include <reel/resize.h>

enum { ROWS = 7, FEATURES = 8 };

// From tokens [1, height, 2], gives the embedding's gradient.
static reel_status differentiate(reel_tape tape, const reel_tensor *inputs, reel_tensor *outputs,
                                 void *layer) {
    const reel_module embedding = *(const reel_module *)layer;
    reel_tensor x = reel_forward(tape, embedding, inputs[0]), halves[2], best;
    x = reel_pad(tape, reel_permute(tape, x, REEL_AXES(0, 3, 1, 2)),
                 &(reel_pad_config){.pad = {1}, .mode = REEL_PAD_REFLECT});
    x = reel_upsample(tape, reel_pixel_shuffle(tape, x, 2),
                      &(reel_upsample_config){.scale = {1.5, 1}, .mode = REEL_UPSAMPLE_LINEAR});
    x = reel_dense(tape, x, reel_full(tape, REEL_SHAPE(4, 4), 0.25, REEL_FLOAT32, test_device()),
                   REEL_NONE, NULL);
    reel_split_along(tape, x, 1, NULL, halves, 2);
    x = reel_top_k(tape, reel_cumsum(tape, reel_stack(tape, halves, 2, 0), -1), 0, 1, false, &best);
    x = reel_mul(tape, reel_unsqueeze(tape, x, -1), reel_one_hot(tape, best, 2, REEL_FLOAT32));
    const reel_status status = reel_backward(tape, reel_std(tape, x, 1, REEL_ALL_AXES, false));
    outputs[0] = reel_gradient(tape, reel_module_tensor(embedding, "weight"));
    return status;
}

static reel_tensor tokens(reel_tape tape, int64_t height) {
    return reel_random_integers(tape, NULL, REEL_SHAPE(1, height, 2), ROWS, test_device());
}

static uint64_t three_steps(reel_tape_config settings, bool uncaptured, int64_t height) {
    reel_module layer = prepared(reel_embedding_new(ROWS, FEATURES, NULL), 1);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &settings);
    const reel_step step =
        reel_step_new(differentiate, &layer, 1, 1, &(reel_step_config){uncaptured});
    uint64_t hash = 0;
    for (int i = 0; i < 3; i++) {
        reel_tensor input = tokens(tape, height), gradient;
        ASSERT_OK(reel_step_run(step, tape, &input, 1, &gradient, 1));
        ck_assert(isnormal(value_of(reel_vector_norm(tape, gradient, 2, REEL_ALL_AXES, false))));
        hash = 3 * hash + tensor_hash(gradient);
        reel_tape_reset(tape);
    }
    reel_step_free(step);
    reel_tape_free(tape);
    reel_module_free(layer);
    return hash;
}

START_TEST(capturing_makes_no_difference) {
    const reel_tape_config settings = {.precision = _i ? REEL_MIXED_BFLOAT16 : REEL_FULL_PRECISION};
    ck_assert(three_steps(settings, false, 20) == three_steps(settings, true, 20));
}
END_TEST

START_TEST(threads_make_no_difference) {
    const int64_t height = test_device() == REEL_CPU ? 2500 : 2;
    ck_assert(three_steps((reel_tape_config){.threads = 1}, true, height) ==
              three_steps((reel_tape_config){.threads = 3}, true, height));
}
END_TEST

START_TEST(each_allocation_may_fail) {
    reel_module layer = prepared(reel_embedding_new(ROWS, FEATURES, NULL), 1);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    // A stride keeps this quick in the GPU's emulator.
    const int stride = test_device() == REEL_CPU ? 1 : 7;
    for (MemorySweep sweep = {stride}; sweep_next(&sweep);) {
        reel_tensor input = tokens(tape, 2), gradient;
        sweep_arm(&sweep);
        const reel_status status = differentiate(tape, &input, &gradient, &layer);
        sweep_failed(&sweep, status ? status : reel_check(gradient));
        reel_tape_reset(tape);
    }
    reel_tape_free(tape);
    reel_module_free(layer);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, capturing_makes_no_difference, 0, 2);
    tcase_add_test(tests, threads_make_no_difference);
    tcase_add_test(tests, each_allocation_may_fail);
}
