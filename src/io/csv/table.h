// The numbers of a CSV file, with its labels apart. Messages do not name the file.
#ifndef IO_CSV_TABLE_H
#define IO_CSV_TABLE_H

#include "io/names.h"
#include "tensor/array.h"

#include <reel/formats.h>

typedef enum {
    TABLE_NUMBERS,  // no column is a label
    TABLE_LABELLED, // one is
    TABLE_PIXELS    // and the rest are a square's: uint8, or floats if they are from 0 to 1
} TableKind;

typedef struct {
    Array values;  // [rows, columns]
    Array labels;  // int64 [rows], or for real labels [rows, 1] in the config's dtype
    Names classes; // sorted, if the labels are names
    int64_t title_lines;
} Table;

// `config` may be NULL. Release the table also after a failure.
reel_status table_read(const char *path, const reel_csv_config *config, TableKind kind,
                       Table *table);
void table_release(Table *table);

#endif
