// The register-blocked float32 product behind every fast algorithm.
//
// Its right operand is a panel: a few columns, packed. Its left operand and its result are reached
// through tables of offsets, so that it reads the windows of an image as readily as a matrix.
#ifndef CPU_KERNELS_PRODUCTS_PANEL_H
#define CPU_KERNELS_PRODUCTS_PANEL_H

#include "cpu/kernels/products/epilogue.h"
#include "cpu/kernels/products/lookahead.h"
#include "cpu/scratch.h"

// Six rows of this many vectors take three quarters of the registers.
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define PANEL_VECTORS 4
#else
#define PANEL_VECTORS 2
#endif

enum {
    TALL = 6, // rows in a tile of the result
    PANEL = PANEL_VECTORS * LANES,
    LINE = 16,  // floats in a cache line
    DEPTH = 256 // rows of a panel that are used at a time
};

// c[c_rows[i] + j] = sum over l of a[a_rows[i] + a_steps[l]] * b[l * PANEL + j], for j below
// n <= PANEL. The rest of b's rows may be read too.
typedef struct {
    int64_t m, n, k;
    const float *a;
    const int64_t *a_rows, *a_steps;
    const float *b;
    float *c;
    const int64_t *c_rows; // NULL if c is a panel too, which may be written whole and has no finish
    bool by_column;        // column j reads a[... + j], as a depthwise convolution does
    bool accumulate;       // add to c
    const Finish *finish;  // may be NULL; its addend is laid out as c
    const float *next_b;   // the panel to fetch meanwhile, if any
    Lookahead *lookahead;  // may be NULL
} PanelProduct;

void VARIANT(multiply_panel)(const PanelProduct *product);

// As ConvAlgorithms has it.
int64_t VARIANT(multiply_adds)(int64_t rounds);

// to[i * to_row + j] = from[j * from_row + i].
void VARIANT(transpose)(float *to, int64_t to_row, const float *from, int64_t from_row,
                        int64_t rows, int64_t columns);

// Makes a panel of from[k, n], one of whose strides is 1.
void VARIANT(pack_panel)(float *panel, const float *from, MatrixStrides strides, int64_t k,
                         int64_t n);

// A stride of at least `count` floats whose multiples spread over all the sets of a cache.
static inline int64_t spread_stride(int64_t count) {
    return (divide_up(count, LINE) | 1) * LINE;
}

static inline void fill_offsets(int64_t *offsets, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++) offsets[i] = i * stride;
}

#endif
