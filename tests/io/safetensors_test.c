// The safetensors format, against bytes written out by hand.
#include "io/foreign.h"
#include "support/caps.h"
#include "support/values.h"

#include <reel/archive.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATH "w.safetensors"
#define TENSOR(name, dtype, shape, begin, end)                                                     \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":[" #begin "," #end \
    "]}"

static reel_status try_open(void) {
    const reel_archive archive = reel_archive_open(PATH, NULL);
    const reel_status status = reel_check(archive);
    reel_archive_free(archive);
    return status;
}

START_TEST(every_dtype_gives_its_values) {
    static const struct {
        const char *name, *bytes;
        int width;
        reel_dtype dtype;
        double first, second;
    } cases[] = {
        {"F32", "\0\0\xc0\x3f\0\0\0\xc0", 4, REEL_FLOAT32, 1.5, -2},
        {"F64", "\0\0\0\0\0\0\xf8\x3f\0\0\0\0\0\0\0\xc0", 8, REEL_FLOAT64, 1.5, -2},
        {"F16", "\0\x3e\0\xc0", 2, REEL_FLOAT16, 1.5, -2},
        {"BF16", "\xc0\x3f\0\xc0", 2, REEL_BFLOAT16, 1.5, -2},
        {"U8", "\x01\xfe", 1, REEL_UINT8, 1, 254},
        {"BOOL", "\0\x07", 1, REEL_BOOL, 0, 1},
        {"I8", "\x01\xfe", 1, REEL_INT64, 1, -2},
        {"I16", "\x01\x01\xfe\xff", 2, REEL_INT64, 257, -2},
        {"U16", "\x01\x01\xfe\xff", 2, REEL_INT64, 257, 65534},
        {"I32", "\x01\0\x01\0\xfe\xff\xff\xff", 4, REEL_INT64, 65537, -2},
        {"U32", "\x01\0\0\0\0\0\0\x80", 4, REEL_INT64, 1, 0x1p31},
        {"I64", "\x01\0\0\0\0\0\0\0\xfe\xff\xff\xff\xff\xff\xff\xff", 8, REEL_INT64, 1, -2},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        char header[128];
        snprintf(header, sizeof header,
                 "{\"x\":{\"dtype\":\"%s\",\"shape\":[2,1],\"data_offsets\":[0,%d]}} ",
                 cases[i].name, 2 * cases[i].width);
        write_safetensors(PATH, header, cases[i].bytes, 2 * (size_t)cases[i].width);
        const reel_archive archive = reel_archive_open(PATH, NULL);
        const reel_tensor x = reel_archive_tensor(archive, "x");
        ASSERT_VALUES(x, REEL_SHAPE(2, 1), cases[i].first, cases[i].second);
        ck_assert_int_eq(reel_tensor_dtype(x), cases[i].dtype);
        reel_tensor_free(x);
        reel_archive_free(archive);
    }
}
END_TEST

static void save_sample(void) {
    const reel_tensor tensors[] = {
        reel_tensor_from("\1\2\3", 3, REEL_SHAPE(3), REEL_UINT8, test_device()),
        reel_tensor_new(REEL_SHAPE(2, 0), REEL_FLOAT16, test_device()),
        reel_tensor_from(&(float){1.5F}, 4, REEL_SCALAR, REEL_FLOAT32, test_device())};
    ASSERT_FAILS(reel_archive_save(PATH, (const char *[]){"a", "a"}, tensors, 2),
                 REEL_ERROR_ARGUMENT, "a comes twice");
    ASSERT_FAILS(reel_archive_save(PATH, (const char *[]){"\xff"}, tensors, 1), REEL_ERROR_ARGUMENT,
                 "UTF-8");
    ASSERT_FAILS(reel_archive_save(PATH, (const char *[]){"__metadata__"}, tensors, 1),
                 REEL_ERROR_ARGUMENT, "cannot hold the name");
    ASSERT_FAILS(reel_archive_save("w.h5", (const char *[]){"a//b"}, tensors, 1),
                 REEL_ERROR_ARGUMENT, "cannot hold the name");
    ck_assert_int_eq(count_files("."), 0);
    ASSERT_OK(reel_archive_save(PATH, (const char *[]){"a\"b", "empty", "s"}, tensors, 3));
    for (size_t i = 0; i < REEL_COUNT(tensors); i++) reel_tensor_free(tensors[i]);
}

START_TEST(a_written_file_is_padded_and_aligned) {
    save_sample();
    write_safetensors("wanted",
                      "{\"__metadata__\":{\"format\":\"pt\"},"
                      "\"s\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4]},"
                      "\"empty\":{\"dtype\":\"F16\",\"shape\":[2,0],\"data_offsets\":[4,4]},"
                      "\"a\\\"b\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[4,7]}}  ",
                      "\0\0\xc0\x3f\1\2\3", 7);
    ck_assert(files_are_equal(PATH, "wanted"));
    ASSERT_OK(try_open());
}
END_TEST

START_TEST(a_bad_header_is_refused_with_its_cause) {
    static const char *const cases[][2] = {
        {"{" TENSOR("a", "F32", "[1]", 0, 4) "}", "damaged: its tensors take 4 bytes, but 8"},
        {"{" TENSOR("a", "F32", "[3]", 0, 12) "}", "truncated"},
        {"{" TENSOR("a", "F32", "[1]", 4, 8) "}", "a follows a gap"},
        {"{" TENSOR("a", "F32", "[2]", 0, 8) "," TENSOR("b", "F32", "[1]", 4, 8) "}", "b overlaps"},
        {"{" TENSOR("a", "F32", "[1]", 0, 4) "," TENSOR("a", "F32", "[1]", 4, 8) "}", "duplicate"},
        {"{" TENSOR("a", "F32", "[3]", 0, 8) "}", "a: F32 [3] takes 12 bytes, but it is given 8"},
        {"{" TENSOR("a", "F32", "[-2]", 0, 8) "}", "negative"},
        {"{" TENSOR("a", "F32", "[2e0]", 0, 8) "}", "not of integers"},
        {"{\"__metadata__\":{\"rate\":0.5}}", "byte 26 of its header is a decimal point"},
        {"{" TENSOR("a", "F32", "2", 0, 8) "}", "not a list"},
        {"{" TENSOR("a", "U8", "[4294967296,4294967296]", 0, 0) "}", "too many elements"},
        {"{" TENSOR("a", "U8", "[1,1,1,1,1,1,1,1,8]", 0, 8) "}", "9 axes"},
        {"{" TENSOR("a", "U8", "[8]", -8, 0) "}", "data_offsets are -8 and 0"},
        {"{" TENSOR("a", "U8", "[8]", 9223372036854775799, 9223372036854775807) "}",
         "data_offsets"},
        {"{\"a\":1}", "a: it needs a dtype"},
        {"{\"a\":", "of its header"},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        write_safetensors(PATH, cases[i][0], (char[8]){0}, 8);
        ASSERT_FAILS(try_open(), REEL_ERROR_FORMAT, cases[i][1]);
    }
}
END_TEST

START_TEST(an_unknown_dtype_spoils_only_its_tensor) {
    write_safetensors(PATH,
                      "{" TENSOR("a", "F8_E4M3", "[1]", 0, 1) "," TENSOR("b", "U8", "[]", 1, 2) "}",
                      "\1\2", 2);
    const reel_archive archive = reel_archive_open(PATH, NULL);
    reel_archive_item item;
    ASSERT_OK(reel_archive_describe(archive, 0, &item));
    ck_assert_int_eq(item.type, REEL_ITEM_UNREADABLE);
    ASSERT_FAILS(reel_check(reel_archive_tensor(archive, "a")), REEL_ERROR_FORMAT, "F8_E4M3");
    ASSERT_FAILS(reel_check(reel_archive_tensor(archive, "c")), REEL_ERROR_NOT_FOUND, "\"c\"");
    ASSERT_FAILS(reel_archive_describe(archive, 2, &item), REEL_ERROR_ARGUMENT, "no item 2");
    ck_assert_ptr_null(reel_archive_text(archive, "b"));
    const reel_tensor b = reel_archive_tensor(archive, "b");
    ASSERT_VALUES(b, REEL_SCALAR, 2);
    reel_tensor_free(b);
    reel_archive_free(archive);
}
END_TEST

START_TEST(every_truncation_and_flipped_length_is_refused) {
    save_sample();
    const Bytes file = read_bytes(PATH);
    for (size_t kept = 0; kept < file.size; kept++) {
        write_bytes(PATH, file.data, kept);
        ASSERT_FAILS(try_open(), REEL_ERROR_FORMAT, kept > 8 ? "truncated" : "this is not");
    }
    for (int bit = 0; bit < 64; bit++) {
        file.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        write_bytes(PATH, file.data, file.size);
        file.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        ASSERT_FAILS(try_open(), REEL_ERROR_FORMAT, "");
    }
    free(file.data);
}
END_TEST

static void write_long_header(const char *start, const char *text, size_t repeats,
                              const char *end) {
    const size_t length = strlen(text);
    char *header = malloc(strlen(start) + repeats * length + strlen(end) + 1);
    char *at = stpcpy(header, start);
    for (size_t i = 0; i < repeats; i++) at = mempcpy(at, text, length);
    stpcpy(at, end);
    write_safetensors(PATH, header, NULL, 0);
    free(header);
}

START_TEST(text_in_the_metadata_counts_towards_no_limit_but_the_length) {
    write_long_header("{\"__metadata__\":{\"a\":\"\\\\\",\"tokens\":\"", "[\\\":{", 600000, "\"}}");
    caps_impose(16 * MIB);
    ASSERT_OK(try_open());
    caps_lift();
}
END_TEST

START_TEST(a_header_past_a_limit_is_not_parsed) {
    static const struct {
        const char *start, *text;
        size_t repeats;
        reel_status status;
        const char *words;
    } cases[] = {
        {"{", "\"\":0,", 250002, REEL_ERROR_FORMAT, "limit of 250000 tensors"},
        {"{\"a\":[", ",", 4000000, REEL_ERROR_FORMAT, "limit of 4000000 values"},
        {"{\"a\":", "[", 16, REEL_ERROR_FORMAT, "limit of 16 levels"},
        {"{\"__metadata__\":[", "{},", 500000, REEL_ERROR_MEMORY, "reel_memory_set_limit"},
    };
    caps_impose(8 * MIB);
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        write_long_header(cases[i].start, cases[i].text, cases[i].repeats, "");
        ASSERT_FAILS(try_open(), cases[i].status, cases[i].words);
    }
    write_safetensors(PATH, "{" TENSOR("a", "U8", "[9999999999]", 0, 9999999999) "}", NULL, 0);
    ASSERT_FAILS(try_open(), REEL_ERROR_FORMAT, "truncated");
    write_bytes(PATH, "\x01\xe1\xf5\x05\0\0\0\0{", 9);
    ck_assert_int_eq(truncate(PATH, 200000000), 0);
    ASSERT_FAILS(try_open(), REEL_ERROR_FORMAT, "100000001 bytes, and the limit is 100000000");
    caps_lift();
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, every_dtype_gives_its_values);
    tcase_add_test(tests, a_written_file_is_padded_and_aligned);
    tcase_add_test(tests, a_bad_header_is_refused_with_its_cause);
    tcase_add_test(tests, an_unknown_dtype_spoils_only_its_tensor);
    tcase_add_test(tests, every_truncation_and_flipped_length_is_refused);
    tcase_add_test(tests, a_header_past_a_limit_is_not_parsed);
    tcase_add_test(tests, text_in_the_metadata_counts_towards_no_limit_but_the_length);
}
