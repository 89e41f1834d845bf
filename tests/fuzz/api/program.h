// An input of fuzz-api is a program: lines of a function's name and, in hexadecimal, the choices
// that make its arguments. A choice of zero, or one past the end, takes the usual value, so a name
// alone is a valid call. Inputs keep their meaning when functions are added.
//
//     reel_conv_new 0003e1
//     reel_forward
//
// With REEL_FUZZ_TRACE set, each call and its outcome is printed.
#ifndef FUZZ_API_PROGRAM_H
#define FUZZ_API_PROGRAM_H

#include "fuzz.h"

enum { MAX_LINES = 96, MAX_CHOICES = 96 };

// A choice from here up asks for something that is probably wrong.
enum { FIRST_WILD = 224 };

typedef struct {
    const char *name;
    void (*run)(void);
    size_t most_choices; // that it has been seen to use
} Call;

typedef struct {
    Call *call;
    uint8_t choices[MAX_CHOICES];
} Line;

typedef struct {
    Line lines[MAX_LINES];
    size_t count;
} Program;

void call_register(Call *call);
Call *call_named(const char *name, size_t length); // or NULL
Call *call_numbered(size_t number);                // any number

// Lines that name no function are left out. Printing returns the length, and stops when full.
void program_parse(const uint8_t *text, size_t size, Program *program);
size_t program_print(const Program *program, uint8_t *text, size_t capacity);

// Defines how a function is called. The body ends by giving the result to KEEP().
#define FUZZ(function)                                                                             \
    static void run_##function(void);                                                              \
    __attribute__((constructor)) static void register_##function(void) {                           \
        static Call call = {#function, run_##function};                                            \
        call_register(&call);                                                                      \
    }                                                                                              \
    static void run_##function(void)

// The same for a call that needs nothing prepared. Clang evaluates arguments from the left.
#define CALL(function, ...)                                                                        \
    FUZZ(function) {                                                                               \
        KEEP(function(__VA_ARGS__));                                                               \
    }

// And for one of a family, which `caller` takes as its argument.
#define LIKE(caller, function)                                                                     \
    FUZZ(function) {                                                                               \
        caller(function);                                                                          \
    }

// ---- While a line runs

unsigned choose(void);

// The call has been given an unusable handle, so success is a finding; unless it is pardoned.
void doom_call(void);
void pardon_call(void);

void note_outcome(bool succeeded);

// Runs another function's body with this line's choices. Each is judged by its own arguments.
void prepare_by(void (*run)(void));

// For callbacks: may run the program's next lines, inside the call that is under way.
void maybe_interrupt(void);

// Whether this is the program's thread and a line is under way, so that there are choices to make.
bool can_choose(void);

// Whether a callback is running lines.
bool is_interrupting(void);

#endif
