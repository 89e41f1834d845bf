#include "deploy/c/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// Room for `count` more characters, or NULL.
static char *reserve(SourceText *source, size_t count) {
    if (!source->status) source->status = VECTOR_RESERVE(source->text, count);
    return source->status ? NULL : source->text.items + source->text.count;
}

void source_print(SourceText *source, const char *format, ...) {
    if (source->status) return;
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    if (!text) source->status = REEL_ERROR_MEMORY;
    char *end = text ? reserve(source, strlen(text) + 1) : NULL;
    if (end) source->text.count += (size_t)(stpcpy(end, text) - end);
    memory_free(text);
}

void source_float(SourceText *source, float value) {
    const char *sign = signbit(value) ? "-" : "";
    int exponent = 0;
    const float fraction = frexpf(fabsf(value), &exponent);
    if (!isfinite(value) || value == 0)
        source_print(source, "%s%s", sign, value == 0 ? "0.0f" : isnan(value) ? "NAN" : "INFINITY");
    else
        source_print(source, "%s0x%" PRIx32 "p%df", sign, (uint32_t)ldexpf(fraction, 24),
                     exponent - 24);
}

void source_integers(SourceText *source, const int32_t *values, int count) {
    for (int i = 0; i < count; i++) source_print(source, "%s%" PRId32, i ? ", " : "{", values[i]);
    source_print(source, "}");
}

// An octal escape has all three digits only where it must. No trigraph can form.
void source_bytes(SourceText *source, const unsigned char *bytes, size_t count) {
    enum { LINE = 500 };
    for (size_t start = 0; start < count; start += LINE) {
        char *line = reserve(source, 4 * LINE + 3), *end = line;
        if (!line) return;
        *end++ = '\n';
        *end++ = '"';
        for (size_t i = start; i < count && i < start + LINE; i++) {
            const unsigned char byte = bytes[i];
            if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?') {
                *end++ = (char)byte;
                continue;
            }
            *end++ = '\\';
            const bool digit_follows = i + 1 < count && bytes[i + 1] >= '0' && bytes[i + 1] <= '7';
            for (int shift = 6; shift >= 0; shift -= 3) {
                if (digit_follows || !shift || byte >> shift)
                    *end++ = (char)('0' + (byte >> shift & 7));
            }
        }
        *end++ = '"';
        source->text.count += (size_t)(end - line);
    }
}
