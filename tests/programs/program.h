// Running the built programs as a user would.
#ifndef PROGRAMS_PROGRAM_H
#define PROGRAMS_PROGRAM_H

#include "support/test.h"

typedef struct {
    int status; // the exit status; a program that dies of a signal fails the test
    char out[8192], err[4096];
} Outcome;

// The folder that holds the tests' own program.
const char *programs_folder(void);

// Runs a program from there, or by its full path. Spaces part the line into arguments.
Outcome run_program(const char *format, ...) REEL_PRINTF(1, 2);

// The same in parts. A program that is started so gets no more than one write ahead of the test's
// reading, which can therefore act at a known point of its run.
typedef struct {
    pid_t process;
    int out;
    FILE *err;
    Outcome outcome; // so far
} Running;

Running start_program(const char *format, ...) REEL_PRINTF(1, 2);
void await_words(Running *running, const char *words);
Outcome finish_program(Running *running);

// It exited with 0, printed `words`, and complained of nothing.
void assert_says(Outcome outcome, const char *words);

// It exited with 1, and its complaint has `words`.
void assert_refuses(Outcome outcome, const char *words);

#endif
