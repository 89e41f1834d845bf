// Runs a program, and checks what holds for every call.
#include "objects.h"

#include "core/memory.h"

#include <stdlib.h>

enum { DEEPEST = 4 };

typedef struct {
    const Line *line;
    size_t chosen;
    bool doomed, pardoned;
    bool called_back; // so what is drawn now is no argument of the call
} Frame;

static Program program;
static size_t next_line;
static Frame frames[DEEPEST];
static _Thread_local int depth;
static bool tracing;

unsigned choose(void) {
    Frame *frame = &frames[depth - 1];
    if (frame->chosen == MAX_CHOICES) return 0;
    Call *call = frame->line->call;
    if (call->most_choices <= frame->chosen) call->most_choices = frame->chosen + 1;
    return frame->line->choices[frame->chosen++];
}

void doom_call(void) {
    frames[depth - 1].doomed |= !frames[depth - 1].called_back;
}

void pardon_call(void) {
    frames[depth - 1].pardoned = true;
}

void note_outcome(bool succeeded) {
    const Frame *frame = &frames[depth - 1];
    if (tracing)
        fprintf(stderr, "%*s%s %s\n", 4 * (depth - 1), "", frame->line->call->name,
                succeeded ? "succeeded" : reel_last_error());
    const bool took_an_unusable_handle = succeeded && frame->doomed && !frame->pardoned;
    FUZZ_REQUIRE(!took_an_unusable_handle);
}

void prepare_by(void (*run)(void)) {
    Frame *frame = &frames[depth - 1];
    const Frame before = *frame;
    *frame = (Frame){frame->line, frame->chosen};
    run();
    const size_t chosen = frame->chosen;
    *frame = before;
    frame->chosen = chosen;
}

static void run_next_line(void) {
    const Line *line = &program.lines[next_line++];
    frames[depth++] = (Frame){line};
    line->call->run();
    depth--;
}

bool can_choose(void) {
    return depth > 0;
}

bool is_interrupting(void) {
    return depth > 1;
}

void maybe_interrupt(void) {
    if (!can_choose()) return;
    frames[depth - 1].called_back = true;
    const unsigned choice = choose();
    for (unsigned lines = choice < 192 ? 0 : 1 + choice % 3; lines; lines--) {
        if (depth < DEEPEST && next_line < program.count) run_next_line();
    }
}

// No function of the API: it has one of the allocations that follow fail.
FUZZ(fail_an_allocation) {
    const int64_t scale = INT64_C(1) << 2 * (choose() % 3);
    memory_fail_after(1 + scale * (choose() % 32) + choose() % scale);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tracing = getenv("REEL_FUZZ_TRACE");
    program_parse(data, size, &program);
    limit_memory(PROGRAM_MEMORY);
    for (next_line = 0; next_line < program.count;) run_next_line();
    free_objects(); // an allocation that is still due to fail may do so here
    memory_fail_after(0);
    free_scratch();
    fuzz_empty_folder();
    fuzz_require_no_leaks();
    return 0;
}
