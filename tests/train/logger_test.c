#include "support/values.h"
#include "train/text.h"

#include <locale.h>
#include <math.h>
#include <reel/logger.h>
#include <sys/resource.h>

static const char *const columns[] = {"step", "loss", "validation_loss", "=a<b"};
#define HEADER "step,loss,validation_loss,'=a<b\n"

static reel_logger resumed_at(double position) {
    const reel_logger_config config = {.position = position, .resume = true};
    return reel_logger_new("log.csv", columns, REEL_COUNT(columns), &config);
}

static void assert_log_is(const char *wanted) {
    char *text = read_text("log.csv");
    ck_assert_str_eq(text, wanted);
    free(text);
}

START_TEST(rows_are_written_at_once_and_exactly) {
    const reel_logger log = resumed_at(0);
    ASSERT_OK(reel_logger_add(log, NUMBERS(1, 0.1, NAN, -INFINITY)));
    ASSERT_OK(reel_logger_add(log, NUMBERS(2e6, 0.1 + 0.2, 1e-300, NAN)));
    ASSERT_FAILS(reel_logger_add(log, NUMBERS(3, 1)), REEL_ERROR_ARGUMENT,
                 "2 values, but the log has 4");
    ASSERT_FAILS(reel_logger_add(log, NUMBERS(NAN, 1, 1, 1)), REEL_ERROR_ARGUMENT, "position");
    const char *wanted = HEADER "1,0.1,,-inf\n2000000,0.30000000000000004,1e-300,\n";
    assert_log_is(wanted);
    reel_logger_free(log);
    reel_logger_free(resumed_at(2e6));
    assert_log_is(wanted);
    reel_logger_free(reel_logger_new("log.csv", columns, REEL_COUNT(columns), NULL));
    assert_log_is(HEADER);
}
END_TEST

START_TEST(resuming_neither_loses_nor_repeats_a_row) {
    const char *found = (const char *[]){
        HEADER "1,5,,0\n2,4,,0\n3,3,,0\n4,2,,0\n", // ran on, unsaved
        HEADER "1,5,,0\n2,4,,0\n1",                // died in a row
        "\xEF\xBB\xBFstep,loss,validation_loss,'=a<b\r\n1,5,,0\r\n\r\n2,4.0,,0"}[_i]; // edited
    write_bytes("log.csv", found, strlen(found));
    const reel_logger log = resumed_at(2);
    ASSERT_OK(reel_logger_add(log, NUMBERS(3, 3, NAN, 0)));
    assert_log_is(HEADER "1,5,,0\n2,4,,0\n3,3,,0\n");
    ASSERT_OK(reel_logger_write_svg(log, "log.svg", &columns[1], 1));
    ck_assert_int_eq(count_in_file("log.svg", "<circle"), 3);
    reel_logger_free(log);
}
END_TEST

START_TEST(another_file_is_left_alone) {
    const char *found = _i ? "step,loss\n1,2\n" : HEADER "1,5,,0\n2,four,,0\n";
    write_bytes("log.csv", found, strlen(found));
    ASSERT_FAILS(reel_check(resumed_at(9)), _i ? REEL_ERROR_MISMATCH : REEL_ERROR_FORMAT,
                 _i ? "log.csv: its first line is not step," : "log.csv: line 3 is not 4 numbers");
    assert_log_is(found);
}
END_TEST

START_TEST(a_row_that_does_not_fit_is_not_begun) {
    const reel_logger log = resumed_at(0);
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof HEADER + 2, usual.rlim_max});
    const reel_status status = reel_logger_add(log, NUMBERS(1, 2, 3, 4));
    setrlimit(RLIMIT_FSIZE, &usual);
    ASSERT_FAILS(status, REEL_ERROR_IO, "log.csv: cannot write");
    assert_log_is(HEADER);
    reel_logger_free(log);
}
END_TEST

START_TEST(any_numbers_can_be_drawn) {
    const double odd[] = {0,     1,      -1,      5e-324,   1e-285, 1 + 1e-15,
                          1e299, -1e299, 1.7e308, INFINITY, NAN};
    for (size_t i = 0; i < REEL_COUNT(odd); i++) {
        const reel_logger log = reel_logger_new(NULL, columns, REEL_COUNT(columns), NULL);
        for (size_t j = i; j < i + 2; j++) {
            ASSERT_OK(
                reel_logger_add(log, NUMBERS(odd[j % 8], odd[j % REEL_COUNT(odd)], 1, odd[i])));
            ASSERT_OK(reel_logger_write_svg(log, "log.svg", NULL, 0));
            ck_assert(!count_in_file("log.svg", "nan") && !count_in_file("log.svg", "inf"));
            const int charts = fabs(odd[i]) < 1e300 ? 2 : 1;
            ck_assert_int_eq(count_in_file("log.svg", "<g "), charts);
            ck_assert_int_eq(count_in_file("log.svg", ">=a&#60;b<"), charts - 1);
        }
        ASSERT_FAILS(reel_logger_write_svg(log, "log.svg", (const char *[]){"los"}, 1),
                     REEL_ERROR_NOT_FOUND, "\"los\"");
        reel_logger_free(log);
    }
}
END_TEST

// Few machines have a locale with a decimal comma installed, so the test compiles one.
static bool use_decimal_comma(void) {
    const char *source =
        "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
    write_bytes("source", source, strlen(source));
    const char *map = "<code_set_name> ASCII\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n";
    write_bytes("map", map, strlen(map));
    ck_assert_int_ne(system("localedef -c -f ./map -i ./source ./comma 2>/dev/null"), -1);
    char *folder = realpath(".", NULL);
    setenv("LOCPATH", folder, 1);
    const bool found = setlocale(LC_NUMERIC, "comma");
    unsetenv("LOCPATH");
    free(folder);
    return found;
}

START_TEST(a_decimal_comma_changes_no_file) {
    const char *found = HEADER "1,0.5,,0\n";
    write_bytes("log.csv", found, strlen(found));
    reel_logger log = resumed_at(1);
    ASSERT_OK(reel_logger_write_svg(log, "usual.svg", NULL, 0));
    reel_logger_free(log);

    ck_assert(use_decimal_comma());
    log = resumed_at(1);
    ASSERT_OK(reel_logger_write_svg(log, "comma.svg", NULL, 0));
    ASSERT_OK(reel_logger_add(log, NUMBERS(2, 0.25, NAN, 0)));
    ck_assert_str_eq(localeconv()->decimal_point, ",");
    setlocale(LC_NUMERIC, "C");
    assert_log_is(HEADER "1,0.5,,0\n2,0.25,,0\n");
    ck_assert(files_are_equal("usual.svg", "comma.svg"));
    reel_logger_free(log);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, rows_are_written_at_once_and_exactly);
    tcase_add_loop_test(tests, resuming_neither_loses_nor_repeats_a_row, 0, 3);
    tcase_add_loop_test(tests, another_file_is_left_alone, 0, 2);
    tcase_add_test(tests, a_row_that_does_not_fit_is_not_begun);
    tcase_add_test(tests, any_numbers_can_be_drawn);
    tcase_add_test(tests, a_decimal_comma_changes_no_file);
}
