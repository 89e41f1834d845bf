// The IDX format of MNIST: two zero bytes, the element type, the rank, 32-bit sizes, and then the
// elements, all big-endian.
#ifndef IO_IDX_H
#define IO_IDX_H

#include "tensor/array.h"

// As reel_idx_read(), into a row-major array that is absent on failure. The message does not name
// the file.
reel_status idx_read(Context *cpu, const char *path, Array *array);

#endif
