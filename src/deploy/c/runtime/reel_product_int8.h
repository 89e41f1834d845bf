// Products of int8, summed as int32.
#ifndef REEL_PRODUCT_INT8_H
#define REEL_PRODUCT_INT8_H

#include "reel_product.h"

static inline unsigned char *lay_out_int8s(unsigned char *row, const Spaces *spaces, const Place *x,
                                           int32_t at, int32_t count) {
    const ptrdiff_t size = count;
    if (at < 0) return (unsigned char *)memset(row, 0, 2 * (size_t)size) + 2 * size;
    const int8_t *from = int8s_at(spaces, x, at);
    const int32_t zero = x->zero;
    if (size >= WIDEN_LANES) {
        const ptrdiff_t last = size - WIDEN_LANES; // which may overlap the one before it
        for (ptrdiff_t i = 0; i < last; i += WIDEN_LANES) widen(row + 2 * i, from + i, zero);
        widen(row + 2 * last, from + last, zero);
    } else {
        for (ptrdiff_t i = 0; i < size; i++) {
            const int16_t wide = (int16_t)(from[i] - zero);
            memcpy(row + 2 * i, &wide, sizeof wide);
        }
    }
    return row + 2 * size;
}

#define INT8_START(r)                                                                              \
    const unsigned char *const row##r = tile->row[r];                                              \
    Sums left##r = sums_zero(), right##r = sums_zero();
#define INT8_ADVANCE(r)                                                                            \
    left##r = sums_mul_add(pairs_of(row##r + 4 * k), left, left##r);                               \
    right##r = sums_mul_add(pairs_of(row##r + 4 * k), right, right##r);
#define INT8_STORE(r)                                                                              \
    store_sums(sums[r] + column, left##r, first > 0);                                              \
    store_sums(sums[r] + column + LANES, right##r, first > 0);

static inline void store_sums(float *to, Sums sums, int add) {
    floats_store(to, floats_add(floats_from_sums(sums), add ? floats_load(to) : floats_of(0)));
}

// A sum too long for int32 is taken in parts.
static inline void multiply_int8s(const Spaces *spaces, const Tile *tile, float (*sums)[BLOCK]) {
    const ptrdiff_t pitch = 2 * (ptrdiff_t)tile->width;
    for (int32_t column = 0; column < tile->width; column += 2 * LANES) {
        const int8_t *w = int8s_at(spaces, tile->weights, 2 * (tile->panel + column));
        for (int32_t first = 0; first < tile->terms; first += MAX_INT8_TERMS / 2) {
            const ptrdiff_t end = least(tile->terms, first + MAX_INT8_TERMS / 2);
            EACH_ROW(INT8_START)
            for (ptrdiff_t k = first; tile->rows == 1 && k < end; k++, w += pitch) {
                const Pairs left = pairs_load(w), right = pairs_load(w + 2 * LANES);
                INT8_ADVANCE(0)
            }
            for (ptrdiff_t k = first; tile->rows > 1 && k < end; k++, w += pitch) {
                const Pairs left = pairs_load(w), right = pairs_load(w + 2 * LANES);
                EACH_ROW(INT8_ADVANCE)
            }
            EACH_ROW(INT8_STORE)
        }
    }
}

static inline void run_product_int8(const Spaces *spaces, const Place *places,
                                    const void *geometry) {
    run_product(spaces, places, geometry, 2, lay_out_int8s, multiply_int8s);
}

#endif
