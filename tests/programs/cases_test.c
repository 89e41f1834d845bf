// The cases that scripts/make_cases has made from PyTorch.
#include "programs/program.h"

#include <glob.h>

START_TEST(every_case_from_pytorch_passes) {
    glob_t files;
    ck_assert_int_eq(glob(TESTS_FOLDER "/cases/*.h5", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        assert_says(run_program("reel-replay %s", files.gl_pathv[i]), " passed, 0 failed");
    globfree(&files);
}
END_TEST

TESTS {
    tcase_add_test(tests, every_case_from_pytorch_passes);
}
