// An open file of named values: the object behind a reel_archive, and where every load begins.
#ifndef IO_ARCHIVE_H
#define IO_ARCHIVE_H

#include "core/object.h"
#include "io/hdf5/format.h"

typedef struct {
    Object object;
    char *path;
    int descriptor;
    reel_archive_format format;
    Listing listing;  // finished
    Hdf5Reader *hdf5; // NULL for safetensors
    Array *texts;     // for each item, once any text has been lent
} Archive;

// It has one reference and no open handle. NULL, with an error that does not name the file.
Archive *archive_open(const char *path, OpenOptions options);

// Reads rows of a value, which are in range. Any number of threads may at once.
reel_status archive_read(Archive *archive, const Item *item, int64_t first, int64_t rows,
                         void *data);

// Reads a whole value into a new row-major array on the CPU. Text is bytes, the last a NUL.
reel_status archive_read_array(Archive *archive, const Item *item, Array *array);

#endif
