// Where a picture lands in an augmented sample: its scaling, crop and flips.
#ifndef DATA_FRAMING_H
#define DATA_FRAMING_H

#include "data/resize.h"

#include <reel/augment.h>

typedef struct {
    Window window;                    // of the picture
    int64_t top, left, height, width; // the part of the result that it fills, which may be empty
    bool flip, flip_vertical;
} Framing;

// For a picture of that size, and a checked config whose defaults are filled in.
Framing framing_draw(const reel_augment_config *config, uint64_t key, int64_t height,
                     int64_t width);

// The part of `result` that the window goes to, flipped by its steps.
Raster framing_target(const Framing *framing, Raster result);

// The shorter side down to which a picture can be shrunk before any window has too few pixels.
int64_t framing_least_side(const reel_augment_config *config);

#endif
