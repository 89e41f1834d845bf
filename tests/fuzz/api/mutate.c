// Mutations of whole lines and single choices, in place of libFuzzer's, which would break names.
#include "program.h"

#include "core/random.h"

#include <string.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed);

// These act on what other lines have made, and so are worth more than one turn in several hundred.
static const char *const frequent[] = {
    "reel_backward",      "reel_backward_with",    "reel_grad",           "reel_hessian_product",
    "reel_forward",       "reel_module_call",      "reel_optimizer_step", "reel_tape_new",
    "reel_tape_reset",    "reel_loader_next",      "reel_module_free",    "reel_tape_free",
    "reel_tensor_free",   "reel_module_recompute", "reel_step_run",       "reel_onnx_export",
    "reel_export_c",      "reel_module_cast",      "reel_chain_new",      "reel_module_new",
    "fail_an_allocation", "fail_an_allocation"};

static uint64_t key, drawn;

static size_t below(size_t limit) {
    return (size_t)random_below(key, drawn++, (int64_t)limit);
}

static uint8_t a_choice(size_t wild_percent) {
    if (below(100) < wild_percent) return (uint8_t)(FIRST_WILD + below(256 - FIRST_WILD));
    return below(3) ? (uint8_t)below(FIRST_WILD) : 0;
}

static size_t useful_choices(const Call *call) {
    return call->most_choices ? call->most_choices : 8;
}

static Call *any_call(void) {
    return call_numbered(below(1 << 20));
}

static Call *named(const char *name) {
    return call_named(name, strlen(name));
}

static Call *a_frequent_call(void) {
    return named(frequent[below(REEL_COUNT(frequent))]);
}

static Line line_of(Call *call) {
    Line line = {call};
    // Many wrong arguments at once would only ever meet the first check.
    const size_t count = useful_choices(line.call), wild_percent = below(2) ? 0 : 1 + 100 / count;
    const size_t varied_percent = (size_t[]){0, 25, 100, 100}[below(4)];
    for (size_t i = 0; i < count; i++)
        line.choices[i] = below(100) < varied_percent ? a_choice(wild_percent) : 0;
    return line;
}

static Line a_line(void) {
    return line_of(below(4) ? any_call() : a_frequent_call());
}

static void insert(Program *program, size_t place, Line line) {
    if (program->count == MAX_LINES) return;
    memmove(&program->lines[place + 1], &program->lines[place],
            (program->count++ - place) * sizeof line);
    program->lines[place] = line;
}

static void mutate(Program *program) {
    const size_t kind = program->count ? below(16) : 0;
    if (kind < 5) {
        insert(program, below(2) ? program->count : below(program->count + 1), a_line());
        return;
    }
    const size_t place = below(program->count);
    Line *line = &program->lines[place];
    if (kind < 8)
        memmove(line, line + 1, (--program->count - place) * sizeof *line);
    else if (kind == 8)
        insert(program, below(program->count + 1), *line);
    else if (kind == 9)
        line->call = a_line().call;
    else
        line->choices[below(useful_choices(line->call))] = a_choice(35);
}

// What puts a call's result to work. The first row whose word is in the call's name applies.
static const struct {
    const char *word, *uses[3];
} sequels[] = {
    {"dataset", {"reel_loader_new", "reel_loader_next"}},
    {"loader", {"reel_loader_next", "reel_loader_entry", "reel_loader_next"}},
    {"schedule", {"reel_schedule_step", "reel_schedule_entry", "reel_optimizer_step"}},
    {"tape", {"reel_forward", "reel_optimizer_step", "reel_tape_entry"}},
    {"module", {"reel_module_init", "reel_forward", "reel_backward"}},
    {"_new", {"reel_forward", "reel_backward", "reel_onnx_export"}},
    {"_new", {"reel_module_call", "reel_hessian_product", "reel_export_c"}},
    {"_new", {"reel_optimizer_step", "reel_optimizer_entry", "reel_optimizer_step"}},
    {"", {"reel_hessian_product", "reel_backward"}},
};

static const char *const *sequel_of(const Call *call) {
    size_t row = 0;
    while (!strstr(call->name, sequels[row].word)) row++;
    // Layers and optimisers are not told apart by name.
    return sequels[row + (strcmp(sequels[row].word, "_new") ? 0 : below(3))].uses;
}

// A call with more choices has more ways to go wrong, and gets more turns.
static Call *a_call_by_its_choices(void) {
    Call *call;
    do call = any_call();
    while (below(32) >= useful_choices(call));
    return call;
}

// One call, often with a wild argument, and the use of whatever it gives. An extreme value seldom
// takes a new branch on its way to an overflow, so coverage alone would not lead there.
static void start_afresh(Program *program) {
    Line line = line_of(a_call_by_its_choices());
    line.choices[below(useful_choices(line.call))] = a_choice(85);
    program->count = 0;
    insert(program, 0, line);
    const char *const *uses = sequel_of(line.call);
    for (size_t i = 0; i < REEL_COUNT(sequels[0].uses) && uses[i]; i++)
        insert(program, program->count,
               below(3) ? (Line){named(uses[i])} : line_of(named(uses[i])));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    static Program program;
    key = random_derive(seed, 0), drawn = 0;
    program_parse(data, size, &program);
    if (below(2))
        start_afresh(&program);
    else
        mutate(&program);
    while (!below(3)) mutate(&program);
    return program_print(&program, data, capacity);
}

// The start of one program, and then the end of the other.
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed) {
    static Program program, other;
    key = random_derive(seed, 0), drawn = 0;
    program_parse(first, first_size, &program);
    program_parse(second, second_size, &other);
    program.count = below(program.count + 1);
    for (size_t i = below(other.count + 1); i < other.count; i++)
        insert(&program, program.count, other.lines[i]);
    return program_print(&program, out, capacity);
}
