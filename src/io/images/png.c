// Reading takes libpng's classic interface, since the simple one applies gamma and blends alpha.
#include "core/memory.h"
#include "io/images/codecs.h"
#include "io/stream.h"

#include <png.h>
#include <string.h>

typedef struct {
    png_structp png;
    png_infop info;
    const uint8_t *at, *end;
    bool out_of_memory;
} Decoder;

static void *allocate(png_structp png, png_alloc_size_t bytes) {
    void *block = memory_allocate(bytes, 1);
    if (!block) ((Decoder *)png_get_mem_ptr(png))->out_of_memory = true;
    return block;
}

static void release(png_structp png, void *block) {
    (void)png;
    memory_free(block);
}

static void give_up(png_structp png, const char *reason) {
    reel_fail(REEL_ERROR_FORMAT, "the PNG data is damaged: %s", reason);
    png_longjmp(png, 1);
}

static void ignore(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

static void supply(png_structp png, png_bytep data, size_t bytes) {
    Decoder *decoder = png_get_io_ptr(png);
    const size_t left = (size_t)(decoder->end - decoder->at);
    // libpng may allocate whatever length a chunk's header claims.
    const bool header = png_get_io_state(png) & PNG_IO_CHUNK_HDR;
    if (bytes > left || (header && png_get_uint_32(decoder->at) > left - bytes)) {
        reel_fail(REEL_ERROR_FORMAT, "the file is truncated: its PNG data breaks off");
        png_longjmp(png, 1);
    }
    memcpy(data, decoder->at, bytes);
    decoder->at += bytes;
}

// Returns the number of passes.
static int choose_conversions(png_structp png, png_infop info, bool labels) {
    if (labels) {
        png_set_packing(png);
    } else {
        png_set_expand(png);
        png_set_scale_16(png);
    }
    png_set_strip_alpha(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    return passes;
}

// From 16 bits to 8, in place.
static reel_status narrow_labels(Picture *pixels) {
    pixels->channels /= 2;
    const uint8_t *from = pixels->data;
    for (size_t i = 0, count = picture_bytes(pixels); i < count; i++, from += 2) {
        if (from[0])
            return fail(REEL_ERROR_FORMAT, "the mask holds %d, and its labels end at 255",
                        from[0] << 8 | from[1]);
        pixels->data[i] = from[1];
    }
    return REEL_OK;
}

static reel_status read_pixels(png_structp png, png_infop info, bool labels, Picture *pixels) {
    const int passes = choose_conversions(png, info, labels);
    const int64_t height = pixels->full.height, row_bytes = (int64_t)png_get_rowbytes(png, info);
    TRY(picture_allocate(pixels, row_bytes / pixels->full.width, pixels->full));
    for (int64_t i = 0; i < passes * height; i++)
        png_read_row(png, pixels->data + i % height * row_bytes, NULL);
    png_read_end(png, info);
    return png_get_bit_depth(png, info) == 16 ? narrow_labels(pixels) : REEL_OK;
}

static reel_status decode(Decoder *decoder, size_t bytes, bool labels, Decoded *decoded) {
    if (setjmp(png_jmpbuf(decoder->png))) return last_failure();
    png_structp png = decoder->png;
    png_infop info = decoder->info;
    png_set_read_fn(png, decoder, supply);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Text and colour profiles are of no use here, and may unpack to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    decoded->pixels.full =
        (PictureSize){png_get_image_height(png, info), png_get_image_width(png, info)};
    const int bits = png_get_bit_depth(png, info) * png_get_channels(png, info);
    TRY(check_picture_size(decoded->pixels.full, (int64_t)bytes * MAX_EXPANSION * 8 / bits));
    TRY(read_pixels(png, info, labels, &decoded->pixels));
    png_bytep exif = NULL;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png, info, &exif_bytes, &exif);
    decoded->orientation = exif_orientation(exif, exif_bytes);
    return REEL_OK;
}

reel_status decode_png(const uint8_t *file, size_t bytes, const PictureRequest *request,
                       Decoded *decoded) {
    Decoder decoder = {.at = file, .end = file + bytes};
    decoder.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, give_up, ignore, &decoder,
                                           allocate, release);
    decoder.info = png_create_info_struct(decoder.png);
    const reel_status status =
        decoder.info ? decode(&decoder, bytes, request->labels, decoded) : REEL_OK;
    const bool starved = decoder.out_of_memory || !decoder.info;
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    if (starved) return fail(REEL_ERROR_MEMORY, "out of memory while decoding");
    return status;
}

reel_status encode_png(const Picture *pixels, void **file, size_t *bytes) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)pixels->size.width,
                       .height = (png_uint_32)pixels->size.height,
                       .format = pixels->channels == 1   ? PNG_FORMAT_GRAY
                                 : pixels->channels == 3 ? PNG_FORMAT_RGB
                                                         : PNG_FORMAT_RGBA};
    *bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    *file = memory_allocate(*bytes, 1);
    if (!*file) return REEL_ERROR_MEMORY;
    if (png_image_write_to_memory(&image, *file, bytes, 0, pixels->data, 0, NULL)) return REEL_OK;
    return fail(REEL_ERROR_MEMORY, "cannot encode the picture: %s", image.message);
}
