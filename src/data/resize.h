// Resampling pictures on the host. Any thread may call these.
#ifndef DATA_RESIZE_H
#define DATA_RESIZE_H

#include "core/error.h"

#include <reel/types.h>

// A borrowed view of a picture, which is not empty. Steps are in elements.
typedef struct {
    void *data;
    reel_dtype dtype;
    int64_t channels, height, width;
    int64_t channel_step, row_step, column_step;
} Raster;

// [channels, height, width], as a sample has it.
static inline Raster raster_planar(void *data, reel_dtype dtype, int64_t channels, int64_t height,
                                   int64_t width) {
    return (Raster){data, dtype, channels, height, width, height * width, width, 1};
}

// [height, width, channels], as a decoder gives it.
static inline Raster raster_interleaved(void *data, reel_dtype dtype, int64_t channels,
                                        int64_t height, int64_t width) {
    return (Raster){data, dtype, channels, height, width, 1, width * channels, channels};
}

// A part of a picture. Pixel (y, x) is the square from (y, x) to (y + 1, x + 1).
typedef struct {
    double top, left, height, width;
} Window;

// Scales a window of `from` to fill `to`, with the antialiasing of Pillow's bilinear filter. `from`
// is planar or interleaved; `to` has as many channels, and any steps, negative ones too. Each is
// uint8, from 0 to 255, or float32, from 0 to 1. Only memory can fail.
reel_status resize_bilinear(const Raster *from, Window window, const Raster *to);

// The same with the pixel under each centre, for masks. The two have one dtype, which may be any.
void resize_nearest(const Raster *from, Window window, const Raster *to);

#endif
