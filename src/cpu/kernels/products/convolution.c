// Choosing among the convolution algorithms.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/kernels/products/products.h"
#include "cpu/kernels/products/winograd_transforms.h"

static bool supports_all(ConvPass pass, const ConvArguments *arguments) {
    (void)pass;
    (void)arguments;
    return true;
}

static reel_status run_unfolded(Context *context, ConvPass pass, const ConvArguments *a) {
    const ConvGeometry *g = &a->geometry;
    TRY(unfolded_convolution(context, pass, a));
    if (pass == CONV_GRAD_FILTER) return REEL_OK;
    VARIANT(epilogue_pass)
    (context, &a->epilogue, a->dtype, target_of(pass, a), target_pixels(pass, g),
     target_channels(pass, g));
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

// Costs are in the multiplications of a direct product that take as long.
static bool winograd_pays(const ConvGeometry *g) {
    const double multiplication = 1.25, tile = 250, filter = 400;
    const double down = (double)divide_up(g->output[1], TILE),
                 across = (double)divide_up(g->output[2], TILE);
    const double height = (double)g->output[1], width = (double)g->output[2];
    const double points = (height + (TAPS - 1) * down) * (width + (TAPS - 1) * across);
    const double transforms =
        down * across * (1 / (double)g->in_channels + 1 / (double)g->out_channels);
    const double saved = TAPS * TAPS * height * width - multiplication * points - tile * transforms;
    return (double)g->batch * saved > filter;
}

static const ConvAlgorithm *pick(ConvPass pass, const ConvArguments *a) {
    const ConvAlgorithm *direct =
        pass == CONV_GRAD_FILTER ? &VARIANT(direct_filter) : &VARIANT(direct);
    const ConvAlgorithm *winograd =
        pass == CONV_GRAD_FILTER ? &VARIANT(winograd_filter) : &VARIANT(winograd);
    if (winograd->supports(pass, a) && winograd_pays(&a->geometry)) return winograd;
    if (VARIANT(narrow).supports(pass, a) && narrow_pays(pass, &a->geometry))
        return &VARIANT(narrow);
    return direct->supports(pass, a) ? direct : &VARIANT(unfolded);
}

static const ConvAlgorithm *const all[] = {&VARIANT(unfolded),
                                           &VARIANT(direct),
                                           &VARIANT(direct_filter),
                                           &VARIANT(narrow),
                                           &VARIANT(winograd),
                                           &VARIANT(winograd_filter),
                                           NULL};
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
