// The caching allocator behind tensors' storage. It reserves large segments from a back end, cuts
// blocks from them by best fit, and joins free neighbours. Its records live on the host, so it
// serves any device. Any thread may call it.
#ifndef TENSOR_BLOCK_CACHE_H
#define TENSOR_BLOCK_CACHE_H

#include "tensor/backend.h"

typedef struct BlockCache BlockCache;
typedef struct Block Block;

// With `segment_bytes` of zero, each block is a reservation of its own and nothing is cached.
BlockCache *block_cache_new(const Backend *backend, reel_device device, size_t segment_bytes);

// The cache goes when its last block has been freed too.
void block_cache_free(BlockCache *cache);

// From now on it releases nothing until it is freed, since a graph still uses the blocks that were
// freed while it was recorded.
void block_cache_pin(BlockCache *cache);

reel_status block_allocate(BlockCache *cache, size_t bytes, Block **block, Buffer *buffer);
void block_free(Block *block); // takes NULL

// Releases the segments that are wholly free.
void block_cache_trim(BlockCache *cache);

typedef struct {
    size_t in_use, peak, reserved;
    size_t handed_out; // ever
} CacheUsage;

CacheUsage block_cache_usage(BlockCache *cache);

#endif
