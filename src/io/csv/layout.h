// Working out how a CSV file is laid out: its separator, and what comes before its rows.
#ifndef IO_CSV_LAYOUT_H
#define IO_CSV_LAYOUT_H

#include "io/csv/number.h"
#include "io/names.h"

#include <reel/formats.h>

typedef struct {
    const reel_csv_config *config;
    locale_t plain;
    Records records;

    char separator;
    int64_t width;
    int64_t title_lines;
    char *title;         // the last of them, or NULL
    int64_t header_line; // or 0
    Names names;         // `width` of them if there is a header; an unnamed column's is ""
} Sheet;

// Leaves the records at the first row, split. Close the sheet also after a failure.
reel_status sheet_open(const char *path, const reel_csv_config *config, Sheet *sheet);
void sheet_close(Sheet *sheet);

// Moves to the next row, and splits it.
reel_status sheet_next(Sheet *sheet, bool *found);

// Raises a failure of the format at a column, from 0, of the current row.
reel_status fail_at_cell(const Sheet *sheet, int64_t column, const char *format, ...)
    REEL_PRINTF(3, 4);

#endif
