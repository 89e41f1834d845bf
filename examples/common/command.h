// The command line of a program: its flags, its help, and its way of giving up.
#ifndef COMMON_COMMAND_H
#define COMMON_COMMAND_H

#include <reel/distributed.h>
#include <reel/reel.h>

enum { MAX_REPEATS = 4096 };

// The values of a flag that may be given again and again.
typedef struct {
    const char *items[MAX_REPEATS];
    size_t count;
} TextList;

// One of the six pointers is set. It keeps its value unless the flag is given.
typedef struct {
    const char *name;  // without the dashes
    const char *value; // what the help calls its value; NULL for a switch
    const char *help;
    bool *on;
    const char **text;
    TextList *list;
    int64_t *integer;
    double *real;
    reel_device *device; // must be one that can be used here
    int64_t min, max;    // for an integer or a real
} Flag;

typedef struct {
    const char *about;
    const char *operand; // what the help calls the one argument that is no flag, if there is one
    const Flag *flags;
    size_t flag_count;
    char ***rest;     // if set, there may be any number of operands: it gets them, and then NULL
    const char *name; // as the user types it; default: the program's
    void (*refuse)(
        const char *message); // says what is wrong with the line, and exits; default: die
} Command;

// Sets the flags and returns the operand. Exits after --help, and on anything it cannot accept.
const char *parse_command(int argc, char **argv, const Command *command);

// Joins the other processes that mpirun has started, if any, and turns a GPU into this one's own.
// From then on only rank 0 prints its results.
reel_group join_job(const reel_group_config *config, reel_device *device);

// Prints a message and exits with status 1, ending the whole job if it has joined one.
_Noreturn void die(const char *format, ...) REEL_PRINTF(1, 2);

// Dies with Reel's message unless the status is REEL_OK.
void must(reel_status status);

// Seconds on a clock that never goes back.
double seconds_now(void);

#endif
