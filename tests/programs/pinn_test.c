#include "programs/program.h"

#include <stdlib.h>
#include <string.h>

static double error_after(int steps) {
    const Outcome outcome = run_program("pinn --steps %d", steps);
    assert_says(outcome, "largest error ");
    return strtod(strstr(outcome.out, "largest error ") + strlen("largest error "), NULL);
}

START_TEST(the_network_finds_the_exact_solution) {
    ck_assert_double_gt(error_after(1), 0.5);
    ck_assert_double_lt(error_after(1000), 0.03);
}
END_TEST

TESTS {
    tcase_add_test(tests, the_network_finds_the_exact_solution);
}
