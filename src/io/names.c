#include "io/names.h"

#include <stdlib.h>
#include <string.h>

reel_status names_add(Names *names, char *name) {
    if (!name || VECTOR_RESERVE(*names, 1)) {
        memory_free(name);
        return REEL_ERROR_MEMORY;
    }
    VECTOR_PUSH(*names, name);
    return REEL_OK;
}

void names_free(Names *names) {
    for (size_t i = 0; i < names->count; i++) memory_free(names->items[i]);
    memory_free(names->items);
    *names = (Names){0};
}

static int compare(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(Names *names) {
    if (names->count) qsort(names->items, names->count, sizeof *names->items, compare);
}

int64_t names_find(const Names *names, const char *name) {
    if (!names->count) return -1;
    char **found = bsearch(&name, names->items, names->count, sizeof *names->items, compare);
    return found ? found - names->items : -1;
}
