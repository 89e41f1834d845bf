// What the sub-commands of `reel` share. Each has a file, and a row in the table in main.c.
#ifndef REEL_TOOL_H
#define REEL_TOOL_H

#include "common/command.h"

enum { EXIT_USAGE = 2, MAX_OPTIONS = 16 };

typedef struct {
    const char *name;
    const char *operands; // as the help shows them
    int operand_count;
    const char *summary; // one line
    const char *about;
    Flag options[MAX_OPTIONS];   // up to the first without a name
    int (*run)(char **operands); // gives the exit status
} Subcommand;

extern const Subcommand inspect_command, convert_command, run_command, export_command;

// Prints text that may come from a file, with \xNN for whatever a terminal could act on.
void print_text(FILE *stream, const char *text);

// Prints a message, likewise, and returns EXIT_FAILURE.
int complain(const char *message);

// Prints a message, and exits with EXIT_USAGE.
_Noreturn void usage_error(const char *format, ...) REEL_PRINTF(1, 2);

#endif
