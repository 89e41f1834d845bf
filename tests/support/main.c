// reel-tests [PREFIX...] runs the suites whose names start with a prefix, or all of them.
// reel-tests --suite NAME runs exactly one.
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

#define SUITE(name, function) void function(TCase *tests);
#include "suites.inc"
#undef SUITE

static const struct {
    const char *name;
    void (*add)(TCase *tests);
} suites[] = {
#define SUITE(name, function) {name, function},
#include "suites.inc" // NOLINT(readability-duplicate-include)
};

static bool is_wanted(const char *name, int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "--suite") == 0) return strcmp(name, argv[2]) == 0;
    for (int i = 1; i < argc; i++) {
        if (strncmp(name, argv[i], strlen(argv[i])) == 0) return true;
    }
    return argc == 1;
}

int main(int argc, char **argv) {
    SRunner *runner = srunner_create(NULL);
    for (size_t i = 0; i < REEL_COUNT(suites); i++) {
        if (!is_wanted(suites[i].name, argc, argv)) continue;
        TCase *tests = tcase_create(suites[i].name);
        tcase_set_timeout(tests, 300); // only to end a hang
        tcase_add_checked_fixture(tests, test_setup, test_teardown);
        suites[i].add(tests);
        Suite *suite = suite_create(suites[i].name);
        suite_add_tcase(suite, tests);
        srunner_add_suite(runner, suite);
    }
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
