// Choosing among the convolution algorithms.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/kernels/products/products.h"
#include "cpu/kernels/products/winograd_tiles.h"

static bool supports_all(ConvPass pass, const ConvArguments *arguments) {
    (void)pass;
    (void)arguments;
    return true;
}

static reel_status run_unfolded(Context *context, ConvPass pass, const ConvArguments *a) {
    const ConvGeometry *g = &a->geometry;
    TRY(unfolded_convolution(context, pass, a));
    if (pass == CONV_GRAD_FILTER) return REEL_OK;
    const int64_t rows = target_pixels(pass, g), channels = target_channels(pass, g);
    VARIANT(epilogue_pass)(context, &a->epilogue, a->dtype, target_of(pass, a), rows, channels);
    return REEL_OK;
}

const ConvAlgorithm VARIANT(unfolded) = {"unfolded", supports_all, run_unfolded};

// It multiplies every pixel by every tap, which is wasted on pixels that taps step over.
static bool narrow_pays(ConvPass pass, const ConvGeometry *g) {
    for (int i = 0; i < SPATIAL_AXES; i++) {
        if (g->dilation[i] > 1 || (pass == CONV_FORWARD && g->stride[i] > 1)) return false;
    }
    return volume(g->kernel) > 1;
}

static double points_along(const Tiling *t, const TiledAxis *axis) {
    const int64_t spare = axis->tiles * t->side - axis->cells;
    return (double)(axis->tiles * POINTS - min64(spare, 2));
}

// Costs are in the multiplications of a direct product that take as long: for one of Winograd's,
// and for transforming a channel of a tile, and a pair of channels of the filters.
static bool winograd_pays(ConvPass pass, const ConvArguments *arguments) {
    const double multiplication = 1.1, tile_channel = 290, channel_pair = 500;
    const ConvGeometry *g = &arguments->geometry;
    const Tiling t = VARIANT(tiling_of)(pass, arguments);
    const double source = (double)padded_depth_of(&t.source);
    const double target = (double)padded_depth_of(&t.target);
    const double points =
        (double)g->batch * points_along(&t, &t.down) * points_along(&t, &t.across);
    const double cost = (multiplication * points + channel_pair) * source * target +
                        tile_channel * (double)t.tiles * (source + target);
    return cost < (double)(g->batch * volume(g->output) * g->out_channels) *
                      (double)(volume(g->kernel) * g->in_channels);
}

static const ConvAlgorithm *pick(ConvPass pass, const ConvArguments *a) {
    const ConvAlgorithm *direct =
        pass == CONV_GRAD_FILTER ? &VARIANT(direct_filter) : &VARIANT(direct);
    const ConvAlgorithm *winograd =
        pass == CONV_GRAD_FILTER ? &VARIANT(winograd_filter) : &VARIANT(winograd);
    if (winograd->supports(pass, a) && winograd_pays(pass, a)) return winograd;
    if (VARIANT(narrow).supports(pass, a) && narrow_pays(pass, &a->geometry))
        return &VARIANT(narrow);
    return direct->supports(pass, a) ? direct : &VARIANT(unfolded);
}

static const ConvAlgorithm *const all[] = {
    &VARIANT(unfolded),
    &VARIANT(direct),
    &VARIANT(direct_filter),
    &VARIANT(narrow),
    &VARIANT(winograd),
    &VARIANT(winograd_filter),
    NULL,
};
const ConvAlgorithms VARIANT(convolutions) = {all, pick, VARIANT(multiply_adds)};

reel_status VARIANT(conv)(Context *context, const ConvArguments *arguments) {
    return pick(CONV_FORWARD, arguments)->run(context, CONV_FORWARD, arguments);
}

reel_status VARIANT(conv_grad_data)(Context *context, const ConvArguments *arguments) {
    return pick(CONV_GRAD_DATA, arguments)->run(context, CONV_GRAD_DATA, arguments);
}

reel_status VARIANT(conv_grad_filter)(Context *context, const ConvArguments *arguments) {
    return pick(CONV_GRAD_FILTER, arguments)->run(context, CONV_GRAD_FILTER, arguments);
}
