// Where each output along one axis comes from, in flipping, padding and resizing. Both back ends
// compile this header.
#ifndef TENSOR_AXIS_MAP_H
#define TENSOR_AXIS_MAP_H

#include "core/checked.h"

#include <reel/resize.h>

typedef enum {
    MAP_CONSTANT = REEL_PAD_CONSTANT,
    MAP_REFLECT = REEL_PAD_REFLECT,
    MAP_REPLICATE = REEL_PAD_REPLICATE,
    MAP_CIRCULAR = REEL_PAD_CIRCULAR,
    MAP_FLIP,
    MAP_NEAREST,
    MAP_LINEAR
} MapKind;

typedef struct {
    MapKind kind;
    int64_t input, output; // sizes
    int64_t before;        // in padding, input i is output i + before
    double ratio, shift;   // in resizing, output o is at (o + shift) * ratio - shift
} AxisMap;

// An output is (1 - fraction) * x[first] + fraction * x[first + 1]. A fraction of zero reads
// x[first] alone, and a first of -1 stands for the constant.
typedef struct {
    int64_t first;
    double fraction;
} Taps;

typedef struct {
    int64_t first, end;
} Span;

// The inputs that cropping leaves.
SHARED_INLINE Span map_kept(const AxisMap *map) {
    const Span kept = {max64(-map->before, 0), min64(map->output - map->before, map->input)};
    return kept;
}

SHARED_INLINE int64_t padding_source(const AxisMap *map, int64_t output) {
    const int64_t i = output - map->before, last = map->input - 1;
    if (i >= 0 && i <= last) return i;
    const Span kept = map_kept(map);
    switch (map->kind) {
    case MAP_REFLECT: return i < 0 ? -i : 2 * last - i;
    case MAP_REPLICATE: return i < 0 ? 0 : last;
    case MAP_CIRCULAR: return i < 0 ? i + kept.end - kept.first : i - kept.end + kept.first;
    default: return -1;
    }
}

SHARED_INLINE Taps map_taps(const AxisMap *map, int64_t output) {
    const int64_t last = map->input - 1;
    Taps taps = {0, 0};
    if (map->kind == MAP_LINEAR) {
        const double place = ((double)output + map->shift) * map->ratio - map->shift;
        taps.first = place > 0 ? min64((int64_t)place, last) : 0;
        if (place > 0 && taps.first < last) taps.fraction = place - (double)taps.first;
    } else if (map->kind == MAP_NEAREST) {
        // PyTorch rounds as float32 does, which is kept wherever that can count the outputs.
        taps.first = min64(map->output <= 1 << 24 ? (int64_t)((float)output * (float)map->ratio)
                                                  : (int64_t)((double)output * map->ratio),
                           last);
    } else {
        taps.first = map->kind == MAP_FLIP ? last - output : padding_source(map, output);
    }
    return taps;
}

#endif
