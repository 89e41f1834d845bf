// The data set whose samples are the rows of arrays in files. A large array stays in its file and
// is read a row at a time. It is never mapped, since a file cut short would then end the process.
#ifndef DATA_FILES_ROWS_H
#define DATA_FILES_ROWS_H

#include "data/dataset.h"
#include "io/stored.h"

enum { MAX_ROW_FILES = 5 };

typedef struct {
    char *path;
    Stream stream;
    int64_t rows;
} RowFile;

typedef struct {
    Array
        array; // with no storage if the rows stay in the files; its axes after 0 may be rearranged
    Element element;
    size_t start, step; // in bytes: where a file's first row is, and from one to the next
    RowFile files[MAX_ROW_FILES];
} Rows;

// The message names the file. Release the rows also after a failure.
reel_status rows_open(Context *cpu, const char *path, HeaderReader read_header, bool may_stay,
                      Rows *rows);
void rows_release(Rows *rows);

// Takes the rows over on success. The targets may be zeroed, for none. Inputs are batched in
// `dtype`, and divided unless `divisor` is zero.
reel_status rows_dataset_new(Rows rows[MAX_FIELDS], reel_dtype dtype, double divisor,
                             Dataset **made);

// The same for images, which become float32 [channels, height, width], from 0 to 1 if integers.
reel_status rows_as_images(Rows rows[MAX_FIELDS], Dataset **made);

#endif
