// Choosing among the convolution algorithms.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/products.h"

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

static const ConvAlgorithm *pick(const Context *context, ConvPass pass, const ConvArguments *a) {
    (void)context;
    const ConvAlgorithm *direct =
        pass == CONV_GRAD_FILTER ? &VARIANT(direct_filter) : &VARIANT(direct);
    if (VARIANT(narrow).supports(pass, a) && narrow_pays(pass, &a->geometry))
        return &VARIANT(narrow);
    return direct->supports(pass, a) ? direct : &VARIANT(unfolded);
}

static const ConvAlgorithm *const all[] = {&VARIANT(unfolded), &VARIANT(direct),
                                           &VARIANT(direct_filter), &VARIANT(narrow), NULL};
const ConvAlgorithms VARIANT(convolutions) = {all, pick};

reel_status VARIANT(conv)(Context *context, const ConvArguments *arguments) {
    return pick(context, CONV_FORWARD, arguments)->run(context, CONV_FORWARD, arguments);
}

reel_status VARIANT(conv_grad_data)(Context *context, const ConvArguments *arguments) {
    return pick(context, CONV_GRAD_DATA, arguments)->run(context, CONV_GRAD_DATA, arguments);
}

reel_status VARIANT(conv_grad_filter)(Context *context, const ConvArguments *arguments) {
    return pick(context, CONV_GRAD_FILTER, arguments)->run(context, CONV_GRAD_FILTER, arguments);
}
