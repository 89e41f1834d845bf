// This variant's convolution algorithms. All but the first take float32 alone.
#ifndef CPU_KERNELS_PRODUCTS_ALGORITHMS_H
#define CPU_KERNELS_PRODUCTS_ALGORITHMS_H

#include "cpu/convolution.h"
#include "cpu/kernels/products/epilogue.h"

extern const ConvAlgorithm VARIANT(unfolded), VARIANT(direct), VARIANT(direct_filter),
    VARIANT(narrow), VARIANT(winograd), VARIANT(winograd_filter);

static inline bool is_depthwise(const ConvGeometry *g) {
    return g->groups > 1 && g->groups == g->in_channels && g->groups == g->out_channels;
}

static inline void convolution_activation_pass(Context *context, ConvPass pass,
                                               const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    activation_pass(context, &arguments->epilogue, target_of(pass, arguments),
                    target_pixels(pass, g) * target_channels(pass, g));
}

#endif
