// Building the text of a C file. After a failure the functions do nothing.
#ifndef DEPLOY_C_SOURCE_H
#define DEPLOY_C_SOURCE_H

#include "core/memory.h"

typedef struct {
    VECTOR(char) text;
    reel_status status;
} SourceText;

void source_print(SourceText *source, const char *format, ...) REEL_PRINTF(2, 3);

// A constant that is exactly `value`, in any locale.
void source_float(SourceText *source, float value);

// "{1, 2, 3}"
void source_integers(SourceText *source, const int32_t *values, int count);

// One string of these bytes, over several lines.
void source_bytes(SourceText *source, const unsigned char *bytes, size_t count);

#endif
