// What goes wrong on a GPU, through the public API: each is an error, and the program goes on.
#include "autograd/tape.h"
#include "cuda/twin.h"
#include "support/modules.h"

static reel_tensor labels_of(reel_tape tape, int64_t first, int64_t second) {
    const int64_t labels[] = {first, second};
    return reel_constant(tape, labels, sizeof labels, REEL_SHAPE(2), REEL_INT64, test_device());
}

START_TEST(a_model_and_its_input_must_share_a_device) {
    const reel_device devices[] = {test_device(), REEL_CPU};
    const reel_module model = prepared(reel_dense_new(3, 2, NULL), 1);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(reel_module_to(model, devices[i]));
        const reel_tensor x = reel_full(tape, REEL_SHAPE(2, 3), 1, REEL_FLOAT32, devices[1 - i]);
        ASSERT_FAILS(reel_check(reel_forward(tape, model, x)), REEL_ERROR_DEVICE, "cpu");
        ck_assert_ptr_nonnull(strstr(reel_last_error(), reel_device_name(test_device())));
        reel_tape_reset(tape);
    }
    reel_tape_free(tape);
    reel_module_free(model);
}
END_TEST

static reel_status scale_and_shift(const reel_call *call) {
    const reel_tensor scaled =
        reel_mul(call->tape, call->inputs[0], reel_module_tensor(call->self, "gain"));
    call->outputs[0] = reel_add(call->tape, scaled, reel_module_tensor(call->self, "shift"));
    return REEL_OK;
}

START_TEST(a_parameter_left_on_the_cpu_is_named) {
    const reel_module own = reel_module_new("Affine", &(reel_module_config){scale_and_shift});
    reel_module_add_parameter(own, "gain", REEL_SHAPE(3), NULL);
    const reel_module model = prepared(reel_chain(reel_named("affine", own)), 1);
    const reel_tensor left = reel_tensor_new(REEL_SHAPE(3), REEL_FLOAT32, REEL_CPU);
    ASSERT_OK(reel_module_add_value(own, "shift", REEL_PARAMETER, left));
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    ASSERT_FAILS(reel_check(reel_forward(tape, model, noise(tape, REEL_SHAPE(2, 3), 1))),
                 REEL_ERROR_DEVICE, "affine.shift");
    reel_tape_free(tape);
    reel_tensor_free(left);
    reel_module_free(model);
}
END_TEST

START_TEST(device_memory_is_not_lent_to_the_host) {
    const reel_tensor x = reel_tensor_new(REEL_SHAPE(3), REEL_FLOAT32, test_device());
    const void *data = NULL;
    int64_t strides[REEL_MAX_RANK];
    ASSERT_FAILS(reel_tensor_data(x, &data, strides), REEL_ERROR_DEVICE, "cuda");
    ck_assert_ptr_null(data);
    reel_tensor_free(x);
}
END_TEST

START_TEST(a_gpu_beyond_the_last_is_an_error) {
    ASSERT_FAILS(reel_device_status(REEL_CUDA_LAST), REEL_ERROR_DEVICE, "the last GPU here is");
    ASSERT_OK(reel_device_status(test_device()));
}
END_TEST

static reel_module small_model(void) {
    return prepared(reel_chain(reel_conv_new(1, 8, &(reel_conv_config){.kernel = {3, 3}}),
                               reel_batch_norm_new(8, NULL), reel_global_mean_pool_new(),
                               reel_dense_new(8, 4, NULL)),
                    1);
}

static reel_status train(reel_tape tape, reel_module model, reel_optimizer optimizer, reel_tensor x,
                         reel_tensor labels) {
    const reel_tensor loss = reel_cross_entropy(tape, reel_forward(tape, model, x), labels, NULL);
    const reel_status status = reel_backward(tape, loss);
    return status ? status : reel_optimizer_step(optimizer, tape);
}

enum { MOST_BLOCKS = 4096 };

// Gives the number of blocks.
static int fill_the_gpu(Context *gpu, Block *blocks[MOST_BLOCKS]) {
    Buffer unused;
    int held = 0;
    for (size_t bytes = (size_t)1 << 40; bytes > 16 << 20; bytes /= 2) {
        while (held < MOST_BLOCKS && !scratch_allocate(gpu, bytes, &blocks[held], &unused)) held++;
    }
    return held;
}

// The cache is full when cuBLAS and cuDNN first start, and they must still find room.
START_TEST(training_goes_on_after_memory_runs_out) {
    const reel_module model = small_model();
    const reel_optimizer optimizer = reel_sgd_new(model, 0.1, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    Context gpu;
    Block *blocks[MOST_BLOCKS];
    ASSERT_OK(context_open(&gpu, test_device()));
    int held = fill_the_gpu(&gpu, blocks);
    const reel_tensor huge =
        reel_full(tape, REEL_SHAPE(2, 1, 1 << 14, 1 << 14), 1, REEL_FLOAT32, test_device());
    ASSERT_FAILS(train(tape, model, optimizer, huge, labels_of(tape, 0, 1)), REEL_ERROR_MEMORY,
                 "out of memory on cuda");
    reel_tape_reset(tape);
    while (held > 0) block_free(blocks[--held]);

    const uint64_t before = module_hash(model);
    ASSERT_OK(train(tape, model, optimizer, noise(tape, REEL_SHAPE(2, 1, 5, 5), 1),
                    labels_of(tape, 0, 1)));
    ASSERT_OK(reel_tape_status(tape));
    ck_assert_uint_ne(module_hash(model), before);
    context_close(&gpu);
    reel_tape_free(tape);
    reel_optimizer_free(optimizer);
    reel_module_free(model);
    reel_memory_trim();
}
END_TEST

static reel_status run_out_when_recorded(reel_tape tape, const reel_tensor *inputs,
                                         reel_tensor *outputs, void *user) {
    (void)user;
    outputs[0] = reel_neg(tape, inputs[0]);
    Tape *entered = tape_enter(tape);
    Block *blocks[MOST_BLOCKS];
    const bool recorded = tape_is_capturing(entered);
    int held = recorded ? fill_the_gpu(tape_context(entered, test_device()), blocks) : 0;
    while (held > 0) block_free(blocks[--held]);
    tape_leave(entered);
    return recorded ? reel_last_status() : REEL_OK;
}

START_TEST(a_step_that_runs_out_of_memory_gives_back_its_graphs_memory) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_step step = reel_step_new(run_out_when_recorded, NULL, 1, 1, NULL);
    const reel_tensor x = noise(tape, REEL_SHAPE(2), 1);
    reel_tensor y;
    ASSERT_OK(reel_step_run(step, tape, &x, 1, &y, 1));
    ASSERT_FAILS(reel_step_run(step, tape, &x, 1, &y, 1), REEL_ERROR_MEMORY, "out of memory");
    Context gpu;
    Block *block;
    ASSERT_OK(context_open(&gpu, test_device()));
    ASSERT_OK(scratch_allocate(&gpu, (size_t)1 << 30, &block, &(Buffer){0}));
    block_free(block);
    context_close(&gpu);
    reel_step_free(step);
    reel_tape_free(tape);
    reel_memory_trim();
}
END_TEST

// Whether the step itself sees the fault depends on how far the GPU has got.
START_TEST(a_label_out_of_range_is_reported_and_changes_no_weight) {
    const int64_t bad[] = {4, -1, INT64_MIN};
    const char *const words[] = {"label 4 at position 1 is out of range for 4 classes", "label -1 ",
                                 "label -9223372036854775808 "};
    const reel_module model = small_model();
    const reel_tensor weight = reel_module_tensor(model, "3.weight");
    const reel_optimizer optimizer = reel_adam_new(model, 0.1, NULL);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    const reel_shape shape = REEL_SHAPE(2, 1, 5, 5);
    for (size_t i = 0; i < REEL_COUNT(bad); i++) {
        const uint64_t before = tensor_hash(weight);
        const reel_status status =
            train(tape, model, optimizer, noise(tape, shape, 1), labels_of(tape, 0, bad[i]));
        ck_assert(status == REEL_OK || status == REEL_ERROR_ARGUMENT);
        ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_ARGUMENT, words[i]);
        ck_assert_uint_eq(tensor_hash(weight), before);
        reel_tape_reset(tape);
        ASSERT_OK(train(tape, model, optimizer, noise(tape, shape, 1), labels_of(tape, 0, 3)));
        ASSERT_OK(reel_tape_status(tape));
        ck_assert_uint_ne(tensor_hash(weight), before);
        reel_tape_reset(tape);
    }
    reel_tape_free(tape);
    reel_optimizer_free(optimizer);
    reel_module_free(model);
}
END_TEST

START_TEST(a_fault_outlasts_a_reset_until_it_is_reported_but_not_its_tape) {
    for (int round = 0; round < 2; round++) {
        const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
        const reel_tensor logits = noise(tape, REEL_SHAPE(2, 3), 1);
        ck_assert(
            isfinite(value_of(reel_cross_entropy(tape, logits, labels_of(tape, 0, 1), NULL))));
        ASSERT_OK(reel_tape_status(tape));
        ASSERT_OK(reel_check(reel_cross_entropy(tape, logits, labels_of(tape, 7, 8), NULL)));
        reel_tape_reset(tape);
        if (round == 1) ASSERT_FAILS(reel_tape_status(tape), REEL_ERROR_ARGUMENT, "label 7 ");
        reel_tape_free(tape);
    }
}
END_TEST

START_TEST(conv_transpose_with_a_bias_takes_every_activation) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    for (reel_activation_kind kind = 0; reel_activation_name(kind); kind++) {
        const reel_conv_config config = {.kernel = {3, 3}, .stride = {2, 2}, .activation = {kind}};
        const reel_module on_gpu = prepared(reel_conv_transpose_new(3, 2, &config), 1);
        // Positive sums, which the logarithm and the root need.
        ASSERT_OK(
            reel_write(reel_module_tensor(on_gpu, "bias"), (float[]){3, 4}, 2 * sizeof(float)));
        const reel_module on_cpu = reel_module_clone(on_gpu);
        ASSERT_OK(reel_module_to(on_cpu, REEL_CPU));
        const reel_tensor x = noise(tape, REEL_SHAPE(2, 3, 2, 3), 2);
        const double got = value_of(backward_through(tape, on_gpu, x));
        const double want = value_of(backward_through(tape, on_cpu, reel_to(tape, x, REEL_CPU)));
        ck_assert_double_eq_tol(got, want, 1e-5 * (1 + want));
        for (int i = 0; i < 2; i++) {
            const char *name = i ? "bias" : "weight";
            ck_assert_double_le(
                largest_difference(reel_gradient(tape, reel_module_tensor(on_gpu, name)),
                                   reel_gradient(tape, reel_module_tensor(on_cpu, name))),
                1e-5 * (1 + want));
        }
        reel_tape_reset(tape);
        reel_module_free(on_gpu);
        reel_module_free(on_cpu);
    }
    reel_tape_free(tape);
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, a_model_and_its_input_must_share_a_device);
    tcase_add_test(tests, a_parameter_left_on_the_cpu_is_named);
    tcase_add_test(tests, device_memory_is_not_lent_to_the_host);
    tcase_add_test(tests, a_gpu_beyond_the_last_is_an_error);
    tcase_add_test(tests, training_goes_on_after_memory_runs_out);
    tcase_add_test(tests, a_step_that_runs_out_of_memory_gives_back_its_graphs_memory);
    tcase_add_test(tests, a_label_out_of_range_is_reported_and_changes_no_weight);
    tcase_add_test(tests, a_fault_outlasts_a_reset_until_it_is_reported_but_not_its_tape);
    tcase_add_test(tests, conv_transpose_with_a_bias_takes_every_activation);
}
