#include "io/images/codecs.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

// Encoders write about ten scans, and each costs a pass over the picture. Huffman coding spends at
// least a bit on 64 samples of a channel, and a channel may be subsampled.
enum { MAX_SCANS = 100, MAX_PIXELS_PER_BYTE = 2048, MAX_SHRINK = 8 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
} Decoder;

static void give_up(j_common_ptr common) {
    char reason[JMSG_LENGTH_MAX];
    common->err->format_message(common, reason);
    switch (common->err->msg_code) {
    case JERR_OUT_OF_MEMORY: reel_fail(REEL_ERROR_MEMORY, "out of memory while decoding"); break;
    case JWRN_JPEG_EOF:
        reel_fail(REEL_ERROR_FORMAT, "the file is truncated: its JPEG data breaks off");
        break;
    default: reel_fail(REEL_ERROR_FORMAT, "the JPEG data cannot be decoded: %s", reason);
    }
    longjmp(((Decoder *)common)->escape, 1);
}

// After most warnings libjpeg goes on with invented pixels. Cameras' sound files draw the others.
static void judge_message(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        give_up(common);
}

static void limit_scans(j_common_ptr common) {
    Decoder *decoder = (Decoder *)common;
    if (decoder->jpeg.input_scan_number <= MAX_SCANS) return;
    reel_fail(REEL_ERROR_FORMAT, "the JPEG data has more than %d scans, the limit", MAX_SCANS);
    longjmp(decoder->escape, 1);
}

static int find_orientation(jpeg_saved_marker_ptr marker) {
    static const char name[] = "Exif\0";
    for (; marker; marker = marker->next) {
        if (marker->data_length >= sizeof name && memcmp(marker->data, name, sizeof name) == 0)
            return exif_orientation(marker->data + sizeof name, marker->data_length - sizeof name);
    }
    return 1;
}

static unsigned choose_shrink(const Decoded *decoded, PictureSize enough) {
    if (orientation_swaps_axes(decoded->orientation)) enough = size_turned(enough);
    unsigned shrink = enough.height ? MAX_SHRINK : 1;
    while (shrink > 1 && (decoded->pixels.full.height / shrink < enough.height ||
                          decoded->pixels.full.width / shrink < enough.width))
        shrink /= 2;
    return shrink;
}

// Adobe's programs, and so nearly all others, store the paper left white and not the ink.
static void rgb_from_cmyk(const uint8_t *cmyk, bool inverted, int64_t width, uint8_t *rgb) {
    const int flip = inverted ? 0 : UINT8_MAX;
    for (int64_t x = 0; x < width; x++, cmyk += 4) {
        for (int c = 0; c < 3; c++)
            *rgb++ = (uint8_t)(((cmyk[c] ^ flip) * (cmyk[3] ^ flip) + 127) / UINT8_MAX);
    }
}

static void read_rows(j_decompress_ptr jpeg, const Picture *pixels) {
    JSAMPARRAY inks = NULL;
    if (jpeg->out_color_space == JCS_CMYK)
        inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    const int64_t row_bytes = pixels->channels * jpeg->output_width;
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = pixels->data + jpeg->output_scanline * row_bytes;
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks) rgb_from_cmyk(*inks, jpeg->saw_Adobe_marker, jpeg->output_width, row);
    }
}

static reel_status decode(Decoder *decoder, const uint8_t *file, size_t bytes,
                          const PictureRequest *request, Decoded *decoded) {
    if (setjmp(decoder->escape)) return last_failure();
    j_decompress_ptr jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, file, bytes);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return fail(REEL_ERROR_FORMAT, "the JPEG data has %d channels, of no known colours",
                    jpeg->num_components);
    decoded->pixels.full = (PictureSize){jpeg->image_height, jpeg->image_width};
    decoded->orientation = find_orientation(jpeg->marker_list);
    TRY(check_picture_size(decoded->pixels.full,
                           jpeg->arith_code ? INT64_MAX : (int64_t)bytes * MAX_PIXELS_PER_BYTE));
    jpeg->scale_denom = choose_shrink(decoded, request->enough);
    jpeg_start_decompress(jpeg);
    TRY(picture_allocate(&decoded->pixels, min64(jpeg->output_components, 3),
                         (PictureSize){jpeg->output_height, jpeg->output_width}));
    read_rows(jpeg, &decoded->pixels);
    jpeg_finish_decompress(jpeg);
    return REEL_OK;
}

reel_status decode_jpeg(const uint8_t *file, size_t bytes, const PictureRequest *request,
                        Decoded *decoded) {
    Decoder decoder = {.progress.progress_monitor = limit_scans};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = give_up;
    decoder.errors.emit_message = judge_message;
    const reel_status status = decode(&decoder, file, bytes, request, decoded);
    jpeg_destroy_decompress(&decoder.jpeg);
    return status;
}
