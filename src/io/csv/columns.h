// What each column of a CSV file is for.
#ifndef IO_CSV_COLUMNS_H
#define IO_CSV_COLUMNS_H

#include "io/csv/layout.h"
#include "io/csv/table.h"

typedef enum { COLUMN_VALUE, COLUMN_LABEL, COLUMN_IGNORED } ColumnRole;

reel_status check_csv_config(const reel_csv_config *config);

// Whether the header calls it what labels are usually called.
bool is_named_as_label(const Sheet *sheet, int64_t column);

// Fills in a zeroed role for each of the sheet's columns.
reel_status assign_columns(const Sheet *sheet, TableKind kind, ColumnRole *roles);

#endif
