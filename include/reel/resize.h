// Padding and resizing the spatial axes of [batch, channels, spatial...], as operations and as
// layers. Results keep their input's layout in memory.
#ifndef REEL_RESIZE_H
#define REEL_RESIZE_H

#include <reel/types.h>

// What two elements on each side make of a b c d.
typedef enum reel_pad_mode {
    REEL_PAD_CONSTANT = 0,  // v v a b c d v v
    REEL_PAD_REFLECT = 1,   // c b a b c d c b: each amount is below the axis's size
    REEL_PAD_REPLICATE = 2, // a a a b c d d d
    REEL_PAD_CIRCULAR = 3   // c d a b c d a b: each amount is at most the size, after cropping
} reel_pad_mode;

// Arrays have one entry per padded axis, in the order of the axes, and the rest zero. Zero is a
// real amount, so `.pad = {1}` pads an image's height alone.
typedef struct reel_pad_config {
    int64_t pad[3];    // on both sides; a negative amount crops
    int64_t pad_lo[3]; // in place of `pad`: the amount before the first element...
    int64_t pad_hi[3]; // ...and after the last
    double value;      // for REEL_PAD_CONSTANT; an integer dtype must hold it exactly
    reel_pad_mode mode;
    reel_axes axes; // one to three axes of any tensor, in place of the spatial ones
    uint8_t reserved[72];
} reel_pad_config;
REEL_FIXED_SIZE(reel_pad_config, 192);

// Takes every dtype.
REEL_API reel_tensor reel_pad(reel_tape tape, reel_tensor x, const reel_pad_config *config);
REEL_API reel_module reel_pad_new(const reel_pad_config *config);

// With r = input / output, or 1 / scale if that is given, output i along each axis is the input...
typedef enum reel_upsample_mode {
    REEL_UPSAMPLE_NEAREST = 0, // at floor(i * r), for any dtype
    REEL_UPSAMPLE_LINEAR = 1   // at (i + 0.5) * r - 0.5: linear, bilinear or trilinear
} reel_upsample_mode;

// Set `size` or `scale`, with one entry per spatial axis and the rest zero.
typedef struct reel_upsample_config {
    int64_t size[3];
    double scale[3]; // output = floor(input * scale)
    reel_upsample_mode mode;
    bool align_corners; // linear only: the first and last outputs are the first and last inputs
    uint8_t reserved[75];
} reel_upsample_config;
REEL_FIXED_SIZE(reel_upsample_config, 128);

// It can shrink an axis too, without smoothing it first.
REEL_API reel_tensor reel_upsample(reel_tape tape, reel_tensor x,
                                   const reel_upsample_config *config);
REEL_API reel_module reel_upsample_new(const reel_upsample_config *config);

// Spreads channels over space, for any dtype: [n, c * f * f, h, w] becomes [n, c, h * f, w * f],
// with y[n, c, h * f + i, w * f + j] = x[n, (c * f + i) * f + j, h, w]. Likewise for one or three
// spatial axes.
REEL_API reel_tensor reel_pixel_shuffle(reel_tape tape, reel_tensor x, int64_t factor);
REEL_API reel_module reel_pixel_shuffle_new(int64_t factor);

// Its inverse.
REEL_API reel_tensor reel_pixel_unshuffle(reel_tape tape, reel_tensor x, int64_t factor);
REEL_API reel_module reel_pixel_unshuffle_new(int64_t factor);

#endif
