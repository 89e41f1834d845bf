#ifndef TRAIN_TEXT_H
#define TRAIN_TEXT_H

#include "support/files.h"

#include <stdlib.h>
#include <string.h>

// A file's contents, for the caller to free().
static inline char *read_text(const char *path) {
    const Bytes bytes = read_bytes(path);
    char *text = strndup((const char *)bytes.data, bytes.size);
    free(bytes.data);
    return text;
}

static inline int count_in_file(const char *path, const char *words) {
    char *text = read_text(path);
    int count = 0;
    for (const char *at = text; (at = strstr(at, words)); at++) count++;
    free(text);
    return count;
}

#endif
