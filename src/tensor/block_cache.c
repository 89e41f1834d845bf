#include "tensor/block_cache.h"

#include "core/budget.h"
#include "core/memory.h"
#include "tensor/types.h"

#include <pthread.h>

// Free blocks wait in bins, four for each power of two. A request looks at the first few of its
// own bin, and then in the next bin that has any.
enum { BINS_PER_DOUBLING = 4, BINS = 64 * BINS_PER_DOUBLING, CANDIDATES = 16 };

// If a whole segment is refused, small blocks still share one, and do not take a page each.
enum { SMALL_SEGMENT = 1 << 20 };

// No machine has this much, and sums of such sizes do not overflow.
#define ABSURD_BYTES ((size_t)1 << 46)

struct Block {
    BlockCache *cache;
    uintptr_t address;
    size_t bytes;
    bool free;
    Block *below, *above;   // neighbours in the segment
    Block *previous, *next; // in the bin, while free
};

struct BlockCache {
    const Backend *backend;
    reel_device device;
    size_t segment_bytes;
    pthread_mutex_t lock;
    CacheUsage usage;
    bool pinned, abandoned;
    Block *bins[BINS];
};

static int bin_of(size_t bytes) {
    const int doublings = 63 - __builtin_clzll(bytes);
    return doublings * BINS_PER_DOUBLING + (int)(bytes >> (doublings - 2) & 3);
}

static void put_in_bin(Block *block) {
    Block **bin = &block->cache->bins[bin_of(block->bytes)];
    block->free = true;
    block->previous = NULL;
    block->next = *bin;
    if (*bin) (*bin)->previous = block;
    *bin = block;
}

static void take_from_bin(Block *block) {
    if (block->next) block->next->previous = block->previous;
    if (block->previous)
        block->previous->next = block->next;
    else
        block->cache->bins[bin_of(block->bytes)] = block->next;
    block->free = false;
}

// Ties go to the lower address, so that the layout settles into the same one each step.
static Block *best_fit(const BlockCache *cache, size_t bytes) {
    Block *best = NULL;
    for (int bin = bin_of(bytes); bin < BINS && !best; bin++) {
        Block *block = cache->bins[bin];
        for (int seen = 0; block && seen < CANDIDATES; block = block->next, seen++) {
            if (block->bytes >= bytes &&
                (!best || block->bytes < best->bytes ||
                 (block->bytes == best->bytes && block->address < best->address)))
                best = block;
        }
    }
    return best;
}

static void release_segment(Block *block) {
    BlockCache *cache = block->cache;
    cache->backend->release(cache->device, (Buffer){block->address}, block->bytes);
    cache->usage.reserved -= block->bytes;
    memory_free(block);
}

static void release_free_segments(BlockCache *cache) {
    for (int bin = 0; bin < BINS && (!cache->pinned || cache->abandoned); bin++) {
        for (Block *block = cache->bins[bin], *next; block; block = next) {
            next = block->next;
            if (block->below || block->above) continue;
            take_from_bin(block);
            release_segment(block);
        }
    }
}

static Block *new_segment(BlockCache *cache, size_t bytes) {
    Block *block = ALLOCATE(Block, 1);
    if (!block) return NULL;
    // Idle segments do not count against the budget, but their pages are still the process's.
    if (cache->usage.reserved - cache->usage.in_use > budget_left(device_number(cache->device)))
        release_free_segments(cache);
    Buffer segment;
    size_t reserved = bytes > cache->segment_bytes ? bytes : cache->segment_bytes;
    for (bool first = true; cache->backend->reserve(cache->device, reserved, &segment);
         first = false) {
        if (!first && reserved == bytes) {
            memory_free(block);
            return NULL;
        }
        release_free_segments(cache);
        reserved = bytes < SMALL_SEGMENT && reserved > SMALL_SEGMENT ? SMALL_SEGMENT : bytes;
    }
    cache->usage.reserved += reserved;
    *block = (Block){.cache = cache, .address = segment.address, .bytes = reserved};
    return block;
}

// Cuts `block` down to `bytes`, and makes `rest` of the remainder.
static void split(Block *block, size_t bytes, Block *rest) {
    *rest = (Block){.cache = block->cache,
                    .address = block->address + bytes,
                    .bytes = block->bytes - bytes,
                    .below = block,
                    .above = block->above};
    if (rest->above) rest->above->below = rest;
    block->above = rest;
    block->bytes = bytes;
    put_in_bin(rest);
}

reel_status block_allocate(BlockCache *cache, size_t bytes, Block **block, Buffer *buffer) {
    if (bytes > ABSURD_BYTES)
        return fail(REEL_ERROR_MEMORY, "out of memory: %zu bytes is more than any device holds",
                    bytes);
    TRY(memory_admit(bytes));
    if (!bytes) bytes = 1;
    if (cache->segment_bytes)
        bytes = (size_t)round_up((int64_t)bytes, (int64_t)cache->backend->alignment);
    Block *rest = ALLOCATE(Block, 1);
    if (!rest || memory_take_budget(device_number(cache->device), bytes)) {
        memory_free(rest);
        return REEL_ERROR_MEMORY;
    }

    pthread_mutex_lock(&cache->lock);
    Block *found = cache->segment_bytes ? best_fit(cache, bytes) : NULL;
    if (found)
        take_from_bin(found);
    else
        found = new_segment(cache, bytes);
    if (found && found->bytes > bytes) {
        split(found, bytes, rest);
        rest = NULL;
    }
    cache->usage.in_use += found ? bytes : 0;
    cache->usage.handed_out += found ? bytes : 0;
    if (cache->usage.in_use > cache->usage.peak) cache->usage.peak = cache->usage.in_use;
    pthread_mutex_unlock(&cache->lock);

    memory_free(rest);
    if (!found) {
        budget_give_back(device_number(cache->device), bytes);
        return last_failure();
    }
    *block = found;
    *buffer = (Buffer){found->address};
    return REEL_OK;
}

static void absorb_above(Block *block) {
    Block *above = block->above;
    block->bytes += above->bytes;
    block->above = above->above;
    if (block->above) block->above->below = block;
    memory_free(above);
}

static void unlock_or_destroy(BlockCache *cache) {
    const bool finished = cache->abandoned && !cache->usage.in_use;
    pthread_mutex_unlock(&cache->lock);
    if (!finished) return;
    release_free_segments(cache);
    pthread_mutex_destroy(&cache->lock);
    memory_free(cache);
}

void block_free(Block *block) {
    if (!block) return;
    BlockCache *cache = block->cache;
    budget_give_back(device_number(cache->device), block->bytes);
    pthread_mutex_lock(&cache->lock);
    cache->usage.in_use -= block->bytes;
    if (block->above && block->above->free) {
        take_from_bin(block->above);
        absorb_above(block);
    }
    if (block->below && block->below->free) {
        block = block->below;
        take_from_bin(block);
        absorb_above(block);
    }
    if (cache->segment_bytes)
        put_in_bin(block);
    else
        release_segment(block);
    unlock_or_destroy(cache);
}

BlockCache *block_cache_new(const Backend *backend, reel_device device, size_t segment_bytes) {
    BlockCache *cache = ALLOCATE(BlockCache, 1);
    if (!cache) return NULL;
    *cache = (BlockCache){.backend = backend, .device = device, .segment_bytes = segment_bytes};
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void block_cache_free(BlockCache *cache) {
    if (!cache) return;
    pthread_mutex_lock(&cache->lock);
    cache->abandoned = true;
    unlock_or_destroy(cache);
}

void block_cache_pin(BlockCache *cache) {
    cache->pinned = true;
}

void block_cache_trim(BlockCache *cache) {
    pthread_mutex_lock(&cache->lock);
    release_free_segments(cache);
    pthread_mutex_unlock(&cache->lock);
}

CacheUsage block_cache_usage(BlockCache *cache) {
    pthread_mutex_lock(&cache->lock);
    const CacheUsage usage = cache->usage;
    pthread_mutex_unlock(&cache->lock);
    return usage;
}
