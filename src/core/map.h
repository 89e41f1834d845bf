// A hash map from 64-bit keys to numbers. A zeroed Map is empty.
#ifndef CORE_MAP_H
#define CORE_MAP_H

#include "core/error.h"

typedef struct {
    uint64_t key;
    int64_t value;
    bool used;
} MapEntry;

typedef struct {
    MapEntry *entries;
    size_t count, capacity;
} Map;

// The value for a key, until the next map_put(); or NULL.
int64_t *map_find(const Map *map, uint64_t key);

// It can fail only when it makes the map fuller than it has ever been.
reel_status map_put(Map *map, uint64_t key, int64_t value);

// Empties the map and keeps its memory.
void map_clear(Map *map);

void map_free(Map *map);

#endif
