// Pooling.
#include "cuda/launch.h"
#include "cuda/table.h"

// Adaptive windows that tile the input are ordinary ones.
static PoolGeometry simplified(const PoolGeometry *pool) {
    if (!pool->adaptive) return *pool;
    PoolGeometry tiled = *pool;
    tiled.adaptive = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (pool->input[axis] != pool->output[axis] * pool->kernel[axis]) return *pool;
        tiled.stride[axis] = pool->kernel[axis];
        tiled.dilation[axis] = 1;
        tiled.pad[axis] = 0;
    }
    return tiled;
}

// As kernels/arguments.h defines it.
static bool is_plain(const PoolLaunch *launch, reel_dtype dtype) {
    const PoolGeometry *pool = &launch->pool;
    const int64_t pixels = max64(volume(pool->input), volume(pool->output));
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (pool->adaptive || pool->dilation[axis] != 1 || pool->stride[axis] > INT16_MAX ||
            pool->kernel[axis] > INT16_MAX)
            return false;
    }
    return pool->input[0] == 1 && pool->kernel[0] == 1 && pool->pad[0] == 0 &&
           (!launch->winners.address || pool_winner_dtype(pool) == REEL_UINT8) &&
           pool->channels % PACK_WIDTH(dtype) == 0 &&
           is_aligned((Buffer){launch->x.address | launch->y.address | launch->winners.address},
                      PACK_BYTES) &&
           pool->batch * pixels * pool->channels <= INT32_MAX;
}

static reel_status run(Context *context, PoolPass pass, const PoolGeometry *pool, reel_dtype dtype,
                       Buffer x, Buffer y, Buffer winners) {
    PoolLaunch launch = {.pool = simplified(pool), .x = x, .y = y, .winners = winners};
    const bool plain = is_plain(&launch, dtype);
    const int64_t *written = pass >= POOL_SCATTER ? pool->input : pool->output;
    launch.channels = divisor_of(pool->channels / (plain ? PACK_WIDTH(dtype) : 1));
    launch.threads = pool->batch * volume(written) * launch.channels.value;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        launch.size[axis] = divisor_of(written[axis]);
        if (!launch.pool.adaptive) launch.stride[axis] = divisor_of(launch.pool.stride[axis]);
    }
    return launch_threads(context, pool_kernel(dtype, pass, plain), launch.threads, &launch);
}

reel_status cuda_max_pool(Context *context, const PoolGeometry *pool, reel_dtype dtype, Buffer y,
                          Buffer winners, Buffer x) {
    return run(context, POOL_MAX, pool, dtype, x, y, winners);
}

reel_status cuda_scatter_winners(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                 Buffer x, Buffer winners, Buffer y) {
    return run(context, POOL_SCATTER, pool, dtype, x, y, winners);
}

reel_status cuda_gather_winners(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                Buffer y, Buffer winners, Buffer x) {
    return run(context, POOL_GATHER, pool, dtype, x, y, winners);
}

reel_status cuda_mean_pool(Context *context, const PoolGeometry *pool, reel_dtype dtype, Buffer y,
                           Buffer x) {
    return run(context, POOL_MEAN, pool, dtype, x, y, (Buffer){0});
}

reel_status cuda_mean_pool_gradient(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                    Buffer x, Buffer y) {
    return run(context, POOL_MEAN_GRADIENT, pool, dtype, x, y, (Buffer){0});
}
