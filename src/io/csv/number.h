// What one cell says.
#ifndef IO_CSV_NUMBER_H
#define IO_CSV_NUMBER_H

#include "io/csv/records.h"

#include <locale.h>

typedef enum { CELL_TEXT, CELL_NUMBER, CELL_MISSING, CELL_INFINITE } CellKind;

typedef struct {
    CellKind kind;
    double value;   // NaN if missing
    char mark;      // '.' or ',' if it has one, which was read as the decimal mark
    bool may_group; // but which may as well separate thousands, as in 1,234
} Number;

// `plain` is the C locale.
Number cell_number(Cell cell, locale_t plain);

#endif
