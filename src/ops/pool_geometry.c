#include "ops/pool_geometry.h"

#include "ops/spatial.h"

#include <inttypes.h>

static int64_t window_size(int64_t kernel, int64_t dilation) {
    return max64(dilation, 1) * (kernel - 1) + 1;
}

reel_status check_pool_config(const reel_pool_config *config, int axes, bool is_max) {
    if (!config) return fail(REEL_ERROR_ARGUMENT, "pooling needs a config with a kernel");
    TRY(CHECK_RESERVED(config));
    TRY(check_positive_setting(config->kernel, "kernel", axes, true));
    TRY(check_positive_setting(config->stride, "stride", axes, false));
    TRY(check_positive_setting(config->dilation, "dilation", axes, false));
    TRY(check_amounts(config->pad, "pad", axes, 0));
    if (is_max && config->exclude_padding)
        return fail(REEL_ERROR_ARGUMENT, "exclude_padding is only for mean pooling");
    int64_t taps = 1;
    for (int axis = 0; axis < axes; axis++) {
        const int64_t window = window_size(config->kernel[axis], config->dilation[axis]);
        if (!is_max && config->dilation[axis] > 1)
            return fail(REEL_ERROR_ARGUMENT, "dilation is only for max pooling");
        if (config->pad[axis] > window / 2)
            return fail(REEL_ERROR_ARGUMENT,
                        "pad is %" PRId64 " on spatial axis %d, over half the window of %" PRId64,
                        config->pad[axis], axis, window);
        if (!checked_multiply(taps, config->kernel[axis], &taps))
            return fail(REEL_ERROR_ARGUMENT, "the kernel is too large");
    }
    return REEL_OK;
}

static reel_status start(const reel_shape *input, PoolGeometry *geometry) {
    TRY(check_spatial_shape(input, "the input"));
    *geometry =
        (PoolGeometry){input->size[0], input->size[1], .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    spatial_align(geometry->input, &input->size[2], input->rank - 2, 1);
    return REEL_OK;
}

static int64_t output_size(const PoolGeometry *pool, int axis, bool ceil_mode) {
    const int64_t stride = pool->stride[axis], reach = pool->input[axis] + pool->pad[axis];
    const int64_t slack =
        reach + pool->pad[axis] - window_size(pool->kernel[axis], pool->dilation[axis]);
    if (!ceil_mode) return divide_up(slack + 1, stride);
    // The last window may run off the end, but must start before the padding there.
    const int64_t size = divide_up(slack, stride) + 1;
    return size - ((size - 1) * stride >= reach);
}

// Taps can straddle the whole input only if they are further apart than it is long.
static bool has_empty_window(const PoolGeometry *pool, int axis) {
    if (pool->dilation[axis] <= pool->input[axis]) return false;
    for (int64_t output = 0; output < pool->output[axis]; output++) {
        const PoolWindow window = pool_window(pool, axis, output);
        if (window.first >= window.end) return true;
    }
    return false;
}

reel_status pool_geometry(const reel_pool_config *config, const reel_shape *input, bool is_max,
                          PoolGeometry *geometry) {
    TRY(start(input, geometry));
    const int axes = input->rank - 2;
    if (check_pool_config(config, axes, is_max))
        return reel_fail(last_failure(), "for input %s, %s", SHAPE_TEXT(input), reel_last_error());
    spatial_align(geometry->kernel, config->kernel, axes, 1);
    spatial_align(geometry->stride, config->stride[0] ? config->stride : config->kernel, axes, 1);
    spatial_align(geometry->dilation, config->dilation, axes, 1);
    spatial_align(geometry->pad, config->pad, axes, 0);
    geometry->count_padding = !is_max && !config->exclude_padding;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int own = axis - (SPATIAL_AXES - axes);
        geometry->output[axis] = output_size(geometry, axis, config->ceil_mode);
        if (geometry->output[axis] < 1)
            return fail(REEL_ERROR_SHAPE, "input %s is smaller than the window on spatial axis %d",
                        SHAPE_TEXT(input), own);
        if (has_empty_window(geometry, axis))
            return fail(REEL_ERROR_SHAPE,
                        "over input %s, a window on spatial axis %d holds only padding",
                        SHAPE_TEXT(input), own);
    }
    return REEL_OK;
}

reel_status adaptive_pool_geometry(const reel_shape *size, const reel_shape *input,
                                   PoolGeometry *geometry) {
    TRY(check_shape(size));
    TRY(start(input, geometry));
    if (size->rank != input->rank - 2)
        return fail(REEL_ERROR_SHAPE, "the size %s has %d axes, but input %s has %d spatial ones",
                    SHAPE_TEXT(size), size->rank, SHAPE_TEXT(input), input->rank - 2);
    spatial_align(geometry->output, size->size, size->rank, 1);
    geometry->adaptive = true;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (shape_count(size) == 0 || geometry->output[axis] > SPATIAL_LIMIT)
            return fail(REEL_ERROR_SHAPE, "the size %s is empty or too large", SHAPE_TEXT(size));
        const int64_t length = geometry->input[axis];
        geometry->kernel[axis] = min64(length, divide_up(length, geometry->output[axis]) + 1);
    }
    return REEL_OK;
}
