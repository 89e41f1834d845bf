// The reel command.
#include "io/foreign.h"
#include "programs/program.h"

#include <string.h>
#include <unistd.h>

static void setup(void) {
    scratch_enter();
    const reel_module model = reel_dense_new(3, 2, NULL);
    const reel_entry entries[] = {reel_module_entry("model", model),
                                  reel_int_entry("step", &(int64_t){12}),
                                  reel_text_entry("note", (char[]){"a\nb"}, 4)};
    ASSERT_OK(reel_module_init(model, 1));
    ASSERT_OK(reel_checkpoint_save("run.h5", entries, REEL_COUNT(entries)));
    reel_module_free(model);
}

START_TEST(inspect_lists_what_convert_writes) {
    assert_says(run_program("reel inspect run.h5"), "model         module\n"
                                                    "model/bias    float32 [2]\n"
                                                    "model/weight  float32 [2, 3]\n"
                                                    "note          text = \"a\\x0ab\"\n"
                                                    "step          int64 [] = 12\n"
                                                    "3 tensors, 9 elements\n"
                                                    "checkpoint: its seal holds");
    assert_says(run_program("reel convert run.h5 w.safetensors --dtype float16 --add-prefix fc."),
                "");
    const Outcome outcome = run_program("reel inspect w.safetensors");
    assert_says(outcome, "fc.weight  float16 [2, 3]\n2 tensors");
    assert_says(outcome, "no checksum");
}
END_TEST

START_TEST(damage_and_edits_exit_with_1) {
    put_text("run.h5", "note", "edited");
    assert_refuses(run_program("reel inspect run.h5"), "reel convert --reseal");
    assert_says(run_program("reel inspect --unsealed run.h5"), "without a sound seal");
    assert_says(run_program("reel convert --reseal run.h5 sealed.h5"), "");
    assert_says(run_program("reel inspect sealed.h5"), "text = \"edited\"");
    ck_assert_int_eq(truncate("sealed.h5", 1000), 0);
    assert_refuses(run_program("reel convert sealed.h5 w.safetensors"),
                   "reel: sealed.h5: the file has 1000 bytes");
    ck_assert_int_eq(count_files("."), 2);
}
END_TEST

START_TEST(names_cannot_act_on_the_terminal) {
    write_safetensors("w.safetensors",
                      "{\"\\u001b[2J\\u009b\\u202e\\u00e9\":{\"dtype\":\"\\u0007\",\"shape\":[],"
                      "\"data_offsets\":[0,0]}}",
                      NULL, 0);
    const Outcome outcome = run_program("reel inspect w.safetensors");
    const char *const escaped = "\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\xc3\xa9";
    assert_refuses(outcome, escaped);
    assert_refuses(outcome, "its dtype, \\x07,");
    ck_assert_ptr_nonnull(strstr(outcome.out, escaped));
}
END_TEST

START_TEST(usage_errors_exit_with_2) {
    assert_says(run_program("reel --version"), reel_version());
    assert_says(run_program("reel --help"), "inspect");
    assert_says(run_program("reel convert --help"), "--reseal");
    static const char *const lines[] = {"",
                                        " inspct",
                                        " inspect",
                                        " inspect a b",
                                        " inspect -x a",
                                        " convert a b --entry",
                                        " convert a b --dtype int64",
                                        " convert a b --reseal --entry model"};
    for (size_t i = 0; i < REEL_COUNT(lines); i++) {
        const Outcome outcome = run_program("reel%s", lines[i]);
        ck_assert(outcome.status == 2 && *outcome.err && !*outcome.out);
    }
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, scratch_leave);
    tcase_add_test(tests, inspect_lists_what_convert_writes);
    tcase_add_test(tests, damage_and_edits_exit_with_1);
    tcase_add_test(tests, names_cannot_act_on_the_terminal);
    tcase_add_test(tests, usage_errors_exit_with_2);
}
