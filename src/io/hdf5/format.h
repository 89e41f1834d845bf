// HDF5 as the rest of the library sees it: checkpoints, and plain files.
#ifndef IO_HDF5_FORMAT_H
#define IO_HDF5_FORMAT_H

#include "io/record.h"

#include <reel/archive.h>
#include <string.h>

#define HDF5_MAGIC "\x89HDF\r\n\x1a\n"
#define SEAL_MAGIC "Reel checkpoint\n"

#define KERAS_EXPLANATION                                                                          \
    "this is a Keras file, whose names and weight layouts are not PyTorch's. Export the model to " \
    "ONNX, or rename and transpose its weights into a safetensors file"

// Whether a file of `bytes` bytes, which may be truncated, starts as a checkpoint does.
static inline bool starts_as_sealed(const void *start, size_t bytes) {
    const size_t compared = bytes < strlen(SEAL_MAGIC) ? bytes : strlen(SEAL_MAGIC);
    return bytes && memcmp(start, SEAL_MAGIC, compared) == 0;
}

typedef struct {
    bool checkpoint; // nothing else will do; the caller ends with hdf5_reader_confirm()
    bool unsealed;   // accept a checkpoint whose seal does not hold
} OpenOptions;

typedef struct Hdf5Reader Hdf5Reader;

// Lists a file, whose descriptor must outlast the reader. The caller closes the reader and frees
// the listing, on failure too.
reel_status hdf5_reader_open(int descriptor, size_t bytes, OpenOptions options, Hdf5Reader **made,
                             Listing *listing, reel_archive_format *format);
void hdf5_reader_close(Hdf5Reader *reader); // takes NULL

// Reads rows of a listed value that has no problem. Any number of threads may at once.
reel_status hdf5_reader_read(Hdf5Reader *reader, const Item *item, int64_t first, int64_t rows,
                             void *data);

// Fails unless a file whose seal held still has the same bytes. A read finds that out too, but goes
// by the file's times, which may be coarse. No other thread may be reading.
reel_status hdf5_reader_confirm(Hdf5Reader *reader);

// Ends the reader's child process, which the next read starts again. It takes NULL.
void hdf5_reader_rest(Hdf5Reader *reader);

// Puts a file in place of `path` atomically.
reel_status hdf5_save(const char *path, const Records *records, bool checkpoint);

#endif
