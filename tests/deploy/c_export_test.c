#include "deploy/c/program.h"
#include "deploy/c_graphs.h"
#include "deploy/trace.h"
#include "support/files.h"
#include "support/modules.h"
#include "support/sweep.h"

#include <math.h>
#include <reel/attention.h>
#include <reel/export.h>
#include <reel/index.h>
#include <reel/recurrent.h>
#include <stdlib.h>
#include <unistd.h>

#define MAKE "make -s -C out CFLAGS='-O0 -pedantic -Wall -Wextra -Werror -DREEL_PLAIN_C'"

static reel_tape tape;
static reel_module module;

static void setup(void) {
    scratch_enter();
    tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    module = (reel_module){0};
}

static void teardown(void) {
    reel_module_free(module);
    reel_tape_free(tape);
    scratch_leave();
}

static reel_module user_module(reel_forward_fn forward, int32_t inputs, int32_t outputs) {
    return reel_module_new("Mine",
                           &(reel_module_config){forward, .inputs = inputs, .outputs = outputs});
}

// ---- Whole models, run by the library's own copy of the kernels

static reel_tensor run_lowered(reel_tensor x, reel_shape shape) {
    Graph graph;
    CProgram program;
    int64_t live_bytes;
    ASSERT_OK(graph_trace("tracing", module, &x, 1, 0, &graph));
    ASSERT_OK(c_program_lower(&graph, LOWER_FLOAT, &program));
    ASSERT_OK(c_program_plan(&program));
    ASSERT_OK(c_program_verify(&program, &live_bytes));
    ck_assert_int_le(program.arena_bytes * 10, live_bytes * 11);
    const size_t in = (size_t)program.input_count * sizeof(float),
                 out = (size_t)program.output_count * sizeof(float);
    float *input = malloc(in), *output = malloc(out), *arena = malloc((size_t)program.arena_bytes);
    ASSERT_OK(reel_read(reel_cast(tape, x, REEL_FLOAT32), input, in));
    c_program_run(&program, input, output, arena, NULL);
    const reel_tensor y = reel_constant(tape, output, out, shape, REEL_FLOAT32, test_device());
    free(input);
    free(output);
    free(arena);
    c_program_free(&program);
    graph_free(&graph);
    return y;
}

static reel_status attend(const reel_call *call) {
    const reel_tensor x = reel_layer_norm(call->tape, call->inputs[0], REEL_SHAPE(5),
                                          (reel_tensor){0}, (reel_tensor){0}, NULL);
    call->outputs[0] =
        reel_attention(call->tape, x, x, call->inputs[0], &(reel_attention_config){.causal = true});
    return REEL_OK;
}

static reel_status choose(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0],
                      whole = reel_cast(t, reel_mul_scalar(t, x, 300), REEL_UINT8);
    const reel_tensor parts[] = {
        reel_gather(t, x, 1, reel_argmax(t, x, 1, true)),
        reel_cast(t, reel_argmin(t, x, 1, true), REEL_FLOAT32),
        reel_index_select(t, x, 1, reel_argmax(t, x, 1, false)),
        reel_where(t, reel_cast(t, whole, REEL_BOOL), reel_cast(t, whole, REEL_FLOAT32), x),
        reel_cast(t, reel_cast(t, reel_mul_scalar(t, x, 3), REEL_INT64), REEL_FLOAT32),
        reel_slice(t, x, 1, 2, 2, 1),
        reel_broadcast(t, reel_min(t, x, REEL_ALL_AXES, false), REEL_SHAPE(3, 2))};
    call->outputs[0] = reel_concat(t, parts, REEL_COUNT(parts), 1);
    return REEL_OK;
}

static reel_tensor make_model(int number) {
    switch (number) {
    case 0: module = reel_resnet_new(20, 10, NULL); return noise(tape, REEL_SHAPE(1, 3, 13, 11), 1);
    case 1:
        module = reel_mobilenet_v2_new(10, &(reel_mobilenet_config){.width = 0.25});
        return noise(tape, REEL_SHAPE(1, 3, 33, 33), 1);
    case 2:
        module = reel_unet_new(2, 3, &(reel_unet_config){.width = 4, .depth = 2});
        return noise(tape, REEL_SHAPE(1, 2, 13, 18), 1);
    case 3: module = user_module(attend, 1, 1); return noise(tape, REEL_SHAPE(2, 3, 7, 5), 1);
    case 4: module = user_module(choose, 1, 1); return noise(tape, REEL_SHAPE(3, 7), 1);
    default:
        module = reel_chain(reel_embedding_new(9, 4, NULL), reel_lstm_new(4, 5, NULL));
        return TYPED(tape, REEL_INT64, REEL_SHAPE(2, 3), 8, 0, 3, 3, 1, 7);
    }
}

START_TEST(models_give_the_librarys_output) {
    const reel_tensor x = make_model(_i), wanted = reel_forward(tape, prepared(module, 1), x);
    ASSERT_OK(reel_check(wanted));
    const double size = value_of(reel_max(tape, reel_abs(tape, wanted), REEL_ALL_AXES, false));
    ck_assert_double_lt(largest_difference(run_lowered(x, reel_tensor_shape(wanted)), wanted),
                        1e-5 * size);
}
END_TEST

// As an imported graph computes on integers.
static reel_status count_in_float64(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = reel_cast(t, call->inputs[0], REEL_FLOAT64);
    const reel_tensor sums = reel_cumsum(t, reel_mul_scalar(t, x, *(const double *)call->user), 0);
    const reel_tensor y = reel_div_scalar(t, sums, 3);
    call->outputs[0] = reel_cast(t, reel_cast(t, y, REEL_INT64), REEL_FLOAT32);
    return REEL_OK;
}

START_TEST(integers_may_pass_through_float64) {
    double factor = 2;
    module = reel_module_new("Mine", &(reel_module_config){count_in_float64, .user = &factor});
    const reel_tensor x = TYPED(tape, REEL_INT64, REEL_SHAPE(3), -4, 7, 8388604);
    ASSERT_VALUES(run_lowered(x, REEL_SHAPE(3)), REEL_SHAPE(3), -2, 2, 5592404);
    const reel_tensor floats = reel_cast(tape, x, REEL_FLOAT32);
    ASSERT_FAILS(reel_export_c("out", module, &floats, 1, NULL, NULL), REEL_ERROR_UNSUPPORTED,
                 "floats other than float32");
    factor = 0.1;
    ASSERT_FAILS(reel_export_c("out", module, &x, 1, NULL, NULL), REEL_ERROR_UNSUPPORTED,
                 "floats other than float32");
    factor = INT32_MAX;
    ASSERT_FAILS(reel_export_c("out", module, &x, 1, NULL, NULL), REEL_ERROR_UNSUPPORTED,
                 "integers beyond 2^24");
}
END_TEST

// The last use has a scale folded into it, so it needs a copy of its own.
static reel_status reuse_a_layer(const reel_call *call) {
    const reel_module layer = reel_module_child(call->self, "layer");
    reel_tensor x = call->inputs[0];
    for (int i = 0; i < 4; i++) x = reel_tanh(call->tape, reel_forward(call->tape, layer, x));
    call->outputs[0] = reel_mul_scalar(call->tape, reel_forward(call->tape, layer, x), -2);
    return REEL_OK;
}

START_TEST(a_layer_that_runs_again_shares_its_weights) {
    enum { WIDTH = 8, SPARE = BLOCK * sizeof(float) };
    module = user_module(reuse_a_layer, 1, 1);
    reel_module_add_child(module, "layer", reel_dense_new(WIDTH, WIDTH, NULL));
    const reel_tensor x = noise(tape, REEL_SHAPE(1, WIDTH), 1);
    const reel_tensor wanted = reel_forward(tape, prepared(module, 1), x);
    ck_assert_double_lt(distance_between(run_lowered(x, REEL_SHAPE(1, WIDTH)), wanted), 1e-6);
    reel_export_report report;
    ASSERT_OK(reel_export_c("out", module, &x, 1,
                            &(reel_export_config){.samples = &x, .int8 = true}, &report));
    ck_assert_int_eq(report.float_weight_bytes, 2 * WIDTH * (WIDTH + 1) * sizeof(float) + SPARE);
    ck_assert_int_eq(report.weight_bytes, 2 * WIDTH * (WIDTH + 2 * sizeof(float)) + SPARE);
    ck_assert_double_lt(report.relative_error, 0.03);
}
END_TEST

START_TEST(an_index_out_of_range_gives_nan) {
    module = prepared(reel_embedding_new(3, 1, NULL), 1);
    const reel_tensor x = TYPED(tape, REEL_INT64, REEL_SHAPE(3), 0, 0, 0);
    ASSERT_OK(
        reel_assign(reel_module_tensor(module, "weight"), VALUES(tape, REEL_SHAPE(3, 1), 5, 6, 7)));
    ASSERT_OK(reel_export_c("out", module, &x, 1, NULL, NULL));
    write_floats("in", VALUES(tape, REEL_SHAPE(6), 2, 3, -1, 1e30, NAN, 0));
    assert_shell(MAKE " && out/run in got", 0, "");
    ASSERT_VALUES(read_floats(tape, "got", REEL_SHAPE(6)), REEL_SHAPE(6), 7, NAN, NAN, NAN, NAN, 5);
}
END_TEST

// ---- The folder

enum { FUNCTIONS = REEL_RSQRT + 1 };

static reel_status apply_all(const reel_call *call) {
    reel_tensor parts[FUNCTIONS];
    for (int i = 0; i < FUNCTIONS; i++)
        parts[i] =
            reel_activate(call->tape, call->inputs[0], (reel_activation){(reel_activation_kind)i});
    call->outputs[0] = reel_concat(call->tape, parts, FUNCTIONS, 1);
    call->outputs[1] = reel_pow(call->tape, call->inputs[0], call->inputs[1]);
    return REEL_OK;
}

START_TEST(run_maps_samples_of_several_tensors_through_every_function) {
    module = user_module(apply_all, 2, 2);
    const reel_tensor inputs[] = {VALUES(tape, REEL_SHAPE(3, 2), 0.3, 1.7, 4, 0.01, 7, 2.5),
                                  VALUES(tape, REEL_SHAPE(3, 1), 2, -1, 0.5)};
    const reel_tensor one[] = {reel_slice(tape, inputs[0], 0, 0, 1, 1),
                               reel_slice(tape, inputs[1], 0, 0, 1, 1)};
    reel_tensor outputs[2];
    ASSERT_OK(reel_module_call(tape, module, inputs, 2, outputs, 2));
    const reel_tensor wanted = reel_concat(tape, outputs, 2, 1);
    ASSERT_OK(reel_export_c("out", module, one, 2, &(reel_export_config){"Net_2"}, NULL));
    write_floats("in", reel_concat(tape, inputs, 2, 1));
    assert_shell(MAKE " && out/run in got && ! ls out | grep product", 0, "");
    ck_assert_double_lt(
        distance_between(read_floats(tape, "got", reel_tensor_shape(wanted)), wanted), 1e-6);

    assert_shell("head -c 14 in >part && out/run part got", 1,
                 "part ends with 2 bytes of a sample that takes 12");
    assert_shell("test -s got && cat part | out/run /dev/stdin got", 1, "ends with 2 bytes");
    assert_shell(": >none && out/run none got && test ! -s got", 0, "");
    assert_shell("out/run absent got", 1, "absent: No such file");
    assert_shell("out/run out got", 1, "run: out: ");
    assert_shell("out/run in absent/got", 1, "absent/got: No such file");
    assert_shell("out/run in ./in", 2, "usage");
    assert_shell("cd out && make -s clean && CC=mine CFLAGS=-Os make -n", 0, "mine -std=c99  -Os ");
}
END_TEST

START_TEST(weights_keep_every_bit_and_names_stay_out) {
    module = prepared(
        reel_chain(reel_named("secret?\?) *\\ \"$(x)",
                              reel_dense_new(1, 5, &(reel_dense_config){.no_bias = true}))),
        1);
    const reel_tensor x = VALUES(tape, REEL_SHAPE(1, 1), 1);
    // The bytes of the last two spell trigraphs, quotes and escapes.
    const uint32_t bits[] = {0x7FC00000, 0x7F800000, 0xFF800000, 0x222F3F3F, 0x5C223001};
    const reel_tensor weight = reel_module_tensor(module, "secret?\?) *\\ \"$(x).weight");
    ASSERT_OK(reel_write(weight, bits, sizeof bits));
    ASSERT_OK(reel_export_c("out", module, &x, 1, NULL, NULL));
    write_floats("in", x);
    write_bytes("wanted", bits, sizeof bits);
    assert_shell("! grep -r secret out && " MAKE " && out/run in got && cmp got wanted", 0, "");
    ASSERT_FAILS(reel_export_c("int8", module, &x, 1,
                               &(reel_export_config){.samples = &x, .int8 = true}, NULL),
                 REEL_ERROR_ARGUMENT, "int8 cannot hold the NaN or infinity in a weight [5, 1]");
}
END_TEST

// ---- int8

START_TEST(int8_reports_its_sizes_and_agreement) {
    module = prepared(reel_resnet_new(20, 10, NULL), 1);
    const reel_tensor samples = noise(tape, REEL_SHAPE(3, 3, 16, 16), 1),
                      x = reel_slice(tape, samples, 0, 0, 1, 1);
    reel_export_report report;
    ASSERT_OK(reel_export_c("a/b", module, &x, 1,
                            &(reel_export_config){.samples = &samples, .int8 = true}, &report));
    ck_assert(report.samples == 3 && report.input_count == 3 * 16 * 16 &&
              report.output_count == 10);
    ck_assert_int_lt(report.weight_bytes, report.float_weight_bytes * 26 / 100);
    ck_assert_int_lt(report.arena_bytes, report.float_arena_bytes / 2);
    ck_assert(report.relative_error > 0 && report.relative_error < 0.05 &&
              report.largest_error > 0);
    ck_assert_double_eq(report.agreement, 1);
}
END_TEST

// Each product is the largest possible, and together they are far beyond int32.
START_TEST(a_long_int8_sum_does_not_overflow) {
    enum { INPUTS = 3 * MAX_INT8_TERMS + 1 };
    module = prepared(reel_dense_new(INPUTS, 1, &(reel_dense_config){.no_bias = true}), 1);
    const reel_tensor x = reel_full(tape, REEL_SHAPE(1, INPUTS), 1, REEL_FLOAT32, test_device());
    ASSERT_OK(reel_assign(reel_module_tensor(module, "weight"), x));
    reel_export_report report;
    ASSERT_OK(reel_export_c("out", module, &x, 1,
                            &(reel_export_config){.samples = &x, .int8 = true}, &report));
    ck_assert_double_lt(report.relative_error, 1e-6);
}
END_TEST

// ---- Refusals

static reel_status unsupported(const reel_call *call) {
    const reel_tensor x = call->inputs[0];
    const reel_tensor top = reel_top_k(call->tape, x, 2, 2, false, NULL);
    call->outputs[0] = reel_conv(call->tape, x, top, (reel_tensor){0}, NULL);
    return REEL_OK;
}

START_TEST(every_unsupported_node_is_listed_and_nothing_is_written) {
    module = user_module(unsupported, 1, 1);
    const reel_tensor x = noise(tape, REEL_SHAPE(1, 2, 5), 1),
                      wide = reel_cast(tape, x, REEL_FLOAT64);
    ASSERT_FAILS(reel_export_c("out", module, &x, 1, NULL, NULL), REEL_ERROR_UNSUPPORTED,
                 "int64 [1, 2, 2]: top_k has no kernel; node 2, float32 [1, 1, 4]: a convolution "
                 "whose weight");
    ASSERT_FAILS(reel_export_c("out", module, &wide, 1, NULL, NULL), REEL_ERROR_UNSUPPORTED,
                 "input 0, float64");
    ck_assert_int_ne(access("out", F_OK), 0);
}
END_TEST

START_TEST(bad_names_and_samples_are_refused) {
    module = prepared(reel_dense_new(3, 2, NULL), 1);
    const reel_tensor x = noise(tape, REEL_SHAPE(1, 3), 1);
    const reel_tensor samples[] = {noise(tape, REEL_SHAPE(3, 4), 1),
                                   noise(tape, REEL_SHAPE(0, 3), 1), reel_cast(tape, x, REEL_UINT8),
                                   VALUES(tape, REEL_SHAPE(2, 3), 0, 0, 0, 0, NAN, 0)};
    const struct {
        reel_export_config config;
        reel_status status;
        const char *words;
    } cases[] = {
        {{"a;b"}, REEL_ERROR_ARGUMENT, "the name must be"},
        {{"../a"}, REEL_ERROR_ARGUMENT, "the name must be"},
        {{""}, REEL_ERROR_ARGUMENT, "the name must be"},
        {{"run"}, REEL_ERROR_ARGUMENT, "the name cannot be"},
        {{"reel_map"}, REEL_ERROR_ARGUMENT, "the name cannot be"},
        {{.int8 = true}, REEL_ERROR_ARGUMENT, "int8 needs samples"},
        {{.samples = &x}, REEL_ERROR_ARGUMENT, "only for int8"},
        {{.samples = &samples[0], .int8 = true}, REEL_ERROR_SHAPE, "[3, 4] are not one or more"},
        {{.samples = &samples[1], .int8 = true}, REEL_ERROR_SHAPE, "[0, 3] are not one or more"},
        {{.samples = &samples[2], .int8 = true}, REEL_ERROR_DTYPE, "the samples are uint8"},
        {{.samples = &samples[3], .int8 = true},
         REEL_ERROR_ARGUMENT,
         "sample 1 of input 0 has a NaN"}};
    for (size_t i = 0; i < REEL_COUNT(cases); i++)
        ASSERT_FAILS(reel_export_c("out", module, &x, 1, &cases[i].config, NULL), cases[i].status,
                     cases[i].words);
    ck_assert_int_ne(access("out", F_OK), 0);
    write_bytes("file", "x", 1);
    ck_assert_int_ne(reel_export_c("file/out", module, &x, 1, NULL, NULL), REEL_OK);
}
END_TEST

// The folder cannot be made, so the last attempt ends there, and none waits for a disk.
START_TEST(any_allocation_may_fail) {
    module =
        prepared(reel_chain(reel_conv_new(2, 3, &(reel_conv_config){.kernel = {2}}),
                            reel_max_pool_new(&(reel_pool_config){.kernel = {2}}),
                            reel_batch_norm_new(3, NULL), reel_flatten_new(), reel_softmax_new(1)),
                 1);
    const reel_tensor x = noise(tape, REEL_SHAPE(1, 2, 5), 1);
    write_bytes("file", "x", 1);
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_status status = reel_export_c(
            "file/out", module, &x, 1, &(reel_export_config){.samples = &x, .int8 = true}, NULL);
        ck_assert_int_ne(status, REEL_OK);
        sweep_failed(&sweep, status == REEL_ERROR_MEMORY ? status : REEL_OK);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, models_give_the_librarys_output, 0, 6);
    tcase_add_test(tests, integers_may_pass_through_float64);
    tcase_add_test(tests, a_layer_that_runs_again_shares_its_weights);
    tcase_add_test(tests, an_index_out_of_range_gives_nan);
    tcase_add_test(tests, run_maps_samples_of_several_tensors_through_every_function);
    tcase_add_test(tests, weights_keep_every_bit_and_names_stay_out);
    tcase_add_test(tests, int8_reports_its_sizes_and_agreement);
    tcase_add_test(tests, a_long_int8_sum_does_not_overflow);
    tcase_add_test(tests, every_unsupported_node_is_listed_and_nothing_is_written);
    tcase_add_test(tests, bad_names_and_samples_are_refused);
    tcase_add_test(tests, any_allocation_may_fail);
}
