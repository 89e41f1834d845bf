// What is to be written to a file of named values, whatever its format.
#ifndef IO_RECORD_H
#define IO_RECORD_H

#include "io/item.h"
#include "tensor/array.h"

typedef struct {
    const char *name;
    const char *kind;    // of a checkpoint's entry, or NULL
    const char *same_as; // an earlier record with this value, to link to where the format can
    bool is_group;
    Form form;        // as it is written
    Array array;      // on any device, in any layout, and converted to the form's dtype...
    const void *data; // ...or, where that is absent, the form's bytes
} FileRecord;

typedef VECTOR(FileRecord) Records;

// Appends a copy, which has its own reference to the array and borrows the rest.
reel_status records_add(Records *records, const FileRecord *record);
void records_free(Records *records);

// Writes records of arrays in the format that the path's extension names.
reel_status check_extension(const char *path);
reel_status records_save(const char *path, const Records *records);

// The elements on the CPU, in row-major order and in `dtype`; copied only if they are not so
// already. A finite value that would become infinite is REEL_ERROR_MISMATCH.
reel_status array_on_host(const Array *array, reel_dtype dtype, Array *host);

// For two such arrays of one shape: whether they have the same dtype and bits.
bool arrays_are_identical(const Array *a, const Array *b);

#endif
