// Batch normalisation.
#include "cuda/launch.h"
#include "cuda/table.h"

static Lanes channels_of(const NormArguments *norm) {
    return (Lanes){1, norm->rows, norm->channels};
}

static int width_for(const NormLaunch *launch) {
    const Buffer all = {launch->norm.x.address | launch->gradient.gradient.address |
                        launch->gradient.y.address | launch->out.address |
                        launch->residual.address};
    const int width = PACK_WIDTH(launch->norm.dtype);
    return launch->norm.channels % width == 0 && is_aligned(all, PACK_BYTES) ? width : 1;
}

static reel_status sum(Context *context, Reduction (*kernels)(reel_dtype, bool),
                       NormLaunch *launch) {
    const int width = width_for(launch);
    return launch_reduction(context, kernels(launch->norm.dtype, width > 1),
                            channels_of(&launch->norm), width, &launch->teams);
}

static reel_status map(Context *context, Kernel (*kernel)(reel_dtype, bool), NormLaunch *launch) {
    const int width = width_for(launch);
    return launch_lanes(context, kernel(launch->norm.dtype, width > 1), channels_of(&launch->norm),
                        width, &launch->teams);
}

reel_status cuda_norm_statistics(Context *context, const NormArguments *norm) {
    return sum(context, norm_statistics_kernels, &(NormLaunch){.norm = *norm});
}

reel_status cuda_norm_apply(Context *context, const NormArguments *norm, Buffer y,
                            Buffer residual) {
    return map(context, norm_apply_kernel,
               &(NormLaunch){.norm = *norm, .out = y, .residual = residual});
}

reel_status cuda_norm_gradient_sums(Context *context, const NormArguments *norm,
                                    const NormGradient *gradient) {
    return sum(context, norm_gradient_sums_kernels,
               &(NormLaunch){.norm = *norm, .gradient = *gradient});
}

reel_status cuda_norm_gradient_apply(Context *context, const NormArguments *norm,
                                     const NormGradient *gradient, int64_t count, Buffer x_gradient,
                                     Buffer residual_gradient) {
    return map(context, norm_gradient_apply_kernel,
               &(NormLaunch){.norm = *norm,
                             .gradient = *gradient,
                             .count = count,
                             .out = x_gradient,
                             .residual = residual_gradient});
}
