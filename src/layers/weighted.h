// What containers and ready models use of the layers that have parameters.
#ifndef LAYERS_WEIGHTED_H
#define LAYERS_WEIGHTED_H

#include "layers/call.h"

#include <reel/conv.h>

// reel_conv_new(), but with normal weights of variance 2 / fan-out (He et al., 2015).
reel_module he_conv_new(int64_t inputs, int64_t outputs, const reel_conv_config *config);

// Whether a module is a Dense, Conv or ConvTranspose without weight normalisation.
bool has_plain_weight(const Module *module);

// Whether a module is a Conv or a BatchNorm with that activation.
bool ends_in_relu(const Module *module);

// Whether two children are a Conv and a BatchNorm that this call can run as one pass over x.
// `residual` may be none.
bool norm_folds(const ModuleCall *call, const Child *first, const Child *second, reel_tensor x,
                reel_tensor residual);

// That pass.
reel_tensor call_folded(const ModuleCall *call, const Child *first, const Child *second,
                        reel_tensor x, reel_tensor residual);

#endif
