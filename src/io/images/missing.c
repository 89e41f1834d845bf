#include "io/images/codecs.h"

reel_status decode_jpeg(const uint8_t *file, size_t bytes, const PictureRequest *request,
                        Decoded *decoded) {
    return decode_png(file, bytes, request, decoded);
}

reel_status decode_png(const uint8_t *file, size_t bytes, const PictureRequest *request,
                       Decoded *decoded) {
    (void)file, (void)bytes, (void)request, (void)decoded;
    return fail_missing_part("REEL_IMAGES", "reading pictures");
}

reel_status encode_png(const Picture *pixels, void **file, size_t *bytes) {
    (void)pixels, (void)file, (void)bytes;
    return fail_missing_part("REEL_IMAGES", "writing pictures");
}
