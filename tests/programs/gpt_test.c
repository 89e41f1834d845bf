#include "programs/program.h"
#include "support/files.h"

#include <string.h>

#define VERSE "né 猫 🐈"

static Outcome train_on(const char *start, const char *line, int lines) {
    FILE *file = fopen("text", "w");
    ck_assert_ptr_nonnull(file);
    fputs(start, file);
    for (int i = 0; i < lines; i++) fputs(line, file);
    ck_assert_int_eq(fclose(file), 0);
    return run_program("gpt text --steps 150 --batch 4 --context 8 --layers 1 --width 32 --heads 2 "
                       "--sample 21 --threads 1");
}

START_TEST(it_learns_a_verse_in_whole_characters) {
    const Outcome outcome = train_on("", VERSE "\n", 20);
    assert_says(outcome, "140 characters, 6 distinct");
    const char *last = strstr(outcome.out, "step 150: ");
    ck_assert_ptr_nonnull(last);
    ck_assert_ptr_nonnull(strstr(last, VERSE "\n"));
    ck_assert_str_eq(train_on("\xEF\xBB\xBF", VERSE "\r\n", 20).out, outcome.out);
}
END_TEST

START_TEST(a_file_that_will_not_do_is_explained) {
    assert_refuses(run_program("gpt absent"), "cannot open absent: No such file");
    assert_refuses(run_program("gpt ."), "cannot read .: Is a directory");
    assert_refuses(train_on("", "", 0), "text is empty");
    assert_refuses(train_on("", VERSE, 1), "has 6 characters, but a context of 8 needs 18");
    assert_refuses(train_on("caf\xE9 ", VERSE, 20), "not UTF-8 text after 3 characters");
    assert_refuses(train_on("\xFF\xFE", VERSE, 20), "not UTF-8 text after 0 characters");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, it_learns_a_verse_in_whole_characters);
    tcase_add_test(tests, a_file_that_will_not_do_is_explained);
}
