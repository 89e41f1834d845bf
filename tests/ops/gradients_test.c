// The cases of the elementwise operations, products, convolutions, pooling and BatchNorm.
#include "ops/cases.h"

#include "support/values.h"

static reel_tensor positive(reel_tape tape, reel_tensor x) {
    return reel_add_scalar(tape, reel_square(tape, x), 0.5);
}

CASE(activation) {
    const reel_activation_kind kind = (reel_activation_kind)variant;
    const bool needs_positive =
        kind == REEL_LOG || kind == REEL_SQRT || kind == REEL_LOG1P || kind == REEL_RSQRT;
    return reel_activate(tape, needs_positive ? positive(tape, in[0]) : in[0],
                         (reel_activation){kind});
}

CASE(with_parameter) {
    return variant ? reel_elu(tape, in[0], 0.3) : reel_leaky_relu(tape, in[0], -0.4);
}

// Scaled, so that the inputs reach past the bends at 3 and 6.
CASE(wide_activation) {
    return reel_activate(tape, reel_mul_scalar(tape, in[0], 4),
                         (reel_activation){(reel_activation_kind)variant});
}

CASE(gate) {
    if (variant == 2) return reel_celu(tape, in[0], 0.7);
    return variant ? reel_glu(tape, in[0], -1) : reel_rrelu(tape, NULL, in[0], 0.25, 0.25);
}

CASE(power) {
    if (variant == 0) return reel_pow(tape, positive(tape, in[0]), in[1]);
    return variant == 1 ? reel_scalar_pow(tape, 1.5, in[0]) : reel_pow_scalar(tape, in[0], variant);
}

CASE(bound) {
    if (variant == 2) return reel_clamp(tape, in[0], -0.5, 1);
    return (variant ? reel_maximum : reel_minimum)(tape, in[0], reel_mul_scalar(tape, in[1], 0.5));
}

CASE(binary) {
    if (variant == 3) return reel_div(tape, in[0], positive(tape, in[1]));
    return (variant == 0 ? reel_add : variant == 1 ? reel_sub : reel_mul)(tape, in[0], in[1]);
}

CASE(scalars) {
    if (variant) return reel_scalar_div(tape, 3, reel_scalar_sub(tape, -1, positive(tape, in[0])));
    const reel_tensor y = reel_mul_scalar(tape, reel_add_scalar(tape, in[0], 2), -1.5);
    return reel_div_scalar(tape, reel_sub_scalar(tape, y, 0.25), 4);
}

CASE(where) {
    const reel_tensor condition = TYPED(tape, REEL_BOOL, REEL_SHAPE(3), 1, 0, variant);
    return reel_where(tape, condition, in[0], in[1]);
}

CASE(softmax) {
    return variant ? reel_log_softmax(tape, in[0], 1) : reel_softmax(tape, in[0], -1);
}

CASE(reduction) {
    switch (variant) {
    case 0: return reel_sum(tape, in[0], REEL_AXES(0, 2), false);
    case 1: return reel_mean(tape, in[0], REEL_AXES(-2), true);
    case 2: return reel_max(tape, in[0], REEL_AXES(0, -1), false);
    default: return reel_mean(tape, in[0], REEL_ALL_AXES, false);
    }
}

CASE(rearrange) {
    switch (variant) {
    case 0: return reel_reshape(tape, in[0], REEL_SHAPE(4, -1));
    case 1: return reel_flatten(tape, in[0], 1);
    case 2: return reel_permute(tape, in[0], REEL_AXES(1, 2, 0));
    case 3: return reel_transpose(tape, in[0], 0, -1);
    case 4: return reel_broadcast(tape, in[0], REEL_SHAPE(2, 2, 3, 4));
    case 5: return reel_slice(tape, in[0], 2, -3, REEL_END, 2);
    case 6: return reel_select(tape, in[0], 1, -1);
    case 7: return reel_copy(tape, reel_to(tape, reel_to(tape, in[0], REEL_CPU), test_device()));
    default: return reel_dropout(tape, "mask", in[0], 0.4);
    }
}

CASE(concat) {
    return reel_concat(tape, (reel_tensor[]){in[0], in[1], in[0]}, 3, variant);
}

CASE(matmul) {
    (void)variant;
    return reel_matmul(tape, in[0], in[1]);
}

CASE(dense) {
    return reel_dense(tape, in[0], in[1], in[2],
                      &(reel_dense_config){.activation = {(reel_activation_kind)variant}});
}

static const reel_conv_config conv_configs[] = {
    {.stride = {2}, .pad_lo = {3}, .pad_hi = {-1}, .activation = {REEL_TANH}},
    {.stride = {2, 1}, .dilation = {1, 2}, .pad = {1, -1}, .groups = 2, .activation = {REEL_GELU}},
    {.stride = {1, 2, 1}, .same = true},
    {.stride = {2, 1}, .pad = {1, 0}, .groups = 2},
};

CASE(conv) {
    return reel_conv(tape, in[0], in[1], in[2], &conv_configs[variant]);
}

CASE(conv_transpose) {
    return reel_conv_transpose(tape, in[0], in[1], in[2], &conv_configs[variant]);
}

CASE(conv_gradient) {
    if (variant)
        return reel_conv_grad_filter(tape, in[0], in[1], REEL_SHAPE(2, 2, 3, 2), &conv_configs[3]);
    return reel_conv_grad_data(tape, in[0], in[1], REEL_SHAPE(2, 4, 4, 3), &conv_configs[3]);
}

// The second use of x reaches the convolution's gradient as something to add on the way.
CASE(conv_with_skip) {
    const reel_conv_config same = {.same = true};
    const reel_tensor y =
        (variant ? reel_conv_transpose : reel_conv)(tape, in[0], in[1], REEL_NONE, &same);
    return reel_add(tape, reel_tanh(tape, y), in[0]);
}

CASE(pool) {
    reel_pool_config config = {
        .kernel = {3, 2}, .stride = {2, 1}, .pad = {1, 1}, .ceil_mode = true};
    config.exclude_padding = variant == 2;
    switch (variant) {
    case 0: return reel_max_pool(tape, in[0], &config);
    case 1:
    case 2: return reel_mean_pool(tape, in[0], &config);
    case 3: return reel_adaptive_max_pool(tape, in[0], REEL_SHAPE(3, 2));
    case 4: return reel_adaptive_mean_pool(tape, in[0], REEL_SHAPE(3, 5));
    case 5: return reel_global_max_pool(tape, in[0]);
    default: return reel_global_mean_pool(tape, in[0]);
    }
}

CASE(batch_norm) {
    static const reel_activation_kind kinds[] = {REEL_IDENTITY, REEL_RELU, REEL_SILU, REEL_TANH};
    const reel_dtype dtype = reel_tensor_dtype(in[0]);
    const reel_batch_norm_tensors tensors = {
        .weight = in[1],
        .bias = in[2],
        .residual = in[3],
        .running_mean = TYPED(tape, dtype, REEL_SHAPE(2), 0.5, -1),
        .running_var = TYPED(tape, dtype, REEL_SHAPE(2), 2, 0.75)};
    return reel_batch_norm(tape, in[0], &tensors,
                           &(reel_batch_norm_config){.activation = {kinds[variant]},
                                                     .frozen_statistics = variant == 3});
}

CASE(loss) {
    const reel_loss_config config = {.reduction = (reel_reduction)variant};
    if (variant == 0) return reel_mse(tape, in[0], in[1], &config);
    return (variant == 1 ? reel_bce_with_logits : reel_soft_cross_entropy)(
        tape, in[0], reel_sigmoid(tape, in[1]), &config);
}

CASE(cross_entropy) {
    const int64_t ignored = variant == 1 ? 1 : -100;
    const reel_cross_entropy_config config = {
        .reduction = (reel_reduction)variant,
        .ignore = true,
        .ignore_index = ignored,
        .label_smoothing = 0.1 * variant,
        .class_weight = TYPED(tape, reel_tensor_dtype(in[0]), REEL_SHAPE(3), 1, 0.5, 2)};
    return reel_cross_entropy(
        tape, in[0], TYPED(tape, REEL_INT64, REEL_SHAPE(2, 2), 2, (double)ignored, 0, 1), &config);
}

// clang-format off
#define BOX S(2, 3, 4)
#define IMAGE S(2, 2, 4, 3)

static const OperationCase cases[] = {
    ROW(with_parameter, 0, 1, BOX), ROW(with_parameter, 1, 1, BOX),
    ROW(wide_activation, REEL_RELU6, 1, BOX), ROW(wide_activation, REEL_HARDSIGMOID, 1, BOX),
    ROW(wide_activation, REEL_HARDSWISH, 1, BOX),
    ROW(gate, 0, 1, BOX), ROW(gate, 1, 1, BOX), ROW(gate, 2, 1, BOX),
    ROW(power, 0, 2, S(2, 3), S(3)), ROW(power, 1, 1, BOX), ROW(power, 2, 1, BOX),
    ROW(power, 3, 1, BOX),
    ROW(bound, 0, 2, BOX, S(4)), ROW(bound, 1, 2, S(3, 1), BOX), ROW(bound, 2, 1, BOX),
    ROW(binary, 0, 2, S(2, 1, 3), S(4, 1)), ROW(binary, 1, 2, S(3), S(2, 3)),
    ROW(binary, 2, 2, S(2, 3), {0}), ROW(binary, 3, 2, S(2, 1), S(2, 2, 3)),
    ROW(scalars, 0, 1, BOX), ROW(scalars, 1, 1, BOX),
    ROW(where, 1, 2, S(2, 3), S(2, 1)),
    ROW(softmax, 0, 1, BOX), ROW(softmax, 1, 1, BOX),
    ROW(reduction, 0, 1, BOX), ROW(reduction, 1, 1, BOX), ROW(reduction, 2, 1, BOX),
    ROW(reduction, 3, 1, BOX),
    ROW(rearrange, 0, 1, BOX), ROW(rearrange, 1, 1, BOX), ROW(rearrange, 2, 1, BOX),
    ROW(rearrange, 3, 1, BOX), ROW(rearrange, 4, 1, S(2, 1, 4)), ROW(rearrange, 5, 1, BOX),
    ROW(rearrange, 6, 1, BOX), ROW(rearrange, 7, 1, BOX), ROW(rearrange, 8, 1, BOX),
    ROW(concat, 1, 2, S(2, 2, 2), S(2, 3, 2)),
    ROW(matmul, 0, 2, S(3, 4), S(4, 2)), ROW(matmul, 0, 2, BOX, S(4, 2)),
    ROW(matmul, 0, 2, S(2, 1, 2, 3), S(3, 3, 2)), ROW(matmul, 0, 2, S(3), BOX),
    ROW(matmul, 0, 2, BOX, S(4)), ROW(matmul, 0, 2, S(4), S(4)),
    ROW(dense, REEL_RELU, 3, S(3, 4), S(2, 4), S(2)), ROW(dense, REEL_GELU, 3, BOX, S(2, 4), S(2)),
    ROW(dense, REEL_IDENTITY, 2, S(4), S(3, 4)),
    ROW(conv, 0, 3, S(2, 2, 6), S(3, 2, 2), S(3)),
    ROW(conv, 1, 3, S(1, 4, 3, 6), S(2, 2, 2, 2), S(2)),
    ROW(conv, 2, 2, S(1, 2, 2, 3, 2), S(1, 2, 2, 3, 2)),
    ROW(conv_transpose, 0, 3, S(2, 3, 4), S(3, 2, 2), S(2)),
    ROW(conv_transpose, 1, 3, S(1, 2, 3, 2), S(2, 2, 2, 2), S(4)),
    ROW(conv_transpose, 2, 2, S(1, 1, 2, 2, 2), S(1, 2, 2, 3, 2)),
    ROW(conv_gradient, 0, 2, S(2, 2, 2, 2), S(2, 2, 3, 2)),
    ROW(conv_gradient, 1, 2, S(1, 4, 4, 3), S(1, 2, 2, 2)),
    ROW(conv_with_skip, 0, 2, S(1, 2, 3, 3), S(2, 2, 3, 3)),
    ROW(conv_with_skip, 1, 2, S(1, 2, 5), S(2, 2, 3)),
    ROW(pool, 0, 1, IMAGE), ROW(pool, 1, 1, IMAGE), ROW(pool, 2, 1, IMAGE), ROW(pool, 3, 1, IMAGE),
    ROW(pool, 4, 1, IMAGE), ROW(pool, 5, 1, IMAGE), ROW(pool, 6, 1, IMAGE),
    ROW(batch_norm, 0, 1, S(5, 2)), ROW(batch_norm, 0, 4, S(2, 2, 3), S(2), S(2), S(2, 2, 3)),
    ROW(batch_norm, 1, 3, S(2, 2, 3, 2), S(2), S(2)),
    ROW(batch_norm, 1, 4, S(3, 2, 2), S(2), S(2), S(3, 2, 2)),
    ROW(batch_norm, 2, 4, S(3, 2, 2), S(2), S(2), S(3, 2, 2)),
    ROW(batch_norm, 3, 4, S(3, 2, 2), S(2), S(2), S(3, 2, 2)),
    ROW(loss, 0, 2, S(2, 3), S(2, 3)), ROW(loss, 1, 2, S(2, 3), S(2, 3)),
    ROW(loss, 2, 2, S(2, 3, 2), S(2, 3, 2)),
    ROW(cross_entropy, 0, 1, S(2, 3, 2)), ROW(cross_entropy, 1, 1, S(2, 3, 2)),
    ROW(cross_entropy, 2, 1, S(2, 3, 2)),
};
// clang-format on

TESTS {
    add_operation_checks(tests, cases, REEL_COUNT(cases));
    static OperationCase activations[64];
    int kind = 0;
    for (const char *name; (name = reel_activation_name((reel_activation_kind)kind)); kind++)
        activations[kind] = (OperationCase){name, activation, kind, 1, {S(2, 5)}};
    add_operation_checks(tests, activations, (size_t)kind);
}
