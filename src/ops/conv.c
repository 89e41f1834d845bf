// Convolution ties three tensors together: x, w and y. Each of its kernels makes one of them from
// the other two, and the gradient of either of those is the kernel that makes it, with the incoming
// gradient in the place of what was made. So one operation, with one rule, is all of them.
#include "ops/conv.h"

#include "ops/activation.h"
#include "ops/channels.h"
#include "ops/conv_geometry.h"
#include "ops/reduce.h"
#include "ops/spatial.h"
#include "tensor/transfer.h"

enum {
    X = CONV_X,
    W = CONV_W,
    Y = CONV_Y,
    BIAS = CONV_BIAS,
    ADDEND = CONV_ADDEND,
    SCALE = CONV_SCALE
};

static reel_shape shape_of(const ConvGeometry *g, int tensor) {
    if (tensor == X) return spatial_shape(g->batch, g->in_channels, g->input, g->axes);
    if (tensor == Y) return spatial_shape(g->batch, g->out_channels, g->output, g->axes);
    return spatial_shape(g->out_channels, g->in_channels / g->groups, g->kernel, g->axes);
}

static reel_status settle(Conv *conv, const Call *call) {
    const reel_shape *shapes[] = {&call->operands[X].array.shape, &call->operands[W].array.shape,
                                  &call->operands[Y].array.shape};
    const bool transposed = conv->target == X && !conv->target_shape;
    if (conv->target_shape) shapes[conv->target] = conv->target_shape;
    TRY(conv_geometry(&conv->config, shapes[transposed ? Y : X], shapes[W], transposed,
                      &conv->geometry));
    TRY(activation_from(conv->config.activation, &conv->activation));
    if (!conv->target_shape) return REEL_OK;
    if (conv->activation.kind != REEL_IDENTITY)
        return fail(REEL_ERROR_ARGUMENT, "the config may have no activation");
    const reel_shape output = shape_of(&conv->geometry, Y);
    if (shape_equal(&output, shapes[Y])) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the output gradient is %s, but input %s and weight %s give %s",
                SHAPE_TEXT(shapes[Y]), SHAPE_TEXT(shapes[X]), SHAPE_TEXT(shapes[W]),
                SHAPE_TEXT(&output));
}

static reel_status launch(Call *call, const Conv *conv) {
    Context *context = call->context;
    Buffer buffers[SCALE + 1];
    for (int i = X; i <= SCALE; i++)
        buffers[i] = array_buffer(i == conv->target ? &call->output : &call->operands[i].array);
    const ConvArguments arguments = {
        .dtype = call->dtype,
        .geometry = conv->geometry,
        .x = buffers[X],
        .w = buffers[W],
        .y = buffers[Y],
        .w_version = call->operands[W].weight_version,
        .epilogue = {buffers[SCALE], buffers[BIAS], buffers[ADDEND], conv->activation}};
    if (conv->target == X) return context->backend->conv_grad_data(context, &arguments);
    if (conv->target == W) return context->backend->conv_grad_filter(context, &arguments);
    return context->backend->conv(context, &arguments);
}

static reel_status conv_forward(Call *call) {
    Conv *conv = call->attributes;
    Operand *operands = call->operands;
    if (!conv->settled) TRY(settle(conv, call));
    const reel_shape shape = shape_of(&conv->geometry, conv->target);
    TRY(check_per_channel(&operands[BIAS].array, "the bias", shape.size[1]));
    TRY(check_per_channel(&operands[SCALE].array, "the scale", shape.size[1]));
    TRY(check_residual(&operands[ADDEND].array, &shape));

    Operand *first = &operands[(conv->target + 1) % 3], *second = &operands[(conv->target + 2) % 3];
    first->keep = second->needs_gradient;
    second->keep = first->needs_gradient;
    call->keep_output = conv->activation.kind != REEL_IDENTITY;

    const Layout layout = layout_channels_last(shape.rank);
    TRY(call_output(call, &shape, layout));
    if (conv->geometry.batch == 0) return array_fill(call->context, &call->output, (Scalar){0});
    for (size_t i = X; i <= SCALE; i++)
        TRY(call_densify(call, i, i == BIAS || i == SCALE ? layout_row_major() : layout));
    return launch(call, conv);
}

static reel_status conv_backward(Backward *pass);

// clang-format off
#define CONV_OPERATION(title, ...)                                                                 \
    {.name = (title),                                                                              \
     .operands = {__VA_ARGS__,                                                                     \
                  [BIAS] = {"the bias", OPERAND_WIDE, true},                                       \
                  [ADDEND] = {"the residual", OPERAND_FLOAT, true},                                \
                  [SCALE] = {"the scale", OPERAND_WIDE, true}},                                    \
     .precision = PRECISION_LOW,                                                                   \
     .attribute_bytes = sizeof(Conv),                                                              \
     .forward = conv_forward,                                                                      \
     .backward = conv_backward}
#define ROLE(index, role) [index] = {role, OPERAND_FLOAT}

static const Operation making[] = {
    [X] = CONV_OPERATION("conv_grad_data", ROLE(W, "the weight"), ROLE(Y, "the output gradient")),
    [W] = CONV_OPERATION("conv_grad_filter", ROLE(X, "the input"), ROLE(Y, "the output gradient")),
    [Y] = CONV_OPERATION("conv", ROLE(X, "the input"), ROLE(W, "the weight")),
};
static const Operation transpose =
    CONV_OPERATION("conv_transpose", ROLE(W, "the weight"), ROLE(Y, "the input"));
// clang-format on

static reel_status conv_backward(Backward *pass) {
    const Conv *conv = pass->attributes;
    BackwardOperand *operands = pass->operands;
    const reel_tensor g = activation_gradient(pass, conv->activation, pass->output);
    if (operands[BIAS].needed)
        operands[BIAS].gradient = sum_wide(pass->tape, g, axes_except(2 + conv->geometry.axes, 1));
    // The weight's goes first, so that the other is the fresher in cache for the rule that follows.
    static const int order[] = {W, X, Y};
    for (size_t i = 0; i < REEL_COUNT(order); i++) {
        const int target = order[i];
        if (!operands[target].needed) continue;
        reel_tensor given[ADDEND + 1] = {operands[X].value, operands[W].value, operands[Y].value};
        given[conv->target] = g;
        given[target] = REEL_NONE;
        if (target != W) TRY(backward_take_earlier(pass, (size_t)target, &given[ADDEND]));
        Conv adjoint = {.target = target, .settled = true, .geometry = conv->geometry};
        operands[target].gradient =
            operation_run(pass->tape, NULL, &making[target], &adjoint, given, REEL_COUNT(given));
    }
    return REEL_OK;
}

static Conv conv_of(int target, const reel_conv_config *config, const reel_shape *target_shape) {
    Conv conv = {.target = target, .target_shape = target_shape};
    if (config) conv.config = *config;
    return conv;
}

reel_tensor reel_conv(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                      const reel_conv_config *config) {
    Conv conv = conv_of(Y, config, NULL);
    return operation_run_activated(tape, __func__, &making[Y], &conv, &conv.config.activation,
                                   OPERANDS(x, weight, REEL_NONE, bias));
}

reel_tensor conv_scaled(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor scale,
                        reel_tensor bias, reel_tensor addend, const reel_conv_config *config) {
    Conv conv = conv_of(Y, config, NULL);
    return RUN(tape, &making[Y], &conv, x, weight, REEL_NONE, bias, addend, scale);
}

reel_tensor reel_conv_transpose(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                                const reel_conv_config *config) {
    Conv conv = conv_of(X, config, NULL);
    return operation_run_activated(tape, __func__, &transpose, &conv, &conv.config.activation,
                                   OPERANDS(REEL_NONE, weight, x, bias));
}

reel_tensor reel_conv_grad_data(reel_tape tape, reel_tensor output_gradient, reel_tensor weight,
                                reel_shape input_shape, const reel_conv_config *config) {
    Conv conv = conv_of(X, config, &input_shape);
    return RUN(tape, &making[X], &conv, REEL_NONE, weight, output_gradient);
}

reel_tensor reel_conv_grad_filter(reel_tape tape, reel_tensor x, reel_tensor output_gradient,
                                  reel_shape weight_shape, const reel_conv_config *config) {
    Conv conv = conv_of(W, config, &weight_shape);
    return RUN(tape, &making[W], &conv, x, REEL_NONE, output_gradient);
}
