#include "io/csv/classes.h"

#include "core/random.h"
#include "io/ascii.h"

reel_status classes_place(Classes *classes, Cell cell, int64_t *place) {
    char *name = cell_copy(cell);
    if (!name) return REEL_ERROR_MEMORY;
    // The seed differs from run to run, so that no file can make its names collide.
    uint64_t key = random_derive_text((uintptr_t)classes, name);
    for (const int64_t *known; (known = map_find(&classes->places, key)); key++) {
        if (strcmp(classes->names.items[*known], name) != 0) continue;
        memory_free(name);
        *place = *known;
        return REEL_OK;
    }
    *place = (int64_t)classes->names.count;
    TRY(names_add(&classes->names, name));
    return map_put(&classes->places, key, *place);
}

reel_status classes_sort(Classes *classes, int64_t *labels, int64_t count, Names *sorted) {
    Names *names = &classes->names;
    TRY(VECTOR_RESERVE(*sorted, names->count));
    int64_t *ranks = ALLOCATE(int64_t, names->count);
    if (!ranks) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < names->count; i++) VECTOR_PUSH(*sorted, names->items[i]);
    names_sort(sorted);
    for (size_t i = 0; i < names->count; i++) ranks[i] = names_find(sorted, names->items[i]);
    names->count = 0;
    for (int64_t i = 0; i < count; i++) labels[i] = ranks[labels[i]];
    memory_free(ranks);
    return REEL_OK;
}

void classes_free(Classes *classes) {
    names_free(&classes->names);
    map_free(&classes->places);
}

// "Cat" or "cat." beside "cat" is more likely a slip than a class. "A" beside "a" is not.
reel_status check_spellings(const Names *classes) {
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
