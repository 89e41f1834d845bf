// What was made of large pictures, kept so that later epochs need not decode them. Nothing leaves
// it: an epoch reads each picture once, so a newcomer is worth no more than what it would displace.
// Any thread may call these, and they take no lock that a fork could strand.
#ifndef DATA_FILES_PICTURE_CACHE_H
#define DATA_FILES_PICTURE_CACHE_H

#include "io/picture.h"

enum { CACHE_CHAINS = 4096 };

typedef struct {
    int64_t limit; // in bytes; the rest starts as zero
    _Atomic int64_t used;
    _Atomic(struct CacheEntry *) chains[CACHE_CHAINS];
} PictureCache;

typedef struct {
    int64_t index;
    int64_t form; // tells apart what is made of one file
} CacheKey;

// It lasts as long as the cache. NULL if there is none.
const Picture *picture_cache_find(PictureCache *cache, CacheKey key);

// Keeps a copy, with `bytes` of its data, if there is room and memory for that.
void picture_cache_offer(PictureCache *cache, CacheKey key, const Picture *picture, size_t bytes);

void picture_cache_free(PictureCache *cache);

#endif
