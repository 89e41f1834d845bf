#include "support/caps.h"
#include "support/files.h"
#include "support/sweep.h"
#include "support/values.h"

#include <math.h>
#include <reel/formats.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *text;
    reel_csv_config config;
} File;

static reel_tensor read_file(const File *file) {
    write_bytes("t.csv", file->text, strlen(file->text));
    return reel_csv_read("t.csv", &file->config);
}

static void assert_table(reel_tensor table) {
    ASSERT_VALUES(table, REEL_SHAPE(2, 3), 1.5, 2, -3, 4, 0.25, 600);
    reel_tensor_free(table);
}

static const File variations[] = {
    {"1.5,2,-3\n4,0.25,600"},
    {"\xef\xbb\xbf"
     "1.5,2,-3\r\n4,0.25,600\r\n"},
    {"a,b,c\r1.5,2,-3\r4,.25,6e2\r"},
    {"a;b;c\n1,5;2;-3\n4;0,25;600\n"},
    {"1.5;2;-3\n4;0.25;600\n"},
    {"sep=;\nweight, kg;b;c\n1,500;2;-3\n4;2,5E-1;+600\n"},
    {"a\tb b\tc\n1,5\t2\t-3\n4\t0,25\t600\n"},
    {"1.5|2|-3\n4|0.25|600\n"},
    {"# a b c\n  1.5e+00  2 -3\n4 2.5e-01 600 \n"},
    {"\"a \"\"x\"\",\nb\",\"1x1\",c\n\"1,5\", 2 ,\"-3\"\n4,\"0,25\", \"600\"\n"},
    {"Pipes of 12\" in 2024\n\n1.5,2,-3\n4,0.25,600\n"},
    {"Results; final,,\nYear,2024,\n,,\na,b,c\n1.5,2,-3\n,,\n \n4,0.25,600\n\"\",\"\",\"\"\n\n"},
    {"a,b,c,\n1.5,2,-3,\n4,0.25,600,,\n"},
    {",a,b,c\nfirst,1.5,2,-3\nsecond,4,0.25,600\n"},
    {",0,1,2\n0,1.5,2,-3\n1,4,0.25,600\n"},
    {"Unnamed: 0,a,b,c\n0,1.5,2,-3\n1,4,0.25,600\n"},
    {"a,b,c\n7,1.5,2,-3\n8,4,0.25,600\n", {.index_column = true}},
    {"a,note,b,c\n1.5,\"x\ny\",2,-3\n4,,0.25,600\n",
     {.ignore = (const char *const[]){"note", NULL}}},
    {"a,note,b,c\n1.5,\"x; y\tz\",2,-3\n4,\"x;y|\"\"z\"\"\t.\",0.25,600\n",
     {.ignore = (const char *const[]){"note", "note", NULL}}},
    {"0,1,2\n1.5,2,-3\n4,0.25,600\n", {.header = REEL_HEADER_PRESENT}},
    {"9,9,9\n1.5,2,-3\n4,0.25,600\n", {.skip_lines = 1, .dtype = REEL_FLOAT64}},
    {"1.5,2,-3\n4,0.25,600\n", {(const char *const[]){NULL}, .label = "unused"}},
    {"1,500;2;-3\n4;0,250;600\n", {.decimal_mark = ','}},
};

START_TEST(every_variation_gives_the_same_table) {
    assert_table(read_file(&variations[_i]));
    write_gzip("packed", variations[_i].text, strlen(variations[_i].text));
    assert_table(reel_csv_read("packed", &variations[_i].config));
}
END_TEST

static const char *const refusals[][2] = {
    {"1,2x,3\n4,5,6\n", "reel_csv_read: t.csv: line 1, column 2: \"2x\" is not a number"},
    {"l,2,3\n4,5,6\n", "line 1, column 1: \"l\" is not a number"},
    {"a,b,c\r\n\r\n1,2,3\r\n4,5,0x6\r\n", "line 4, column 3 (c): \"0x6\" is not a number"},
    {"a,b\nc,d\n1,2\n", "line 2, column 1 (a)"},
    {"NA,NA\n1,2\n", "line 1, column 1: the value is missing"},
    {"1;2;3\n4,5,6\n7,8,9\n", "line 1 does not have the 3 columns"},
    {"x 2 3\n4,5,6\n7,8,9\n", "line 1 does not have the 3 columns"},
    {"a,b\n1,2,3\n4,5,6\n", "`index_column`"},
    {"1,2\n4,5,6\n7,8,9\n", "line 1 has 2 columns, but other rows have 3"},
    {"a,b\n1,2\n3,4\n5,6\n7,8,9\n1,2\n", "line 5 has 3 columns, but the header has 2"},
    {"1,2,3\n4,5,6\n7,8", "line 3 has 2 columns"},
    {"O.5\n1\n2\n", "line 1 may be a header or a row"},
    {"0,1,2\n4,5,6\n", "line 1 may be a header or a row"},
    {",0,1,2\n3,4,5,6\n", "line 1 may be a header or a row"},
    {"length\n1,5\n2,25\n", "or one with a decimal comma"},
    {"v\n1\n\"\"\n2\n", "line 3, column 1 (v): the value is missing"},
    {"1;2\n1,234;5\n", "the ',' in \"1,234\" at line 2, column 1 may mark decimals or thousands"},
    {"1.234;5\n", "may mark decimals or thousands"},
    {"1.234;5,5\n", "line 1, column 2: \"5,5\" and \"1.234\" at line 1, column 1 differ"},
    {"1,2\n3,\"1,234.5\"\n", "separators of thousands"},
    {"1,2\n3,-inf\n", "the value is infinite"},
    {"1,2\n3,1e39\n", "too large for float32"},
    {"1,2\n3,1e\n", "\"1e\" is not a number"},
    {"1,2\n\"3,4\n5,6\n", "line 2 opens a quote that is never closed"},
    {"1,2\nTotal,2\n", "line 2, column 1"},
    {"a,b\n", "no rows"},
    {"", "no rows"},
    {"\xff\xfe"
     "1",
     "UTF-16"},
    {"PK\3\4", "a zip archive"},
};

START_TEST(what_is_ambiguous_or_damaged_is_refused_with_its_place) {
    ASSERT_FAILS(reel_check(read_file(&(File){refusals[_i][0]})), REEL_ERROR_FORMAT,
                 refusals[_i][1]);
}
END_TEST

START_TEST(a_row_does_not_stand_in_for_a_short_header) {
    const File file = {"a,b\n1,2,3\n4,5,6\n", {.header = REEL_HEADER_PRESENT}};
    ASSERT_FAILS(reel_check(read_file(&file)), REEL_ERROR_FORMAT, "line 1 does not have the 3");
}
END_TEST

// Whatever one byte of a row becomes, the rows are all there or the file is refused.
START_TEST(no_slip_loses_a_row) {
    const char *const files[] = {"15,2\n3,4\n5,6\n", "1,2.5,3\n4,5,6\n7,8,9\n",
                                 "a;b\n1;2\n3;4\n5;6\n", "12\n34\n56\n"};
    char text[32];
    for (size_t at = _i == 2 ? 4 : 0; files[_i][at] != '\n'; at++) {
        for (const char *slip = "x#\"; ,.-\t\xe9"; *slip; slip++) {
            snprintf(text, sizeof text, "%s", files[_i]);
            text[at] = *slip;
            const reel_tensor table = read_file(&(File){text});
            ck_assert_msg(reel_check(table) || reel_tensor_size(table, 0) == 3, "%s", text);
            reel_tensor_free(table);
        }
    }
}
END_TEST

START_TEST(missing_values_are_read_on_request) {
    const reel_tensor table =
        read_file(&(File){"a,b\nNA,True\n,\n\n-Inf,?\n", {.allow_missing = true}});
    double *values = values_of(table);
    ck_assert_int_eq(reel_tensor_count(table), 6);
    ck_assert(isnan(values[0]) && values[1] == 1 && isnan(values[2]) && isnan(values[3]));
    ck_assert(values[4] == -INFINITY && isnan(values[5]));
    free(values);
    reel_tensor_free(table);
}
END_TEST

// The file spans several buffers, whose ends fall anywhere in a line.
START_TEST(printed_doubles_come_back_exactly) {
    enum { COUNT = 12000 };
    static double wanted[COUNT], got[COUNT];
    Draws draws = {.key = 1};
    FILE *file = fopen("t.csv", "w");
    for (int i = 0; i < COUNT; i++) {
        wanted[i] = ldexp(draw_normal(&draws), (int)draw_between(&draws, -70, 70));
        fprintf(file, "%.17g%s", wanted[i], i % 2 ? "\r\n" : ",");
    }
    fflush(file);
    const reel_tensor table = reel_csv_read("t.csv", &(reel_csv_config){.dtype = REEL_FLOAT64});
    ASSERT_OK(reel_read(table, got, sizeof got));
    ck_assert_mem_eq(got, wanted, sizeof got);
    reel_tensor_free(table);
    fputc(0, file);
    fclose(file);
    ASSERT_FAILS(reel_check(reel_csv_read("t.csv", NULL)), REEL_ERROR_FORMAT,
                 "line 6001 holds a zero byte");
}
END_TEST

static const struct {
    const char *start, *text;
    int64_t memory;
    reel_status status;
    const char *words;
} bombs[] = {
    {"1,2\n", "3", 128 * MIB, REEL_ERROR_FORMAT, "line 2 has more than 33554432 bytes, the limit"},
    {"1,2\n\"", "3,4\n", 128 * MIB, REEL_ERROR_FORMAT, "not closed within 33554432 bytes"},
    {"", "# \n", MIB, REEL_ERROR_FORMAT, "the limit of 50 title lines"},
    {"", "3,4\n", MIB, REEL_ERROR_MEMORY, "reel_memory_set_limit"},
};

START_TEST(a_file_past_a_limit_is_refused_without_being_read_to_its_end) {
    write_bomb("t.csv", bombs[_i].start, strlen(bombs[_i].start), bombs[_i].text);
    caps_impose(bombs[_i].memory);
    ASSERT_FAILS(reel_check(reel_csv_read("t.csv", NULL)), bombs[_i].status, bombs[_i].words);
    caps_lift();
}
END_TEST

// Text with as many spaces is one column.
START_TEST(a_line_has_at_most_2_to_the_20_columns) {
    enum { COLUMNS = 1 << 20 };
    char *text = malloc(2 * COLUMNS + 32);
    caps_impose(32 * MIB);
    for (int spaced = 0; spaced < 2; spaced++) {
        char *end = stpcpy(text, spaced ? "a,note\n7," : "");
        for (int i = 0; i <= COLUMNS; i++) end = stpcpy(end, spaced ? "x " : "1,");
        const reel_tensor table =
            read_file(&(File){text, {(const char *[]){spaced ? "note" : NULL, NULL}}});
        if (spaced)
            ASSERT_VALUES(table, REEL_SHAPE(1, 1), 7);
        else
            ASSERT_FAILS(reel_check(table), REEL_ERROR_FORMAT, "1048576 columns, the limit");
        reel_tensor_free(table);
    }
    caps_lift();
    free(text);
}
END_TEST

START_TEST(any_number_of_columns_may_be_ignored) {
    enum { COLUMNS = 150000, KEPT = 777 };
    static char names[COLUMNS][16];
    static const char *ignore[COLUMNS];
    FILE *file = fopen("t.csv", "w");
    for (int i = 0; i < COLUMNS; i++) {
        snprintf(names[i], sizeof *names, "gene%d", i);
        fprintf(file, "%s,", names[i]);
        if (i != KEPT) ignore[i - (i > KEPT)] = names[i];
    }
    for (int i = 0; i < COLUMNS; i++) fprintf(file, "%c%d", i ? ',' : '\n', i);
    ck_assert_int_eq(fclose(file), 0);
    caps_impose(32 * MIB);
    const reel_tensor table = reel_csv_read("t.csv", &(reel_csv_config){ignore});
    ASSERT_VALUES(table, REEL_SHAPE(1, 1), KEPT);
    reel_tensor_free(table);
    caps_lift();
}
END_TEST

START_TEST(unquoted_text_with_another_separator_needs_the_config) {
    File file = {"a,note,b,c\n1.5,x;y,2,-3\n4,x;z,0.25,600\n", {(const char *[]){"note", NULL}}};
    ASSERT_FAILS(reel_check(read_file(&file)), REEL_ERROR_NOT_FOUND, "set `separator`");
    file.config.separator = ',';
    assert_table(read_file(&file));
}
END_TEST

START_TEST(any_allocation_may_fail) {
    const File file = {"a,x,b,y,c\n1.5,,2,,-3\n4,,0.25,,600\n", {(const char *[]){"y", "x", NULL}}};
    for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
        sweep_arm(&sweep);
        const reel_tensor table = read_file(&file);
        if (!sweep_failed(&sweep, reel_check(table))) assert_table(table);
    }
}
END_TEST

START_TEST(configs_are_checked) {
    const reel_csv_config bad[] = {{.dtype = REEL_INT64}, {.separator = '"'}, {.decimal_mark = ';'},
                                   {.header = 3},         {.labels = 3},      {.skip_lines = -1},
                                   {.reserved = {1}}};
    for (size_t i = 0; i < REEL_COUNT(bad); i++)
        ASSERT_FAILS(reel_check(read_file(&(File){"1,2\n", bad[i]})), REEL_ERROR_ARGUMENT,
                     "config");
    const File file = {"a,b\n1,2\n", {(const char *[]){"a", "z", "c", NULL}}};
    ASSERT_FAILS(reel_check(read_file(&file)), REEL_ERROR_NOT_FOUND, "no column is named \"z\"");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, every_variation_gives_the_same_table, 0, REEL_COUNT(variations));
    tcase_add_loop_test(tests, what_is_ambiguous_or_damaged_is_refused_with_its_place, 0,
                        REEL_COUNT(refusals));
    tcase_add_loop_test(tests, no_slip_loses_a_row, 0, 4);
    tcase_add_test(tests, a_row_does_not_stand_in_for_a_short_header);
    tcase_add_test(tests, missing_values_are_read_on_request);
    tcase_add_test(tests, printed_doubles_come_back_exactly);
    tcase_add_loop_test(tests, a_file_past_a_limit_is_refused_without_being_read_to_its_end, 0,
                        REEL_COUNT(bombs));
    tcase_add_test(tests, a_line_has_at_most_2_to_the_20_columns);
    tcase_add_test(tests, any_number_of_columns_may_be_ignored);
    tcase_add_test(tests, unquoted_text_with_another_separator_needs_the_config);
    tcase_add_test(tests, any_allocation_may_fail);
    tcase_add_test(tests, configs_are_checked);
}
