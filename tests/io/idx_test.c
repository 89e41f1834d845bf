#include "core/memory.h"
#include "support/caps.h"
#include "support/files.h"

#include <reel/formats.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LITERAL(text) text, sizeof(text) - 1
#define ASSERT_REFUSED(path, status, words)                                                        \
    ASSERT_FAILS(reel_check(reel_idx_read(path)), status, words)

static void assert_holds(const char *path, reel_dtype dtype, const void *expected, size_t bytes) {
    const reel_tensor tensor = reel_idx_read(path);
    ASSERT_OK(reel_check(tensor));
    ck_assert_int_eq(reel_tensor_dtype(tensor), dtype);
    void *data = malloc(bytes + 1);
    ASSERT_OK(reel_read(tensor, data, bytes));
    ck_assert_int_eq(memcmp(data, expected, bytes), 0);
    free(data);
    reel_tensor_free(tensor);
}

START_TEST(every_element_type_is_read_plain_or_gzipped) {
    const struct {
        const char *file;
        size_t file_bytes;
        reel_dtype dtype;
        const void *values;
    } cases[] = {
        {LITERAL("\0\0\x08\1\0\0\0\3\x00\x7f\xff"), REEL_UINT8, (uint8_t[]){0, 127, 255}},
        {LITERAL("\0\0\x09\1\0\0\0\3\x80\x7f\xff"), REEL_INT64, (int64_t[]){-128, 127, -1}},
        {LITERAL("\0\0\x0b\1\0\0\0\3\x80\0\1\2\xff\xfe"), REEL_INT64, (int64_t[]){-32768, 258, -2}},
        {LITERAL("\0\0\x0c\1\0\0\0\3\x80\0\0\0\1\2\3\4\xff\xff\xff\xfd"), REEL_INT64,
         (int64_t[]){INT32_MIN, 0x01020304, -3}},
        {LITERAL("\0\0\x0d\1\0\0\0\3\x3f\xc0\0\0\x80\0\0\0\xc0\0\0\1"), REEL_FLOAT32,
         (float[]){1.5F, -0.0F, -0x1.000002p1F}},
        {LITERAL("\0\0\x0e\1\0\0\0\3\x3f\xf8\0\0\0\0\0\0\x80\0\0\0\0\0\0\0\xc0\0\0\0\0\0\0\1"),
         REEL_FLOAT64, (double[]){1.5, -0.0, -0x1.0000000000001p1}},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        // The names lie: the content decides.
        write_bytes("plain.gz", cases[i].file, cases[i].file_bytes);
        write_gzip("packed", cases[i].file, cases[i].file_bytes);
        const size_t bytes = 3 * reel_dtype_size(cases[i].dtype);
        assert_holds("plain.gz", cases[i].dtype, cases[i].values, bytes);
        assert_holds("packed", cases[i].dtype, cases[i].values, bytes);
    }
}
END_TEST

START_TEST(the_shape_is_the_headers) {
    write_bytes("empty", LITERAL("\0\0\x08\3\0\0\1\2\0\0\0\0\0\1\0\0"));
    const reel_tensor tensor = reel_idx_read("empty");
    const reel_shape shape = reel_tensor_shape(tensor);
    ck_assert(shape.rank == 3 && shape.size[0] == 258 && !shape.size[1] && shape.size[2] == 65536);
    reel_tensor_free(tensor);
    write_bytes("scalar", LITERAL("\0\0\x08\0\7"));
    assert_holds("scalar", REEL_UINT8, "\7", 1);
}
END_TEST

// zlib reads small requests through a buffer and large ones directly, and can miss a cut trailer.
START_TEST(a_file_cut_anywhere_is_refused) {
    const size_t count = (size_t[]){5, 1 << 17, 300000}[_i], size = 8 + count;
    uint8_t *file = calloc(size, 1);
    memcpy(
        file,
        (uint8_t[]){0, 0, 8, 1, 0, (uint8_t)(count >> 16), (uint8_t)(count >> 8), (uint8_t)count},
        8);
    Draws draws = {.key = 1};
    for (size_t i = 8; i < size; i++) file[i] = (uint8_t)draw_between(&draws, 0, 7);
    for (int packed = 0; packed < 2; packed++) {
        (packed ? write_gzip : write_bytes)("whole", file, size);
        assert_holds("whole", REEL_UINT8, file + 8, count);
        const Bytes whole = read_bytes("whole");
        for (size_t kept = 2; kept < whole.size; kept++) {
            if (kept > 20 && kept + 12 < whole.size && kept != whole.size / 2) continue;
            write_bytes("cut", whole.data, kept);
            ASSERT_REFUSED("cut", REEL_ERROR_FORMAT, "truncated");
        }
        free(whole.data);
    }
    free(file);
}
END_TEST

START_TEST(the_byte_count_and_the_checksum_must_be_right) {
    for (int packed = 0; packed < 2; packed++) {
        (packed ? write_gzip : write_bytes)("long", LITERAL("\0\0\x08\1\0\0\0\2\1\2\3"));
        ASSERT_REFUSED("long", REEL_ERROR_FORMAT, "trailing bytes after the 2 that [2] takes");
        (packed ? write_gzip : write_bytes)("short", LITERAL("\0\0\x08\1\0\0\0\4\1\2\3"));
        ASSERT_REFUSED("short", REEL_ERROR_FORMAT, "[4] takes 4 bytes, and it has 3");
    }
    write_gzip("packed", LITERAL("\0\0\x08\1\0\0\0\3\1\2\3"));
    const Bytes packed = read_bytes("packed");
    packed.data[packed.size - 8] ^= 1;
    write_bytes("packed", packed.data, packed.size);
    ASSERT_REFUSED("packed", REEL_ERROR_FORMAT, "gzip data is damaged");
    free(packed.data);
}
END_TEST

START_TEST(an_absurd_header_is_refused_before_any_allocation) {
    write_bytes("plain", LITERAL("\0\0\x08\2\0\1\0\0\0\1\0\0"));
    write_gzip("packed", LITERAL("\0\0\x08\2\0\1\0\0\0\1\0\0"));
    write_bytes("overflow", LITERAL("\0\0\x0e\3\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"));
    write_bytes("deep", LITERAL("\0\0\x08\x09"));
    write_bytes("type", LITERAL("\0\0\x0a\1\0\0\0\0"));
    caps_impose(MIB);
    memory_fail_after(1);
    ASSERT_REFUSED("plain", REEL_ERROR_FORMAT, "[65536, 65536] takes 4294967296 bytes");
    ASSERT_REFUSED("packed", REEL_ERROR_FORMAT, "[65536, 65536] takes 4294967296 bytes");
    ASSERT_REFUSED("overflow", REEL_ERROR_FORMAT, "more than any file holds");
    ASSERT_REFUSED("deep", REEL_ERROR_FORMAT, "9 axes");
    ASSERT_REFUSED("type", REEL_ERROR_FORMAT, "0x0A is not an element type");
    ck_assert_int_eq(memory_fail_after(0), 1);
    caps_lift();
}
END_TEST

START_TEST(no_more_is_unpacked_than_the_header_and_the_memory_limit_allow) {
    write_bomb("modest", LITERAL("\0\0\x08\1\0\0\0\2"), "x");
    write_bomb("honest", LITERAL("\0\0\x08\2\0\0\x10\0\0\x10\0\1"), "x");
    caps_impose(MIB);
    ASSERT_REFUSED("modest", REEL_ERROR_FORMAT, "trailing bytes after the 2");
    ASSERT_REFUSED("honest", REEL_ERROR_MEMORY, "reel_memory_set_limit");
    caps_lift();
}
END_TEST

START_TEST(data_that_packs_as_well_as_any_can_is_read) {
    enum { COUNT = 1 << 23 };
    uint8_t *file = calloc(8 + COUNT, 1);
    memcpy(file, (uint8_t[]){0, 0, 8, 1, 0, COUNT >> 16}, 6);
    write_gzip("zeros", file, 8 + COUNT);
    assert_holds("zeros", REEL_UINT8, file + 8, COUNT);
    free(file);
}
END_TEST

START_TEST(other_files_are_named_for_what_they_are) {
    static const char *const cases[][2] = {
        {"", "it is empty"},
        {"<!DOCTYPE html><title>403 Forbidden</title>", "a web page"},
        {"PK\3\4", "a zip archive"},
        {"\3757zXZ", "xz data"},
        {"version https://git-lfs", "Git LFS"},
        {"label,pixel0", "reel_idx_read: other: this is not an IDX file"},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        write_bytes("other", cases[i][0], strlen(cases[i][0]));
        ASSERT_REFUSED("other", REEL_ERROR_FORMAT, cases[i][1]);
    }
    write_gzip("once", LITERAL("\0\0\x08\0\7"));
    const Bytes once = read_bytes("once");
    write_gzip("twice", once.data, once.size);
    free(once.data);
    ASSERT_REFUSED("twice", REEL_ERROR_FORMAT, "once unpacked: it looks like gzip data");

    ck_assert_int_eq(mkfifo("pipe", DEFFILEMODE), 0);
    ASSERT_REFUSED("pipe", REEL_ERROR_IO, "not a regular file");
    ASSERT_REFUSED(".", REEL_ERROR_IO, "a folder");
    ASSERT_REFUSED("absent", REEL_ERROR_NOT_FOUND, "absent");
    ASSERT_REFUSED(NULL, REEL_ERROR_ARGUMENT, "NULL");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, every_element_type_is_read_plain_or_gzipped);
    tcase_add_test(tests, the_shape_is_the_headers);
    tcase_add_loop_test(tests, a_file_cut_anywhere_is_refused, 0, 3);
    tcase_add_test(tests, the_byte_count_and_the_checksum_must_be_right);
    tcase_add_test(tests, an_absurd_header_is_refused_before_any_allocation);
    tcase_add_test(tests, data_that_packs_as_well_as_any_can_is_read);
    tcase_add_test(tests, other_files_are_named_for_what_they_are);
    tcase_add_test(tests, no_more_is_unpacked_than_the_header_and_the_memory_limit_allow);
}
