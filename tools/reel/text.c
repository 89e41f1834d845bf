#include "tool.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

// These count as printable, but reorder the text around them.
static bool changes_direction(wchar_t character) {
    return (character >= 0x202A && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

void print_text(FILE *stream, const char *text) {
    for (size_t left = strlen(text); left;) {
        wchar_t character;
        size_t bytes = mbrtowc(&character, text, left, &(mbstate_t){0});
        if (bytes <= left && iswprint((wint_t)character) && !changes_direction(character)) {
            fwrite(text, 1, bytes, stream);
        } else {
            fprintf(stream, "\\x%02x", (unsigned char)*text);
            bytes = 1;
        }
        text += bytes;
        left -= bytes;
    }
}

int complain(const char *message) {
    fflush(stdout);
    fputs("reel: ", stderr);
    // The name of the library's function means nothing to someone at a shell.
    const char *place = strncmp(message, "reel_", 5) == 0 ? strstr(message, ": ") : NULL;
    print_text(stderr, place ? place + 2 : message);
    fputc('\n', stderr);
    return EXIT_FAILURE;
}
