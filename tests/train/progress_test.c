#include "support/shared_tape.h"
#include "train/text.h"

#include <fcntl.h>
#include <reel/progress.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void run(FILE *stream, reel_progress_config config, int steps) {
    const reel_progress progress = reel_progress_new(stream, 3, 200, &config);
    const reel_tensor loss = VALUES(tape, REEL_SCALAR, 0.25);
    for (int i = 0; i < steps; i++) ASSERT_OK(reel_progress_step(progress, loss));
    reel_progress_free(progress);
    fflush(stream);
}

START_TEST(a_file_gets_ten_plain_lines_an_epoch) {
    FILE *file = fopen("out", "w");
    run(file, (reel_progress_config){.first_step = 200, .last_step = 405}, 205);
    fclose(file);
    ck_assert(count_in_file("out", "\n") == 11 && count_in_file("out", " left\n") == 10);
    ck_assert_int_eq(count_in_file("out", "epoch 2/3  step 400  loss 0.2500  "), 1);
    ck_assert_int_eq(count_in_file("out", "epoch 3/3  step 405  loss 0.2500  "), 1);
    ck_assert(!count_in_file("out", "\r") && !count_in_file("out", "\033"));
}
END_TEST

START_TEST(a_terminal_gets_a_bar_that_fits_and_a_finished_line) {
    const unsigned short columns = _i ? 120 : 30;
    const int screen = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(screen >= 0 && !unlockpt(screen));
    ck_assert_int_eq(ioctl(screen, TIOCSWINSZ, &(struct winsize){24, columns}), 0);
    FILE *terminal = fdopen(open(ptsname(screen), O_WRONLY | O_NOCTTY), "w");
    run(terminal, (reel_progress_config){.first_step = 99}, 1);
    char text[200] = "";
    for (size_t length = 0; !strchr(text, '\n'); length++)
        ck_assert(length + 1 < sizeof text && read(screen, text + length, 1) == 1);
    if (_i)
        ck_assert_ptr_eq(
            strstr(text, "\r[##########..........] epoch 1/3  step 100  loss 0.2500  "), text);
    else
        ck_assert_str_eq(text, "\repoch 1/3  step 100  loss 0.2\033[K\r\n");
    fclose(terminal);
    close(screen);
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    ASSERT_REFUSED(reel_progress_new(NULL, 1, 1, NULL), REEL_ERROR_ARGUMENT, "the stream is NULL");
    ASSERT_REFUSED(reel_progress_new(stdout, 1, 0, NULL), REEL_ERROR_ARGUMENT,
                   "1 epochs of 0 steps");
    const reel_progress progress = reel_progress_new(stdout, INT64_MAX, 1000, NULL);
    ASSERT_OK(reel_progress_step(progress, REEL_NONE));
    const reel_tensor failed = reel_add(tape, ones(REEL_SHAPE(2)), ones(REEL_SHAPE(3)));
    ASSERT_FAILS(reel_progress_step(progress, failed), REEL_ERROR_SHAPE, "reel_add");
    reel_progress_free(progress);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_checked_fixture(tests, open_tape, close_tape);
    tcase_add_test(tests, a_file_gets_ten_plain_lines_an_epoch);
    tcase_add_loop_test(tests, a_terminal_gets_a_bar_that_fits_and_a_finished_line, 0, 2);
    tcase_add_test(tests, bad_arguments_are_refused);
}
