#include "programs/program.h"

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

Outcome run_program(const char *format, ...) {
    char line[1024], *words[32] = {0}, *rest = line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (size_t i = 0; rest && i + 1 < REEL_COUNT(words); i++) words[i] = strsep(&rest, " ");

    char path[PATH_MAX + sizeof line];
    snprintf(path, sizeof path, "%s/%s", *line == '/' ? "" : programs_folder(), line);

    FILE *out = tmpfile(), *err = tmpfile();
    ck_assert(out && err);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(err), STDERR_FILENO);
    pid_t child;
    ck_assert_msg(!posix_spawn(&child, path, &actions, NULL, words, environ), "no %s", line);
    posix_spawn_file_actions_destroy(&actions);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);

    Outcome outcome = {WEXITSTATUS(status)};
    read_back(out, outcome.out, sizeof outcome.out);
    read_back(err, outcome.err, sizeof outcome.err);
    // A sanitizer's report also ends in status 1, so it could pass for a refusal.
    const bool reported = strstr(outcome.err, "Sanitizer") || strstr(outcome.err, "runtime error");
    ck_assert_msg(WIFEXITED(status) && !reported, "%s crashed: %.1500s", line, outcome.err);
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
