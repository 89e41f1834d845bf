// What the sub-commands of `reel` share. Each has a file, and a row in the table in main.c.
#ifndef REEL_TOOL_H
#define REEL_TOOL_H

#include <reel/reel.h>

enum { EXIT_USAGE = 2, MAX_OPTIONS = 16, MAX_REPEATS = 4096 };

// The values of an option that may be given again and again.
typedef struct {
    const char *items[MAX_REPEATS];
    size_t count;
} TextList;

// One of the three pointers is set. It keeps its value unless the option is given.
typedef struct {
    const char *name;  // without the dashes
    const char *value; // what the help calls its value; NULL for a switch
    const char *help;
    bool *on;
    const char **text;
    TextList *list;
} Option;

typedef struct {
    const char *name;
    const char *operands; // as the help shows them
    int operand_count;
    const char *summary; // one line
    const char *about;
    Option options[MAX_OPTIONS]; // up to the first without a name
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
