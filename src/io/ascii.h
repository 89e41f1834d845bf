// Telling characters and words apart, whatever the locale.
#ifndef IO_ASCII_H
#define IO_ASCII_H

#include <stdbool.h>
#include <string.h>

static inline char ascii_lower(char byte) {
    return (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

static inline bool ascii_is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

// Any byte beyond ASCII is taken for part of a letter.
static inline bool is_letter(char byte) {
    return (ascii_lower(byte) >= 'a' && ascii_lower(byte) <= 'z') || (byte & 0x80);
}

// Whether the text is one of `words`, each of which is followed by a comma. To match in any case,
// they are in lower case.
static inline bool is_among(const char *text, size_t length, const char *words, bool any_case) {
    for (; *words; words = strchr(words, ',') + 1) {
        size_t same = 0;
        while (same < length && words[same] != ',' &&
               (any_case ? ascii_lower(text[same]) : text[same]) == words[same])
            same++;
        if (same == length && words[same] == ',') return true;
    }
    return false;
}

// The same, in any case, for what follows a name's last dot.
static inline bool ends_among(const char *name, const char *endings) {
    const char *dot = strrchr(name, '.');
    return dot && is_among(dot + 1, strlen(dot + 1), endings, true);
}

#endif
