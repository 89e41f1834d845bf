// Ctrl-C and SIGTERM in the examples.
#include "dist/launch.h"
#include "support/files.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// The signal comes once the program has printed `words`, with several more lines to go.
static const struct {
    const char *line, *words;
} examples[] = {
    {"pinn --steps 25", "step 5 "},
    {"mnist --data d --size 4 --batch 2 --epochs 3", "step 2 "},
    {"resnet --data d --size 4 --batch 4 --epochs 3", "step 1 "},
    {"autoencoder --data d --epochs 4", "epoch 0"},
    {"gpt text --steps 10 --batch 2 --context 4 --layers 1 --width 8 --dropout 0.2 --sample 9",
     "step 2:"},
    {"finetune --data d --weights start.safetensors --size 4 --batch 4 --head-epochs 2 --epochs 1",
     "step 1 "},
};

static void setup(void) {
    scratch_enter();
    const char *const pictures[] = {"plain.jpg", "progressive.jpg", "palette.png", "alpha.png",
                                    "cmyk.jpg"};
    char path[512];
    for (size_t i = 0; i < 2 * REEL_COUNT(pictures); i++) {
        snprintf(path, sizeof path, "%s/io/pictures/%s", TESTS_FOLDER, pictures[i / 2]);
        const Bytes picture = read_bytes(path);
        snprintf(path, sizeof path, "d/%zu/%s", i % 2, pictures[i / 2]);
        write_bytes(path, picture.data, picture.size);
        free(picture.data);
    }
    const char text[] = "Between any two steps, the checkpoint holds all that the run knows.";
    write_bytes("text", text, strlen(text));
}

static void write_weights(void) {
    const reel_module model = reel_resnet_new(20, 10, NULL);
    ASSERT_OK(reel_module_init(model, 1));
    ASSERT_OK(reel_weights_save("start.safetensors", model, NULL));
    reel_module_free(model);
}

static int64_t saved_step(const char *path) {
    int64_t step;
    const reel_entry entry = reel_int_entry("step", &step);
    ASSERT_OK(reel_checkpoint_load(path, &entry, 1, NULL));
    return step;
}

// It says where it stopped, which is before the end.
static void assert_stopped(Outcome outcome, int signal) {
    ck_assert_msg(outcome.status == 128 + signal, "status %d: %s", outcome.status, outcome.err);
    char words[80];
    snprintf(words, sizeof words, "stopped after step %d and saved cut.h5",
             (int)saved_step("cut.h5"));
    ck_assert_msg(strstr(outcome.out, words), "%.2000s", outcome.out);
    ck_assert(!files_are_equal("cut.h5", "whole.h5"));
}

START_TEST(each_signal_saves_and_the_run_resumes_exactly) {
    const char *line = examples[_i].line;
    if (strstr(line, "--weights")) write_weights();
    assert_says(run_program("%s --checkpoint whole.h5", line), examples[_i].words);
    for (int i = 0; i < 2; i++) {
        const int signal = (_i + i) % 2 ? SIGTERM : SIGINT;
        remove("cut.h5");
        Running running = start_program("%s --checkpoint cut.h5", line);
        await_words(&running, examples[_i].words);
        kill(running.process, signal);
        assert_stopped(finish_program(&running), signal);
    }
    assert_says(run_program("%s --checkpoint cut.h5 --resume", line), "resuming from cut.h5");
    ck_assert(files_are_equal("cut.h5", "whole.h5"));
}
END_TEST

START_TEST(a_run_that_was_meant_to_resume_keeps_the_earlier_one) {
    assert_says(run_program("%s --checkpoint cut.h5", examples[1].line), examples[1].words);
    const Bytes whole = read_bytes("cut.h5");
    write_bytes("whole.h5", whole.data, whole.size);
    free(whole.data);
    const char *file = _i ? "linked.h5" : "cut.h5";
    if (_i) ck_assert(!rename("cut.h5", file) && !symlink(file, "cut.h5"));
    for (int i = 0; i < 2; i++) {
        Running running = start_program("%s --checkpoint cut.h5", examples[1].line);
        await_words(&running, examples[1].words);
        kill(running.process, SIGINT);
        assert_stopped(finish_program(&running), SIGINT);
    }
    ck_assert(files_are_equal(_i ? "linked.h5.1" : "cut.h5.1", "whole.h5"));
    ck_assert_int_lt(saved_step(_i ? "linked.h5.2" : "cut.h5.2"), saved_step("whole.h5"));
    ck_assert_int_lt(saved_step(file), saved_step("whole.h5"));
    ck_assert_int_ne(access(_i ? "linked.h5.3" : "cut.h5.3", F_OK), 0);
}
END_TEST

// Ctrl-C goes to every program of a pipeline, and the reader may be gone first.
START_TEST(a_closed_output_saves_too) {
    Running running = start_program("%s --checkpoint cut.h5", examples[1].line);
    await_words(&running, examples[1].words);
    close(running.out);
    running.out = -1;
    ck_assert_int_eq(finish_program(&running).status, 128 + SIGPIPE);
    ck_assert_int_ge(saved_step("cut.h5"), 2);
}
END_TEST

// Nothing reads its output, so it cannot get to its end.
START_TEST(a_second_ctrl_c_ends_it_at_once) {
    Running running = start_program("%s --checkpoint cut.h5", examples[0].line);
    ck_assert_int_eq(poll(&(struct pollfd){running.out, POLLIN}, 1, -1), 1);
    int status;
    for (int i = 0; i < 2; i++) { // SIGTERM may come from a scheduler and from its launcher too
        kill(running.process, SIGTERM);
        usleep(150000);
        ck_assert_int_eq(waitpid(running.process, &status, WNOHANG), 0);
    }
    for (; waitpid(running.process, &status, WNOHANG) == 0; usleep(150000))
        kill(running.process, SIGINT);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
    close(running.out);
    fclose(running.err);
}
END_TEST

static pid_t last_child_of(pid_t parent) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent, parent);
    FILE *file = fopen(path, "r");
    char children[64];
    ck_assert(file && fgets(children, sizeof children, file));
    fclose(file);
    return (pid_t)strtol(strchr(children, ' '), NULL, 10);
}

// mpirun reads ahead, so this run has no end. It is compared a step after it stopped.
START_TEST(ranks_stop_at_one_step_when_one_has_the_signal) {
    if (!can_launch()) return;
    const char *line = _i ? "resnet --sync-bn" : "mnist";
    const char *flags = "--data d --size 4 --batch 4 --epochs 1000000 --threads 1 --checkpoint";
    Running running = start_program("%s%s %s cut.h5", launcher(2), line, flags);
    await_words(&running, "step 1 ");
    kill(last_child_of(running.process), SIGTERM);
    ck_assert_int_eq(finish_program(&running).status, 128 + SIGTERM);
    const int next = (int)saved_step("cut.h5") + 1;
    assert_says(launch(2, "%s %s cut.h5 --max-steps %d --resume", line, flags, next), "resuming");
    assert_says(launch(2, "%s %s whole.h5 --max-steps %d", line, flags, next), "test accuracy");
    ck_assert(files_are_equal("cut.h5", "whole.h5"));
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, setup, scratch_leave);
    tcase_add_loop_test(tests, each_signal_saves_and_the_run_resumes_exactly, 0,
                        REEL_COUNT(examples));
    tcase_add_loop_test(tests, a_run_that_was_meant_to_resume_keeps_the_earlier_one, 0, 2);
    tcase_add_test(tests, a_closed_output_saves_too);
    tcase_add_test(tests, a_second_ctrl_c_ends_it_at_once);
    tcase_add_loop_test(tests, ranks_stop_at_one_step_when_one_has_the_signal, 0, 2);
}
