// The files in pictures/ come from scripts/make_pictures.py.
#include "core/memory.h"
#include "io/picture.h"
#include "support/caps.h"
#include "support/files.h"
#include "support/shared_tape.h"
#include "support/sweep.h"

#include <math.h>
#include <reel/formats.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define PICTURE(name) TESTS_FOLDER "/io/pictures/" name
#define ASSERT_UNREAD(path, words)                                                                 \
    ASSERT_REFUSED(reel_image_read(path, 3), REEL_ERROR_FORMAT, words)

enum { HEIGHT = 16, WIDTH = 24 };

static const uint8_t colours[][3] = {{200, 30, 40}, {20, 180, 60}, {10, 50, 220},
                                     {250, 240, 0}, {0, 0, 0},     {255, 255, 255}};
static const uint8_t greys[] = {82, 118, 57, 216, 0, 255};

static const char *const forms[] = {
    PICTURE("plain.jpg"),    PICTURE("progressive.jpg"),   PICTURE("cmyk.jpg"),
    PICTURE("grey.jpg"),     PICTURE("palette.png"),       PICTURE("alpha.png"),
    PICTURE("turned-2.png"), PICTURE("turned-3.jpg"),      PICTURE("turned-4.png"),
    PICTURE("turned-5.png"), PICTURE("turned-6.jpg"),      PICTURE("turned-7.png"),
    PICTURE("turned-8.png"), PICTURE("interlaced-16.png"), PICTURE("grey-alpha.png"),
};

static int square_at(int place) {
    return place / WIDTH % HEIGHT / 8 * 3 + place % WIDTH / 8;
}

START_TEST(every_form_gives_the_same_scene) {
    const int tolerance = strstr(forms[_i], ".jpg") ? 1 : 0;
    for (int channels = 1; channels <= 3; channels += 2) {
        const reel_tensor image = reel_image_read(forms[_i], channels);
        ASSERT_SHAPE(image, REEL_SHAPE(channels, HEIGHT, WIDTH));
        uint8_t pixels[3 * HEIGHT * WIDTH];
        const int count = channels * HEIGHT * WIDTH;
        ASSERT_OK(reel_read(image, pixels, (size_t)count));
        const bool grey = channels == 1 || strstr(forms[_i], "/grey");
        int worst = 0;
        for (int i = 0; i < count; i++) {
            const int wanted =
                grey ? greys[square_at(i)] : colours[square_at(i)][i / (HEIGHT * WIDTH)];
            worst = (int)max64(worst, abs(pixels[i] - wanted));
        }
        ck_assert_int_le(worst, tolerance);
        reel_tensor_free(image);
    }
}
END_TEST

START_TEST(a_mask_keeps_its_labels) {
    const PictureRequest request = {1, .labels = true};
    Picture mask;
    for (int wide = 0; wide < 2; wide++) {
        ASSERT_OK(
            picture_read(wide ? PICTURE("mask-16.png") : PICTURE("palette.png"), &request, &mask));
        for (int i = 0; i < HEIGHT * WIDTH; i++) ck_assert_int_eq(mask.data[i], square_at(i));
        memory_free(mask.data);
    }
    ASSERT_FAILS(picture_read(PICTURE("alpha.png"), &request, &mask), REEL_ERROR_FORMAT,
                 "colour (200, 30, 40)");
    ASSERT_FAILS(picture_read(PICTURE("interlaced-16.png"), &request, &mask), REEL_ERROR_FORMAT,
                 "holds 51400");
    ASSERT_FAILS(picture_read(PICTURE("grey.jpg"), &request, &mask), REEL_ERROR_FORMAT, "use PNG");
}
END_TEST

START_TEST(a_jpeg_shrinks_no_further_than_asked) {
    const struct {
        const char *path;
        PictureSize enough;
        int64_t height;
    } cases[] = {{PICTURE("large.jpg"), {1, 1}, 32},
                 {PICTURE("large.jpg"), {33, 1}, 64},
                 {PICTURE("large.jpg"), {1, 97}, 128},
                 {PICTURE("large.jpg"), {999, 1}, 256},
                 {PICTURE("turned-6.jpg"), {8, 12}, 8}};
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        Picture picture;
        ASSERT_OK(
            picture_read(cases[i].path, &(PictureRequest){3, false, cases[i].enough}, &picture));
        ck_assert_int_eq(picture.size.height, cases[i].height);
        ck_assert_int_eq(picture.full.width * 2, picture.full.height * 3);
        memory_free(picture.data);
    }
}
END_TEST

START_TEST(a_file_cut_anywhere_is_refused_and_no_damage_crashes) {
    const Bytes whole = read_bytes(forms[(int[]){1, 4, 10, 12}[_i]]);
    for (size_t at = 4; at < whole.size; at += at + 12 < whole.size ? 5 : 1) {
        write_bytes("cut", whole.data, at);
        ASSERT_UNREAD("cut", "truncated");
        whole.data[at] ^= 0x81;
        write_bytes("flipped", whole.data, whole.size);
        whole.data[at] ^= 0x81;
        const reel_tensor image = reel_image_read("flipped", 3);
        ck_assert(!reel_check(image) || reel_last_status() == REEL_ERROR_FORMAT);
        reel_tensor_free(image);
    }
    free(whole.data);
}
END_TEST

static void put_big_endian(uint8_t *at, int bytes, uint64_t value) {
    for (; bytes; value >>= 8) at[--bytes] = (uint8_t)value;
}

static uint8_t *find(Bytes file, const char *text) {
    return memmem(file.data, file.size, text, strlen(text));
}

// Writes "big": a picture whose header claims that size, made up to `bytes` with zeros. A JPEG's
// kind of frame is changed too: 0xC0 is plain, 0xC2 progressive, 0xC9 arithmetic. 0 gives a PNG.
static void write_claim(uint8_t frame, PictureSize size, off_t bytes) {
    const Bytes file = read_bytes(forms[frame ? frame == 0xC2 : 5]);
    if (frame) {
        uint8_t *header = find(file, frame == 0xC2 ? "\xff\xc2" : "\xff\xc0");
        header[1] = frame;
        put_big_endian(header + 5, 4, (uint64_t)(size.height << 16 | size.width));
    } else {
        put_big_endian(file.data + 16, 8, (uint64_t)(size.width << 32 | size.height));
        put_big_endian(file.data + 29, 4, crc32(0, file.data + 12, 17));
    }
    write_bytes("big", file.data, file.size);
    ck_assert(!bytes || truncate("big", bytes) == 0);
    free(file.data);
}

START_TEST(an_absurd_size_is_refused) {
    caps_impose(MIB);
    for (size_t i = 0; i < 4; i++) {
        const uint8_t frame = (uint8_t[]){0, 0xC0, 0xC2, 0xC9}[i];
        write_claim(frame, (PictureSize){16384, 16385}, 0);
        ASSERT_UNREAD("big", "the limits are 268435456 pixels");
        write_claim(frame, (PictureSize){16384, 16384}, 0);
        ASSERT_UNREAD("big", "too short for a picture 16384 wide");
        write_claim(frame, (PictureSize){4096, 4096}, MIB / 4);
        ASSERT_REFUSED(reel_image_read("big", 3), REEL_ERROR_MEMORY, "reel_memory_set_limit");
        write_claim(frame, (PictureSize){HEIGHT, WIDTH}, 1024 * MIB + 1);
        ASSERT_UNREAD("big", "the limit for a picture is 1073741824");
    }
    write_claim(0, (PictureSize){1, 1000001}, 0);
    ASSERT_UNREAD("big", "1000000 on a side");
    caps_lift();
}
END_TEST

START_TEST(what_the_decoders_allocate_is_within_the_memory_limit) {
    caps_impose(4 * MIB);
    // Shrunk, it takes 768 KiB, and its coefficients 96 MiB.
    write_claim(0xC2, (PictureSize){4096, 4096}, MIB / 4);
    ASSERT_REFUSED(reel_image_prepare("big", NULL), REEL_ERROR_MEMORY, "100663296 bytes");
    ASSERT_OK(reel_tensor_free(reel_image_read(PICTURE("progressive.jpg"), 3)));

    const Bytes png = read_bytes(PICTURE("turned-2.png"));
    put_big_endian(find(png, "eXIf") - 4, 4, 7 * MIB);
    write_bytes("big", png.data, png.size);
    ASSERT_UNREAD("big", "truncated");
    free(png.data);
    caps_lift();
}
END_TEST

static reel_tensor read_with_repeats(Bytes file, size_t at, const void *piece, size_t bytes,
                                     int repeats) {
    FILE *longer = fopen("long", "wb");
    fwrite(file.data, 1, at, longer);
    for (int i = 0; i < repeats; i++) fwrite(piece, 1, bytes, longer);
    fwrite(file.data + at, 1, file.size - at, longer);
    ck_assert_int_eq(fclose(longer), 0);
    return reel_image_read("long", 3);
}

START_TEST(a_jpeg_may_have_any_number_of_markers) {
    const Bytes file = read_bytes(PICTURE("turned-6.jpg"));
    caps_impose(4 * MIB);
    const reel_tensor image = read_with_repeats(file, 2, "\xff\xe1\0\2", 4, 500000);
    ASSERT_SHAPE(image, REEL_SHAPE(3, HEIGHT, WIDTH));
    reel_tensor_free(image);
    caps_lift();
    free(file.data);
}
END_TEST

START_TEST(a_jpeg_has_at_most_100_scans) {
    // Only the first scan is kept, and made final, which lets it be repeated.
    Bytes file = read_bytes(PICTURE("progressive.jpg"));
    uint8_t *scan = find(file, "\xff\xda");
    const size_t at = (size_t)(scan - file.data);
    const size_t bytes = (size_t)(find((Bytes){scan, file.size - at}, "\xff\xc4") - scan);
    scan[scan[3] + 1] = 0;
    scan[bytes + 1] = 0xD9;
    file.size = at + bytes + 2;
    caps_impose(MIB);
    const reel_tensor image = read_with_repeats(file, at, scan, bytes, 99);
    ASSERT_SHAPE(image, REEL_SHAPE(3, HEIGHT, WIDTH));
    reel_tensor_free(image);
    ASSERT_REFUSED(read_with_repeats(file, at, scan, bytes, 100), REEL_ERROR_FORMAT,
                   "more than 100 scans, the limit");
    caps_lift();
    free(file.data);
}
END_TEST

START_TEST(other_files_are_named_for_what_they_are) {
    write_bytes("a.jpg", "RIFF....WEBPVP8 ", 16);
    ASSERT_UNREAD("a.jpg",
                  "reel_image_read: a.jpg: this is not a JPEG or PNG file: it looks like a WebP");
    write_bytes("a.jpg", "", 0);
    ASSERT_UNREAD("a.jpg", "it is empty");
    ASSERT_REFUSED(reel_image_read(forms[0], 2), REEL_ERROR_ARGUMENT, "channels is 2");
    ASSERT_REFUSED(reel_image_read(NULL, 3), REEL_ERROR_ARGUMENT, "NULL");
}
END_TEST

static void assert_written(reel_tensor image, int channels, const char *expected, size_t bytes) {
    ASSERT_OK(reel_image_write("out.png", image));
    const reel_tensor read = reel_image_read("out.png", channels);
    uint8_t pixels[16];
    ASSERT_OK(reel_read(read, pixels, bytes));
    ck_assert_mem_eq(pixels, expected, bytes);
    reel_tensor_free(read);
}

START_TEST(what_is_written_reads_back) {
    assert_written(VALUES(tape, REEL_SHAPE(2, 3), -1, 0, 0.5, 1, INFINITY, 0.1), 1,
                   "\0\0\x80\xff\xff\x1a", 6);
    assert_written(TYPED(tape, REEL_UINT8, REEL_SHAPE(3, 1, 2), 1, 2, 3, 4, 5, 6), 3,
                   "\1\2\3\4\5\6", 6);
    assert_written(TYPED(tape, REEL_UINT8, REEL_SHAPE(4, 1, 1), 1, 2, 3, 4), 3, "\1\2\3", 3);
    ASSERT_FAILS(reel_image_write("no.png", VALUES(tape, REEL_SHAPE(1, 1), NAN)),
                 REEL_ERROR_ARGUMENT, "reel_image_write: no.png: the image holds a NaN");
    ASSERT_FAILS(reel_image_write("no.png", ones(REEL_SHAPE(8, 8, 3))), REEL_ERROR_SHAPE,
                 "[8, 8, 3]");
    ASSERT_FAILS(reel_image_write("no.png", ones(REEL_SHAPE(0, 8))), REEL_ERROR_SHAPE, "[0, 8]");
    ASSERT_FAILS(reel_image_write("no.png", TYPED(tape, REEL_INT64, REEL_SHAPE(1, 1), 1)),
                 REEL_ERROR_DTYPE, "int64");
    ck_assert_int_eq(count_files("."), 1);
}
END_TEST

START_TEST(any_allocation_may_fail) {
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_tensor image = reel_image_read(forms[_i ? 10 : 12], 3);
        const reel_status status = reel_image_write("out.png", image);
        sweep_failed(&sweep, status);
        reel_tensor_free(image);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, every_form_gives_the_same_scene, 0, REEL_COUNT(forms));
    tcase_add_test(tests, a_mask_keeps_its_labels);
    tcase_add_test(tests, a_jpeg_shrinks_no_further_than_asked);
    tcase_add_loop_test(tests, a_file_cut_anywhere_is_refused_and_no_damage_crashes, 0, 4);
    tcase_add_test(tests, an_absurd_size_is_refused);
    tcase_add_test(tests, other_files_are_named_for_what_they_are);
    tcase_add_test(tests, what_is_written_reads_back);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2);
    tcase_add_test(tests, what_the_decoders_allocate_is_within_the_memory_limit);
    tcase_add_test(tests, a_jpeg_may_have_any_number_of_markers);
    tcase_add_test(tests, a_jpeg_has_at_most_100_scans);
}
