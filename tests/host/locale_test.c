// Turkish has a decimal comma, its own order of letters, and an I whose lower case is not i.
#include "host/tour.h"

#include <locale.h>
#include <stdlib.h>

// Few machines have it installed, so the test compiles it.
static void use_turkish(void) {
    ck_assert_msg(system("localedef -i tr_TR -f ISO-8859-9 ./tr_test") == 0,
                  "localedef needs the sources in Debian's package \"locales\"");
    char *folder = realpath(".", NULL);
    setenv("LOCPATH", folder, 1);
    free(folder);
    ck_assert_ptr_nonnull(setlocale(LC_ALL, "tr_test"));
    unsetenv("LOCPATH");
}

static void assert_turkish(void) {
    ck_assert_str_eq(setlocale(LC_ALL, NULL), "tr_test");
    ck_assert(uselocale((locale_t)0) == LC_GLOBAL_LOCALE);
    ck_assert_str_eq(localeconv()->decimal_point, ",");
}

START_TEST(the_locale_changes_no_file_and_is_left_alone) {
    tour_prepare();
    tour("usual", NULL);
    use_turkish();
    tour("other", assert_turkish);
    assert_turkish();
    setlocale(LC_ALL, "C");
    assert_same_tours("usual", "other");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, the_locale_changes_no_file_and_is_left_alone);
}
