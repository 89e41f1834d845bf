// Reading and writing up to a block of an operand as floats, whether it is float or int8.
#ifndef REEL_BLOCK_H
#define REEL_BLOCK_H

#include "reel_kernel.h"
#include "reel_vector.h"

static inline int32_t least(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static inline const float *floats_at(const Spaces *spaces, const Place *place, int32_t at) {
    return (const float *)spaces->readable[place->space] + place->offset + at;
}

static inline const int8_t *int8s_at(const Spaces *spaces, const Place *place, int32_t at) {
    return (const int8_t *)spaces->readable[place->space] + place->offset + at;
}

// Gives a whole block: where it lies if it can, and otherwise in `room`.
static inline const float *read_block(const Spaces *spaces, const Place *place, int32_t at,
                                      ptrdiff_t stride, int32_t count, float *room) {
    const int whole = stride == 1 && count == BLOCK;
    if (place->scale == 0) {
        const float *x = floats_at(spaces, place, at);
        if (whole) return x;
        FOR_LANES(i) floats_store(room + i, floats_of(x[0]));
        for (int32_t i = 1; stride && i < count; i++) room[i] = x[i * stride];
        return room;
    }
    const int8_t *x = int8s_at(spaces, place, at);
    int8_t gathered[BLOCK] = {0};
    for (int32_t i = 0; !whole && i < count; i++) gathered[i] = x[i * stride];
    if (!whole) x = gathered;
    const Floats shift = floats_of((float)-place->zero), scale = floats_of(place->scale);
    FOR_LANES(i) {
        floats_store(room + i, floats_mul(floats_add(floats_load_int8(x + i), shift), scale));
    }
    return room;
}

// int8 saturates, and takes a NaN for its lowest value.
static inline void write_block(const Spaces *spaces, const Place *place, int32_t at,
                               ptrdiff_t stride, int32_t count, const float *block) {
    const int whole = stride == 1 && count == BLOCK;
    if (place->scale == 0) {
        float *y = (float *)spaces->writable[place->space] + place->offset + at;
        if (whole) FOR_LANES(i) floats_store(y + i, floats_load(block + i));
        for (int32_t i = 0; !whole && i < count; i++) y[i * stride] = block[i];
        return;
    }
    int8_t *y = (int8_t *)spaces->writable[place->space] + place->offset + at;
    int8_t room[BLOCK], *to = whole ? y : room;
    const Floats factor = floats_of(1 / place->scale), zero = floats_of((float)place->zero);
    FOR_LANES(i) floats_store_int8(to + i, floats_mul_add(floats_load(block + i), factor, zero));
    for (int32_t i = 0; !whole && i < count; i++) y[i * stride] = room[i];
}

static inline const float *activate_block(Formula *activation, float parameter, const float *x,
                                          float *room) {
    if (!activation) return x;
    activation(room, x, x, x, parameter);
    return room;
}

#endif
