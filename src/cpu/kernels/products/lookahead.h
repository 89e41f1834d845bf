// Fetching what a chunk will need next into the cache, a little with each tile of a product, so
// that memory works while the processor multiplies. The addresses are only hints, and are never
// read.
#ifndef CPU_KERNELS_PRODUCTS_LOOKAHEAD_H
#define CPU_KERNELS_PRODUCTS_LOOKAHEAD_H

#include "cpu/kernels/simd.h"
#include "cpu/scratch.h"

enum { LINE_BYTES = 64, STREAMS = 2 };

typedef struct {
    uintptr_t fetched, goal;
    size_t pace; // how far the goal moves with each tile
} Stream;

typedef struct {
    Stream streams[STREAMS];
} Lookahead;

ALWAYS_INLINE void fetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

// Spreads a range of `data` over about that many tiles.
static inline Stream stream_of(const float *data, Share range, int64_t tiles) {
    const uintptr_t start = (uintptr_t)data + (size_t)range.first * sizeof *data;
    return (Stream){start, start, (size_t)max64(range.count, 0) * sizeof *data / (size_t)tiles};
}

ALWAYS_INLINE void look_ahead(Lookahead *lookahead) {
    for (int i = 0; i < STREAMS; i++) {
        Stream *stream = &lookahead->streams[i];
        const uintptr_t goal = stream->goal += stream->pace;
        uintptr_t at = stream->fetched;
        for (; at < goal; at += LINE_BYTES) fetch(at);
        stream->fetched = at;
    }
}

#endif
