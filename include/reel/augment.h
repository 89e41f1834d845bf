// Preparing and augmenting pictures as they are batched.
//
// The steps come in the order of the config's fields, and follow torchvision's transforms. What is
// random depends on the loader's seed, the epoch and the sample's index, and on nothing else.
#ifndef REEL_AUGMENT_H
#define REEL_AUGMENT_H

#include <reel/types.h>

typedef enum reel_crop {
    REEL_CROP_NONE = 0,          // the whole picture, stretched to the size
    REEL_CROP_CENTER = 1,        // its middle
    REEL_CROP_RANDOM = 2,        // any place
    REEL_CROP_RANDOM_RESIZED = 3 // any area, with sides from 3:4 to 4:3, scaled to the size
} reel_crop;

typedef struct reel_augment_config {
    int64_t size[2]; // the result's height and width; default: those of the data set's inputs
    reel_crop crop;
    int64_t shorter_side; // before a centre or random crop, scale the picture to have this
    int64_t padding;      // before a random crop, add this many black pixels on each side
    double min_area;      // the least share of the picture in a resized crop; default 0.08

    bool flip;          // left to right, half the time
    bool flip_vertical; // top to bottom, likewise

    // The target is a mask, [height, width] or [channels, height, width], and is cut and flipped
    // with its picture. It keeps its dtype and takes the nearest pixel.
    bool mask;
    double mask_fill; // its value outside the picture: the label to ignore, say

    // Each channel becomes (x - mean) / std. The first of each alone serves for every channel.
    double mean[4], std[4];

    int64_t cutout; // the side of a square that is set to zero, centred on any pixel

    // Blends each sample with another drawn from the data set, so split the data first. The weights
    // are from a beta distribution with this parameter, often 0.2. A label becomes float32
    // probabilities [classes], for reel_soft_cross_entropy().
    double mixup;
    uint64_t reserved[14];
} reel_augment_config;
REEL_FIXED_SIZE(reel_augment_config, 256);

// What weights trained on ImageNet expect: `{.flip = true, REEL_IMAGENET_STATISTICS}`.
#define REEL_IMAGENET_STATISTICS .mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}

// The same samples with inputs changed so. Those are [channels, height, width], either floats or
// bytes, which are divided by 255; the results are float32. Scaling is Pillow's antialiased
// bilinear, and starts from the whole picture in the file if the data set has one.
REEL_API reel_dataset reel_dataset_augment(reel_dataset dataset, const reel_augment_config *config);

#endif
