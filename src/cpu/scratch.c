#include "cpu/scratch.h"

typedef struct {
    ScratchFunction function;
    const void *job;
    char *memory;
    int64_t bytes_each;
    bool by_chunk; // there are fewer chunks than threads, so each has memory of its own
} ScratchJob;

static void run_chunk(const void *argument, int64_t chunk, int worker) {
    const ScratchJob *job = argument;
    job->function(job->job, chunk,
                  job->memory + (job->by_chunk ? chunk : worker) * job->bytes_each);
}

reel_status run_with_scratch(Context *context, int64_t chunks, int64_t bytes_each,
                             ScratchFunction function, const void *job) {
    const int64_t threads = thread_pool_size(context->threads);
    bytes_each = round_up(bytes_each, 64);
    Block *block;
    Buffer memory;
    TRY(scratch_allocate(context, (size_t)(bytes_each * min64(chunks, threads)), &block, &memory));
    const ScratchJob wrapped = {function, job, host(memory), bytes_each, chunks < threads};
    thread_pool_run(context->threads, chunks, run_chunk, &wrapped);
    block_free(block);
    return REEL_OK;
}
