// The table of calls, and programs as text.
#include "program.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static Call *calls[1024]; // by name
static size_t call_count;

void call_register(Call *call) {
    FUZZ_REQUIRE(call_count < REEL_COUNT(calls));
    size_t place = call_count++;
    for (; place && strcmp(calls[place - 1]->name, call->name) > 0; place--)
        calls[place] = calls[place - 1];
    calls[place] = call;
}

static int compare_name(const void *name, const void *call) {
    return strcmp(name, (*(Call *const *)call)->name);
}

Call *call_named(const char *name, size_t length) {
    char ended[64] = "";
    if (length >= sizeof ended) return NULL;
    memcpy(ended, name, length);
    Call **found = bsearch(ended, calls, call_count, sizeof(Call *), compare_name);
    return found ? *found : NULL;
}

Call *call_numbered(size_t number) {
    return calls[number % call_count];
}

static void parse_choices(const uint8_t *text, const uint8_t *end, uint8_t *choices) {
    for (size_t i = 0; i < MAX_CHOICES && end - text >= 2; i++, text += 2) {
        if (!isxdigit(text[0]) || !isxdigit(text[1])) return;
        choices[i] = (uint8_t)strtoul((const char[]){(char)text[0], (char)text[1], 0}, NULL, 16);
    }
}

static const uint8_t *find(const uint8_t *text, const uint8_t *end, char wanted) {
    const uint8_t *found = memchr(text, wanted, (size_t)(end - text));
    return found ? found : end;
}

void program_parse(const uint8_t *text, size_t size, Program *program) {
    program->count = 0;
    for (size_t start = 0; start < size && program->count < MAX_LINES;) {
        const uint8_t *first = text + start, *end = find(first, text + size, '\n');
        const uint8_t *space = find(first, end, ' ');
        Line line = {call_named((const char *)first, (size_t)(space - first))};
        if (space < end) parse_choices(space + 1, end, line.choices);
        if (line.call) program->lines[program->count++] = line;
        start = (size_t)(end - text) + 1;
    }
}

size_t program_print(const Program *program, uint8_t *text, size_t capacity) {
    static const char digits[] = "0123456789abcdef";
    size_t size = 0;
    for (const Line *line = program->lines; line < program->lines + program->count; line++) {
        const size_t name = strlen(line->call->name);
        size_t used = MAX_CHOICES;
        while (used && !line->choices[used - 1]) used--;
        if (name + 2 * used + 2 > capacity - size) break;
        memcpy(text + size, line->call->name, name);
        size += name;
        if (used) text[size++] = ' ';
        for (size_t i = 0; i < used; i++) {
            text[size++] = (uint8_t)digits[line->choices[i] >> 4];
            text[size++] = (uint8_t)digits[line->choices[i] & 15];
        }
        text[size++] = '\n';
    }
    return size;
}
