#include "io/csv/classes.h"

#include "io/ascii.h"

// "Cat" or "cat." beside "cat" is more likely a slip than a class. "A" beside "a" is not.
static reel_status check_spellings(const Names *classes) {
    Names plain = {0};
    reel_status status = REEL_OK;
    for (size_t i = 0; i < classes->count && !status; i++) {
        status = names_add(&plain, memory_copy_text(classes->items[i]));
        if (status || !plain.items[i][1]) continue;
        char *at = plain.items[i];
        for (; *at; at++) *at = ascii_lower(*at);
        if (at[-1] == '.') at[-1] = 0;
    }
    names_sort(&plain);
    for (size_t i = 1; i < plain.count && !status; i++) {
        if (strcmp(plain.items[i - 1], plain.items[i]) == 0)
            status = fail(REEL_ERROR_FORMAT,
                          "the label \"%.40s\" is spelled in two ways, by its case or a full stop: "
                          "mend one, or set `labels` to REEL_LABELS_NAMES if they are two classes",
                          plain.items[i]);
    }
    names_free(&plain);
    return status;
}

reel_status classes_among(const Names *names, bool check_slips, Names *classes) {
    Names sorted = {ALLOCATE(char *, names->count), names->count};
    if (!sorted.items) return REEL_ERROR_MEMORY;
    memcpy(sorted.items, names->items, names->count * sizeof *names->items);
    names_sort(&sorted);
    reel_status status = REEL_OK;
    for (size_t i = 0; i < sorted.count && !status; i++) {
        if (!i || strcmp(sorted.items[i - 1], sorted.items[i]) != 0)
            status = names_add(classes, memory_copy_text(sorted.items[i]));
    }
    memory_free(sorted.items);
    return status || !check_slips ? status : check_spellings(classes);
}
