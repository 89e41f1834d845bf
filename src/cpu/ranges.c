#include "cpu/ranges.h"

typedef struct {
    int64_t count, per_chunk;
    RangeFunction function;
    const void *job;
} Ranges;

static void run_chunk(const void *job, int64_t chunk, int worker) {
    (void)worker;
    const Ranges *ranges = job;
    const int64_t first = chunk * ranges->per_chunk;
    ranges->function(ranges->job, first, min64(first + ranges->per_chunk, ranges->count));
}

void run_ranges(Context *context, int64_t count, int64_t elements, RangeFunction function,
                const void *job) {
    const Ranges ranges = {count, divide_up(CHUNK_ELEMENTS, elements), function, job};
    thread_pool_run(context->threads, divide_up(count, ranges.per_chunk), run_chunk, &ranges);
}
