// The records of a CSV file, one at a time, and their cells. A record is a line, or several if a
// quoted cell holds line breaks.
#ifndef IO_CSV_RECORDS_H
#define IO_CSV_RECORDS_H

#include "core/memory.h"
#include "io/ascii.h"
#include "io/stream.h"

// In the order in which they are tried. A space stands for any run of spaces.
#define SEPARATORS "\t;|, "

enum { MAX_RECORD_BYTES = 1 << 25, MAX_COLUMNS = 1 << 20 };

// Part of the current record, without its quotes and the spaces around it. Quotes within are still
// doubled.
typedef struct {
    const char *text;
    int length;
} Cell;

typedef struct {
    Stream stream;
    char *buffer;
    size_t at, end;
    bool after_return; // so a line feed ends no further line
    int64_t lines_read;

    int64_t line; // where the current record starts, from 1
    VECTOR(char) text;
    VECTOR(Cell) cells;
    int64_t width; // the number of cells, up to the last that is not empty
} Records;

// Close them also after a failure.
reel_status records_open(const char *path, Records *records);
void records_close(Records *records);

// Sets `*found` to false at the end of the file.
reel_status records_next(Records *records, bool *found);

// Cuts the current record into cells, from the byte `start` on.
reel_status records_split(Records *records, size_t start, char separator);

// The width that such a split would find, had the separator no effect between quotes. It tells a
// file's separator from the others that its text holds.
int64_t records_unquoted_width(const Records *records, char separator);

// Empty past the last.
static inline Cell record_cell(const Records *records, int64_t column) {
    return column < records->width ? records->cells.items[column] : (Cell){"", 0};
}

static inline bool cell_is_among(Cell cell, const char *words, bool any_case) {
    return is_among(cell.text, (size_t)cell.length, words, any_case);
}

// The cell's text as a new string, or NULL with an error.
char *cell_copy(Cell cell);

// For "%.*s" in a message.
#define SHOWN(cell) (cell).length < 40 ? (cell).length : 40, (cell).text

#endif
