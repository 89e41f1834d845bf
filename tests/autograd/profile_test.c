#include "support/modules.h"
#include "support/values.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What three training steps print to standard error.
static void train_and_listen(char *text, size_t capacity) {
    FILE *heard = tmpfile();
    const int saved = dup(STDERR_FILENO);
    const reel_module model =
        prepared(reel_chain(reel_dense_new(64, 256, NULL), reel_dense_new(256, 64, NULL)), 1);
    dup2(fileno(heard), STDERR_FILENO);
    const reel_tape tape = reel_tape_new(REEL_TRAIN, NULL);
    for (int step = 0; step < 3; step++) {
        backward_through(tape, model,
                         reel_full(tape, REEL_SHAPE(16, 64), 1, REEL_FLOAT32, test_device()));
        ASSERT_OK(reel_tape_reset(tape));
    }
    reel_tape_free(tape);
    dup2(saved, STDERR_FILENO);
    close(saved);
    reel_module_free(model);
    rewind(heard);
    text[fread(text, 1, capacity - 1, heard)] = '\0';
    fclose(heard);
}

START_TEST(a_profile_is_printed_only_when_asked_for) {
    char text[8192];
    unsetenv("REEL_PROFILE");
    train_and_listen(text, sizeof text);
    ck_assert_str_eq(text, "");

    setenv("REEL_PROFILE", "1", 1);
    train_and_listen(text, sizeof text);
    unsetenv("REEL_PROFILE");
    ck_assert_ptr_nonnull(strstr(text, "per step over 3 steps"));
    ck_assert_ptr_nonnull(strstr(text, "(all layers)"));
    ck_assert_ptr_nonnull(strstr(text, " (Dense)\n"));
}
END_TEST

TESTS {
    tcase_add_test(tests, a_profile_is_printed_only_when_asked_for);
}
