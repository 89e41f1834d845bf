#include "core/budget.h"
#include "core/memory.h"
#include "io/images/codecs.h"
#include "io/stored.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

// Encoders write about ten scans, and each costs a pass over the picture. Huffman coding spends at
// least a bit on 64 samples of a channel, and a channel may be subsampled. Arithmetic coding, which
// can make any number of pixels from no data, is held to the same.
enum { MAX_SCANS = 100, MAX_PIXELS_PER_BYTE = 2048, MAX_SHRINK = 8 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    int orientation; // 0 until there has been EXIF data
    size_t counted;  // libjpeg's share of the memory limit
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

// libjpeg can keep markers itself, but takes time in the square of their number.
static boolean read_exif_marker(j_decompress_ptr jpeg) {
    static const char name[] = "Exif\0";
    enum { LENGTH_BYTES = 2, START = LENGTH_BYTES + sizeof name };
    Decoder *decoder = (Decoder *)jpeg;
    const uint8_t *marker = jpeg->src->next_input_byte;
    const size_t left = jpeg->src->bytes_in_buffer;
    const size_t stated = left < LENGTH_BYTES ? 0 : unsigned_at(marker, LENGTH_BYTES, true);
    const size_t bytes = stated < LENGTH_BYTES ? LENGTH_BYTES : stated;
    jpeg->src->skip_input_data(jpeg, (long)bytes); // which gives up if the file ends first
    if (!decoder->orientation && bytes >= START &&
        memcmp(marker + LENGTH_BYTES, name, sizeof name) == 0)
        decoder->orientation = exif_orientation(marker + START, bytes - START);
    return TRUE;
}

// For a file of several scans, libjpeg allocates the whole picture's coefficients.
static reel_status count_coefficients(Decoder *decoder) {
    j_decompress_ptr jpeg = &decoder->jpeg;
    if (!jpeg_has_multiple_scans(jpeg)) return REEL_OK;
    size_t bytes = 0;
    for (int i = 0; i < jpeg->num_components; i++)
        bytes += sizeof(JBLOCK) * jpeg->comp_info[i].width_in_blocks *
                 jpeg->comp_info[i].height_in_blocks;
    TRY(memory_take_budget(0, bytes));
    decoder->counted = bytes;
    return REEL_OK;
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
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, read_exif_marker);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return fail(REEL_ERROR_FORMAT, "the JPEG data has %d channels, of no known colours",
                    jpeg->num_components);
    decoded->pixels.full = (PictureSize){jpeg->image_height, jpeg->image_width};
    decoded->orientation = decoder->orientation ? decoder->orientation : 1;
    TRY(check_picture_size(decoded->pixels.full, (int64_t)bytes * MAX_PIXELS_PER_BYTE));
    jpeg->scale_denom = choose_shrink(decoded, request->enough);
    jpeg_calc_output_dimensions(jpeg);
    TRY(count_coefficients(decoder));
    TRY(picture_allocate(&decoded->pixels, min64(jpeg->output_components, 3),
                         (PictureSize){jpeg->output_height, jpeg->output_width}));
    jpeg_start_decompress(jpeg);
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
    budget_give_back(0, decoder.counted);
    return status;
}
