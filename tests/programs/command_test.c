#include "programs/program.h"

static const char *const programs[] = {"mnist", "resnet", "reel-replay", "reel-bench"};

START_TEST(help_lists_the_flags) {
    assert_says(run_program("%s --help", programs[_i]), "--threads N");
}
END_TEST

START_TEST(an_unknown_flag_is_refused) {
    assert_refuses(run_program("%s --colour", programs[_i]), "--colour");
}
END_TEST

static const struct {
    const char *line, *words;
} bad_lines[] = {
    {"mnist --epochs", "--epochs needs a value; see mnist --help"},
    {"mnist --bf16 -xy", "-x is not one of the flags"},
    {"mnist --epochs=", "--epochs was given an empty value"},
    {"mnist --epochs 0", "--epochs takes a whole number from 1 to"},
    {"mnist --epochs 2x", "not \"2x\""},
    {"mnist --epochs 1.5", "not \"1.5\""},
    {"mnist --batch -1", "--batch takes"},
    {"mnist --seed 99999999999999999999", "--seed takes"},
    {"mnist --threads 4294967297", "--threads takes"},
    {"mnist --device tpu", "tpu"},
    {"mnist --model lenet", "--model is mlp or convnet, not \"lenet\""},
    {"mnist --resume", "--resume needs --checkpoint"},
    {"mnist --save-every 5", "--save-every needs --checkpoint"},
    {"mnist --data no-such-folder", "no-such-folder"},
    {"mnist convnet", "unexpected argument \"convnet\""},
    {"resnet --depth 4294967316", "--depth takes"},
    {"reel-replay", "FILE is missing"},
    {"reel-replay a.h5 b.h5", "unexpected argument \"b.h5\""},
    {"reel-bench", "WORKLOAD is missing"},
    {"reel-bench lenet", "no workload \"lenet\""},
    {"reel-bench mlp --seconds nan", "--seconds takes a number"},
    {"reel-bench mlp --seconds -1", "--seconds takes a number"},
};

START_TEST(a_bad_command_line_is_refused) {
    assert_refuses(run_program("%s", bad_lines[_i].line), bad_lines[_i].words);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, help_lists_the_flags, 0, REEL_COUNT(programs));
    tcase_add_loop_test(tests, an_unknown_flag_is_refused, 0, REEL_COUNT(programs));
    tcase_add_loop_test(tests, a_bad_command_line_is_refused, 0, REEL_COUNT(bad_lines));
}
