#include "case.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void case_clear(Case *c) {
    for (int i = 0; i < c->item_count; i++) {
        free(c->items[i].data);
        reel_tensor_free(c->items[i].tensor);
    }
    c->item_count = 0;
    c->failure[0] = '\0';
}

bool case_fail(Case *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!case_failed(c)) vsnprintf(c->failure, sizeof c->failure, format, arguments);
    va_end(arguments);
    return false;
}

bool case_failed(const Case *c) {
    return c->failure[0] != '\0';
}

const char *item_name_in(const Item *item, const char *folder) {
    const size_t length = strlen(folder);
    return !item->is_option && strncmp(item->name, folder, length) == 0 ? item->name + length
                                                                        : NULL;
}

double item_value(const Item *item, int64_t index) {
    switch (item->dtype) {
    case REEL_FLOAT32: return ((const float *)item->data)[index];
    case REEL_FLOAT64: return ((const double *)item->data)[index];
    default: return (double)((const int64_t *)item->data)[index];
    }
}

Item *case_find(Case *c, const char *folder, const char *name) {
    for (int i = 0; i < c->item_count; i++) {
        const char *rest = item_name_in(&c->items[i], folder);
        if (rest && strcmp(rest, name) == 0) return &c->items[i];
    }
    return NULL;
}

Item *case_find_option(Case *c, const char *name) {
    for (int i = 0; i < c->item_count; i++) {
        if (c->items[i].is_option && strcmp(c->items[i].name, name) == 0) return &c->items[i];
    }
    return NULL;
}

reel_tensor case_tensor(Case *c, const char *folder, const char *name) {
    Item *item = case_find(c, folder, name);
    if (!item) {
        case_fail(c, "%s%s is missing", folder, name);
        return REEL_NONE;
    }
    if (reel_is_none(item->tensor)) {
        const size_t bytes = (size_t)item->count * reel_dtype_size(item->dtype);
        item->tensor = reel_tensor_from(item->data, bytes, item->shape, item->dtype, c->device);
        if (reel_check(item->tensor)) case_fail(c, "%s: %s", item->name, reel_last_error());
    }
    return item->tensor;
}

reel_tensor case_input(Case *c, const char *name) {
    return case_tensor(c, "in/", name);
}

reel_tensor case_optional_input(Case *c, const char *name) {
    return case_find(c, "in/", name) ? case_input(c, name) : REEL_NONE;
}

const char *case_text(Case *c, const char *name) {
    const Item *item = case_find_option(c, name);
    if (item && item->is_text) return item->data;
    case_fail(c, "the attribute %s is missing, or is not text", name);
    return "";
}

double case_real(Case *c, const char *name) {
    const Item *item = case_find_option(c, name);
    if (item && !item->is_text && item->count == 1) return item_value(item, 0);
    case_fail(c, "the attribute %s is missing, or is not one number", name);
    return 0;
}

int64_t case_integer(Case *c, const char *name) {
    int64_t value = 0;
    if (case_integers(c, name, &value, 1) == 0) case_fail(c, "the attribute %s is empty", name);
    return value;
}

int case_integers(Case *c, const char *name, int64_t *values, int capacity) {
    const Item *item = case_find_option(c, name);
    // An empty list has no dtype of its own in Python, and is written as float64.
    if (!item || item->is_text || (item->dtype != REEL_INT64 && item->count > 0)) {
        case_fail(c, "the attribute %s is missing, or does not hold integers", name);
        return 0;
    }
    if (item->count > capacity) {
        case_fail(c, "the attribute %s has too many values: it takes at most %d", name, capacity);
        return 0;
    }
    memcpy(values, item->data, (size_t)item->count * sizeof *values);
    return (int)item->count;
}
