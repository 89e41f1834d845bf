// Each module is exported, imported again and compared at another batch size. With
// REEL_TEST_EXPORTS set, the files and arrays stay in that folder for scripts/check_onnx.py.
#include "core/random.h"
#include "support/files.h"
#include "support/modules.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <reel/attention.h>
#include <reel/formats.h>
#include <reel/gpt.h>
#include <reel/index.h>
#include <reel/onnx.h>
#include <reel/recurrent.h>
#include <reel/resize.h>
#include <stdlib.h>

enum { MOST_OUTPUTS = 48, OTHER_BATCH = 5 };

static void setup(void) {
    scratch_enter();
    tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
}

static void teardown(void) {
    close_tape();
    scratch_leave();
}

static const char *path_of(const char *name, const char *part, int index) {
    static char path[4096];
    const char *folder = getenv("REEL_TEST_EXPORTS");
    snprintf(path, sizeof path, part ? "%s/%s.%s%02d.npy" : "%s/%s.onnx", folder ? folder : ".",
             name, part, index);
    return path;
}

static reel_status vary(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)user;
    const reel_shape shape = reel_tensor_shape(tensor);
    if (shape.rank != 1 || reel_tensor_dtype(tensor) != REEL_FLOAT32) return REEL_OK;
    const reel_tensor change =
        reel_mul_scalar(tape, noise(tape, shape, random_derive_text(0, path)), 0.1);
    return reel_assign(
        tensor, reel_add(tape, tensor, role == REEL_BUFFER ? reel_abs(tape, change) : change));
}

// For a batch of one, and then for another unless it is fixed. Frees the module.
static void assert_exports(const char *name, reel_module module, reel_shape shape, int outputs,
                           reel_onnx_batch batch) {
    ASSERT_OK(reel_module_visit(prepared(module, 3), vary, NULL));
    const reel_onnx_export_config config = {.outputs = outputs, .batch = batch};
    reel_tensor x = noise(tape, shape, 1), wanted[MOST_OUTPUTS], got[MOST_OUTPUTS];
    ASSERT_OK(reel_onnx_export(path_of(name, NULL, 0), module, &x, 1, &config));
    if (batch == REEL_BATCH_SYMBOLIC) shape.size[0] = OTHER_BATCH;
    x = reel_mul_scalar(tape, noise(tape, shape, 2), 3);
    const reel_module imported = reel_onnx_import(path_of(name, NULL, 0), NULL);
    ASSERT_OK(reel_module_to(imported, test_device()));
    ASSERT_OK(reel_module_call(tape, module, &x, 1, wanted, (size_t)outputs));
    ASSERT_OK(reel_module_call(tape, imported, &x, 1, got, (size_t)outputs));
    for (int i = 0; i < outputs; i++) {
        ck_assert_int_eq(reel_tensor_dtype(got[i]), reel_tensor_dtype(wanted[i]));
        ck_assert_msg(distance_between(got[i], wanted[i]) < 1e-5, "%s: output %d differs", name, i);
        if (getenv("REEL_TEST_EXPORTS"))
            ASSERT_OK(reel_npy_write(path_of(name, "output", i), wanted[i]));
    }
    if (getenv("REEL_TEST_EXPORTS")) ASSERT_OK(reel_npy_write(path_of(name, "input", 0), x));
    reel_module_free(imported);
    reel_module_free(module);
}

static void assert_layer_exports(const char *name, reel_module module, reel_shape shape) {
    assert_exports(name, module, shape, 1, REEL_BATCH_SYMBOLIC);
}

static reel_module user_module(reel_forward_fn forward) {
    return reel_module_new("Mine", &(reel_module_config){forward, .outputs = REEL_ANY_COUNT});
}

#define GIVE(...)                                                                                  \
    give(call, (const reel_tensor[]){__VA_ARGS__}, REEL_COUNT(((const reel_tensor[]){__VA_ARGS__})))

static reel_status give(const reel_call *call, const reel_tensor *outputs, size_t count) {
    ck_assert_uint_eq(call->output_count, count);
    for (size_t i = 0; i < count; i++) call->outputs[i] = outputs[i];
    return REEL_OK;
}

// ---- Operations

static reel_status activations(const reel_call *call) {
    const reel_tensor x = call->inputs[0], positive = reel_exp(call->tape, x);
    for (reel_activation_kind kind = 0; kind < call->output_count; kind++) {
        const bool partial =
            kind == REEL_LOG || kind == REEL_SQRT || kind == REEL_LOG1P || kind == REEL_RSQRT;
        const bool tunable = kind == REEL_LEAKY_RELU || kind == REEL_ELU || kind == REEL_CELU ||
                             kind == REEL_HARDTANH || kind == REEL_SOFTSHRINK || kind == REEL_TRELU;
        call->outputs[kind] = reel_activate(call->tape, partial ? positive : x,
                                            (reel_activation){kind, tunable ? 0.7 : 0});
    }
    return REEL_OK;
}

static reel_status arithmetic(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0], row = reel_select(t, reel_slice(t, x, 1, 1, 2, 1), 2, 0);
    const reel_tensor y = reel_unsqueeze(t, row, 1), above = reel_compare(t, x, REEL_GREATER, y);
    const reel_tensor small = reel_compare_scalar(t, x, REEL_LESS_EQUAL, 1);
    return GIVE(reel_div(t, reel_sub(t, x, y), reel_scalar_pow(t, 2, y)), reel_scalar_sub(t, 1, x),
                reel_pow(t, reel_abs(t, x), reel_tanh(t, y)), reel_minimum(t, x, y),
                reel_clamp(t, x, -1, 2), reel_where(t, above, x, y),
                reel_where(t, above, small, above), reel_compare(t, above, REEL_NOT_EQUAL, small),
                reel_compare(t, above, REEL_LESS, small),
                reel_cast(t, reel_mul_scalar(t, x, 99), REEL_UINT8), reel_cast(t, x, REEL_INT64),
                reel_exp(t, reel_cast(t, x, REEL_FLOAT64)), reel_glu(t, x, 2),
                reel_matmul(t, x, reel_transpose(t, x, 1, 2)),
                reel_matmul(t, x, noise(t, REEL_SHAPE(4), 1)), x, reel_full_like(t, x, 2),
                reel_full(t, REEL_SCALAR, 7, REEL_INT64, test_device()), above, above);
}

static reel_status along_axes(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0];
    reel_tensor places;
    const reel_tensor least = reel_top_k(t, x, 2, 3, true, &places);
    return GIVE(reel_sum(t, x, REEL_AXES(2, 1), false), reel_mean(t, x, REEL_ALL_AXES, false),
                reel_max(t, x, REEL_AXES(0), true), reel_min(t, x, REEL_AXES(-1), false),
                reel_argmax(t, x, 1, false), reel_argmin(t, x, -1, true), reel_softmax(t, x, 1),
                reel_log_softmax(t, x, -1), reel_std(t, x, 1, REEL_AXES(1, 2), true),
                reel_vector_norm(t, x, 2, REEL_AXES(1), false),
                reel_logsumexp(t, x, REEL_AXES(2), false), reel_cumsum(t, x, 2), least, places,
                reel_batch_norm(t, x, NULL, NULL));
}

static reel_status moves(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0], best = reel_argmax(t, x, 2, true);
    const reel_tensor index = TYPED(t, REEL_INT64, REEL_SHAPE(2, 2), 2, 0, 2, 1);
    const reel_tensor chosen = reel_index_select(t, x, 1, index);
    const int64_t batch = reel_tensor_size(x, 0);
    return GIVE(
        reel_permute(t, x, REEL_AXES(2, 0, 1)), reel_reshape(t, x, REEL_SHAPE(-1, 2)),
        reel_broadcast(t, reel_reshape(t, x, REEL_SHAPE(batch, 1, 12)),
                       REEL_SHAPE(batch, 2 * batch, 12)),
        reel_slice(t, x, 2, 1, REEL_END, 2), reel_slice(t, x, 1, 2, 2, 1),
        reel_flip(t, x, REEL_AXES(1, 2)),
        reel_stack(t, (const reel_tensor[]){x, reel_copy(t, x)}, 2, 1),
        reel_concat(t, (const reel_tensor[]){x, noise(t, REEL_SHAPE(1, 3, 4), 1)}, 2, 0), chosen,
        reel_index_add(t, x, 1, index, chosen), reel_gather(t, x, 2, best),
        reel_scatter_add(t, x, 2, best, reel_slice(t, x, 2, 0, 1, 1)),
        reel_one_hot(t, best, 4, REEL_FLOAT32),
        reel_add(t, x, reel_broadcast(t, noise(t, REEL_SHAPE(3, 4), 2), reel_tensor_shape(x))));
}

static reel_status resamplings(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0];
    reel_tensor *out = call->outputs;
    for (reel_pad_mode mode = REEL_PAD_CONSTANT; mode <= REEL_PAD_CIRCULAR; mode++)
        *out++ = reel_pad(
            t, x,
            &(reel_pad_config){.pad_lo = {2, -1}, .pad_hi = {1, 2}, .value = !mode, .mode = mode});
    for (reel_upsample_mode mode = REEL_UPSAMPLE_NEAREST; mode <= REEL_UPSAMPLE_LINEAR; mode++) {
        *out++ = reel_upsample(t, x, &(reel_upsample_config){.scale = {2, 3}, .mode = mode});
        *out++ = reel_upsample(t, x, &(reel_upsample_config){.scale = {1.3, 0.6}, .mode = mode});
        *out++ = reel_upsample(t, x, &(reel_upsample_config){.size = {4, 11}, .mode = mode});
        *out++ = reel_upsample(
            t, x, &(reel_upsample_config){.size = {1, 13}, .mode = mode, .align_corners = mode});
    }
    *out++ = reel_pixel_shuffle(t, x, 2);
    *out++ = reel_pixel_unshuffle(t, x, 2);
    *out++ = reel_adaptive_mean_pool(t, x, REEL_SHAPE(3, 3));
    *out++ = reel_adaptive_max_pool(t, x, REEL_SHAPE(7, 4));
    *out++ = reel_global_max_pool(t, x);
    *out = reel_global_mean_pool(t, x);
    return REEL_OK;
}

// With padding from negative to longer than the kernel, and windows that run over the end.
static reel_status windows(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0];
    const int axes = reel_tensor_shape(x).rank - 2;
    Draws draws = {(uint64_t)axes};
    for (size_t i = 0; i < call->output_count; i++) {
        reel_conv_config conv = {.groups = 2, .activation = {REEL_TANH}, .same = i < 8};
        reel_pool_config pool = {.ceil_mode = i % 3, .exclude_padding = i % 8 == 3};
        reel_shape weight = {2 + axes, {2, 1}};
        for (int axis = 0; axis < axes; axis++) {
            weight.size[2 + axis] = pool.kernel[axis] = draw_between(&draws, 1, 3);
            conv.stride[axis] = pool.stride[axis] = draw_between(&draws, 1, 3);
            conv.dilation[axis] = draw_between(&draws, 1, 2);
            conv.pad_lo[axis] = conv.same ? 0 : draw_between(&draws, -1, 3);
            conv.pad_hi[axis] = conv.same ? 0 : draw_between(&draws, -1, 3);
            pool.dilation[axis] = i % 4 == 2 ? conv.dilation[axis] : 1;
            pool.pad[axis] =
                draw_between(&draws, 0, ((pool.kernel[axis] - 1) * pool.dilation[axis] + 1) / 2);
        }
        call->outputs[i] =
            i % 4 < 2 ? (i % 2 ? reel_conv : reel_conv_transpose)(t, x, noise(t, weight, i),
                                                                  noise(t, REEL_SHAPE(2), i), &conv)
                      : (i % 2 ? reel_mean_pool : reel_max_pool)(t, x, &pool);
    }
    return REEL_OK;
}

// Some samples are all padding, and some of the lengths are zero.
static reel_status masked(const reel_call *call) {
    const reel_tape t = call->tape;
    const reel_tensor x = call->inputs[0], first = reel_select(t, x, 2, 0);
    const reel_attention_config attention = {
        .causal = true,
        .padding = reel_compare_scalar(t, first, REEL_LESS, 1),
        .mask = reel_compare_scalar(t, noise(t, REEL_SHAPE(3, 3), 1), REEL_LESS, 1),
        .bias = noise(t, REEL_SHAPE(3), 2)};
    const reel_recurrent_tensors tensors = {noise(t, REEL_SHAPE(16, 4), 3),
                                            noise(t, REEL_SHAPE(16, 4), 4),
                                            .lengths = reel_argmax(t, first, 1, false)};
    reel_recurrent_state state = {reel_select(t, x, 1, 0), reel_select(t, x, 1, 1)};
    const reel_tensor y =
        reel_lstm(t, x, &tensors, &state, &(reel_recurrent_config){.reverse = true});
    return GIVE(reel_attention(t, x, x, x, &attention), y, state.hidden, state.cell);
}

static const struct {
    const char *name;
    reel_forward_fn forward;
    reel_shape shape;
    int outputs;
} operations[] = {{"activations", activations, {2, {1, 40}}, REEL_RSQRT + 1},
                  {"arithmetic", arithmetic, {3, {1, 3, 4}}, 20},
                  {"along_axes", along_axes, {3, {2, 3, 4}}, 15},
                  {"moves", moves, {3, {1, 3, 4}}, 14},
                  {"resamplings", resamplings, {4, {1, 4, 6, 8}}, 18},
                  {"windows1", windows, {3, {1, 2, 10}}, MOST_OUTPUTS},
                  {"windows2", windows, {4, {1, 2, 8, 9}}, MOST_OUTPUTS},
                  {"windows3", windows, {5, {1, 2, 7, 8, 7}}, 16},
                  {"masked", masked, {3, {1, 3, 4}}, 4}};

START_TEST(operations_export) {
    assert_exports(operations[_i].name, user_module(operations[_i].forward), operations[_i].shape,
                   operations[_i].outputs, REEL_BATCH_SYMBOLIC);
}
END_TEST

// ---- Layers and models

static reel_status with_itself(const reel_call *call) {
    const reel_tensor pair[] = {call->inputs[0], call->inputs[0]};
    return reel_module_call(call->tape, reel_module_child(call->self, "pair"), pair, 2,
                            call->outputs, 1);
}

START_TEST(layers_export) {
    const reel_module bilinear = user_module(with_itself);
    reel_module_add_child(bilinear, "pair", reel_bilinear_new(4, 4, 3, NULL));
    const reel_module branches[] = {reel_weight_norm_new(reel_dense_new(4, 4, NULL)),
                                    reel_scale_new(REEL_SHAPE(4), NULL)};
    assert_layer_exports("small_layers",
                         reel_chain(reel_prelu_new(2), reel_channel_dropout_new(0.5),
                                    reel_maxout_new(branches, 2), bilinear),
                         REEL_SHAPE(1, 2, 4));
    assert_layer_exports(
        "norms",
        reel_chain(reel_group_norm_new(2, 4, NULL), reel_layer_norm_new(REEL_SHAPE(3, 5), NULL),
                   reel_instance_norm_new(4, NULL), reel_rms_norm_new(REEL_SHAPE(5), NULL),
                   reel_batch_norm_new(4, &(reel_batch_norm_config){.no_affine = true})),
        REEL_SHAPE(1, 4, 3, 5));
    assert_layer_exports(
        "recurrent",
        reel_chain(
            reel_lstm_new(3, 4, &(reel_recurrent_config){.layers = 2, .bidirectional = true}),
            reel_rnn_new(8, 4, &(reel_recurrent_config){.relu = true}),
            reel_gru_new(4, 3, &(reel_recurrent_config){.final_only = true}),
            reel_lstm_cell_new(3, 2, NULL)),
        REEL_SHAPE(1, 4, 3));
    assert_layer_exports("attention", reel_multihead_attention_new(8, 2, NULL),
                         REEL_SHAPE(1, 3, 8));
}
END_TEST

static reel_status to_tokens(const reel_call *call) {
    return GIVE(reel_argmax(call->tape, call->inputs[0], 2, false));
}

START_TEST(models_export) {
    assert_layer_exports("mobilenet",
                         reel_mobilenet_v2_new(3, &(reel_mobilenet_config){.width = 0.1}),
                         REEL_SHAPE(1, 3, 8, 8));
    assert_layer_exports("unet", reel_unet_new(2, 3, &(reel_unet_config){.width = 2, .depth = 2}),
                         REEL_SHAPE(1, 2, 9, 6));
    assert_layer_exports("resnet", reel_resnet_new(20, 10, NULL), REEL_SHAPE(1, 3, 8, 8));
    assert_layer_exports(
        "gpt", reel_chain(user_module(to_tokens), reel_gpt_new(7, 6, &(reel_gpt_config){2, 8, 2})),
        REEL_SHAPE(1, 5, 7));
}
END_TEST

// ---- The file

static reel_status by_position(const reel_call *call) {
    const reel_tensor x = call->inputs[0];
    const reel_tensor places =
        reel_arange(call->tape, 0, (double)reel_tensor_size(x, 0), 1, REEL_FLOAT32, test_device());
    return GIVE(reel_add(call->tape, x, places));
}

static reel_status by_size(const reel_call *call) {
    return GIVE(
        reel_div_scalar(call->tape, call->inputs[0], (double)reel_tensor_size(call->inputs[0], 0)));
}

static reel_status but_first(const reel_call *call) {
    return GIVE(reel_slice(call->tape, call->inputs[0], 0, 1, REEL_END, 1));
}

static reel_status only_six(const reel_call *call) {
    return GIVE(reel_reshape(call->tape, call->inputs[0], REEL_SHAPE(2, 3)));
}

// These take all of any small batch.
static reel_status first_six(const reel_call *call) {
    return GIVE(reel_slice(call->tape, call->inputs[0], 0, 0, 6, 1));
}

static reel_status last_thousand(const reel_call *call) {
    return GIVE(reel_slice(call->tape, call->inputs[0], 0, -1000, REEL_END, 1));
}

START_TEST(a_batch_that_matters_stays_fixed) {
    const reel_forward_fn forwards[] = {by_position, by_size,   but_first,
                                        only_six,    first_six, last_thousand};
    const reel_module module = user_module(forwards[_i]);
    const reel_tensor x = ones(REEL_SHAPE(6));
    ASSERT_FAILS(reel_onnx_export("m.onnx", module, &x, 1,
                                  &(reel_onnx_export_config){.batch = REEL_BATCH_SYMBOLIC}),
                 REEL_ERROR_UNSUPPORTED, "the batch size cannot be symbolic");
    ck_assert_int_eq(count_files("."), 0);
    assert_exports("fixed", module, REEL_SHAPE(6), 1, REEL_BATCH_AUTOMATIC);
    const reel_module imported = reel_onnx_import(path_of("fixed", NULL, 0), NULL);
    ASSERT_REFUSED(reel_forward(tape, imported, ones(REEL_SHAPE(4))), REEL_ERROR_SHAPE,
                   "takes [6]");
    reel_module_free(imported);
}
END_TEST

static reel_module small_model(void) {
    return prepared(reel_chain(reel_conv_new(1, 2, &(reel_conv_config){.kernel = {2}}),
                               reel_batch_norm_new(2, NULL), reel_flatten_new(),
                               reel_named("head", reel_dense_new(4, 2, NULL))),
                    1);
}

START_TEST(ports_and_parameters_keep_their_names) {
    const reel_module model = small_model();
    const reel_tensor x = ones(REEL_SHAPE(3, 1, 3));
    reel_onnx_export_config config = {(const char *[]){"signal"}, (const char *[]){"Gemm"}, 1};
    ASSERT_OK(reel_onnx_export("a.onnx", model, &x, 1, &config));
    ASSERT_OK(reel_onnx_export("b.onnx", model, &x, 1, &config));
    ck_assert(files_are_equal("a.onnx", "b.onnx"));
    const reel_module imported = reel_onnx_import("a.onnx", NULL);
    ck_assert_int_eq(reel_module_parameter_count(imported), reel_module_parameter_count(model));
    for (const char *const *path = (const char *[]){"0.weight", "1.running_var", "head.bias", NULL};
         *path; path++)
        ck_assert_uint_eq(tensor_hash(reel_module_tensor(imported, *path)),
                          tensor_hash(reel_module_tensor(model, *path)));
    reel_onnx_port port;
    ASSERT_OK(reel_onnx_output(imported, 0, &port));
    ck_assert_str_eq(port.name, "Gemm");
    ck_assert(port.shape.rank == 2 && port.shape.size[0] == -1 && port.shape.size[1] == 2);

    config.output_names = config.input_names;
    ASSERT_FAILS(reel_onnx_export("a.onnx", model, &x, 1, &config), REEL_ERROR_ARGUMENT,
                 "are named \"signal\"");
    ASSERT_FAILS(reel_onnx_export("no/a.onnx", model, &x, 1, NULL), REEL_ERROR_NOT_FOUND,
                 "reel_onnx_export: no/a.onnx");
    ASSERT_FAILS(reel_onnx_export("a.onnx", model, NULL, 1, NULL), REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(reel_onnx_export("a.onnx", model, &REEL_NONE, 1, NULL), REEL_ERROR_HANDLE,
                 "an input");
    ck_assert(files_are_equal("a.onnx", "b.onnx"));
    reel_module_free(imported);
    reel_module_free(model);
}
END_TEST

// ONNX Runtime has few kernels for these, so the files do not stay.
START_TEST(other_floats_keep_their_dtype) {
    const reel_dtype dtype = (const reel_dtype[]){REEL_FLOAT64, REEL_FLOAT16, REEL_BFLOAT16}[_i];
    const reel_module model = small_model();
    const reel_tensor x = reel_cast(tape, noise(tape, REEL_SHAPE(2, 1, 3), 1), dtype);
    ASSERT_OK(reel_module_cast(model, dtype));
    ASSERT_OK(reel_onnx_export("m.onnx", model, &x, 1, NULL));
    const reel_module imported = reel_onnx_import("m.onnx", NULL);
    ASSERT_OK(reel_module_to(imported, test_device()));
    const reel_tensor y = reel_forward(tape, imported, x);
    ck_assert_int_eq(reel_tensor_dtype(y), dtype);
    ck_assert_double_lt(distance_between(y, reel_forward(tape, model, x)), _i ? 1e-2 : 1e-12);
    reel_module_free(imported);
    reel_module_free(model);
}
END_TEST

START_TEST(running_out_of_memory_is_an_error) {
    const reel_module model = prepared(reel_chain(small_model(), reel_gru_cell_new(2, 1, NULL)), 1);
    const reel_tensor x = ones(REEL_SHAPE(1, 1, 3));
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        sweep_failed(&sweep, reel_onnx_export("m.onnx", model, &x, 1, NULL));
    }
    reel_module_free(model);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, operations_export, 0, REEL_COUNT(operations));
    tcase_add_test(tests, layers_export);
    tcase_add_test(tests, models_export);
    tcase_add_loop_test(tests, a_batch_that_matters_stays_fixed, 0, 6);
    tcase_add_test(tests, ports_and_parameters_keep_their_names);
    tcase_add_loop_test(tests, other_floats_keep_their_dtype, 0, 3);
    tcase_add_test(tests, running_out_of_memory_is_an_error);
}
