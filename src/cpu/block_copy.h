// Copying a strided matrix of elements of any size.
#ifndef CPU_BLOCK_COPY_H
#define CPU_BLOCK_COPY_H

#include <stdint.h>

typedef struct {
    char *first;
    int64_t row, column; // strides, in elements
} Strided;

// `size` is 1, 2, 4 or 8 bytes. The matrices are apart, or the very same.
void block_copy(Strided to, Strided from, int64_t rows, int64_t columns, int size);

#endif
