#include "cuda/small_filter.h"

#include "cuda/launch.h"
#include "cuda/table.h"

// A larger filter has enough tiles to fill a GPU unsplit, and fewer rows are not worth splitting.
enum { MOST_WEIGHTS = 1 << 16, FEWEST_ROWS = 256, BUSY_THREADS = 1 << 16 };

static int64_t weights_of(const ConvGeometry *g) {
    return g->out_channels * volume(g->kernel) * g->in_channels;
}

bool is_small_filter(const Context *context, const ConvArguments *conv) {
    const ConvGeometry *g = &conv->geometry;
    const int64_t rows = g->batch * g->output[1];
    return conv->dtype == REEL_FLOAT32 && !context->tf32 && g->axes <= 2 && g->groups == 1 &&
           weights_of(g) <= MOST_WEIGHTS && rows >= FEWEST_ROWS && rows <= INT32_MAX / 2 &&
           g->out_channels % TILE_OUTS == 0 && is_aligned(conv->y, PACK_BYTES);
}

reel_status small_filter_gradient(Context *context, const ConvArguments *conv) {
    const ConvGeometry *g = &conv->geometry;
    const int width = PACK_WIDTH(REEL_FLOAT32);
    const bool packed = g->in_channels % width == 0 && is_aligned(conv->x, PACK_BYTES);
    const int64_t weights = weights_of(g), tiles = weights / TILE_OUTS / (packed ? width : 1);
    const int64_t shares = min64(BUSY_THREADS / tiles, g->batch * g->output[1]);
    SmallFilterLaunch launch = {.geometry = *g,
                                .shares = (int32_t)shares,
                                .out_tiles = divisor_of(g->out_channels / TILE_OUTS),
                                .in_tiles = divisor_of(g->in_channels / (packed ? width : 1)),
                                .kernel_width = divisor_of(g->kernel[2]),
                                .kernel_height = divisor_of(g->kernel[1]),
                                .output_height = divisor_of(g->output[1]),
                                .x = conv->x,
                                .y = conv->y};
    struct Block *block;
    TRY(services->scratch_allocate(context, (size_t)(shares * weights) * sizeof(float), &block,
                                   &launch.partials));
    reel_status status =
        launch_threads(context, small_filter_kernel(packed), shares * tiles, &launch);
    if (!status)
        status = cuda_reduce(context, &(Lanes){1, shares, weights}, REEL_FLOAT32, REDUCE_SUM,
                             conv->w, launch.partials);
    services->scratch_free(block);
    return status;
}
