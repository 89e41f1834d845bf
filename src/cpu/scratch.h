// Cutting a job into chunks, and running them with working memory.
#ifndef CPU_SCRATCH_H
#define CPU_SCRATCH_H

#include "cpu/cpu.h"

// `scratch` is aligned to a cache line, and no other chunk uses it meanwhile.
typedef void (*ScratchFunction)(const void *job, int64_t chunk, void *scratch);

reel_status run_with_scratch(Context *context, int64_t chunks, int64_t bytes_each,
                             ScratchFunction function, const void *job);

// Work is cut by shape alone: into this many chunks, if it is large enough, or more.
enum { WANTED_CHUNKS = 16 };

// For a job that only moves `floats` about, and may be quicker without the other threads.
static inline void run_if_worthwhile(Context *context, int64_t floats, int64_t chunks,
                                     ChunkFunction function, const void *job) {
    thread_pool_run(floats > 1 << 13 ? context->threads : NULL, chunks, function, job);
}

// Part `index` of `count` items cut into `parts` that differ by at most one item.
typedef struct {
    int64_t first, count;
} Share;

static inline Share share_of(int64_t count, int64_t parts, int64_t index) {
    const int64_t each = count / parts, larger = count % parts;
    return (Share){index * each + min64(index, larger), each + (index < larger)};
}

// A number of equal chunks near `count`, that two or four threads can share evenly.
static inline int64_t even_chunks(int64_t count) {
    return count <= 2 || count > 2 * WANTED_CHUNKS ? count : round_up(count, 4);
}

static inline int64_t clamp64(int64_t value, int64_t low, int64_t high) {
    return max64(low, min64(value, high));
}

#endif
