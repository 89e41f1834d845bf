// JPEG and PNG data in memory. Everything else reads and writes them through io/picture.h.
#ifndef IO_IMAGES_CODECS_H
#define IO_IMAGES_CODECS_H

#include "io/picture.h"

// A picture as its file has it.
typedef struct {
    Picture pixels;  // of 1 or 3 channels; the caller frees the data, also after a failure
    int orientation; // EXIF's, from 1 to 8
} Decoded;

reel_status decode_jpeg(const uint8_t *file, size_t bytes, const PictureRequest *request,
                        Decoded *decoded);
reel_status decode_png(const uint8_t *file, size_t bytes, const PictureRequest *request,
                       Decoded *decoded);

// From 1, 3 or 4 channels. The caller frees `*file`, always.
reel_status encode_png(const Picture *pixels, void **file, size_t *bytes);

// ---- For the decoders

// Fails for a size past the limit, or for more pixels than the file could hold.
reel_status check_picture_size(PictureSize size, int64_t most_pixels_in_file);

// The orientation in EXIF data, which starts as a TIFF file does. Without a sound one it is 1.
int exif_orientation(const uint8_t *exif, size_t bytes);

static inline bool orientation_swaps_axes(int orientation) {
    return orientation >= 5;
}

#endif
