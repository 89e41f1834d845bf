// 3x3 convolution and its data gradient by Winograd's method: in each plane, a product of
// transformed tiles [tiles, source channels] and transformed filters [source, target channels].
//
// Whichever of the two is smaller is transformed first and shared, and the other a piece at a time
// by the chunk that uses it, while that piece fits the cache.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/winograd_tiles.h"
#include "cpu/prepared.h"

#include <stdatomic.h>

enum {
    OWN_TILES = 32,
    SHARED_TILES = 128,
    FILTER_DEPTH = 64,
    TILES_PER_CHUNK = 4,
    SHARED_FLOATS = 5 << 19
};

typedef struct {
    const ConvArguments *arguments;
    bool transposed;
    Tiling tiling;
    int64_t panels, blocks;
    Planes filters; // without data, unless all have been transformed
    Planes inputs, sums;
    int64_t depth_at_once;
    const TileBlock *shared; // whose inputs have been transformed
    int64_t slots[MAX_TILES], *channels;
    float *zeros;
    atomic_bool *spoiled;
} Job;

static Share panel_channels(const Job *job, Share panels) {
    const int64_t first = panels.first * PANEL;
    return (Share){first, min64(panels.count * PANEL, job->tiling.target_channels - first)};
}

// The data gradient reverses the taps.
static void transform_filters(const Job *job, int64_t panel, Share depth, float *to,
                              int64_t plane) {
    const int64_t inputs = job->arguments->geometry.in_channels, filter = TAPS * TAPS * inputs;
    const Share columns = panel_channels(job, (Share){panel, 1});
    const float *w = host(job->arguments->w);
    for (int64_t done = 0; done < depth.count; done += LINE) {
        const int64_t count = min64(LINE, depth.count - done), first = depth.first + done;
        float turned[TAPS * TAPS][LINE * PANEL];
        for (int64_t tap = 0; tap < TAPS * TAPS && !job->transposed; tap++) VARIANT(transpose)
        (turned[tap], PANEL, w + columns.first * filter + tap * inputs + first, filter, count,
         columns.count);
        const float *from =
            job->transposed ? w + (first + 1) * filter - inputs + columns.first : turned[0];
        const int64_t tap_step = job->transposed ? -inputs : LINE * PANEL;
        const int64_t row_step = job->transposed ? filter : PANEL;
        for (int64_t l = 0; l < count; l++) {
            for (int64_t c = 0; c < columns.count; c += LANES) {
                Floats half[POINTS][TAPS], taps[TAPS], points[POINTS];
                UNROLLED for (int j = 0; j < TAPS; j++) {
                    UNROLLED for (int i = 0; i < TAPS; i++) {
                        taps[i] = load(from + (i * TAPS + j) * tap_step + l * row_step + c);
                    }
                    taps_to_points(points, taps);
                    UNROLLED for (int i = 0; i < POINTS; i++) half[i][j] = points[i];
                }
                float *at = to + (done + l) * PANEL + c;
                UNROLLED for (int i = 0; i < POINTS; i++) {
                    taps_to_points(points, half[i]);
                    UNROLLED for (int j = 0; j < POINTS; j++, at += plane) store(at, points[j]);
                }
            }
        }
    }
}

static void transform_filter_panel(const void *argument, int64_t panel, int worker) {
    (void)worker;
    const Job *job = argument;
    transform_filters(job, panel, (Share){0, job->tiling.source_channels},
                      job->filters.data + panel * job->filters.panel, job->filters.plane);
}

// `filters` start at the first of the panels and of the depth.
static void multiply_plane(const Job *job, const TileBlock *block, int plane, const Planes *inputs,
                           const Planes *filters, Share panels, Share depth, const Planes *sums,
                           Lookahead *lookahead) {
    PanelProduct product = {.m = tiles_in_plane(block, plane),
                            .k = depth.count,
                            .a = inputs->data + plane * inputs->plane,
                            .a_rows = job->slots,
                            .a_steps = job->channels + depth.first,
                            .accumulate = depth.first > 0,
                            .lookahead = lookahead};
    for (int64_t i = 0; i < panels.count; i++) {
        product.n = panel_channels(job, (Share){panels.first + i, 1}).count;
        product.b = filters->data + plane * filters->plane + i * filters->panel;
        product.c = sums->data + plane * sums->plane + i * sums->panel;
        VARIANT(multiply_panel)(&product);
    }
}

static void finish_panels(const Job *job, const TileBlock *block, const Planes *sums,
                          Share panels) {
    if (!VARIANT(finish_target)(block, sums, panel_channels(job, panels),
                                &job->arguments->epilogue))
        atomic_store(job->spoiled, true);
}

static void convolve_own_block(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    const Share tiles = share_of(job->tiling.tiles, job->blocks, chunk);
    const Share panels = {0, job->panels}, depth = {0, job->tiling.source_channels};
    TileBlock block;
    VARIANT(tile_block)(&block, &job->tiling, tiles);
    Planes inputs = job->inputs, sums = job->sums;
    inputs.data = scratch;
    sums.data = inputs.data + PLANES * inputs.plane;
    VARIANT(transform_source)(&block, (Share){0, block.count}, job->zeros, &inputs);
    Lookahead lookahead = VARIANT(tiles_ahead)(&job->tiling, tiles, false,
                                               PLANES * job->panels * divide_up(tiles.count, TALL) *
                                                   divide_up(depth.count, DEPTH));
    for (int plane = 0; plane < PLANES; plane++)
        multiply_plane(job, &block, plane, &inputs, &job->filters, panels, depth, &sums,
                       &lookahead);
    finish_panels(job, &block, &sums, panels);
}

static void transform_shared_tiles(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t first = chunk * TILES_PER_CHUNK;
    VARIANT(transform_source)
    (job->shared, (Share){first, min64(TILES_PER_CHUNK, job->shared->count - first)}, job->zeros,
     &job->inputs);
}

// Fetches one plane's share of the weights that transform_filters() will read.
static void fetch_weights(const Job *job, int64_t panel, Share depth, int plane) {
    const Share columns = panel_channels(job, (Share){panel, 1});
    const Share filters = job->transposed ? depth : columns,
                run = job->transposed ? columns : depth;
    const int64_t inputs = job->arguments->geometry.in_channels;
    const Share rows = share_of(filters.count * TAPS * TAPS, PLANES, plane);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const int64_t start = (filters.first * TAPS * TAPS + row) * inputs + run.first;
        for (int64_t i = start; i < start + run.count; i += LINE)
            fetch(job->arguments->w.address + (size_t)i * sizeof(float));
    }
}

static Share depth_from(const Job *job, int64_t first) {
    return (Share){first, min64(job->depth_at_once, job->tiling.source_channels - first)};
}

static void convolve_shared_block(const void *argument, int64_t panel, void *scratch) {
    const Job *job = argument;
    const TileBlock *block = job->shared;
    const Planes *inputs = &job->inputs;
    const bool kept = job->filters.data;
    Planes sums = job->sums, filters = job->filters;
    sums.data = scratch;
    filters.data = kept ? filters.data + panel * filters.panel : sums.data + PLANES * sums.plane;
    for (Share depth = depth_from(job, 0); depth.count > 0;) {
        const Share next = depth_from(job, depth.first + depth.count);
        if (!kept) transform_filters(job, panel, depth, filters.data, filters.plane);
        for (int plane = 0; plane < PLANES; plane++) {
            const Share upcoming = plane + 1 < PLANES ? panels_in(inputs, plane + 1, depth)
                                                      : panels_in(inputs, 0, next);
            const int64_t steps =
                max64(1, tiles_in_plane(block, plane) / TALL) * divide_up(depth.count, DEPTH);
            Lookahead lookahead = {{stream_of(inputs->data, upcoming, steps)}};
            multiply_plane(job, block, plane, inputs, &filters, (Share){panel, 1}, depth, &sums,
                           &lookahead);
            if (!kept && (next.count || panel + 1 < job->panels))
                fetch_weights(job, panel + !next.count, next.count ? next : depth_from(job, 0),
                              plane);
        }
        depth = next;
    }
    finish_panels(job, block, &sums, (Share){panel, 1});
}

static reel_status share_tiles(Context *context, Job *job) {
    Block *memory;
    Buffer inputs;
    TRY(scratch_allocate(context, (size_t)bytes_of(&job->inputs), &memory, &inputs));
    job->inputs.data = host(inputs);
    const int64_t bytes = bytes_of(&job->sums) + (job->filters.data ? 0 : bytes_of(&job->filters));
    reel_status status = REEL_OK;
    TileBlock block;
    job->shared = &block;
    for (int64_t i = 0; i < job->blocks && !status; i++) {
        VARIANT(tile_block)(&block, &job->tiling, share_of(job->tiling.tiles, job->blocks, i));
        thread_pool_run(context->threads, divide_up(block.count, TILES_PER_CHUNK),
                        transform_shared_tiles, job);
        status = run_with_scratch(context, job->panels, bytes, convolve_shared_block, job);
    }
    job->shared = NULL;
    block_free(memory);
    return status;
}

static reel_status transform_all_filters(Context *context, Job *job, Prepared *prepared) {
    const Tiling *t = &job->tiling;
    const WeightForm form = {job->arguments->w,
                             job->arguments->w_version,
                             &VARIANT(winograd),
                             {job->transposed, t->source_channels, t->target_channels}};
    job->filters = planes_of(t->source_channels, t->target_channels);
    TRY(prepared_get(context, &form, bytes_of(&job->filters), prepared));
    job->filters.data = prepared->data;
    job->depth_at_once = t->source_channels;
    if (!prepared->filled)
        run_if_worthwhile(context, job->filters.plane * PLANES, job->panels, transform_filter_panel,
                          job);
    return REEL_OK;
}

// Returns whether tiles are shared.
static bool plan(Job *job) {
    const Tiling *t = &job->tiling;
    const bool shares = t->tiles <= t->target_channels / 2 ||
                        PLANES * t->source_channels * t->target_channels > SHARED_FLOATS;
    const int64_t most = shares ? SHARED_TILES : OWN_TILES;
    job->blocks = divide_up(t->tiles, most);
    job->panels = divide_up(t->target_channels, PANEL);

    job->depth_at_once = FILTER_DEPTH;
    const int64_t tiles = divide_up(t->tiles, job->blocks);
    job->inputs = tile_planes(tiles, t->source_channels);
    job->sums = tile_planes(tiles, shares ? PANEL : t->target_channels);
    job->filters = planes_of(job->depth_at_once, PANEL);
    fill_offsets(job->slots, tiles, PANEL);
    return shares;
}

static reel_status convolve(Context *context, Job *job) {
    const bool shares_tiles = plan(job);
    const int64_t channels = job->tiling.source_channels;
    for (int64_t c = 0; c < channels; c++) job->channels[c] = channel_offset(&job->inputs, c);
    memset(job->zeros, 0, (size_t)(ZERO_PIXELS * channels) * sizeof(float));
    Prepared prepared = {0};
    if (!shares_tiles || keeps_weights(context, job->arguments->w_version))
        TRY(transform_all_filters(context, job, &prepared));
    const reel_status status =
        shares_tiles
            ? share_tiles(context, job)
            : run_with_scratch(context, job->blocks, bytes_of(&job->inputs) + bytes_of(&job->sums),
                               convolve_own_block, job);
    block_free(prepared.block);
    return status;
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    atomic_bool spoiled = false;
    Job job = {arguments, pass == CONV_GRAD_DATA, VARIANT(tiling_of)(pass, arguments),
               .spoiled = &spoiled};
    const size_t channels = (size_t)job.tiling.source_channels;
    Block *block;
    Buffer memory;
    TRY(scratch_allocate(context, channels * (ZERO_PIXELS * sizeof(float) + sizeof(int64_t)),
                         &block, &memory));
    job.zeros = host(memory);
    job.channels = (int64_t *)(job.zeros + ZERO_PIXELS * channels);
    const reel_status status = convolve(context, &job);
    block_free(block);
    TRY(status);
    // The transforms spread a NaN or an infinity over its whole tile.
    if (atomic_load(&spoiled)) return VARIANT(direct).run(context, pass, arguments);
    convolution_activation_pass(context, pass, arguments);
    return REEL_OK;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    return pass != CONV_GRAD_FILTER && VARIANT(tiling_supports)(arguments);
}

const ConvAlgorithm VARIANT(winograd) = {"winograd", supports, run};
