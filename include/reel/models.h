// Ready models.
#ifndef REEL_MODELS_H
#define REEL_MODELS_H

#include <reel/base.h>

typedef struct reel_resnet_config {
    int64_t channels; // of the input; default 3
    uint64_t reserved[7];
} reel_resnet_config;
REEL_FIXED_SIZE(reel_resnet_config, 64);

// A residual network with torchvision's parameter names and initialisation. Depths 18, 34 and 50
// are the ImageNet networks. Depths 20, 32 and 56 are the ones for small images: a 3x3 stem and
// three stages of 16, 32 and 64 channels, with projection shortcuts.
REEL_API reel_module reel_resnet_new(int depth, int64_t classes, const reel_resnet_config *config);

#endif
