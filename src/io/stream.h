// A file's bytes from start to end, unpacked if they are gzip data. The content decides that, not
// the name.
#ifndef IO_STREAM_H
#define IO_STREAM_H

#include "io/gzip/gzip.h"

// No deflate stream unpacks to more than this many times its size.
enum { MAX_EXPANSION = 1032 };

typedef struct {
    bool open;
    int descriptor;
    Gzip *gzip; // or NULL for a plain file
    size_t file_bytes;
    size_t position; // among the bytes given
} Stream;

reel_status stream_open(const char *path, Stream *stream);
void stream_close(Stream *stream); // a zeroed one too

// Gives fewer than `bytes` only at the end.
reel_status stream_read(Stream *stream, void *data, size_t bytes, size_t *got);

// Reads part of a header, and fails if the file ends first.
reel_status stream_read_header(Stream *stream, void *data, size_t bytes);

// As fail_file_kind(), for a stream of which the first `bytes` bytes have been read.
reel_status fail_stream_kind(Stream *stream, const char *wanted, const void *start, size_t bytes);

#endif
