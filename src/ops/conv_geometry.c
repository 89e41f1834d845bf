#include "ops/conv_geometry.h"

#include "ops/activation.h"
#include "ops/spatial.h"

#include <inttypes.h>

static reel_status check_padding(const reel_conv_config *config, int axes, bool transposed) {
    TRY(check_amounts(config->pad, "pad", axes, -SPATIAL_LIMIT));
    TRY(check_amounts(config->pad_lo, "pad_lo", axes, -SPATIAL_LIMIT));
    TRY(check_amounts(config->pad_hi, "pad_hi", axes, -SPATIAL_LIMIT));
    TRY(check_amounts(config->output_padding, "output_padding", axes, 0));
    const bool per_side = any_is_set(config->pad_lo) || any_is_set(config->pad_hi);
    if (config->same + any_is_set(config->pad) + per_side > 1)
        return fail(REEL_ERROR_ARGUMENT, "give only one of same, pad, and pad_lo with pad_hi");
    if (any_is_set(config->output_padding) && (!transposed || config->same))
        return fail(REEL_ERROR_ARGUMENT,
                    "output_padding is only for a transposed convolution without `same`");
    for (int axis = 0; axis < axes; axis++) {
        const int64_t bound = max64(1, max64(config->stride[axis], config->dilation[axis]));
        if (config->output_padding[axis] >= bound)
            return fail(REEL_ERROR_ARGUMENT,
                        "output_padding is %" PRId64 " on spatial axis %d, but must be below the "
                        "larger of stride and dilation, %" PRId64,
                        config->output_padding[axis], axis, bound);
    }
    return REEL_OK;
}

reel_status check_conv_config(const reel_conv_config *config, int axes, bool transposed) {
    TRY(CHECK_RESERVED(config));
    TRY(check_positive_setting(config->kernel, "kernel", axes, false));
    TRY(check_positive_setting(config->stride, "stride", axes, false));
    TRY(check_positive_setting(config->dilation, "dilation", axes, false));
    TRY(check_padding(config, axes, transposed));
    if (config->groups < 0 || config->groups > SPATIAL_LIMIT)
        return fail(REEL_ERROR_ARGUMENT, "groups is %" PRId64, config->groups);
    Activation activation;
    return activation_from(config->activation, &activation);
}

static reel_status check_shapes(const reel_conv_config *config, const reel_shape *input,
                                const reel_shape *weight, bool transposed) {
    TRY(check_spatial_shape(weight, "the weight"));
    if (input->rank != weight->rank)
        return fail(REEL_ERROR_SHAPE,
                    "input %s has %d axes, but the weight %s takes %d: batch, channels and %d "
                    "spatial",
                    SHAPE_TEXT(input), input->rank, SHAPE_TEXT(weight), weight->rank,
                    weight->rank - 2);
    TRY(check_conv_config(config, weight->rank - 2, transposed));
    for (int axis = 2; axis < weight->rank && config->kernel[0]; axis++) {
        if (config->kernel[axis - 2] != weight->size[axis])
            return fail(REEL_ERROR_SHAPE, "the config's kernel is not that of the weight %s",
                        SHAPE_TEXT(weight));
    }
    const int64_t groups = max64(config->groups, 1);
    if (shape_count(weight) == 0 || weight->size[1] * groups > SPATIAL_LIMIT)
        return fail(REEL_ERROR_SHAPE, "the weight %s has no channels, or too many",
                    SHAPE_TEXT(weight));
    if (weight->size[0] % groups)
        return fail(REEL_ERROR_SHAPE,
                    "the first axis of the weight %s does not divide into %" PRId64 " groups",
                    SHAPE_TEXT(weight), groups);
    const int64_t channels = transposed ? weight->size[0] : weight->size[1] * groups;
    if (input->size[1] != channels)
        return fail(REEL_ERROR_SHAPE,
                    "input %s has %" PRId64 " channels, but the weight %s%s takes %" PRId64,
                    SHAPE_TEXT(input), input->size[1], SHAPE_TEXT(weight),
                    groups > 1 ? ", in its groups," : "", channels);
    return REEL_OK;
}

// Finds the padding before one of the geometry's axes, and the size that was not given.
static int64_t settle_axis(const reel_conv_config *config, int own, bool transposed, int axis,
                           int64_t given, ConvGeometry *geometry) {
    const int64_t stride = geometry->stride[axis];
    const int64_t window = geometry->dilation[axis] * (geometry->kernel[axis] - 1) + 1;
    if (config->same) {
        const int64_t input = transposed ? given * stride : given;
        const int64_t output = divide_up(input, stride);
        geometry->pad[axis] = max64((output - 1) * stride + window - input, 0) / 2;
        return transposed ? input : output;
    }
    geometry->pad[axis] = config->pad[own] + config->pad_lo[own];
    const int64_t padding = geometry->pad[axis] + config->pad[own] + config->pad_hi[own];
    if (!transposed) return divide_up(given + padding - window + 1, stride);
    int64_t size;
    const bool fits =
        checked_add((given - 1) * stride - padding + config->output_padding[own], window, &size);
    return fits ? size : INT64_MAX;
}

reel_status conv_geometry(const reel_conv_config *config, const reel_shape *input,
                          const reel_shape *weight, bool transposed, ConvGeometry *geometry) {
    TRY(check_shape(input));
    TRY(check_shapes(config, input, weight, transposed));
    TRY(check_spatial_shape(input, "the input"));
    const int axes = weight->rank - 2;
    const int64_t groups = max64(config->groups, 1);
    *geometry =
        (ConvGeometry){axes,      input->size[0], weight->size[1] * groups, weight->size[0], groups,
                       {1, 1, 1}, {1, 1, 1}};
    int64_t *given = transposed ? geometry->output : geometry->input;
    int64_t *found = transposed ? geometry->input : geometry->output;
    spatial_align(given, &input->size[2], axes, 1);
    spatial_align(geometry->kernel, &weight->size[2], axes, 1);
    spatial_align(geometry->stride, config->stride, axes, 1);
    spatial_align(geometry->dilation, config->dilation, axes, 1);
    for (int own = 0; own < axes; own++) {
        const int axis = own + SPATIAL_AXES - axes;
        found[axis] = settle_axis(config, own, transposed, axis, given[axis], geometry);
        if (found[axis] < 1)
            return fail(REEL_ERROR_SHAPE,
                        "input %s is too small along spatial axis %d for the weight %s with this "
                        "padding and dilation: the output would be empty",
                        SHAPE_TEXT(input), own, SHAPE_TEXT(weight));
        if (found[axis] > SPATIAL_LIMIT || geometry->pad[axis] > SPATIAL_LIMIT)
            return fail(REEL_ERROR_SHAPE,
                        "the output or its padding would be longer than %d along spatial axis %d",
                        SPATIAL_LIMIT, own);
    }
    return REEL_OK;
}
