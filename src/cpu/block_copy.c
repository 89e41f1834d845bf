#include "cpu/block_copy.h"

#include "cpu/kernels/simd.h"

// Rows shorter than this cost more to start than to copy, so a tall matrix goes by columns.
enum { SHORT_ROW = 8 };

static Strided transposed(Strided matrix) {
    return (Strided){matrix.first, matrix.column, matrix.row};
}

static Strided corner(Strided matrix, int64_t row, int64_t column, int64_t size) {
    matrix.first += (row * matrix.row + column * matrix.column) * size;
    return matrix;
}

ALWAYS_INLINE void copy_rows(Strided to, Strided from, int64_t rows, int64_t columns,
                             int64_t size) {
    if (columns < SHORT_ROW && columns < rows) {
        const int64_t height = rows;
        to = transposed(to);
        from = transposed(from);
        rows = columns;
        columns = height;
    }
    for (int64_t row = 0; row < rows; row++) {
        char *out = corner(to, row, 0, size).first;
        const char *in = corner(from, row, 0, size).first;
        if (to.column == 1 && from.column == 1) {
            memmove(out, in, (size_t)(columns * size));
        } else if (to.column == 1 && from.column == 0) {
            char value[8];
            memcpy(value, in, (size_t)size);
            for (int64_t i = 0; i < columns; i++) memcpy(out + i * size, value, (size_t)size);
        } else {
#pragma GCC unroll 4
            for (int64_t i = 0; i < columns; i++)
                memmove(out + i * to.column * size, in + i * from.column * size, (size_t)size);
        }
    }
}

typedef float Quad __attribute__((vector_size(16)));

// Four rows of `to` from four columns of `from`, all of them dense.
static void transpose_quads(Strided to, Strided from) {
    Quad in[4];
    for (int i = 0; i < 4; i++) memcpy(&in[i], corner(from, 0, i, 4).first, sizeof(Quad));
    for (int pass = 0; pass < 2; pass++) {
        const Quad a = in[0], b = in[1], c = in[2], d = in[3];
        in[0] = (Quad){a[0], c[0], a[1], c[1]};
        in[1] = (Quad){a[2], c[2], a[3], c[3]};
        in[2] = (Quad){b[0], d[0], b[1], d[1]};
        in[3] = (Quad){b[2], d[2], b[3], d[3]};
    }
    for (int i = 0; i < 4; i++) memcpy(corner(to, i, 0, 4).first, &in[i], sizeof(Quad));
}

static void copy_words(Strided to, Strided from, int64_t rows, int64_t columns) {
    int64_t done = 0;
    if (to.column == 1 && from.row == 1 && from.column > 1 && columns >= 4) {
        for (; done + 4 <= rows; done += 4) {
            for (int64_t next = 0; next < columns; next += 4) {
                const int64_t column = next + 4 <= columns ? next : columns - 4;
                transpose_quads(corner(to, done, column, 4), corner(from, done, column, 4));
            }
        }
    }
    if (done < rows)
        copy_rows(corner(to, done, 0, 4), corner(from, done, 0, 4), rows - done, columns, 4);
}

void block_copy(Strided to, Strided from, int64_t rows, int64_t columns, int size) {
    switch (size) {
    case 1: copy_rows(to, from, rows, columns, 1); break;
    case 2: copy_rows(to, from, rows, columns, 2); break;
    case 4: copy_words(to, from, rows, columns); break;
    default: copy_rows(to, from, rows, columns, 8);
    }
}
