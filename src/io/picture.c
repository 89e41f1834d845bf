#include "io/picture.h"

#include "core/memory.h"
#include "io/file.h"
#include "io/file_tensor.h"
#include "io/images/codecs.h"
#include "tensor/convert.h"

#include <inttypes.h>
#include <reel/formats.h>
#include <unistd.h>

reel_status check_picture_channels(int channels) {
    if (channels == 1 || channels == 3) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "channels is %d, but must be 1 for grey or 3 for RGB",
                channels);
}

static bool within_limits(PictureSize size) {
    return max64(size.height, size.width) <= MAX_PICTURE_SIDE &&
           size.height * size.width <= MAX_PICTURE_PIXELS;
}

reel_status check_picture_size(PictureSize size, int64_t most_pixels_in_file) {
    if (!within_limits(size))
        return fail(REEL_ERROR_FORMAT,
                    "the picture is %" PRId64 " wide and %" PRId64
                    " high, and the limits are %d pixels, and %d on a side",
                    size.width, size.height, MAX_PICTURE_PIXELS, MAX_PICTURE_SIDE);
    if (size.height * size.width <= most_pixels_in_file) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the file is truncated, or its header is damaged: it is too short for a picture "
                "%" PRId64 " wide and %" PRId64 " high",
                size.width, size.height);
}

reel_status picture_allocate(Picture *picture, int64_t channels, PictureSize size) {
    picture->channels = channels;
    picture->size = size;
    picture->data = ALLOCATE(uint8_t, picture_bytes(picture));
    return picture->data ? REEL_OK : REEL_ERROR_MEMORY;
}

// ---- Reading

static bool is_jpeg(const void *start, size_t bytes) {
    return bytes >= 3 && memcmp(start, "\xff\xd8\xff", 3) == 0;
}

bool picture_is_decodable(const void *start, size_t bytes) {
    return is_jpeg(start, bytes) || (bytes >= 4 && memcmp(start, "\x89PNG", 4) == 0);
}

static reel_status decode_file(int descriptor, size_t bytes, const PictureRequest *request,
                               Decoded *decoded) {
    uint8_t start[SIGNATURE_BYTES];
    const size_t seen = (size_t)min64((int64_t)bytes, sizeof start);
    TRY(file_read_at(descriptor, 0, start, seen));
    if (!picture_is_decodable(start, seen))
        return fail_file_kind("a JPEG or PNG file", start, seen);
    const bool jpeg = is_jpeg(start, seen);
    if (jpeg && request->labels)
        return fail(REEL_ERROR_FORMAT, "the mask is a JPEG file, which blurs labels: use PNG");
    if (bytes > MAX_PICTURE_BYTES)
        return fail(REEL_ERROR_FORMAT, "the file has %zu bytes, and the limit for a picture is %d",
                    bytes, MAX_PICTURE_BYTES);
    uint8_t *file = ALLOCATE(uint8_t, bytes);
    reel_status status = file ? file_read_at(descriptor, 0, file, bytes) : REEL_ERROR_MEMORY;
    if (!status) status = (jpeg ? decode_jpeg : decode_png)(file, bytes, request, decoded);
    memory_free(file);
    return status;
}

static reel_status check_grey(const Picture *pixels) {
    const uint8_t *rgb = pixels->data;
    for (const uint8_t *end = rgb + picture_bytes(pixels); rgb < end; rgb += 3) {
        if (rgb[0] != rgb[1] || rgb[1] != rgb[2])
            return fail(REEL_ERROR_FORMAT,
                        "the mask holds the colour (%d, %d, %d), but labels are grey levels or "
                        "the indices of a palette",
                        rgb[0], rgb[1], rgb[2]);
    }
    return REEL_OK;
}

static void copy_row(const uint8_t *from, int64_t step, int64_t from_channels, uint8_t *to,
                     int64_t channels, int64_t width) {
    const int64_t next = from_channels == 3; // grey is its own green and blue
    for (int64_t x = 0; x < width; x++, to += channels) {
        const uint8_t *pixel = from + x * step;
        const uint8_t red = pixel[0], green = pixel[next], blue = pixel[2 * next];
        if (channels == 3)
            to[0] = red, to[1] = green, to[2] = blue;
        else // ITU-R 601 luma
            to[0] = (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
    }
}

// Turns the picture upright, and gives it the channels wanted.
static reel_status finish(Decoded *decoded, int channels, Picture *picture) {
    const Picture *from = &decoded->pixels;
    const int turn = decoded->orientation;
    if (turn == 1 && from->channels == channels) {
        *picture = *from;
        decoded->pixels.data = NULL;
        return REEL_OK;
    }
    const uint8_t *origin = from->data;
    int64_t across = from->channels, down = across * from->size.width;
    if (turn == 2 || turn == 3 || turn == 7 || turn == 8)
        origin += (from->size.width - 1) * across, across = -across;
    if (turn == 3 || turn == 4 || turn == 6 || turn == 7)
        origin += (from->size.height - 1) * down, down = -down;
    const bool swap = orientation_swaps_axes(turn);
    picture->full = swap ? size_turned(from->full) : from->full;
    TRY(picture_allocate(picture, channels, swap ? size_turned(from->size) : from->size));
    const int64_t width = picture->size.width;
    for (int64_t y = 0; y < picture->size.height; y++)
        copy_row(origin + y * (swap ? across : down), swap ? down : across, from->channels,
                 picture->data + y * width * channels, channels, width);
    return REEL_OK;
}

reel_status picture_read(const char *path, const PictureRequest *request, Picture *picture) {
    *picture = (Picture){0};
    int descriptor;
    size_t bytes;
    TRY(file_open(path, &descriptor, &bytes));
    Decoded decoded = {0};
    reel_status status = decode_file(descriptor, bytes, request, &decoded);
    close(descriptor);
    if (!status && request->labels && decoded.pixels.channels == 3)
        status = check_grey(&decoded.pixels);
    if (!status) status = finish(&decoded, request->channels, picture);
    memory_free(decoded.pixels.data);
    return status;
}

reel_tensor reel_image_read(const char *path, int channels) {
    Picture picture;
    Array array = {0};
    if (!check_picture_channels(channels) &&
        !picture_read(path, &(PictureRequest){channels}, &picture)) {
        const reel_shape shape = REEL_SHAPE(channels, picture.size.height, picture.size.width);
        array_wrap(picture.data, &shape, REEL_UINT8, memory_free, picture.data, &array);
        array_set_dense_strides(&array, layout_with_last(3, 0));
    }
    return file_tensor_publish(__func__, path, &array);
}

// ---- Writing

static reel_status check_image(const Array *image, reel_shape *shape) {
    const int64_t *size = image->shape.size;
    *shape = image->shape.rank == 2 ? REEL_SHAPE(1, size[0], size[1]) : image->shape;
    const int64_t channels = shape->size[0];
    if (shape->rank != 3 || (channels != 1 && channels != 3 && channels != 4) ||
        !shape_count(shape) || !within_limits((PictureSize){shape->size[1], shape->size[2]}))
        return fail(REEL_ERROR_SHAPE,
                    "the image is %s, but must be [height, width] or [1, 3 or 4, height, width], "
                    "with 1 to %d pixels and at most %d on a side",
                    SHAPE_TEXT(&image->shape), MAX_PICTURE_PIXELS, MAX_PICTURE_SIDE);
    if (image->dtype == REEL_UINT8 || dtype_is_float(image->dtype)) return REEL_OK;
    return fail(REEL_ERROR_DTYPE, "the image is %s, but must be uint8 or floating: use reel_cast",
                reel_dtype_name(image->dtype));
}

static reel_status interleave(const Array *image, const Picture *pixels) {
    const int64_t channels = pixels->channels, area = array_count(image) / channels;
    const double scale = image->dtype == REEL_UINT8 ? 1 : UINT8_MAX;
    const void *from = array_host_data(image);
    uint8_t *to = pixels->data;
    for (int64_t i = 0; i < area; i++) {
        for (int64_t c = 0; c < channels; c++) {
            const double value = read_double(image->dtype, from, c * area + i);
            if (isnan(value)) return fail(REEL_ERROR_ARGUMENT, "the image holds a NaN");
            *to++ = (uint8_t)fmin(fmax(value * scale + 0.5, 0), UINT8_MAX);
        }
    }
    return REEL_OK;
}

static reel_status write_png(Context *cpu, const char *path, const Array *image) {
    (void)cpu;
    reel_shape shape;
    Picture pixels;
    TRY(check_image(image, &shape));
    TRY(picture_allocate(&pixels, shape.size[0], (PictureSize){shape.size[1], shape.size[2]}));
    void *file = NULL;
    size_t bytes = 0;
    reel_status status = interleave(image, &pixels);
    if (!status) status = encode_png(&pixels, &file, &bytes);
    if (!status) status = file_replace(path, file, bytes);
    memory_free(file);
    memory_free(pixels.data);
    return status;
}

reel_status reel_image_write(const char *path, reel_tensor image) {
    return file_tensor_write(__func__, path, image, write_png);
}
