#include "support/caps.h"
#include "support/files.h"
#include "support/shared_tape.h"

#include <reel/formats.h>
#include <stdlib.h>
#include <string.h>

#define LITERAL(text) text, sizeof(text) - 1
#define HEADER(type, order, shape)                                                                 \
    "{'descr': " type ", 'fortran_order': " order ", 'shape': " shape ", }\n"

static void write_npy(int version, const char *header, const void *data, size_t bytes) {
    char file[256] = "\x93NUMPY";
    const size_t start = version == 1 ? 10 : 12, length = strlen(header);
    file[6] = (char)version;
    file[8] = (char)length;
    memcpy(stpcpy(file + start, header), data, bytes);
    (version == 3 ? write_gzip : write_bytes)("a.npy", file, start + length + bytes);
}

START_TEST(every_dtype_order_and_version_is_read) {
    const struct {
        const char *header, *data;
        size_t bytes;
        reel_dtype dtype;
        double values[6];
    } cases[] = {
        {HEADER("'|u1'", "False", "(2, 3)"),
         LITERAL("\1\2\3\4\5\xff"),
         REEL_UINT8,
         {1, 2, 3, 4, 5, 255}},
        {HEADER("'|i1'", "True", "(2L, 3L)"),
         LITERAL("\1\2\3\4\5\xff"),
         REEL_INT64,
         {1, 3, 5, 2, 4, -1}},
        {HEADER("'|b1'", "False", "(2,)"), LITERAL("\0\7"), REEL_BOOL, {0, 1}},
        {HEADER("'>i2'", "False", "(2,)"), LITERAL("\1\2\xff\xfe"), REEL_INT64, {258, -2}},
        {HEADER("'<u2'", "False", "(2,)"), LITERAL("\1\2\xff\xfe"), REEL_INT64, {513, 65279}},
        {HEADER("'<i4'", "False", "()"), LITERAL("\xfd\xff\xff\xff"), REEL_INT64, {-3}},
        {HEADER("'<u8'", "False", "()"), LITERAL("\0\0\0\0\1\0\0\0"), REEL_INT64, {0x1p32}},
        {HEADER("'>f2'", "False", "(1,)"), LITERAL("\x3e\0"), REEL_FLOAT16, {1.5}},
        {HEADER("'>f8'", "False", "(1,)"), LITERAL("\x3f\xf8\0\0\0\0\0\0"), REEL_FLOAT64, {1.5}},
        {"{\"shape\":(1,),\"fortran_order\":False,\"descr\":\"<f4\"}",
         LITERAL("\0\0\xc0\x3f"),
         REEL_FLOAT32,
         {1.5}},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        write_npy(_i, cases[i].header, cases[i].data, cases[i].bytes);
        const reel_tensor tensor = reel_npy_read("a.npy");
        ck_assert_int_eq(reel_tensor_dtype(tensor), cases[i].dtype);
        double *values = values_of(tensor);
        for (int64_t j = 0; j < 6 && j < reel_tensor_count(tensor); j++)
            ck_assert_double_eq(values[j], cases[i].values[j]);
        free(values);
        reel_tensor_free(tensor);
    }
}
END_TEST

START_TEST(what_cannot_be_read_is_explained) {
    static const char *const cases[][2] = {
        {HEADER("'|O'", "False", "(1,)"), "pickled Python objects"},
        {HEADER("[('a', '<f4')]", "False", "(2,)"), "named fields"},
        {HEADER("'<c8'", "False", "(1,)"), "reel_npy_read: a.npy: the array's dtype is '<c8'"},
        {HEADER("'<f16'", "False", "(1,)"), "'<f16'"},
        {HEADER("'<u8'", "False", "(1,)"), "18446744073709551615, which int64 cannot"},
        {HEADER("'<f4'", "Maybe", "(2,)"), "no readable 'fortran_order'"},
        {HEADER("'<f4'", "False", "(-2,)"), "no readable 'shape'"},
        {HEADER("'<f4'", "False", "(1,1,1,1,1,1,1,1,2)"), "8 axes"},
        {HEADER("'<f4'", "False", "(3,)"), "[3] takes 12 bytes, and it has 8"},
        {HEADER("'<f4'", "False", "(9999999999,)"), "takes 39999999996 bytes, and it has 8"},
        {HEADER("'<f4'", "False", "(1,)"), "trailing bytes"},
        {HEADER("'<f4'", "False", "(9999999999, 9999999999)"), "more than any file holds"},
        {"{'descr': '", "dtype is ''"},
        {"", "no readable 'descr'"},
    };
    caps_impose(MIB);
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        write_npy(1, cases[i][0], LITERAL("\xff\xff\xff\xff\xff\xff\xff\xff"));
        ASSERT_REFUSED(reel_npy_read("a.npy"), REEL_ERROR_FORMAT, cases[i][1]);
    }
    static const char *const files[][2] = {{"PK\3\4", ".npz file is: unzip it"},
                                           {"\x80\4\x95", "a Python pickle"},
                                           {"\x93NUM", "truncated"},
                                           {"\x93NUMPY\4\1", "version 4.1"},
                                           {"\x93NUMPY\2\1\xff\xff\xff\xff", "the limit is 10000"}};
    for (size_t i = 0; i < REEL_COUNT(files); i++) {
        write_bytes("other", files[i][0], strlen(files[i][0]));
        ASSERT_REFUSED(reel_npy_read("other"), REEL_ERROR_FORMAT, files[i][1]);
    }
    caps_lift();
}
END_TEST

START_TEST(what_is_written_reads_back) {
    const reel_dtype dtype = (reel_dtype)_i;
    ASSERT_OK(reel_npy_write("a.npy", TYPED(tape, dtype, REEL_SHAPE(2, 1, 2), 1, 0, 1, 1)));
    const reel_tensor read = reel_npy_read("a.npy");
    ck_assert_int_eq(reel_tensor_dtype(read), dtype == REEL_BFLOAT16 ? REEL_FLOAT32 : dtype);
    ASSERT_VALUES(read, REEL_SHAPE(2, 1, 2), 1, 0, 1, 1);
    reel_tensor_free(read);
}
END_TEST

START_TEST(the_header_is_as_numpy_asks) {
    const reel_shape shapes[] = {REEL_SCALAR, REEL_SHAPE(2), REEL_SHAPE(0, 3)};
    const char *const texts[] = {"'shape': (), }", "'shape': (2,), }", "'shape': (0, 3), }"};
    for (size_t i = 0; i < REEL_COUNT(shapes); i++) {
        ASSERT_OK(reel_npy_write("a.npy", ones(shapes[i])));
        const Bytes file = read_bytes("a.npy");
        ck_assert_mem_eq(file.data, "\x93NUMPY\1\0\x76\0{'descr': '<f4', ", 27);
        ck_assert(memmem(file.data, 128, texts[i], strlen(texts[i])) && file.data[127] == '\n');
        free(file.data);
    }
    ASSERT_FAILS(reel_npy_write("no/a.npy", ones(REEL_SCALAR)), REEL_ERROR_NOT_FOUND,
                 "reel_npy_write: no/a.npy");
    ASSERT_FAILS(reel_npy_write("a.npy", REEL_NONE), REEL_ERROR_HANDLE, "reel_npy_write");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_loop_test(tests, every_dtype_order_and_version_is_read, 1, 4);
    tcase_add_test(tests, what_cannot_be_read_is_explained);
    tcase_add_loop_test(tests, what_is_written_reads_back, 0, REEL_FLOAT16 + 1);
    tcase_add_test(tests, the_header_is_as_numpy_asks);
}
