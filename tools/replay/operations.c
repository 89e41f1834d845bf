#include "operations.h"

#include <float.h>
#include <limits.h>
#include <string.h>

enum { MAX_SPATIAL = 3 };

// ---- Options. In Reel's configs a zero means the default, but in a case it means zero.

// Zero is no valid size, so it goes in as another size that is not.
static int64_t literal_size(int64_t size) {
    return size == 0 ? -1 : size;
}

// The smallest number that Reel does not take for zero, which rounds away in any sum.
static double literal_real(double value) {
    return value == 0 ? DBL_MIN : value;
}

static void read_sizes(Case *c, const char *name, int64_t sizes[MAX_SPATIAL]) {
    const int count = case_integers(c, name, sizes, MAX_SPATIAL);
    for (int i = 0; i < count; i++) sizes[i] = literal_size(sizes[i]);
}

// An axis too large for an int must not wrap round to one that exists.
static int to_axis(int64_t value) {
    return value < INT_MIN || value > INT_MAX ? INT_MAX : (int)value;
}

static int read_axis(Case *c) {
    return to_axis(case_integer(c, "axis"));
}

static reel_axes read_axes(Case *c) {
    int64_t values[REEL_MAX_RANK];
    reel_axes axes = {case_integers(c, "axes", values, REEL_MAX_RANK)};
    for (int i = 0; i < axes.count; i++) axes.axis[i] = to_axis(values[i]);
    return axes;
}

static reel_activation find_activation(Case *c, const char *role, const char *name) {
    for (reel_activation_kind kind = REEL_IDENTITY; reel_activation_name(kind); kind++) {
        if (strcmp(reel_activation_name(kind), name) == 0) return (reel_activation){kind};
    }
    case_fail(c, "unknown %s \"%s\"", role, name);
    return (reel_activation){REEL_IDENTITY};
}

static reel_activation read_activation(Case *c) {
    if (!case_find_option(c, "activation")) return (reel_activation){REEL_IDENTITY};
    return find_activation(c, "activation", case_text(c, "activation"));
}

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

static reel_tensor adaptive_avg_pool(Case *c) {
    reel_shape size = {0};
    size.rank = case_integers(c, "size", size.size, REEL_MAX_RANK);
    return reel_adaptive_mean_pool(c->tape, case_input(c, "x"), size);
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

static reel_tensor optimise(Case *c, reel_optimizer (*new_optimizer)(Case *, reel_module)) {
    reel_tensor gradients = case_input(c, "gradients");
    const int64_t steps = reel_tensor_size(gradients, 0);
    if (steps < 0) case_fail(c, "in/gradients has no rows");

    reel_module module = reel_module_new("Weight", NULL);
    if (reel_module_add_value(module, "w", REEL_PARAMETER, case_input(c, "w0")))
        case_fail(c, "in/w0: %s", reel_last_error());
    reel_tensor weight = reel_module_tensor(module, "w");
    reel_optimizer optimizer = new_optimizer(c, module);

    bool failed = reel_check(optimizer);
    for (int64_t i = 0; i < steps && !failed; i++) {
        failed = reel_set_gradient(c->tape, weight, reel_select(c->tape, gradients, 0, i)) ||
                 reel_optimizer_step(optimizer, c->tape);
    }
    reel_tensor y = failed ? REEL_NONE : reel_copy(c->tape, weight);
    reel_optimizer_free(optimizer);
    reel_module_free(module);
    return y;
}

// ---- The table. Besides these, the name of any activation is an operation.

// One function is set: Reel's own, where it has one of these forms.
typedef struct {
    const char *name;
    reel_tensor (*binary)(reel_tape, reel_tensor a, reel_tensor b);
    reel_tensor (*along_axis)(reel_tape, reel_tensor x, int axis);
    reel_tensor (*reduction)(reel_tape, reel_tensor x, reel_axes axes, bool keepdim);
    reel_tensor (*loss)(reel_tape, reel_tensor x, reel_tensor target, const reel_loss_config *);
    reel_optimizer (*optimizer)(Case *, reel_module);
    reel_tensor (*other)(Case *);
} Operation;

static const Operation operations[] = {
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
    {"batch_norm", .other = batch_norm},
    {"permute", .other = permute},
    {"slice", .other = slice},
    {"concat", .other = concat},
    {"cross_entropy", .other = cross_entropy},
};

static reel_tensor call(Case *c, const Operation *op) {
    if (op->binary) return op->binary(c->tape, case_input(c, "a"), case_input(c, "b"));
    if (op->along_axis) return op->along_axis(c->tape, case_input(c, "x"), read_axis(c));
    if (op->loss) return op->loss(c->tape, case_input(c, "x"), case_input(c, "target"), NULL);
    if (op->optimizer) return optimise(c, op->optimizer);
    if (op->reduction) {
        const reel_axes axes = read_axes(c); // to PyTorch, an empty list means all of them
        return op->reduction(c->tape, case_input(c, "x"), axes.count ? axes : REEL_ALL_AXES,
                             case_integer(c, "keepdim") != 0);
    }
    return op->other(c);
}

reel_tensor run_operation(Case *c) {
    const char *name = case_text(c, "op");
    for (size_t i = 0; i < REEL_COUNT(operations); i++) {
        if (strcmp(operations[i].name, name) == 0) return call(c, &operations[i]);
    }
    const reel_activation activation = find_activation(c, "op", name);
    return reel_activate(c->tape, case_input(c, "x"), activation);
}
