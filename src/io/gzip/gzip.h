// Unpacking gzip data. Everything else reads it through io/stream.h.
#ifndef IO_GZIP_GZIP_H
#define IO_GZIP_GZIP_H

#include "core/error.h"

typedef struct Gzip Gzip;

// Starts at the descriptor's position. On success it takes the descriptor over.
reel_status gzip_open(int descriptor, Gzip **gzip);

// Gives fewer than `bytes` only at the end, once the checksum has passed.
reel_status gzip_read(Gzip *gzip, void *data, size_t bytes, size_t *got);

void gzip_close(Gzip *gzip);

#endif
