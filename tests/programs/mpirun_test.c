// The programs, started by mpirun.
#include "dist/launch.h"
#include "support/files.h"

#include <reel/formats.h>
#include <string.h>

static void assert_says_once(Outcome outcome, const char *words) {
    assert_says(outcome, words);
    ck_assert_ptr_null(strstr(strstr(outcome.out, words) + 1, words));
}

static void write_data(void) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_OK(reel_npy_write(
        "x.npy", reel_random_normal(tape, "x", REEL_SHAPE(20, 1, 8, 8), REEL_FLOAT32, REEL_CPU)));
    ASSERT_OK(
        reel_npy_write("y.npy", reel_random_integers(tape, "y", REEL_SHAPE(20), 3, REEL_CPU)));
    reel_tape_free(tape);
}

START_TEST(an_example_needs_no_other_change) {
    if (!can_launch()) return;
    write_data();
    assert_says_once(launch(2, "%s --data . --batch 5 --epochs 1 --checkpoint run.h5",
                            _i ? "resnet --sync-bn" : "mnist"),
                     "test accuracy");
    ck_assert_int_eq(count_files("."), 3);
}
END_TEST

START_TEST(an_example_ends_the_job_with_the_cause) {
    if (can_launch()) assert_refuses(launch(2, "mnist --data nowhere"), " of 2: ");
}
END_TEST

START_TEST(the_benchmark_shares_its_batch) {
    if (can_launch())
        assert_says_once(launch(2, "reel-bench mlp --threads 1 --seconds 0"), "\"ranks\": 2");
}
END_TEST

START_TEST(a_host_program_passes_its_own_communicators) {
    if (!can_launch()) return;
    const Outcome outcome = launch(3, "mpi-host");
    assert_says(outcome, "2 is rank 1 of 2, and has 22");
    assert_says(outcome, "1 is rank 0 of 1, and has 11");
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, an_example_needs_no_other_change, 0, 2);
    tcase_add_test(tests, an_example_ends_the_job_with_the_cause);
    tcase_add_test(tests, the_benchmark_shares_its_batch);
    tcase_add_test(tests, a_host_program_passes_its_own_communicators);
}
