#include "ops/layer_norm.h"

#include "ops/broadcast.h"
#include "ops/channels.h"
#include "ops/fused.h"
#include "tensor/layer_norm_kernels.h"
#include "tensor/transfer.h"

#include <float.h>
#include <inttypes.h>
#include <reel/reduce.h>
#include <reel/shape.h>
#include <reel/tensor.h>
#include <string.h>

enum { X, WEIGHT, BIAS };

reel_norm_config norm_config_of(const reel_norm_config *config) {
    return config ? *config : (reel_norm_config){0};
}

reel_norm_config norm_config_of_instance(const reel_instance_norm_config *config) {
    if (!config) return (reel_norm_config){.no_affine = true};
    reel_norm_config common = {.eps = config->eps, .no_affine = !config->affine};
    // A tail that is not zero is refused later, with the other faults.
    for (size_t i = 0; i < sizeof config->reserved; i++) common.reserved[0] |= config->reserved[i];
    return common;
}

reel_status check_sample_norm(const SampleNorm *norm, int64_t channels) {
    TRY(CHECK_RESERVED(&norm->config));
    if (!(norm->config.eps >= 0 && isfinite(norm->config.eps)))
        return fail(REEL_ERROR_ARGUMENT, "eps must be positive, not %g", norm->config.eps);
    if (norm->kind == NORM_GROUP && (norm->groups < 1 || channels % norm->groups))
        return fail(REEL_ERROR_ARGUMENT,
                    "%" PRId64 " channels do not divide into %" PRId64 " groups", channels,
                    norm->groups);
    if (!norm_is_trailing(norm)) return REEL_OK;
    TRY(check_shape(&norm->shape));
    if (norm->shape.rank == 0)
        return fail(REEL_ERROR_ARGUMENT, "the shape to normalise over has no axes");
    return REEL_OK;
}

static reel_status check_trailing(const SampleNorm *norm, const Operand *operands) {
    const reel_shape *x = &operands[X].array.shape, *shape = &norm->shape;
    if (x->rank < shape->rank || memcmp(x->size + x->rank - shape->rank, shape->size,
                                        (size_t)shape->rank * sizeof *x->size) != 0)
        return fail(REEL_ERROR_SHAPE, "input %s does not end in %s, the shape to normalise over",
                    SHAPE_TEXT(x), SHAPE_TEXT(shape));
    for (int i = WEIGHT; i <= BIAS; i++) {
        const Array *array = &operands[i].array;
        if (array->storage && !shape_equal(&array->shape, shape))
            return fail(REEL_ERROR_SHAPE, "the %s is %s, but the shape to normalise over is %s",
                        i == WEIGHT ? "weight" : "bias", SHAPE_TEXT(&array->shape),
                        SHAPE_TEXT(shape));
    }
    return REEL_OK;
}

static reel_status check_grouped(const SampleNorm *norm, const Operand *operands) {
    const reel_shape *x = &operands[X].array.shape;
    if (x->rank < 2)
        return fail(REEL_ERROR_SHAPE, "the input must be [batch, channels, ...], not %s",
                    SHAPE_TEXT(x));
    if (check_per_channel(&operands[WEIGHT].array, "the weight", x->size[1]) ||
        check_per_channel(&operands[BIAS].array, "the bias", x->size[1]))
        return fail(REEL_ERROR_SHAPE, "%s in input %s", reel_last_error(), SHAPE_TEXT(x));
    if (norm->kind == NORM_INSTANCE && shape_count(x) && shape_count(x) == x->size[0] * x->size[1])
        return fail(REEL_ERROR_SHAPE,
                    "input %s has one position, too few to normalise: it must be [batch, channels, "
                    "positions...]",
                    SHAPE_TEXT(x));
    return REEL_OK;
}

static Layout layout_for(const SampleNorm *norm, const reel_shape *x) {
    return norm_is_trailing(norm) ? layout_row_major() : layout_channels_last(x->rank);
}

// For an x that is not empty.
static LayerNormArguments arguments_for(const SampleNorm *norm, const Array *x,
                                        const Array *weight) {
    const bool trailing = norm_is_trailing(norm);
    const int64_t channels = trailing ? shape_count(&norm->shape) : x->shape.size[1];
    const int64_t batch = trailing ? array_count(x) / channels : x->shape.size[0];
    return (LayerNormArguments){.dtype = x->dtype,
                                .batch = batch,
                                .positions = array_count(x) / (batch * channels),
                                .channels = channels,
                                .width = trailing ? channels : channels / norm->groups,
                                .centred = norm->kind != NORM_RMS,
                                .eps = norm->config.eps,
                                .x = array_buffer(x),
                                .weight = array_buffer(weight)};
}

static double default_eps(SampleNormKind kind, reel_dtype dtype) {
    if (kind != NORM_RMS) return 1e-5;
    return dtype == REEL_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

static reel_status norm_forward(Call *call) {
    SampleNorm *norm = call->attributes;
    Operand *operands = call->operands;
    const Array *x = &operands[X].array;
    TRY(check_sample_norm(norm, x->shape.rank < 2 ? 0 : x->shape.size[1]));
    TRY((norm_is_trailing(norm) ? check_trailing : check_grouped)(norm, operands));
    if (norm->kind == NORM_INSTANCE) norm->groups = x->shape.size[1];
    if (norm->config.eps == 0) norm->config.eps = default_eps(norm->kind, call->dtype);
    operands[X].keep = operands[WEIGHT].keep = true;

    const Layout layout = layout_for(norm, &x->shape);
    for (size_t i = X; i <= BIAS; i++)
        TRY(call_densify(call, i, i == X ? layout : layout_row_major()));
    TRY(call_output(call, &x->shape, layout));
    if (array_count(x) == 0) return REEL_OK;
    LayerNormArguments arguments = arguments_for(norm, x, &operands[WEIGHT].array);
    TRY(array_new(call->context,
                  &REEL_SHAPE(arguments.batch, arguments.channels / arguments.width, 2),
                  dtype_wide(call->dtype), layout_row_major(), &call->extras[0]));
    arguments.statistics = array_buffer(&call->extras[0]);
    arguments.bias = array_buffer(&operands[BIAS].array);
    return call->context->backend->layer_norm->forward(call->context, &arguments,
                                                       array_buffer(&call->output));
}

// Fills in `made`, by operand, from the dense gradient `g`.
static reel_status fused_gradients(Backward *pass, const Array *g, bool overwrite, Array *made) {
    const SampleNorm *norm = pass->attributes;
    const BackwardOperand *operands = pass->operands;
    Context *context = pass->context;
    const Array *x = backward_array(operands[X].value);
    const reel_shape each = norm_is_trailing(norm) ? norm->shape : REEL_SHAPE(x->shape.size[1]);
    for (int i = WEIGHT; i <= BIAS; i++)
        TRY((array_count(x) ? array_new : array_zeros)(context, &each, dtype_wide(x->dtype),
                                                       layout_row_major(), &made[i]));
    if (operands[X].needed && overwrite)
        made[X] = array_retain(g);
    else if (operands[X].needed)
        TRY(array_new(context, &x->shape, x->dtype, layout_for(norm, &x->shape), &made[X]));
    if (array_count(x) == 0) return REEL_OK;

    LayerNormArguments arguments = arguments_for(norm, x, backward_array(operands[WEIGHT].value));
    arguments.statistics = array_buffer(backward_array(pass->extras[0]));
    const LayerNormGradients gradients = {array_buffer(g), array_buffer(&made[X]),
                                          array_buffer(&made[WEIGHT]), array_buffer(&made[BIAS])};
    return context->backend->layer_norm->backward(context, &arguments, &gradients);
}

static reel_status fused_backward(Backward *pass) {
    const Array *given = backward_array(pass->gradient);
    const bool spare = backward_may_overwrite(pass);
    Array dense, made[BIAS + 1] = {{0}};
    TRY(array_densify(pass->context, given, given->dtype,
                      layout_for(pass->attributes, &given->shape), &dense));
    const reel_status status =
        fused_gradients(pass, &dense, spare || dense.storage != given->storage, made);
    array_release(&dense);
    return backward_results(pass, status, made, REEL_COUNT(made));
}

static reel_status norm_backward(Backward *pass) {
    BackwardOperand *operands = pass->operands;
    if (!pass->recorded || shape_count(&operands[X].shape) == 0) return fused_backward(pass);
    const SampleNorm *norm = pass->attributes;
    const reel_tape tape = pass->tape;
    const LayerNormArguments sizes = arguments_for(norm, backward_array(operands[X].value), NULL);
    const int64_t groups = sizes.channels / sizes.width;
    const reel_shape grouped = REEL_SHAPE(sizes.batch, groups, sizes.width, sizes.positions);
    const reel_shape each = REEL_SHAPE(groups, sizes.width, 1);
    const reel_axes within = REEL_AXES(2, 3);
    const reel_dtype wide = dtype_wide(sizes.dtype);
    reel_tensor x = reel_reshape(tape, reel_cast(tape, operands[X].value, wide), grouped);
    reel_tensor g = reel_reshape(tape, reel_cast(tape, pass->gradient, wide), grouped);

    // The statistics are computed again, so that the record knows they depend on x.
    if (sizes.centred) x = reel_sub(tape, x, reel_mean(tape, x, within, true));
    const reel_tensor variance = reel_mean(tape, reel_square(tape, x), within, true);
    const reel_tensor spread = reel_sqrt(tape, reel_add_scalar(tape, variance, sizes.eps));
    const reel_tensor normal = reel_div(tape, x, spread);
    for (int i = WEIGHT; i <= BIAS; i++) {
        if (!operands[i].needed) continue;
        const reel_tensor terms = i == WEIGHT ? reel_mul(tape, g, normal) : g;
        operands[i].gradient =
            reel_reshape(tape, sum_to_shape(tape, terms, &each), operands[i].shape);
    }
    if (!operands[X].needed) return REEL_OK;
    if (operands[WEIGHT].value.id)
        g = reel_mul(tape, g, reel_reshape(tape, operands[WEIGHT].value, each));
    const reel_tensor along = reel_mean(tape, reel_mul(tape, g, normal), within, true);
    if (sizes.centred) g = reel_sub(tape, g, reel_mean(tape, g, within, true));
    g = reel_sub(tape, g, reel_mul(tape, normal, along));
    operands[X].gradient = reel_reshape(tape, reel_div(tape, g, spread), operands[X].shape);
    return REEL_OK;
}

#define SAMPLE_NORM(text)                                                                          \
    {                                                                                              \
        "reel_" text, {                                                                            \
            .name = (text),                                                                        \
            .operands = {[X] = {"the input", OPERAND_FLOAT},                                       \
                         [WEIGHT] = {"the weight", OPERAND_WIDE, true},                            \
                         [BIAS] = {"the bias", OPERAND_WIDE, true}},                               \
            .attribute_bytes = sizeof(SampleNorm), .forward = norm_forward,                        \
            .backward = norm_backward                                                              \
        }                                                                                          \
    }

reel_tensor run_sample_norm(reel_tape tape, SampleNorm norm, reel_tensor x, reel_tensor weight,
                            reel_tensor bias) {
    static const struct {
        const char *function;
        Operation operation;
    } kinds[] = {[NORM_LAYER] = SAMPLE_NORM("layer_norm"),
                 [NORM_RMS] = SAMPLE_NORM("rms_norm"),
                 [NORM_GROUP] = SAMPLE_NORM("group_norm"),
                 [NORM_INSTANCE] = SAMPLE_NORM("instance_norm")};
    return operation_run(tape, kinds[norm.kind].function, &kinds[norm.kind].operation, &norm,
                         OPERANDS(x, weight, bias));
}

reel_tensor reel_layer_norm(reel_tape tape, reel_tensor x, reel_shape shape, reel_tensor weight,
                            reel_tensor bias, const reel_norm_config *config) {
    return run_sample_norm(tape, (SampleNorm){NORM_LAYER, norm_config_of(config), shape}, x, weight,
                           bias);
}

reel_tensor reel_rms_norm(reel_tape tape, reel_tensor x, reel_shape shape, reel_tensor weight,
                          const reel_norm_config *config) {
    return run_sample_norm(tape, (SampleNorm){NORM_RMS, norm_config_of(config), shape}, x, weight,
                           REEL_NONE);
}

reel_tensor reel_group_norm(reel_tape tape, reel_tensor x, int64_t groups, reel_tensor weight,
                            reel_tensor bias, const reel_norm_config *config) {
    return run_sample_norm(tape, (SampleNorm){NORM_GROUP, norm_config_of(config), .groups = groups},
                           x, weight, bias);
}

reel_tensor reel_instance_norm(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                               const reel_instance_norm_config *config) {
    return run_sample_norm(tape, (SampleNorm){NORM_INSTANCE, norm_config_of_instance(config)}, x,
                           weight, bias);
}
