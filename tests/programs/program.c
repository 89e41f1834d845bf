#include "programs/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void read_back(FILE *stream, char *text, size_t capacity) {
    rewind(stream);
    text[fread(text, 1, capacity - 1, stream)] = '\0';
    fclose(stream);
}

const char *programs_folder(void) {
    static char self[PATH_MAX];
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", self));
    return dirname(self);
}

REEL_PRINTF(2, 0) static Running spawn(int out, const char *format, va_list arguments) {
    char line[1024], *words[48] = {0}, *rest = line;
    vsnprintf(line, sizeof line, format, arguments);
    for (size_t i = 0; rest && i + 1 < REEL_COUNT(words); i++) words[i] = strsep(&rest, " ");

    char path[PATH_MAX + sizeof line];
    snprintf(path, sizeof path, "%s/%s", *line == '/' ? "" : programs_folder(), line);

    Running running = {.out = -1, .err = tmpfile()};
    ck_assert_ptr_nonnull(running.err);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(running.err), STDERR_FILENO);
    ck_assert_msg(!posix_spawn(&running.process, path, &actions, NULL, words, environ), "no %s",
                  line);
    posix_spawn_file_actions_destroy(&actions);
    return running;
}

// In packet mode each write takes a page of the pipe, and this pipe has only one.
Running start_program(const char *format, ...) {
    int ends[2];
    ck_assert(!pipe2(ends, O_DIRECT | O_CLOEXEC) && fcntl(ends[0], F_SETPIPE_SZ, 1) > 0);
    va_list arguments;
    va_start(arguments, format);
    Running running = spawn(ends[1], format, arguments);
    va_end(arguments);
    close(ends[1]);
    running.out = ends[0];
    return running;
}

static bool read_packet(Running *running) {
    char packet[PIPE_BUF], *out = running->outcome.out;
    const ssize_t bytes = read(running->out, packet, sizeof packet);
    const size_t length = strlen(out);
    if (bytes > 0)
        snprintf(out + length, sizeof running->outcome.out - length, "%.*s", (int)bytes, packet);
    return bytes > 0;
}

void await_words(Running *running, const char *words) {
    while (!strstr(running->outcome.out, words)) {
        if (!read_packet(running))
            ck_abort_msg("it ended without \"%s\": %.1500s", words, finish_program(running).err);
    }
}

Outcome finish_program(Running *running) {
    while (read_packet(running)) continue;
    if (running->out >= 0) close(running->out);
    int status;
    ck_assert_int_eq(waitpid(running->process, &status, 0), running->process);
    Outcome *outcome = &running->outcome;
    outcome->status = WEXITSTATUS(status);
    read_back(running->err, outcome->err, sizeof outcome->err);
    // A sanitizer's report also ends in status 1, so it could pass for a refusal.
    const bool reported =
        strstr(outcome->err, "Sanitizer") || strstr(outcome->err, "runtime error");
    ck_assert_msg(WIFEXITED(status) && !reported, "the program crashed, with signal %d: %.1500s",
                  WTERMSIG(status), outcome->err);
    return *outcome;
}

Outcome run_program(const char *format, ...) {
    FILE *out = tmpfile();
    ck_assert_ptr_nonnull(out);
    va_list arguments;
    va_start(arguments, format);
    Running running = spawn(fileno(out), format, arguments);
    va_end(arguments);
    Outcome outcome = finish_program(&running);
    read_back(out, outcome.out, sizeof outcome.out);
    return outcome;
}

static void expect(bool met, const Outcome *outcome, const char *words) {
    ck_assert_msg(met, "expected \"%s\", but got status %d and:\n%.1500s%.1500s", words,
                  outcome->status, outcome->out, outcome->err);
}

void assert_says(Outcome outcome, const char *words) {
    expect(outcome.status == 0 && strstr(outcome.out, words) && !*outcome.err, &outcome, words);
}

void assert_refuses(Outcome outcome, const char *words) {
    expect(outcome.status == 1 && strstr(outcome.err, words), &outcome, words);
}
