#include "ops/reduce.h"
#include "ops/remap.h"
#include "ops/spatial.h"

#include <inttypes.h>

static reel_status check_pad_amounts(const reel_pad_config *config, int axes) {
    TRY(check_amounts(config->pad, "pad", axes, -SPATIAL_LIMIT));
    TRY(check_amounts(config->pad_lo, "pad_lo", axes, -SPATIAL_LIMIT));
    return check_amounts(config->pad_hi, "pad_hi", axes, -SPATIAL_LIMIT);
}

reel_status check_pad_config(const reel_pad_config *config) {
    if (!config) return REEL_OK;
    TRY(CHECK_RESERVED(config));
    if ((unsigned)config->mode > REEL_PAD_CIRCULAR)
        return fail(REEL_ERROR_ARGUMENT, "%d is not a padding mode", (int)config->mode);
    if (config->mode != REEL_PAD_CONSTANT && config->value != 0)
        return fail(REEL_ERROR_ARGUMENT, "only REEL_PAD_CONSTANT takes a value");
    if (any_is_set(config->pad) && (any_is_set(config->pad_lo) || any_is_set(config->pad_hi)))
        return fail(REEL_ERROR_ARGUMENT, "set either pad, or pad_lo and pad_hi");
    if (config->axes.count < 0 || config->axes.count > SPATIAL_AXES)
        return fail(REEL_ERROR_ARGUMENT, "`axes` must list one to three axes");
    return check_pad_amounts(config, config->axes.count ? config->axes.count : SPATIAL_AXES);
}

static reel_status pad_axis(Remap *remap, MapKind kind, const reel_shape *shape, int axis,
                            int64_t before, int64_t after) {
    static const char *const manners[] = {"with a constant", "by reflection", "by replication",
                                          "circularly"};
    if (!before && !after) return REEL_OK;
    const int64_t size = shape->size[axis], kept = size + min64(before, 0) + min64(after, 0);
    if (kept < 0)
        return fail(REEL_ERROR_SHAPE,
                    "the input %s has fewer than %" PRId64 " elements to crop "
                    "along axis %d",
                    SHAPE_TEXT(shape), size - kept, axis);
    const int64_t most = kind == MAP_REFLECT                  ? max64(size - 1, 0)
                         : kind == MAP_CIRCULAR               ? kept
                         : kind == MAP_REPLICATE && size == 0 ? 0
                                                              : INT64_MAX;
    if (max64(before, after) > most)
        return fail(REEL_ERROR_SHAPE,
                    "axis %d of the input %s can be padded %s by at most %" PRId64 ", not %" PRId64,
                    axis, SHAPE_TEXT(shape), manners[kind], most, max64(before, after));
    remap->axes |= 1U << axis;
    remap->map[axis] = (AxisMap){kind, size, size + before + after, before};
    return REEL_OK;
}

static reel_status pad_forward(Call *call) {
    Remap *remap = call->attributes;
    const reel_pad_config *config = remap->given ? remap->given : &(reel_pad_config){0};
    const reel_shape *shape = &call->operands[0].array.shape;
    TRY(check_pad_config(config));
    const reel_axes axes =
        config->axes.count ? config->axes : (reel_axes){shape->rank - 2, {2, 3, 4}};
    if (axes.count < 1 || axes.count > SPATIAL_AXES)
        return fail(REEL_ERROR_SHAPE,
                    "the input %s does not have 2 leading axes and 1 to 3 spatial ones: list the "
                    "axes to pad in `axes`",
                    SHAPE_TEXT(shape));
    TRY(axis_set(&axes, shape, &(AxisSet){0}));
    TRY(check_pad_amounts(config, axes.count));
    TRY(scalar_from(config->value, call->dtype, &remap->constant));
    for (int i = 0; i < axes.count; i++) {
        int axis;
        TRY(resolve_axis(axes.axis[i], shape, &axis));
        TRY(pad_axis(remap, (MapKind)config->mode, shape, axis, config->pad[i] + config->pad_lo[i],
                     config->pad[i] + config->pad_hi[i]));
    }
    return remap_forward(call);
}

reel_tensor reel_pad(reel_tape tape, reel_tensor x, const reel_pad_config *config) {
    static const Operation pad = {.name = "pad",
                                  .operands = {{"the input", OPERAND_ANY}},
                                  .precision = PRECISION_MOVE,
                                  .attribute_bytes = sizeof(Remap),
                                  .forward = pad_forward,
                                  .backward = remap_backward,
                                  .fills = true};
    return RUN(tape, &pad, &(Remap){config}, x);
}
