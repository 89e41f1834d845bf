// Convolution, pooling, padding and resizing: the operations and their layers.
#include "tensors.h"

static int some_spatial_axes(void) {
    return (int[]){2, 1, 2, 3}[one_of(4)];
}

static reel_shape a_picture_shape(int64_t channels, int axes) {
    reel_shape shape = {2 + axes, {a_size(USUAL_BATCH), channels}};
    for (int i = 0; i < axes; i++) shape.size[2 + i] = a_size(USUAL_SIZE);
    return shape;
}

// One amount for every axis, or one for each, or seldom one for an axis that there is not.
static void fill_axes(int64_t values[3], int axes, int64_t usual, int64_t least) {
    const int kind = one_of(8);
    for (int i = 0; i < axes; i++) {
        if (kind < 3)
            values[i] = just(usual);
        else
            values[i] = i && kind < 6 ? values[0] : just(least + an_amount());
    }
    if (kind == 7 && is_wild()) values[2] = a_size(0);
}

// ---- Convolution

typedef struct {
    reel_conv_config config;
    int64_t inputs, outputs;
    reel_shape x, weight;
} Convolution;

static Convolution a_convolution(bool transposed, bool fused) {
    const int axes = some_spatial_axes();
    Convolution c = {.config.groups = rarely() ? a_size(2) : 1};
    const int64_t in = a_size(USUAL_SIZE), out = a_size(USUAL_SIZE);
    c.inputs = in * c.config.groups, c.outputs = out * c.config.groups;
    c.x = a_picture_shape(c.inputs, axes);
    fill_axes(c.config.kernel, axes, 3, 1);
    fill_axes(c.config.stride, axes, 0, 1);
    if (rarely()) fill_axes(c.config.dilation, axes, 0, 1);
    const int padding = one_of(4);
    c.config.same = padding == 0;
    if (padding == 1) fill_axes(c.config.pad, axes, 1, 0);
    if (padding == 2)
        fill_axes(c.config.pad_lo, axes, 2, -1), fill_axes(c.config.pad_hi, axes, 0, -1);
    if (transposed ? rarely() : is_wild()) fill_axes(c.config.output_padding, axes, 0, 0);
    if (fused) c.config.activation = an_activation();
    c.weight = (reel_shape){2 + axes, {transposed ? c.inputs : c.outputs, transposed ? out : in}};
    for (int i = 0; i < axes; i++) c.weight.size[2 + i] = c.config.kernel[i];
    return c;
}

static void convolve(reel_tensor function(reel_tape, reel_tensor, reel_tensor, reel_tensor,
                                          const reel_conv_config *)) {
    const reel_tape tape = a_tape();
    Convolution c = a_convolution(function == reel_conv_transpose, true);
    const reel_tensor x = tensor_of(c.x, a_float_dtype());
    KEEP(function(tape, x, operand_for(x, c.weight), optional_operand(x, REEL_SHAPE(c.outputs)),
                  CONFIG(c.config)));
}

static void differentiate(reel_tensor function(reel_tape, reel_tensor, reel_tensor, reel_shape,
                                               const reel_conv_config *)) {
    const reel_tape tape = a_tape();
    Convolution c = a_convolution(false, false);
    const reel_tensor x = tensor_of(c.x, a_float_dtype()), weight = operand_for(x, c.weight);
    const reel_tensor dy = twin_of(reel_conv(tape, x, weight, REEL_NONE, &c.config));
    pardon_call(); // one of the three is not given
    KEEP(function == reel_conv_grad_data
             ? function(tape, dy, weight, just_shape(c.x), CONFIG(c.config))
             : function(tape, x, dy, just_shape(c.weight), CONFIG(c.config)));
}

static void conv_layer(reel_module function(int64_t, int64_t, const reel_conv_config *)) {
    Convolution c = a_convolution(function == reel_conv_transpose_new, true);
    c.config.no_bias = a_flag();
    keep_layer(function(just(c.inputs), just(c.outputs), CONFIG(c.config)), c.x);
}

LIKE(convolve, reel_conv)
LIKE(convolve, reel_conv_transpose)
LIKE(differentiate, reel_conv_grad_data)
LIKE(differentiate, reel_conv_grad_filter)
LIKE(conv_layer, reel_conv_new)
LIKE(conv_layer, reel_conv_transpose_new)

// ---- The others take a config or a size, which is made for a number of axes.

static const reel_pool_config *a_pool_config(int axes) {
    reel_pool_config *config = scratch(sizeof *config);
    fill_axes(config->kernel, axes, 2, 1);
    fill_axes(config->stride, axes, 0, 1);
    if (rarely()) fill_axes(config->dilation, axes, 2, 1);
    if (a_flag()) fill_axes(config->pad, axes, 1, 0);
    config->ceil_mode = a_flag();
    config->exclude_padding = rarely();
    return CONFIG(*config);
}

static const reel_pad_config *a_pad_config(int axes) {
    reel_pad_config *config = scratch(sizeof *config);
    if (a_flag())
        fill_axes(config->pad_lo, axes, 1, -1), fill_axes(config->pad_hi, axes, 2, -1);
    else
        fill_axes(config->pad, axes, 1, 0);
    config->mode = (reel_pad_mode)an_enum(4);
    config->value = config->mode ? 0 : a_factor(0);
    if (rarely()) config->axes = some_axes(USUAL_SHAPE);
    return CONFIG(*config);
}

static const reel_upsample_config *an_upsample_config(int axes) {
    reel_upsample_config *config = scratch(sizeof *config);
    const bool by_size = a_flag();
    for (int i = 0; i < axes; i++) {
        if (by_size)
            config->size[i] = a_size(5);
        else
            config->scale[i] = a_factor(2);
    }
    config->mode = (reel_upsample_mode)an_enum(2);
    config->align_corners = config->mode ? a_flag() : is_wild();
    return CONFIG(*config);
}

static int64_t a_shuffle_factor(int axes) {
    return a_size(axes == 3 ? 1 : 2);
}

#define SPATIAL(operation, layer, a_setting)                                                       \
    FUZZ(operation) {                                                                              \
        const int axes = some_spatial_axes();                                                      \
        KEEP(operation(a_tape(), a_tensor(2 + axes), a_setting(axes)));                            \
    }                                                                                              \
    FUZZ(layer) {                                                                                  \
        const int axes = some_spatial_axes();                                                      \
        keep_layer(layer(a_setting(axes)), a_picture_shape(USUAL_SIZE, axes));                     \
    }

SPATIAL(reel_max_pool, reel_max_pool_new, a_pool_config)
SPATIAL(reel_mean_pool, reel_mean_pool_new, a_pool_config)
SPATIAL(reel_adaptive_mean_pool, reel_adaptive_mean_pool_new, a_shape)
SPATIAL(reel_adaptive_max_pool, reel_adaptive_max_pool_new, a_shape)
SPATIAL(reel_pad, reel_pad_new, a_pad_config)
SPATIAL(reel_upsample, reel_upsample_new, an_upsample_config)
SPATIAL(reel_pixel_shuffle, reel_pixel_shuffle_new, a_shuffle_factor)
SPATIAL(reel_pixel_unshuffle, reel_pixel_unshuffle_new, a_shuffle_factor)
