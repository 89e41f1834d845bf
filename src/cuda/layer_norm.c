// Normalising within samples.
#include "cuda/kernels/layer_norm.h"
#include "cuda/launch.h"

// The parameters' gradients come before x's, which may overwrite y's.
static reel_status launch_all(Context *context, LayerNormLaunch *launch) {
    const LayerNormArguments *norm = &launch->norm;
    const Lanes channels = {norm->batch, norm->positions, norm->channels};
    const Lanes groups = {norm->batch * (norm->channels / norm->width), norm->width, 1};
    if (norm->positions > 1)
        TRY(launch_reduction(context, layer_norm_channel_kernels(norm->dtype), channels, 1,
                             &launch->teams));
    if (launch->gradients.y.address)
        TRY(launch_reduction(context, layer_norm_parameter_kernels(norm->dtype),
                             (Lanes){1, norm->batch, norm->channels}, 1, &launch->teams));
    if (!launch->out.address) return REEL_OK;
    TRY(launch_whole_lanes(context, layer_norm_group_kernel(norm->dtype), groups, &launch->teams));
    if (norm->positions == 1) return REEL_OK;
    return launch_lanes(context, layer_norm_apply_kernel(norm->dtype), channels, 1, &launch->teams);
}

static reel_status run(Context *context, LayerNormLaunch *launch) {
    const LayerNormArguments *norm = &launch->norm;
    if (norm->positions == 1) return launch_all(context, launch);
    const int64_t bytes = norm->batch * norm->channels * 2 * (int64_t)sizeof(double);
    struct Block *block;
    TRY(services->scratch_allocate(context, (size_t)(bytes + bytes / norm->width), &block,
                                   &launch->channel_sums));
    launch->group_sums = buffer_plus(launch->channel_sums, bytes);
    const reel_status status = launch_all(context, launch);
    services->scratch_free(block);
    return status;
}

static reel_status forward(Context *context, const LayerNormArguments *norm, Buffer y) {
    return run(context, &(LayerNormLaunch){.norm = *norm, .out = y});
}

static reel_status backward(Context *context, const LayerNormArguments *norm,
                            const LayerNormGradients *gradients) {
    return run(context,
               &(LayerNormLaunch){.norm = *norm, .gradients = *gradients, .out = gradients->x});
}

const struct LayerNormKernels cuda_layer_norm = {forward, backward};
