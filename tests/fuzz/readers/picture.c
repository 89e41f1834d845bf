// The input is a JPEG or PNG file, or bare EXIF data, and then options.
#include "core/memory.h"
#include "io/images/codecs.h"
#include "io/stored.h"
#include "reading.h"

// Else nearly every change to a PNG file would end at its chunk's checksum.
static const char *write_with_checksums(Part input) {
    enum { SIGNATURE = 8, WORD = 4, FRAME = 3 * WORD };
    uint8_t *file = malloc(input.size + 1);
    FUZZ_REQUIRE(file);
    memcpy(file, input.data, input.size);
    for (size_t at = SIGNATURE; at + FRAME <= input.size && memcmp(file, "\x89PNG", 4) == 0;) {
        const size_t length = unsigned_at(file + at, WORD, true);
        if (length > input.size - at - FRAME) break;
        const uint32_t checksum =
            __builtin_bswap32((uint32_t)crc32_z(0, file + at + WORD, WORD + length));
        at += FRAME + length;
        memcpy(file + at - WORD, &checksum, WORD);
    }
    const char *path = fuzz_file("picture", file, input.size);
    free(file);
    return path;
}

static void check_written(reel_tensor image) {
    const char *path = fuzz_path("again.png");
    FUZZ_REQUIRE(reel_image_write(path, image) == REEL_OK);
    require_same(image, reel_image_read(path, (int)reel_tensor_size(image, 0)));
}

static void check_prepared(const char *path, int channels, Part options) {
    reel_image_config config = {.channels = channels};
    config.height = 1 + take_choice(&options, 16);
    config.width = take_choice(&options, 16);
    config.crop = take_choice(&options, 9) / 8.0;
    const reel_tensor input = reel_image_prepare(path, &config);
    if (!accepted(reel_check(input))) return;
    size_t bytes;
    float *levels = elements_of(input, &bytes);
    // Weights that sum to 1 may round a little past it.
    for (size_t i = 0; i < bytes / sizeof *levels; i++)
        FUZZ_REQUIRE(levels[i] >= 0 && levels[i] < 1.01F);
    free(levels);
    reel_tensor_free(input);
}

static void check_mask(const char *path, reel_tensor image) {
    Picture mask;
    if (!accepted(picture_read(path, &(PictureRequest){1, .labels = true}, &mask))) return;
    FUZZ_REQUIRE(mask.channels == 1);
    FUZZ_REQUIRE(reel_check(image) || (mask.size.height == reel_tensor_size(image, 1) &&
                                       mask.size.width == reel_tensor_size(image, 2)));
    memory_free(mask.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const int orientation = exif_orientation(data, size);
    FUZZ_REQUIRE(orientation >= 1 && orientation <= 8);

    Part rest = {data, size};
    const char *path = write_with_checksums(take_part(&rest));
    const int channels = take_choice(&rest, 2) ? 1 : 3;
    const reel_tensor image = reel_image_read(path, channels);
    if (accepted(reel_check(image)) && is_modest(image)) check_written(image);
    check_mask(path, image);
    reel_tensor_free(image);
    check_prepared(path, channels, rest);
    return finish_input();
}
