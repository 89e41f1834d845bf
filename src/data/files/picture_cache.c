#include "data/files/picture_cache.h"

#include "core/budget.h"
#include "core/memory.h"

#include <stdatomic.h>
#include <string.h>

// Training has the first claim on memory, so this many times the cache's size must stay free.
enum { HEADROOM = 4 };

typedef struct CacheEntry {
    struct CacheEntry *next;
    CacheKey key;
    Picture picture;
    uint8_t data[];
} CacheEntry;

const Picture *picture_cache_find(PictureCache *cache, CacheKey key) {
    const CacheEntry *entry = atomic_load(&cache->chains[key.index % CACHE_CHAINS]);
    while (entry && (entry->key.index != key.index || entry->key.form != key.form))
        entry = entry->next;
    return entry ? &entry->picture : NULL;
}

void picture_cache_offer(PictureCache *cache, CacheKey key, const Picture *picture, size_t bytes) {
    const int64_t cost = (int64_t)(sizeof(CacheEntry) + bytes);
    const int64_t used = atomic_fetch_add(&cache->used, cost) + cost;
    const bool fits = used <= cache->limit && (size_t)used <= budget_left(0) / HEADROOM;
    CacheEntry *entry = fits ? memory_allocate(1, (size_t)cost) : NULL;
    if (!entry) {
        atomic_fetch_sub(&cache->used, cost);
        return;
    }
    entry->key = key;
    entry->picture = *picture;
    entry->picture.data = memcpy(entry->data, picture->data, bytes);
    _Atomic(CacheEntry *) *chain = &cache->chains[key.index % CACHE_CHAINS];
    while (!atomic_compare_exchange_weak(chain, &entry->next, entry)) {
    }
}

void picture_cache_free(PictureCache *cache) {
    for (int i = 0; i < CACHE_CHAINS; i++) {
        for (CacheEntry *entry = cache->chains[i], *next; entry; entry = next) {
            next = entry->next;
            memory_free(entry);
        }
    }
}
