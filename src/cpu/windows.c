#include "cpu/windows.h"

#include "cpu/ranges.h"

enum { WIDTH = SPATIAL_AXES - 1 };

// One position of the filled tensor, along one axis.
typedef struct {
    int64_t first, end; // the taps of its window, or the outputs whose windows span it
    int64_t repeats;    // how many positions from this one on, a period apart, are linked alike
} Position;

typedef struct {
    const PoolGeometry *pool;
    bool fills_input;
    const int64_t *filled_size, *linked_size;
    PoolWindow *windows[SPATIAL_AXES];
    Position *positions[SPATIAL_AXES];
    void (*fill)(const PixelRun *run);
    Buffer filled, winners, linked;
} Windows;

static int64_t stride_of(const PoolGeometry *pool, int axis) {
    return pool->adaptive ? divide_up(pool->input[axis], pool->output[axis]) : pool->stride[axis];
}

static bool is_shifted(const PoolWindow *window, int64_t stride) {
    return window[1].origin == window->origin + stride && window[1].first == window->first &&
           window[1].end == window->end && window[1].divisor == window->divisor;
}

static void place_outputs(const PoolGeometry *pool, int axis, const PoolWindow *windows,
                          Position *positions) {
    const int64_t outputs = pool->output[axis], stride = stride_of(pool, axis);
    for (int64_t o = outputs - 1; o >= 0; o--) {
        const bool repeats = o + 1 < outputs && is_shifted(&windows[o], stride);
        positions[o] = (Position){windows[o].first, windows[o].end,
                                  repeats ? positions[o + 1].repeats + 1 : 1};
    }
}

static void place_inputs(const PoolGeometry *pool, int axis, const PoolWindow *windows,
                         Position *positions) {
    const int64_t inputs = pool->input[axis], stride = stride_of(pool, axis);
    Position spanning = {0, 0, 1}; // windows start in order and end in order
    for (int64_t i = 0; i < inputs; i++) {
        while (spanning.end < pool->output[axis] && windows[spanning.end].origin <= i)
            spanning.end++;
        for (; spanning.first < spanning.end; spanning.first++) {
            const int64_t taps = pool->adaptive ? windows[spanning.first].end : pool->kernel[axis];
            if (windows[spanning.first].origin + (taps - 1) * pool->dilation[axis] >= i) break;
        }
        positions[i] = spanning;
    }
    for (int64_t i = inputs - stride - 1; i >= 0; i--) {
        const Position *next = &positions[i + stride];
        bool repeats = next->first == positions[i].first + 1 && next->end == positions[i].end + 1;
        for (int64_t o = positions[i].first; repeats && o < positions[i].end; o++)
            repeats = is_shifted(&windows[o], stride);
        if (repeats) positions[i].repeats = next->repeats + 1;
    }
}

// Takes a link, whose offset so far counts pixels, through one more axis: by candidate `k` of the
// position `at`. False if that is a dilated window which steps over the position.
static inline bool extend(const Windows *job, int axis, int64_t at, int64_t k, Link *link) {
    const PoolWindow *window = &job->windows[axis][job->fills_input ? k : at];
    const int64_t dilation = job->pool->dilation[axis];
    int64_t linked = window->origin + k * dilation, tap = k;
    if (job->fills_input) {
        linked = k;
        tap = at - window->origin;
        if (dilation > 1 && tap % dilation) return false;
        if (dilation > 1) tap /= dilation;
    }
    link->offset = link->offset * job->linked_size[axis] + linked;
    link->tap = link->tap * job->pool->kernel[axis] + tap;
    link->divisor *= (double)window->divisor;
    return true;
}

static void add_row_of_links(const Windows *job, int64_t at, Link row, PixelRun *run) {
    const Position position = job->positions[WIDTH][at];
    for (int64_t k = position.first; k < position.end; k++) {
        Link link = row;
        if (!extend(job, WIDTH, at, k, &link)) continue;
        if (run->count == MAX_LINKS) {
            job->fill(run);
            run->resumes = true;
            run->count = 0;
        }
        link.offset *= run->channels;
        run->links[run->count++] = link;
    }
}

static void fill_run(const Windows *job, int64_t image, const int64_t at[SPATIAL_AXES],
                     PixelRun *run) {
    const Position depth = job->positions[0][at[0]], height = job->positions[1][at[1]];
    run->resumes = false;
    run->count = 0;
    for (int64_t d = depth.first; d < depth.end; d++) {
        Link plane = {image, 0, 1};
        if (!extend(job, 0, at[0], d, &plane)) continue;
        for (int64_t h = height.first; h < height.end; h++) {
            Link row = plane;
            if (extend(job, 1, at[1], h, &row)) add_row_of_links(job, at[WIDTH], row, run);
        }
    }
    job->fill(run);
}

static void fill_pixels(const void *argument, int64_t first, int64_t end) {
    const Windows *job = argument;
    const int64_t *size = job->filled_size, *linked = job->linked_size;
    const int64_t channels = job->pool->channels, stride = stride_of(job->pool, WIDTH);
    const int64_t period = job->fills_input ? stride : 1;
    PixelRun run; // not zeroed, for its size
    run.channels = channels;
    run.step = period * channels;
    run.link_step = stride / period * channels;
    run.linked_count = job->pool->batch * linked[0] * linked[1] * linked[2] * channels;
    run.overlaps = job->pool->kernel[WIDTH] > stride;
    run.filled = host(job->filled);
    run.winners = host(job->winners);
    run.linked = host(job->linked);
    for (int64_t row = first / size[WIDTH]; row * size[WIDTH] < end; row++) {
        const int64_t start = row * size[WIDTH], plane = row / size[1], image = plane / size[0];
        const int64_t left = max64(first - start, 0), right = min64(end - start, size[WIDTH]);
        for (int64_t phase = left; phase < min64(left + period, right); phase++) {
            int64_t at[SPATIAL_AXES] = {plane % size[0], row % size[1], phase};
            for (; at[WIDTH] < right; at[WIDTH] += run.pixels * period) {
                run.pixels = min64(job->positions[WIDTH][at[WIDTH]].repeats,
                                   divide_up(right - at[WIDTH], period));
                run.offset = (start + at[WIDTH]) * channels;
                fill_run(job, image, at, &run);
            }
        }
    }
}

reel_status windows_run(Context *context, const PoolGeometry *pool, PoolDirection direction,
                        void (*fill)(const PixelRun *run), Buffer filled, Buffer winners,
                        Buffer linked) {
    const bool fills_input = direction == FILL_INPUT;
    Windows job = {pool,
                   fills_input,
                   fills_input ? pool->input : pool->output,
                   fills_input ? pool->output : pool->input,
                   .fill = fill,
                   filled,
                   winners,
                   linked};
    int64_t pixels = pool->batch, links = 1;
    size_t bytes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t taps = min64(pool->kernel[axis], pool->input[axis]),
                      size = job.filled_size[axis];
        pixels *= size;
        links *= divide_up(taps * pool->output[axis], size);
        bytes += (size_t)pool->output[axis] * sizeof(PoolWindow) + (size_t)size * sizeof(Position);
    }
    Block *block;
    Buffer tables;
    TRY(scratch_allocate(context, bytes, &block, &tables));
    void *next = host(tables);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        PoolWindow *windows = job.windows[axis] = next;
        Position *positions = job.positions[axis] = (void *)(windows + pool->output[axis]);
        next = positions + job.filled_size[axis];
        for (int64_t o = 0; o < pool->output[axis]; o++) windows[o] = pool_window(pool, axis, o);
        (fills_input ? place_inputs : place_outputs)(pool, axis, windows, positions);
    }
    // Most links are to pixels that a neighbour has brought into the cache.
    run_ranges(context, pixels, divide_up(links * pool->channels, 4), fill_pixels, &job);
    block_free(block);
    return REEL_OK;
}
