// Scaled dot-product attention.
#include "cuda/kernels/attention.h"
#include "cuda/launch.h"
#include "cuda/session.h"

static AttentionLaunch launch_of(Context *context, const AttentionArguments *attention) {
    AttentionLaunch launch = {.attention = *attention};
    if (attention->dropout > 0) launch.random = device_key(context, attention->random);
    return launch;
}

static reel_status launch_tiles(Context *context, Kernel kernel, int64_t columns,
                                AttentionLaunch *launch) {
    const AttentionArguments *a = &launch->attention;
    launch->tiles = divide_up(launch->by_keys ? a->keys : a->queries, ATTENTION_TILE(a->dtype));
    launch->slabs = divide_up(columns, ATTENTION_TILE(a->dtype));
    return launch_blocks(context, kernel, a->items * launch->tiles * launch->slabs, launch);
}

static reel_status forward(Context *context, const AttentionArguments *a) {
    AttentionLaunch launch = launch_of(context, a);
    return launch_tiles(context, attention_kernel(a->dtype), a->outputs, &launch);
}

static reel_status launch_gradients(Context *context, AttentionLaunch *launch) {
    const AttentionArguments *a = &launch->attention;
    const Kernel kernel = attention_gradient_kernel(a->dtype);
    TRY(launch_whole_lanes(context, attention_means_kernel(a->dtype),
                           (Lanes){a->items * a->queries, a->outputs, 1}, &launch->teams));
    TRY(launch_tiles(context, kernel, a->features, launch));
    launch->by_keys = true;
    return launch_tiles(context, kernel, max64(a->features, a->outputs), launch);
}

static reel_status backward(Context *context, const AttentionArguments *a,
                            const AttentionGradients *gradients) {
    AttentionLaunch launch = launch_of(context, a);
    launch.gradients = *gradients;
    const int64_t bytes = a->items * a->queries * element_bytes(wide_dtype(a->dtype));
    struct Block *block;
    TRY(services->scratch_allocate(context, (size_t)bytes, &block, &launch.means));
    const reel_status status = launch_gradients(context, &launch);
    services->scratch_free(block);
    return status;
}

const struct AttentionKernels cuda_attention = {forward, backward};
