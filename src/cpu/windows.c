#include "cpu/windows.h"

// Windows start in order and end in order, so two cursors serve.
static void find_reaches(const PoolGeometry *pool, int axis, const PoolWindow *windows,
                         Reach *reaches) {
    Reach reach = {0, 0};
    for (int64_t input = 0; input < pool->input[axis]; input++) {
        while (reach.end < pool->output[axis] && windows[reach.end].origin <= input) reach.end++;
        for (; reach.first < reach.end; reach.first++) {
            const PoolWindow *window = &windows[reach.first];
            const int64_t taps = pool->adaptive ? window->end : pool->kernel[axis];
            if (window->origin + (taps - 1) * pool->dilation[axis] >= input) break;
        }
        reaches[input] = reach;
    }
}

reel_status windows_run(Context *context, const PoolGeometry *pool, PoolDirection direction,
                        RangeFunction function, Buffer x, Buffer y, Buffer winners) {
    const int64_t *filled = direction == EACH_INPUT ? pool->input : pool->output;
    int64_t pixels = pool->batch, links = 1;
    size_t bytes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t taps = min64(pool->kernel[axis], pool->input[axis]);
        pixels *= filled[axis];
        links *= divide_up(taps * pool->output[axis], filled[axis]);
        bytes += (size_t)pool->output[axis] * sizeof(PoolWindow);
        if (direction == EACH_INPUT) bytes += (size_t)pool->input[axis] * sizeof(Reach);
    }
    Block *block;
    Buffer tables;
    TRY(scratch_allocate(context, bytes, &block, &tables));
    PoolJob job = {.pool = *pool,
                   .wide_winners = pool_winner_dtype(pool) == REEL_INT64,
                   .x = host(x),
                   .y = host(y),
                   .winners = host(winners)};
    void *next = host(tables);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        PoolWindow *windows = next;
        for (int64_t o = 0; o < pool->output[axis]; o++) windows[o] = pool_window(pool, axis, o);
        job.window[axis] = windows;
        next = windows + pool->output[axis];
        if (direction == EACH_OUTPUT) continue;
        Reach *reaches = next;
        find_reaches(pool, axis, windows, reaches);
        job.reach[axis] = reaches;
        next = reaches + pool->input[axis];
    }
    run_ranges(context, pixels, links * pool->channels, function, &job);
    block_free(block);
    return REEL_OK;
}
