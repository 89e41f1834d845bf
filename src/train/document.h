// Building text for a file or a terminal, the same in every locale.
#ifndef TRAIN_DOCUMENT_H
#define TRAIN_DOCUMENT_H

#include "core/memory.h"

#include <stdio.h>

// Start from zero. A failure stays in `status`, and later additions do nothing.
typedef struct {
    VECTOR(char) text;
    reel_status status;
} Document;

void document_add(Document *document, const char *format, ...) REEL_PRINTF(2, 3);

// With the fewest digits that read back as the same number.
void document_add_number(Document *document, double number);

// As strtod().
double document_read_number(const char *text, char **end);

// These end a document, and free it. The last is for news, whose loss should not end a run.
reel_status document_save(Document *document, const char *path);
reel_status document_print(Document *document, FILE *stream);
reel_status document_show(Document *document, FILE *stream);

// A user's text, with whatever is not printable UTF-8 spelt as \xNN.
typedef struct {
    char *text; // for memory_free()
    int width;  // in a terminal's columns
} Name;

reel_status name_new(const char *text, Name *name);

// A name's text as a cell that no spreadsheet takes for a formula, and as XML character data.
void document_add_csv(Document *document, const char *text);
void document_add_xml(Document *document, const char *text);

// Opens an SVG picture with a white ground and 12-pixel text. The caller adds "</svg>".
void document_start_svg(Document *document, double width, double height);

// About the width of a terminal's column in that text.
enum { SVG_COLUMN = 8 };

#endif
