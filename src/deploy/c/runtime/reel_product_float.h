// Products of floats.
#ifndef REEL_PRODUCT_FLOAT_H
#define REEL_PRODUCT_FLOAT_H

#include "reel_product.h"

static inline unsigned char *lay_out_floats(unsigned char *row, const Spaces *spaces,
                                            const Place *x, int32_t at, int32_t count) {
    const size_t bytes = sizeof(float) * (size_t)count;
    if (at < 0)
        memset(row, 0, bytes);
    else
        memcpy(row, floats_at(spaces, x, at), bytes);
    return row + bytes;
}

// Each row's sums for two vectors of columns stay in registers.
#define FLOAT_START(r)                                                                             \
    const float *const row##r = (const void *)tile->row[r];                                        \
    Floats left##r = floats_of(0), right##r = floats_of(0);
#define FLOAT_ADVANCE(r)                                                                           \
    left##r = floats_mul_add(floats_of(row##r[k]), left, left##r);                                 \
    right##r = floats_mul_add(floats_of(row##r[k]), right, right##r);
#define FLOAT_STORE(r)                                                                             \
    floats_store(sums[r] + column, left##r);                                                       \
    floats_store(sums[r] + column + LANES, right##r);

static inline void multiply_floats(const Spaces *spaces, const Tile *tile, float (*sums)[BLOCK]) {
    const ptrdiff_t terms = tile->terms, width = tile->width;
    for (int32_t column = 0; column < width; column += 2 * LANES) {
        const float *w = floats_at(spaces, tile->weights, tile->panel + column);
        EACH_ROW(FLOAT_START)
        for (ptrdiff_t k = 0; tile->rows == 1 && k < terms; k++, w += width) {
            const Floats left = floats_load(w), right = floats_load(w + LANES);
            FLOAT_ADVANCE(0)
        }
        for (ptrdiff_t k = 0; tile->rows > 1 && k < terms; k++, w += width) {
            const Floats left = floats_load(w), right = floats_load(w + LANES);
            EACH_ROW(FLOAT_ADVANCE)
        }
        EACH_ROW(FLOAT_STORE)
    }
}

static inline void run_product_float(const Spaces *spaces, const Place *places,
                                     const void *geometry) {
    run_product(spaces, places, geometry, 1, lay_out_floats, multiply_floats);
}

#endif
