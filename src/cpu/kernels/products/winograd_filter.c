// The filter gradient by Winograd's method: in each plane, a product of y's transformed tiles
// [filters, tiles] and x's [tiles, inputs], which is then taken back to taps.
//
// With few channels, each chunk sums a slice of the tiles, and the slices are added in order. With
// many, the tiles are transformed a block at a time and shared, and each chunk sums a patch of w.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/winograd_weights.h"

#include <stdatomic.h>

enum {
    OWN_TILES = 64,           // that a slice transforms at a time
    FEW_SUMS = 32 * 32,       // up to which half as many are better, since they then fit the cache
    OWN_SUMS = 128 * 128,     // at most, in a slice's plane
    PATCH = 64,               // filters, and inputs
    PARTIAL_FLOATS = 1 << 20, // about, over all slices
    ADDED_AT_ONCE = 2048
};

typedef struct {
    Tiling tiling;
    float *w, *partials;    // the first slice is summed into w itself
    int64_t count;          // of weights
    int64_t filters, depth; // the sums' rows and columns
    int64_t blocks, slices;
    Planes inputs, gradients, sums;
    const TileBlock *shared;
    bool first_block;
    int64_t slots[MAX_TILES], *channels; // offsets in `gradients`
    atomic_bool *spoiled;
} Job;

// The sums hold just the patch.
typedef struct {
    const TileBlock *block;
    Planes inputs, gradients, sums;
    Patch patch;
    bool accumulate;
} Piece;

static void multiply_plane(const Job *job, const Piece *piece, int plane, Lookahead *lookahead) {
    const Patch *patch = &piece->patch;
    PanelProduct product = {.m = patch->filters.count,

                            .a = piece->gradients.data + plane * piece->gradients.plane,
                            .a_rows = job->channels + patch->filters.first,
                            .a_steps = job->slots,
                            .accumulate = piece->accumulate,
                            .lookahead = lookahead};
    for (int64_t c = 0; c < patch->inputs.count; c += PANEL) {
        const bool ignored =
            plane_ignores_panel(&job->tiling, false, plane, patch->inputs.first + c);
        if (ignored && piece->accumulate) continue;
        product.k = ignored ? 0 : tiles_in_plane(piece->block, plane);
        product.n = min64(PANEL, patch->inputs.count - c);
        product.b = piece->inputs.data + plane * piece->inputs.plane +
                    channel_offset(&piece->inputs, patch->inputs.first + c);
        product.c = piece->sums.data + plane * piece->sums.plane + channel_offset(&piece->sums, c);
        VARIANT(multiply_panel)(&product);
    }
}

static int64_t steps_in_plane(const Patch *patch) {
    return divide_up(patch->filters.count, TALL) * divide_up(patch->inputs.count, PANEL);
}

static void finish_piece(const Job *job, const Piece *piece, float *w, bool accumulate) {
    if (!VARIANT(collect_filters)(&job->tiling, &piece->sums, piece->patch, w, accumulate))
        atomic_store(job->spoiled, true);
}

static void sum_slice(const void *argument, int64_t slice, void *scratch) {
    const Job *job = argument;
    const Tiling *t = &job->tiling;
    TileBlock block;
    Piece piece = {&block, .patch = {{0, job->filters}, {0, job->depth}}};
    float *memory = scratch;
    piece.inputs = planes_at(&job->inputs, &memory);
    piece.gradients = planes_at(&job->gradients, &memory);
    piece.sums = planes_at(&job->sums, &memory);
    const Share blocks = share_of(job->blocks, job->slices, slice);
    for (int64_t i = 0; i < blocks.count; i++, piece.accumulate = true) {
        const Share tiles = tiles_of_block(t, job->blocks, blocks.first + i);
        VARIANT(tile_block)(&block, t, tiles);
        VARIANT(transform_tiles)(&block, (Share){0, block.count}, &piece.inputs, &piece.gradients);
        Lookahead lookahead =
            VARIANT(tiles_ahead)(t, tiles, true, PLANES * steps_in_plane(&piece.patch));
        for (int plane = 0; plane < PLANES; plane++) multiply_plane(job, &piece, plane, &lookahead);
    }
    finish_piece(job, &piece, slice ? job->partials + (slice - 1) * job->count : job->w, false);
}

static void add_slices(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t first = chunk * ADDED_AT_ONCE, end = min64(first + ADDED_AT_ONCE, job->count);
    float *w = job->w;
    for (int64_t slice = 1; slice < job->slices; slice++) {
        const float *part = job->partials + (slice - 1) * job->count;
        INDEPENDENT
        for (int64_t i = first; i < end; i++) w[i] += part[i];
    }
}

static reel_status sum_by_slices(Context *context, Job *job) {

    job->sums = planes_of(job->filters, job->depth);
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

static void sum_patch(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    const int64_t across = divide_up(job->depth, PATCH);
    const int64_t filter = chunk / across * PATCH, input = chunk % across * PATCH;
    const Patch patch = {{filter, min64(PATCH, job->filters - filter)},
                         {input, min64(PATCH, job->depth - input)}};
    float *memory = scratch;
    const Piece piece = {job->shared, job->inputs, job->gradients, planes_at(&job->sums, &memory),
                         patch};
    const int64_t steps = steps_in_plane(&patch);
    for (int plane = 0; plane < PLANES; plane++) {
        Lookahead lookahead = {
            {stream_of(job->inputs.data, panels_in(&job->inputs, plane + 1, patch.inputs), steps),
             stream_of(job->gradients.data, panels_in(&job->gradients, plane + 1, patch.filters),
                       steps)}};
        multiply_plane(job, &piece, plane, &lookahead);
    }
    finish_piece(job, &piece, job->w, !job->first_block);
}

static reel_status sum_by_patches(Context *context, Job *job) {
    Block *held;
    Buffer planes;
    TRY(scratch_allocate(context, (size_t)(bytes_of(&job->inputs) + bytes_of(&job->gradients)),
                         &held, &planes));
    float *memory = host(planes);
    job->inputs = planes_at(&job->inputs, &memory);
    job->gradients = planes_at(&job->gradients, &memory);
    job->sums = planes_of(PATCH, PATCH);
    const int64_t patches = divide_up(job->filters, PATCH) * divide_up(job->depth, PATCH);
    reel_status status = REEL_OK;
    TileBlock block;
    job->shared = &block;
    for (int64_t i = 0; i < job->blocks && !status; i++) {
        job->first_block = i == 0;
        VARIANT(tile_block)(&block, &job->tiling, tiles_of_block(&job->tiling, job->blocks, i));
        VARIANT(transform_block)(context, &block, &job->inputs, &job->gradients);
        status = run_with_scratch(context, patches, bytes_of(&job->sums), sum_patch, job);
    }
    job->shared = NULL;
    block_free(held);
    return status;
}

static reel_status sum(Context *context, Job *job) {
    const Tiling *t = &job->tiling;
    const bool by_patches = job->filters * job->depth > OWN_SUMS ||
                            (t->tiles <= MAX_TILES && job->filters * job->depth > PATCH * PATCH);
    const int64_t own_tiles = job->filters * job->depth <= FEW_SUMS ? OWN_TILES / 2 : OWN_TILES;
    job->blocks = divide_up(t->tiles, by_patches ? MAX_TILES : own_tiles);
    job->slices =
        even_chunks(clamp64(PARTIAL_FLOATS / job->count, 1, min64(job->blocks, WANTED_CHUNKS)));
    if (!by_patches) job->blocks = round_up(job->blocks, job->slices);
    const int64_t tiles = tiles_of_block(t, job->blocks, 0).count;
    job->inputs = tile_planes(tiles, job->depth);
    job->gradients = tile_planes(tiles, job->filters);
    fill_offsets(job->slots, tiles, PANEL);
    for (int64_t c = 0; c < job->filters; c++)
        job->channels[c] = channel_offset(&job->gradients, c);
    return by_patches ? sum_by_patches(context, job) : sum_by_slices(context, job);
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    atomic_bool spoiled = false;
    Job job = {VARIANT(tiling_of)(pass, arguments), host(arguments->w),
               .count = g->out_channels * volume(g->kernel) * g->in_channels,
               .filters = g->out_channels, .spoiled = &spoiled};
    job.depth = padded_depth_of(&job.tiling.source);
    Block *block;
    TRY(VARIANT(tiling_prepare)(context, &job.tiling, job.filters, &job.channels, &block));
    const reel_status status = sum(context, &job);
    block_free(block);
    TRY(status);
    return atomic_load(&spoiled) ? VARIANT(direct_filter).run(context, pass, arguments) : REEL_OK;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    return pass == CONV_GRAD_FILTER && VARIANT(tiling_supports)(pass, arguments);
}

const ConvAlgorithm VARIANT(winograd_filter) = {"winograd", supports, run};
