// Enlarging spatial axes: by interpolation, or from the channels.
#include "ops/remap.h"
#include "ops/spatial.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <math.h>

// ---- Interpolation

static reel_status check_for_axes(const reel_upsample_config *config, int axes) {
    if (any_is_set(config->size)) return check_positive_setting(config->size, "size", axes, true);
    const double *scale = config->scale;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        if (i < axes ? !(scale[i] > 0 && isfinite(scale[i])) : scale[i] != 0)
            return fail(REEL_ERROR_ARGUMENT,
                        "scale is {%g, %g, %g}, but it needs one positive entry for each of %d "
                        "spatial ax%cs",
                        scale[0], scale[1], scale[2], axes, axes == 1 ? 'i' : 'e');
    }
    return REEL_OK;
}

reel_status check_upsample_config(const reel_upsample_config *config) {
    int axes = 0;
    for (int i = 0; config && i < SPATIAL_AXES; i++) {
        if (config->size[i] || config->scale[i] != 0) axes = i + 1;
        if (any_is_set(config->size) && config->scale[i] != 0)
            return fail(REEL_ERROR_ARGUMENT, "set either size or scale, not both");
    }
    if (config) TRY(CHECK_RESERVED(config));
    if (!axes)
        return fail(REEL_ERROR_ARGUMENT,
                    "the config needs a size or a scale, such as .scale = {2, 2}");
    if ((unsigned)config->mode > REEL_UPSAMPLE_LINEAR)
        return fail(REEL_ERROR_ARGUMENT, "%d is not an upsampling mode", (int)config->mode);
    if (config->align_corners && config->mode != REEL_UPSAMPLE_LINEAR)
        return fail(REEL_ERROR_ARGUMENT, "align_corners needs REEL_UPSAMPLE_LINEAR");
    return check_for_axes(config, axes);
}

static AxisMap resizing(const reel_upsample_config *config, double scale, int64_t input,
                        int64_t output) {
    AxisMap map = {MAP_NEAREST, input, output,
                   .ratio = scale != 0 ? 1 / scale : (double)input / (double)output};
    if (config->mode == REEL_UPSAMPLE_NEAREST) return map;
    map.kind = MAP_LINEAR;
    if (config->align_corners)
        map.ratio = output > 1 ? (double)(input - 1) / (double)(output - 1) : 0;
    else
        map.shift = 0.5;
    return map;
}

static reel_status upsample_forward(Call *call) {
    Remap *remap = call->attributes;
    const reel_upsample_config *config = remap->given;
    const reel_shape *shape = &call->operands[0].array.shape;
    TRY(check_upsample_config(config));
    TRY(check_spatial_shape(shape, "the input"));
    TRY(check_for_axes(config, shape->rank - 2));
    for (int axis = 2; axis < shape->rank; axis++) {
        const int64_t input = shape->size[axis];
        const double scale = config->scale[axis - 2];
        const double output =
            scale != 0 ? floor((double)input * scale) : (double)config->size[axis - 2];
        if (output < 1 || output > SPATIAL_LIMIT)
            return fail(REEL_ERROR_SHAPE, "a scale of %g makes axis %d of the input %s %s", scale,
                        axis, SHAPE_TEXT(shape), output < 1 ? "empty" : "too long");
        remap->map[axis] = resizing(config, scale, input, (int64_t)output);
        if ((int64_t)output != input) remap->axes |= 1U << axis;
    }
    return remap_forward(call);
}

#define UPSAMPLES(kind, rule)                                                                      \
    .name = "upsample", .operands = {{"the input", kind}}, .precision = (rule),                    \
    .attribute_bytes = sizeof(Remap), .forward = upsample_forward, .backward = remap_backward

reel_tensor reel_upsample(reel_tape tape, reel_tensor x, const reel_upsample_config *config) {
    static const Operation nearest = {UPSAMPLES(OPERAND_ANY, PRECISION_MOVE)};
    static const Operation linear = {UPSAMPLES(OPERAND_FLOAT, PRECISION_FOLLOW)};
    return RUN(tape, config && config->mode == REEL_UPSAMPLE_LINEAR ? &linear : &nearest,
               &(Remap){config}, x);
}

// ---- Pixel shuffling

reel_status check_shuffle_factor(int64_t factor) {
    if (factor >= 1 && factor <= SPATIAL_LIMIT) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the factor must be from 1 to %d, not %" PRId64, SPATIAL_LIMIT,
                factor);
}

static reel_status shuffled_shape(const Shuffle *shuffle, const reel_shape *input,
                                  reel_shape *shape) {
    const int64_t factor = shuffle->factor;
    TRY(check_shuffle_factor(factor));
    TRY(check_spatial_shape(input, "the input"));
    *shape = *input;
    for (int axis = 2; axis < shape->rank; axis++) {
        int64_t *divided = &shape->size[shuffle->inverse ? axis : 1];
        int64_t *multiplied = &shape->size[shuffle->inverse ? 1 : axis];
        if (*divided % factor && shuffle->inverse)
            return fail(REEL_ERROR_SHAPE, "axis %d of the input %s is not a multiple of %" PRId64,
                        axis, SHAPE_TEXT(input), factor);
        if (*divided % factor)
            return fail(REEL_ERROR_SHAPE,
                        "the channels of the input %s are not a multiple of %" PRId64 "^%d",
                        SHAPE_TEXT(input), factor, shape->rank - 2);
        *divided /= factor;
        if (!checked_multiply(*multiplied, factor, multiplied))
            return fail(REEL_ERROR_SHAPE, "the output is too large");
    }
    return REEL_OK;
}

// Copies between views of both as [batch, channels, coarse positions..., positions within
// those...].
static reel_status shuffle_forward(Call *call) {
    const Shuffle *shuffle = call->attributes;
    const Array *x = &call->operands[0].array;
    reel_shape shape;
    TRY(shuffled_shape(shuffle, &x->shape, &shape));
    TRY(call_output(call, &shape, spatial_layout_of(x)));
    if (shape_count(&shape) == 0) return REEL_OK;
    Array from = *x, to = call->output;
    Array *deep = shuffle->inverse ? &to : &from, *wide = shuffle->inverse ? &from : &to;
    const int axes = shape.rank - 2;
    for (int axis = shape.rank - 1; axis >= 2; axis--) {
        deep->shape.size[1] /= shuffle->factor;
        deep->shape.size[axis + axes] = shuffle->factor;
        deep->stride[axis + axes] = deep->stride[1];
        deep->stride[1] *= shuffle->factor;
        wide->stride[axis + axes] = wide->stride[axis];
        wide->stride[axis] *= shuffle->factor;
    }
    deep->shape.rank += axes;
    wide->shape = deep->shape;
    return array_copy(call->context, &to, &from);
}

static reel_status shuffle_backward(Backward *pass) {
    const Shuffle *shuffle = pass->attributes;
    pass->operands[0].gradient = (shuffle->inverse ? reel_pixel_shuffle : reel_pixel_unshuffle)(
        pass->tape, pass->gradient, shuffle->factor);
    return REEL_OK;
}

#define SHUFFLES                                                                                   \
    .operands = {{"the input", OPERAND_ANY}}, .precision = PRECISION_MOVE,                         \
    .attribute_bytes = sizeof(Shuffle), .forward = shuffle_forward, .backward = shuffle_backward

reel_tensor reel_pixel_shuffle(reel_tape tape, reel_tensor x, int64_t factor) {
    static const Operation shuffle = {"pixel_shuffle", SHUFFLES};
    return RUN(tape, &shuffle, &(Shuffle){factor}, x);
}

reel_tensor reel_pixel_unshuffle(reel_tape tape, reel_tensor x, int64_t factor) {
    static const Operation unshuffle = {"pixel_unshuffle", SHUFFLES};
    return RUN(tape, &unshuffle, (&(Shuffle){factor, .inverse = true}), x);
}
