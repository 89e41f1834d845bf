// Arithmetic, products, convolution, pooling, BatchNorm, and the commonest losses and optimisers.
#include "operations.h"

// ---- Convolution, pooling and normalisation

static reel_conv_config read_conv_config(Case *c) {
    reel_conv_config config = {.groups = literal_size(case_integer(c, "groups")),
                               .activation = read_activation(c)};
    read_sizes(c, "stride", config.stride);
    read_sizes(c, "dilation", config.dilation);
    case_integers(c, "pad_lo", config.pad_lo, MAX_SPATIAL);
    case_integers(c, "pad_hi", config.pad_hi, MAX_SPATIAL);
    return config;
}

static reel_tensor conv(Case *c) {
    const reel_conv_config config = read_conv_config(c);
    return reel_conv(c->tape, case_input(c, "x"), case_input(c, "w"), case_optional_input(c, "b"),
                     &config);
}

static reel_tensor conv_transpose(Case *c) {
    reel_conv_config config = read_conv_config(c);
    case_integers(c, "output_padding", config.output_padding, MAX_SPATIAL);
    return reel_conv_transpose(c->tape, case_input(c, "x"), case_input(c, "w"),
                               case_optional_input(c, "b"), &config);
}

static reel_tensor dense(Case *c) {
    return reel_dense(c->tape, case_input(c, "x"), case_input(c, "w"), case_optional_input(c, "b"),
                      &(reel_dense_config){.activation = read_activation(c)});
}

static reel_pool_config read_pool_config(Case *c) {
    reel_pool_config config = {.ceil_mode = case_integer(c, "ceil_mode") != 0};
    read_sizes(c, "kernel", config.kernel);
    read_sizes(c, "stride", config.stride);
    case_integers(c, "pad", config.pad, MAX_SPATIAL);
    return config;
}

static reel_tensor max_pool(Case *c) {
    reel_pool_config config = read_pool_config(c);
    read_sizes(c, "dilation", config.dilation);
    return reel_max_pool(c->tape, case_input(c, "x"), &config);
}

static reel_tensor avg_pool(Case *c) {
    reel_pool_config config = read_pool_config(c);
    config.exclude_padding = !case_integer(c, "count_include_pad");
    return reel_mean_pool(c->tape, case_input(c, "x"), &config);
}

static reel_shape read_pooled_size(Case *c) {
    reel_shape size = {0};
    size.rank = case_integers(c, "size", size.size, REEL_MAX_RANK);
    return size;
}

static reel_tensor adaptive_avg_pool(Case *c) {
    return reel_adaptive_mean_pool(c->tape, case_input(c, "x"), read_pooled_size(c));
}

static reel_tensor adaptive_max_pool(Case *c) {
    return reel_adaptive_max_pool(c->tape, case_input(c, "x"), read_pooled_size(c));
}

static reel_tensor batch_norm(Case *c) {
    const reel_batch_norm_tensors tensors = {
        .weight = case_optional_input(c, "w"),
        .bias = case_optional_input(c, "b"),
        .running_mean = case_optional_input(c, "running_mean"),
        .running_var = case_optional_input(c, "running_var"),
    };
    const reel_batch_norm_config config = {
        .momentum = literal_real(case_real(c, "momentum")),
        .eps = literal_real(case_real(c, "eps")),
        .frozen_statistics = !case_integer(c, "training"),
    };
    return reel_batch_norm(c->tape, case_input(c, "x"), &tensors, &config);
}

// ---- Shapes and losses

static reel_tensor permute(Case *c) {
    return reel_permute(c->tape, case_input(c, "x"), read_axes(c));
}

static reel_tensor slice(Case *c) {
    return reel_slice(c->tape, case_input(c, "x"), read_axis(c), case_integer(c, "start"),
                      case_integer(c, "stop"), case_integer(c, "step"));
}

static reel_tensor concat(Case *c) {
    const reel_tensor parts[] = {case_input(c, "a"), case_input(c, "b")};
    return reel_concat(c->tape, parts, REEL_COUNT(parts), read_axis(c));
}

static reel_tensor cross_entropy(Case *c) {
    const reel_cross_entropy_config config = {
        .ignore = true,
        .ignore_index = case_integer(c, "ignore_index"),
        .label_smoothing = case_real(c, "label_smoothing"),
        .class_weight = case_optional_input(c, "class_weight"),
    };
    return reel_cross_entropy(c->tape, case_input(c, "x"), case_input(c, "target"), &config);
}

// ---- Optimisers

static reel_optimizer sgd(Case *c, reel_module module) {
    const reel_sgd_config config = {.momentum = case_real(c, "momentum"),
                                    .weight_decay = case_real(c, "weight_decay"),
                                    .nesterov = case_integer(c, "nesterov") != 0};
    return reel_sgd_new(module, case_real(c, "lr"), &config);
}

static reel_adam_config read_adam_config(Case *c, reel_adam_config config) {
    config.beta1 = case_real(c, "beta1");
    config.beta2 = case_real(c, "beta2");
    config.eps = case_real(c, "eps");
    config.weight_decay = case_real(c, "weight_decay");
    return config;
}

static reel_optimizer adam(Case *c, reel_module module) {
    const reel_adam_config config = read_adam_config(c, reel_adam_defaults());
    return reel_adam_new(module, case_real(c, "lr"), &config);
}

static reel_optimizer adamw(Case *c, reel_module module) {
    const reel_adam_config config = read_adam_config(c, reel_adamw_defaults());
    return reel_adamw_new(module, case_real(c, "lr"), &config);
}

const Operation core_operations[] = {
    {"add", .binary = reel_add},
    {"sub", .binary = reel_sub},
    {"mul", .binary = reel_mul},
    {"div", .binary = reel_div},
    {"matmul", .binary = reel_matmul},
    {"softmax", .along_axis = reel_softmax},
    {"log_softmax", .along_axis = reel_log_softmax},
    {"sum", .reduction = reel_sum},
    {"mean", .reduction = reel_mean},
    {"max", .reduction = reel_max},
    {"mse", .loss = reel_mse},
    {"bce_with_logits", .loss = reel_bce_with_logits},
    {"soft_cross_entropy", .loss = reel_soft_cross_entropy},
    {"sgd", .optimizer = sgd},
    {"adam", .optimizer = adam},
    {"adamw", .optimizer = adamw},
    {"conv", .other = conv},
    {"conv_transpose", .other = conv_transpose},
    {"dense", .other = dense},
    {"max_pool", .other = max_pool},
    {"avg_pool", .other = avg_pool},
    {"adaptive_avg_pool", .other = adaptive_avg_pool},
    {"adaptive_max_pool", .other = adaptive_max_pool},
    {"batch_norm", .other = batch_norm},
    {"permute", .other = permute},
    {"slice", .other = slice},
    {"concat", .other = concat},
    {"cross_entropy", .other = cross_entropy},
    {NULL},
};
