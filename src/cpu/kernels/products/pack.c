#include "cpu/kernels/products/panel.h"

// Four by four is the one block that every instruction set transposes well.
typedef float Quad __attribute__((vector_size(16)));
typedef int32_t QuadOrder __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (QuadOrder){__VA_ARGS__})
#endif

ALWAYS_INLINE void transpose_quads(float *to, int64_t to_row, const float *from, int64_t from_row) {
    Quad in[4];
    UNROLLED for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * from_row, sizeof(Quad));
    const Quad low[] = {SHUFFLE(in[0], in[1], 0, 4, 1, 5), SHUFFLE(in[2], in[3], 0, 4, 1, 5)};
    const Quad high[] = {SHUFFLE(in[0], in[1], 2, 6, 3, 7), SHUFFLE(in[2], in[3], 2, 6, 3, 7)};
    const Quad out[] = {SHUFFLE(low[0], low[1], 0, 1, 4, 5), SHUFFLE(low[0], low[1], 2, 3, 6, 7),
                        SHUFFLE(high[0], high[1], 0, 1, 4, 5),
                        SHUFFLE(high[0], high[1], 2, 3, 6, 7)};
    UNROLLED for (int i = 0; i < 4; i++) memcpy(to + i * to_row, &out[i], sizeof(Quad));
}

void VARIANT(transpose)(float *to, int64_t to_row, const float *from, int64_t from_row,
                        int64_t rows, int64_t columns) {
    const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (int64_t j = 0; j < whole_columns; j += 4) {
        for (int64_t i = 0; i < whole_rows; i += 4)
            transpose_quads(to + i * to_row + j, to_row, from + j * from_row + i, from_row);
    }
    for (int64_t j = 0; j < columns; j++) {
        for (int64_t i = j < whole_columns ? whole_rows : 0; i < rows; i++)
            to[i * to_row + j] = from[j * from_row + i];
    }
}

void VARIANT(pack_panel)(float *panel, const float *from, MatrixStrides strides, int64_t k,
                         int64_t n) {
    // Leftovers in the spare lanes might be subnormal, and so slow.
    for (int64_t l = 0; n % LANES && l < k; l++)
        store(panel + l * PANEL + n / LANES * LANES, (Floats){0});
    if (strides.column != 1) {
        VARIANT(transpose)(panel, PANEL, from, strides.column, k, n);
    } else if (n == PANEL) {
        for (int64_t l = 0; l < k; l++) copy_run(panel + l * PANEL, from + l * strides.row, PANEL);
    } else {
        for (int64_t l = 0; l < k; l++) copy_run(panel + l * PANEL, from + l * strides.row, n);
    }
}
