// Reading and writing up to a block of an operand as floats, whether it is float or int8.
#ifndef REEL_BLOCK_H
#define REEL_BLOCK_H

#include "reel_kernel.h"
#include "reel_vector.h"

// For functions with many callers, whose copies would only swell the program.
#ifdef __GNUC__
#define OUT_OF_LINE static __attribute__((noinline, unused))
#else
#define OUT_OF_LINE static inline
#endif

static inline int32_t least(int32_t a, int32_t b) {
    return a < b ? a : b;
}

static inline const float *floats_at(const Spaces *spaces, const Place *place, int32_t at) {
    return (const float *)spaces->readable[place->space] + place->offset + at;
}

static inline const int8_t *int8s_at(const Spaces *spaces, const Place *place, int32_t at) {
    return (const int8_t *)spaces->readable[place->space] + place->offset + at;
}

static inline void from_int8(float *y, const int8_t *x, const Place *place) {
    const Floats shift = floats_of((float)-place->zero), scale = floats_of(place->scale);
    FOR_LANES(i) floats_store(y + i, floats_mul(floats_add(floats_load_int8(x + i), shift), scale));
}

// It saturates, and takes a NaN for the lowest value.
static inline void to_int8(int8_t *y, const float *x, const Place *place) {
    const Floats factor = floats_of(1 / place->scale), zero = floats_of((float)place->zero);
    FOR_LANES(i) floats_store_int8(y + i, floats_mul_add(floats_load(x + i), factor, zero));
}

OUT_OF_LINE void read_scattered(const Spaces *spaces, const Place *place, int32_t at,
                                ptrdiff_t stride, int32_t count, float *room) {
    if (place->scale == 0) {
        const float *x = floats_at(spaces, place, at);
        FOR_LANES(i) floats_store(room + i, floats_of(x[0]));
        for (int32_t i = 1; stride && i < count; i++) room[i] = x[i * stride];
        return;
    }
    const int8_t *x = int8s_at(spaces, place, at);
    int8_t gathered[BLOCK] = {0};
    for (int32_t i = 0; i < count; i++) gathered[i] = x[i * stride];
    from_int8(room, gathered, place);
}

// Gives a whole block: where it lies if it can, and otherwise in `room`.
static inline const float *read_block(const Spaces *spaces, const Place *place, int32_t at,
                                      ptrdiff_t stride, int32_t count, float *room) {
    if (stride != 1 || count != BLOCK)
        read_scattered(spaces, place, at, stride, count, room);
    else if (place->scale != 0)
        from_int8(room, int8s_at(spaces, place, at), place);
    else
        return floats_at(spaces, place, at);
    return room;
}

OUT_OF_LINE void write_scattered(void *space, const Place *place, int32_t at, ptrdiff_t stride,
                                 int32_t count, const float *block) {
    if (place->scale == 0) {
        for (int32_t i = 0; i < count; i++) ((float *)space)[at + i * stride] = block[i];
        return;
    }
    int8_t room[BLOCK];
    to_int8(room, block, place);
    for (int32_t i = 0; i < count; i++) ((int8_t *)space)[at + i * stride] = room[i];
}

static inline void write_block(const Spaces *spaces, const Place *place, int32_t at,
                               ptrdiff_t stride, int32_t count, const float *block) {
    void *space = spaces->writable[place->space];
    at += place->offset;
    if (stride != 1 || count != BLOCK) {
        write_scattered(space, place, at, stride, count, block);
    } else if (place->scale != 0) {
        to_int8((int8_t *)space + at, block, place);
    } else {
        FOR_LANES(i) floats_store((float *)space + at + i, floats_load(block + i));
    }
}

static inline const float *activate_block(Formula *activation, float parameter, const float *x,
                                          float *room) {
    if (!activation) return x;
    activation(room, x, x, x, parameter);
    return room;
}

#endif
