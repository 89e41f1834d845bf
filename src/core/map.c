#include "core/map.h"

#include "core/memory.h"
#include "core/random.h"

#include <string.h>

// Open addressing. The capacity is a power of two, and at least twice the count.
static MapEntry *entry_for(const Map *map, uint64_t key) {
    size_t at = random_scramble(key) & (map->capacity - 1);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

int64_t *map_find(const Map *map, uint64_t key) {
    MapEntry *entry = map->count ? entry_for(map, key) : NULL;
    return entry && entry->used ? &entry->value : NULL;
}

static reel_status grow(Map *map) {
    Map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 32};
    larger.entries = ALLOCATE(MapEntry, larger.capacity);
    if (!larger.entries) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].used) *entry_for(&larger, map->entries[i].key) = map->entries[i];
    }
    memory_free(map->entries);
    *map = larger;
    return REEL_OK;
}

reel_status map_put(Map *map, uint64_t key, int64_t value) {
    if (2 * (map->count + 1) > map->capacity && !map_find(map, key)) TRY(grow(map));
    MapEntry *entry = entry_for(map, key);
    map->count += !entry->used;
    *entry = (MapEntry){key, value, true};
    return REEL_OK;
}

void map_clear(Map *map) {
    if (map->count) memset(map->entries, 0, map->capacity * sizeof *map->entries);
    map->count = 0;
}

void map_free(Map *map) {
    memory_free(map->entries);
    *map = (Map){0};
}
