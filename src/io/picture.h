// Reading a picture from a file, whatever its format. Messages do not name the file.
#ifndef IO_PICTURE_H
#define IO_PICTURE_H

#include "core/checked.h"
#include "core/error.h"

#include <math.h>

// A 200-megapixel photo is within these.
enum { MAX_PICTURE_PIXELS = 1 << 28, MAX_PICTURE_SIDE = 1000000, MAX_PICTURE_BYTES = 1 << 30 };

typedef struct {
    int64_t height, width;
} PictureSize;

typedef struct {
    uint8_t *data; // [height, width, channels], from core/memory.h
    int64_t channels;
    PictureSize size, full; // as it is, and before any shrinking
} Picture;

reel_status picture_allocate(Picture *picture, int64_t channels, PictureSize size);

static inline size_t picture_bytes(const Picture *picture) {
    return (size_t)(picture->size.height * picture->size.width * picture->channels);
}

// The side of a square of that many pixels, or 0.
static inline int64_t square_side(int64_t pixels) {
    const int64_t side = llround(sqrt((double)pixels));
    return side * side == pixels ? side : 0;
}

static inline PictureSize size_turned(PictureSize size) {
    return (PictureSize){size.width, size.height};
}

typedef struct {
    int channels;       // 1 or 3
    bool labels;        // a mask's palette indices or grey levels, unscaled, in 1 channel
    PictureSize enough; // if not zero, the picture may be shrunk while it stays this large
} PictureRequest;

// Fails unless it is 1 or 3.
reel_status check_picture_channels(int channels);

// Whether a file that starts so is one that picture_read() takes.
bool picture_is_decodable(const void *start, size_t bytes);

// Gives the picture upright. The caller frees its data, which is NULL on failure.
reel_status picture_read(const char *path, const PictureRequest *request, Picture *picture);

#endif
