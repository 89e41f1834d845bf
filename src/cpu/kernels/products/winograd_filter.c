// The gradient of a 3x3 filter by Winograd's method: in each plane, a product of y's transformed
// tiles [out_channels, tiles] and x's [tiles, in_channels], which is then taken back to taps.
//
// With few channels, each chunk sums a slice of the tiles, and the slices are added in order. With
// many, the tiles are transformed a block at a time and shared, and each chunk sums a patch of the
// filters.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/winograd_tiles.h"

#include <stdatomic.h>

enum {
    TILES_PER_CHUNK = 4,
    PARTIAL_FLOATS = 5 << 18,
    ADDED_AT_ONCE = 2048,
    OWN_TILES = 64,
    SHARED_TILES = 128,
    PATCH = 64
};

typedef struct {
    Tiling tiling;
    float *w, *partials; // the first slice is summed into w itself
    int64_t count;       // of weights
    int64_t blocks, slices;
    int64_t down, across; // patches
    Planes inputs, gradients, sums;
    const TileBlock *shared;
    bool first_block;
    int64_t slots[MAX_TILES], *channels;
    float *zeros;
    atomic_bool *spoiled;
} Job;

typedef struct {
    Share filters, inputs;
} Patch;

static void multiply_planes(const Job *job, const TileBlock *block, const Planes *inputs,
                            const Planes *gradients, Patch patch, const Planes *sums,
                            bool accumulate, Lookahead *lookahead) {
    PanelProduct product = {.m = patch.filters.count,
                            .a_rows = job->channels + patch.filters.first,
                            .a_steps = job->slots,
                            .accumulate = accumulate,
                            .lookahead = lookahead};
    const int64_t steps =
        divide_up(patch.filters.count, TALL) * divide_up(patch.inputs.count, PANEL);
    for (int plane = 0; plane < PLANES; plane++) {
        Lookahead next_plane = {
            {stream_of(inputs->data, panels_in(inputs, plane + 1, patch.inputs), steps),
             stream_of(gradients->data, panels_in(gradients, plane + 1, patch.filters), steps)}};
        product.lookahead = lookahead ? lookahead : &next_plane;
        product.k = tiles_in_plane(block, plane);
        product.a = gradients->data + plane * gradients->plane;
        for (int64_t c = 0; c < patch.inputs.count; c += PANEL) {
            product.n = min64(PANEL, patch.inputs.count - c);
            product.b = inputs->data + plane * inputs->plane +
                        channel_offset(inputs, patch.inputs.first + c);
            product.c = sums->data + plane * sums->plane + channel_offset(sums, c);
            VARIANT(multiply_panel)(&product);
        }
    }
}

static void write_taps(const Job *job, const Planes *sums, Patch patch, float *w, bool accumulate) {
    const int64_t inputs = job->tiling.source_channels, plane = sums->plane;
    Floats watched = {0};
    for (int64_t filter = 0; filter < patch.filters.count; filter++) {
        for (int64_t c = 0; c < patch.inputs.count; c += LANES) {
            const float *from = sums->data + channel_offset(sums, c) + filter * PANEL;
            Floats half[TAPS][POINTS], points[POINTS], taps[TAPS];
            UNROLLED for (int i = 0; i < POINTS; i++) {
                UNROLLED for (int j = 0; j < POINTS; j++, from += plane) points[j] = load(from);
                points_to_taps(taps, points);
                UNROLLED for (int j = 0; j < TAPS; j++) half[j][i] = taps[j];
            }
            float *to =
                w + (patch.filters.first + filter) * TAPS * TAPS * inputs + patch.inputs.first + c;
            UNROLLED for (int j = 0; j < TAPS; j++) {
                points_to_taps(taps, half[j]);
                watched = watch(watched, taps[0] + taps[1] + taps[2]);
                UNROLLED for (int i = 0; i < TAPS; i++) {
                    float *at = to + (i * TAPS + j) * inputs;
                    store(at, accumulate ? load(at) + taps[i] : taps[i]);
                }
            }
        }
    }
    if (!all_finite(watched)) atomic_store(job->spoiled, true);
}

static void sum_slice(const void *argument, int64_t slice, void *scratch) {
    const Job *job = argument;
    const Tiling *t = &job->tiling;
    Planes inputs = job->inputs, gradients = job->gradients, sums = job->sums;
    inputs.data = scratch;
    gradients.data = inputs.data + PLANES * inputs.plane;
    sums.data = gradients.data + PLANES * gradients.plane;
    const Patch all = {{0, t->target_channels}, {0, t->source_channels}};
    const Share blocks = share_of(job->blocks, job->slices, slice);
    for (int64_t i = 0; i < blocks.count; i++) {
        TileBlock block;
        const Share tiles = share_of(t->tiles, job->blocks, blocks.first + i);
        VARIANT(tile_block)(&block, t, tiles);
        Lookahead lookahead = VARIANT(tiles_ahead)(t, tiles, true,
                                                   PLANES * divide_up(t->source_channels, PANEL) *
                                                       divide_up(t->target_channels, TALL));
        VARIANT(transform_source)(&block, (Share){0, block.count}, job->zeros, &inputs);
        VARIANT(transform_target)(&block, (Share){0, block.count}, job->zeros, &gradients);
        multiply_planes(job, &block, &inputs, &gradients, all, &sums, i > 0, &lookahead);
    }
    write_taps(job, &sums, all, slice ? job->partials + (slice - 1) * job->count : job->w, false);
}

static void add_slices(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t first = chunk * ADDED_AT_ONCE, end = min64(first + ADDED_AT_ONCE, job->count);
    float *w = job->w;
    for (int64_t slice = 1; slice < job->slices; slice++) {
        const float *part = job->partials + (slice - 1) * job->count;
        for (int64_t i = first; i < end; i += LANES) store(w + i, load(w + i) + load(part + i));
    }
}

static reel_status sum_by_slices(Context *context, Job *job) {
    Block *block;
    Buffer partials;
    const int64_t floats = (job->slices - 1) * job->count;
    TRY(scratch_allocate(context, (size_t)floats * sizeof(float), &block, &partials));
    job->partials = host(partials);
    const reel_status status = run_with_scratch(
        context, job->slices,
        bytes_of(&job->inputs) + bytes_of(&job->gradients) + bytes_of(&job->sums), sum_slice, job);
    if (!status)
        run_if_worthwhile(context, floats, divide_up(job->count, ADDED_AT_ONCE), add_slices, job);
    block_free(block);
    return status;
}

static void transform_shared_tiles(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t first = chunk * TILES_PER_CHUNK;
    const Share tiles = {first, min64(TILES_PER_CHUNK, job->shared->count - first)};
    VARIANT(transform_source)(job->shared, tiles, job->zeros, &job->inputs);
    VARIANT(transform_target)(job->shared, tiles, job->zeros, &job->gradients);
}

static void sum_patch(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    const Tiling *t = &job->tiling;
    const Share panels =
        share_of(divide_up(t->source_channels, PANEL), job->across, chunk % job->across);
    const int64_t first = panels.first * PANEL;
    const Patch patch = {share_of(t->target_channels, job->down, chunk / job->across),
                         {first, min64(panels.count * PANEL, t->source_channels - first)}};
    Planes sums = job->sums;
    sums.data = scratch;
    multiply_planes(job, job->shared, &job->inputs, &job->gradients, patch, &sums, false, NULL);
    write_taps(job, &sums, patch, job->w, !job->first_block);
}

static reel_status sum_by_patches(Context *context, Job *job) {
    Block *memory;
    Buffer planes;
    TRY(scratch_allocate(context, (size_t)(bytes_of(&job->inputs) + bytes_of(&job->gradients)),
                         &memory, &planes));
    job->inputs.data = host(planes);
    job->gradients.data = job->inputs.data + PLANES * job->inputs.plane;
    reel_status status = REEL_OK;
    TileBlock block;
    job->shared = &block;
    for (int64_t i = 0; i < job->blocks && !status; i++) {
        job->first_block = i == 0;
        VARIANT(tile_block)(&block, &job->tiling, share_of(job->tiling.tiles, job->blocks, i));
        thread_pool_run(context->threads, divide_up(block.count, TILES_PER_CHUNK),
                        transform_shared_tiles, job);
        status = run_with_scratch(context, job->down * job->across, bytes_of(&job->sums), sum_patch,
                                  job);
    }
    job->shared = NULL;
    block_free(memory);
    return status;
}

static reel_status sum(Context *context, Job *job) {
    const Tiling *t = &job->tiling;
    const int64_t inputs = t->source_channels, outputs = t->target_channels;
    const bool by_patches = inputs * outputs > 128 * 128;
    job->count = outputs * TAPS * TAPS * inputs;
    job->blocks = divide_up(t->tiles, by_patches ? SHARED_TILES : OWN_TILES);
    job->slices = clamp64(PARTIAL_FLOATS / job->count, 1, min64(job->blocks, WANTED_CHUNKS));
    job->down = by_patches ? divide_up(outputs, PATCH) : 1;
    job->across = by_patches ? divide_up(inputs, PATCH) : 1;
    const int64_t tiles = divide_up(t->tiles, job->blocks);
    job->inputs = tile_planes(tiles, inputs);
    job->gradients = tile_planes(tiles, outputs);
    job->sums = planes_of(divide_up(outputs, job->down),
                          divide_up(divide_up(inputs, PANEL), job->across) * PANEL);
    fill_offsets(job->slots, MAX_TILES, PANEL);
    for (int64_t c = 0; c < outputs; c++) job->channels[c] = channel_offset(&job->gradients, c);
    return by_patches ? sum_by_patches(context, job) : sum_by_slices(context, job);
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    atomic_bool spoiled = false;
    Job job = {VARIANT(tiling_of)(pass, arguments), host(arguments->w), .spoiled = &spoiled};
    const size_t channels = (size_t)max64(g->in_channels, g->out_channels);
    Block *block;
    Buffer memory;
    TRY(scratch_allocate(context, channels * (ZERO_PIXELS * sizeof(float) + sizeof(int64_t)),
                         &block, &memory));
    job.zeros = memset(host(memory), 0, ZERO_PIXELS * channels * sizeof(float));
    job.channels = (int64_t *)(job.zeros + ZERO_PIXELS * channels);
    const reel_status status = sum(context, &job);
    block_free(block);
    TRY(status);
    return atomic_load(&spoiled) ? VARIANT(direct_filter).run(context, pass, arguments) : REEL_OK;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    return pass == CONV_GRAD_FILTER && VARIANT(tiling_supports)(arguments);
}

const ConvAlgorithm VARIANT(winograd_filter) = {"winograd", supports, run};
