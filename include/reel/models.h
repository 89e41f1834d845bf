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

typedef struct reel_vgg_config {
    int64_t channels; // of the input; default 3
    double dropout;   // in the classifier; default 0.5
    bool no_dropout;
    bool batch_norm; // after each convolution
    uint8_t reserved[46];
} reel_vgg_config;
REEL_FIXED_SIZE(reel_vgg_config, 64);

// VGG-11, 13, 16 or 19, likewise torchvision's. Images are at least 32 by 32.
REEL_API reel_module reel_vgg_new(int depth, int64_t classes, const reel_vgg_config *config);

typedef struct reel_mobilenet_config {
    int64_t channels; // of the input; default 3
    double width;     // multiplies the numbers of channels; default 1
    double dropout;   // in the classifier; default 0.2
    bool no_dropout;
    uint8_t reserved[39];
} reel_mobilenet_config;
REEL_FIXED_SIZE(reel_mobilenet_config, 64);

// MobileNetV2, likewise torchvision's.
REEL_API reel_module reel_mobilenet_v2_new(int64_t classes, const reel_mobilenet_config *config);

typedef struct reel_unet_config {
    int64_t width; // channels at full size, doubled at each halving; default 64
    int32_t depth; // the number of halvings; default 4
    int32_t axes;  // spatial ones, from 1 to 3; default 2
    bool no_batch_norm;
    uint8_t reserved[47];
} reel_unet_config;
REEL_FIXED_SIZE(reel_unet_config, 64);

// A U-Net from [batch, inputs, sizes...] to logits [batch, outputs, sizes...], for any sizes. Its
// children are "down.0" to "down.<depth>", "up.0" to "up.<depth - 1>" and "head", level 0 being the
// one at full size.
REEL_API reel_module reel_unet_new(int64_t inputs, int64_t outputs, const reel_unet_config *config);

#endif
