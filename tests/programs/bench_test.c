#include "programs/program.h"

// The counts are those of the PyTorch twins. The sizes are small and odd where the count allows.
static const struct {
    const char *workload, *flags, *parameters;
} runs[] = {
    {"mlp", "", "235146"},
    {"convnet", "", "421642"},
    {"autoencoder", " --size 11", "66689"},
    {"resnet20", " --size 9", "272474"},
    {"resnet18", " --size 9 --eval", "11689512"},
    {"resnet50", " --size 9 --eval", "25557032"},
    {"mobilenet", " --size 9", "4231976"},
    {"conv1d", " --size 301", "143882"},
    {"gpt", " --size 9", "3186432"},
    {"lstm", " --size 9", "958560"},
};

START_TEST(each_workload_prints_its_line) {
    const Outcome outcome =
        run_program("reel-bench %s --batch 2 --seconds 0%s", runs[_i].workload, runs[_i].flags);
    char start[256];
    snprintf(start, sizeof start,
             "{\"workload\": \"%s\", \"mode\": \"reel\", \"reel\": \"%s\", \"parameters\": %s, "
             "\"batch\": 2, \"step_ms\": ",
             runs[_i].workload, reel_version(), runs[_i].parameters);
    assert_says(outcome, start);
    assert_says(outcome, ", \"peak_rss_mib\": ");
    assert_says(outcome, ", \"precision\": \"float32\", \"ranks\": 1}\n");
}
END_TEST

START_TEST(each_workload_runs_in_bfloat16) {
    assert_says(run_program("reel-bench %s --batch 2 --seconds 0 --bf16%s", runs[_i].workload,
                            runs[_i].flags),
                "\"precision\": \"bfloat16\"");
}
END_TEST

START_TEST(a_precision_that_would_have_no_effect_is_refused) {
    assert_refuses(run_program("reel-bench mlp --tf32"), "--tf32 needs a GPU");
    assert_refuses(run_program("reel-bench mlp --tf32 --bf16"), "not both");
}
END_TEST

START_TEST(a_size_that_the_model_cannot_take_is_refused) {
    assert_refuses(run_program("reel-bench conv1d --size 20 --seconds 0"), "model.");
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, each_workload_prints_its_line, 0, REEL_COUNT(runs));
    tcase_add_loop_test(tests, each_workload_runs_in_bfloat16, 0, REEL_COUNT(runs));
    tcase_add_test(tests, a_precision_that_would_have_no_effect_is_refused);
    tcase_add_test(tests, a_size_that_the_model_cannot_take_is_refused);
}
