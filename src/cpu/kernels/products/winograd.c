// Convolution and its data gradient by Winograd's method: in each plane, a product of transformed
// tiles [tiles, source channels] and transformed filters [source channels, target channels].
//
// The smaller of the two is transformed first and shared, and the other a piece at a time by the
// chunk that uses it, while that piece is in the cache.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/winograd_weights.h"
#include "cpu/prepared.h"

#include <stdatomic.h>

enum {
    OWN_TILES = 24,          // in a chunk that transforms its own
    MANY_FLOATS = 1 << 20,   // of filters, from which twice as many tiles share each pass over them
    OWN_DEPTH = 64,          // of the filters that a chunk transforms at a time
    SHARED_FLOATS = 5 << 19, // at most, of filters that are not kept
    LAST_PIXEL = 3           // of a folded cell, which a plane ignores if it ignores any
};

typedef struct {
    const ConvArguments *arguments;
    bool transposed;
    Tiling tiling;
    int64_t depth, columns, panels, blocks;
    Planes filters; // without data, unless all have been transformed
    Planes inputs, sums;
    const TileBlock *shared;
    int64_t slots[MAX_TILES], *channels; // offsets in `inputs`
    atomic_bool *spoiled;
} Job;

static Share columns_of(const Job *job, Share panels) {
    const int64_t first = panels.first * PANEL;
    return (Share){first, min64(panels.count * PANEL, job->columns - first)};
}

static void transform_panel(const Job *job, int64_t panel, Share depth, float *to) {
    const Share columns = columns_of(job, (Share){panel, 1});
    const Patch patch = job->transposed ? (Patch){depth, columns} : (Patch){columns, depth};
    const float *w = host(job->arguments->w);
    VARIANT(transform_filters)(&job->tiling, job->transposed, w, patch, to, job->filters.plane);
}

static void transform_shared_panel(const void *argument, int64_t panel, int worker) {
    (void)worker;
    const Job *job = argument;
    transform_panel(job, panel, (Share){0, job->depth},
                    job->filters.data + panel * job->filters.panel);
}

// The filters and the sums start at the first of the panels, and the filters at that of the depth.
typedef struct {
    const TileBlock *block;
    Planes inputs, filters, sums;
    Share panels, depth;
} Piece;

// Leaves out the channels that the plane ignores.
static void multiply_folded(const Job *job, const Piece *piece, int plane, PanelProduct product) {
    const int64_t channels = job->tiling.source.channels;
    const int64_t end = piece->depth.first + piece->depth.count;
    for (int64_t first = piece->depth.first; first < end; first += product.k) {
        product.k = min64(channels - first % channels, end - first);
        if (!plane_ignores(&job->tiling, false, plane, first / channels))
            VARIANT(multiply_panel)(&product);
        product.a_steps += product.k;
        product.b += product.k * PANEL;
        if (product.next_b) product.next_b += product.k * PANEL;
        product.accumulate = true;
    }
}

static void multiply_plane(const Job *job, const Piece *piece, int plane, Lookahead *lookahead) {
    const Tiling *t = &job->tiling;
    const bool in_parts = t->source.fold > 1 && t->source.channels >= LINE &&
                          plane_ignores(t, false, plane, LAST_PIXEL);
    PanelProduct product = {.m = tiles_in_plane(piece->block, plane),
                            .a = piece->inputs.data + plane * piece->inputs.plane,
                            .a_rows = job->slots,
                            .a_steps = job->channels + piece->depth.first,
                            .accumulate = piece->depth.first > 0,
                            .lookahead = lookahead};
    for (int64_t i = 0; i < piece->panels.count; i++) {
        const Share columns = columns_of(job, (Share){piece->panels.first + i, 1});
        const bool ignored = job->transposed && plane_ignores_panel(t, true, plane, columns.first);
        product.n = columns.count;
        product.k = ignored ? 0 : piece->depth.count;
        product.b = piece->filters.data + plane * piece->filters.plane + i * piece->filters.panel;
        product.c = piece->sums.data + plane * piece->sums.plane + i * piece->sums.panel;
        if (job->filters.data && i + 1 < piece->panels.count)
            product.next_b = product.b + piece->filters.panel;
        else if (job->filters.data)
            product.next_b = piece->filters.data + (plane + 1) % PLANES * piece->filters.plane;
        if (in_parts)
            multiply_folded(job, piece, plane, product);
        else
            VARIANT(multiply_panel)(&product);
    }
}

static void finish_piece(const Job *job, const Piece *piece) {
    if (!VARIANT(finish_tiles)(piece->block, &piece->sums, columns_of(job, piece->panels),
                               &job->arguments->epilogue))
        atomic_store(job->spoiled, true);
}

static int64_t own_plane(const Job *job) {
    return max64(job->inputs.plane, job->sums.plane);
}

static void convolve_own_tiles(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    const Share tiles = tiles_of_block(&job->tiling, job->blocks, chunk);
    TileBlock block;
    VARIANT(tile_block)(&block, &job->tiling, tiles);
    Piece piece = {&block, job->inputs, job->filters, job->sums, {0, job->panels}, {0, job->depth}};
    // Each plane's sums replace the inputs of the one before, which have just been in the cache.
    piece.inputs.plane = piece.sums.plane = own_plane(job);
    piece.sums.data = scratch;
    piece.inputs.data = piece.sums.data + own_plane(job);
    VARIANT(transform_tiles)(&block, (Share){0, block.count}, &piece.inputs, NULL);
    int64_t steps = 0;
    for (int plane = 0; plane < PLANES; plane++)
        steps += divide_up(tiles_in_plane(&block, plane), TALL) * job->panels *
                 divide_up(job->depth, DEPTH);
    Lookahead lookahead = VARIANT(tiles_ahead)(&job->tiling, tiles, false, steps);
    for (int plane = 0; plane < PLANES; plane++) multiply_plane(job, &piece, plane, &lookahead);
    finish_piece(job, &piece);
}

static Piece shared_piece(const Job *job, int64_t panel, float **memory) {
    return (Piece){
        job->shared, job->inputs, job->filters, planes_at(&job->sums, memory), {panel, 1}};
}

static void convolve_own_filters(const void *argument, int64_t panel, void *scratch) {
    const Job *job = argument;
    float *memory = scratch;
    Piece piece = shared_piece(job, panel, &memory);
    piece.filters.data = memory;
    for (int64_t first = 0; first < job->depth; first += OWN_DEPTH) {
        piece.depth = (Share){first, min64(OWN_DEPTH, job->depth - first)};
        transform_panel(job, panel, piece.depth, piece.filters.data);
        for (int plane = 0; plane < PLANES; plane++) multiply_plane(job, &piece, plane, NULL);
    }
    finish_piece(job, &piece);
}

// Adds in the same order as the last, so that keeping filters changes no result.
static void convolve_kept_filters(const void *argument, int64_t panel, void *scratch) {
    const Job *job = argument;
    float *memory = scratch;
    Piece piece = shared_piece(job, panel, &memory);
    for (int plane = 0; plane < PLANES; plane++) {
        for (int64_t first = 0; first < job->depth; first += OWN_DEPTH) {
            piece.depth = (Share){first, min64(OWN_DEPTH, job->depth - first)};
            piece.filters.data = job->filters.data + panel * job->filters.panel + first * PANEL;
            multiply_plane(job, &piece, plane, NULL);
        }
    }
    finish_piece(job, &piece);
}

static reel_status share_tiles(Context *context, Job *job) {
    Block *memory;
    Buffer inputs;
    TRY(scratch_allocate(context, (size_t)bytes_of(&job->inputs), &memory, &inputs));
    job->inputs.data = host(inputs);
    const bool kept = job->filters.data;
    const int64_t bytes = bytes_of(&job->sums) + (kept ? 0 : bytes_of(&job->filters));
    reel_status status = REEL_OK;
    TileBlock block;
    job->shared = &block;
    for (int64_t i = 0; i < job->blocks && !status; i++) {
        VARIANT(tile_block)(&block, &job->tiling, tiles_of_block(&job->tiling, job->blocks, i));
        VARIANT(transform_block)(context, &block, &job->inputs, NULL);
        status = run_with_scratch(context, job->panels, bytes,
                                  kept ? convolve_kept_filters : convolve_own_filters, job);
    }
    job->shared = NULL;
    block_free(memory);
    return status;
}

static reel_status share_filters(Context *context, Job *job, Prepared *prepared) {
    const ConvGeometry *g = &job->arguments->geometry;
    const WeightForm form = {
        job->arguments->w,
        job->arguments->w_version,
        &VARIANT(winograd),
        {job->transposed, g->in_channels, g->out_channels, g->kernel[1], g->stride[1]}};
    job->filters = planes_of(job->depth, job->columns);
    TRY(prepared_get(context, &form, bytes_of(&job->filters), prepared));
    job->filters.data = prepared->data;
    if (!prepared->filled)
        run_if_worthwhile(context, job->filters.plane * PLANES, job->panels, transform_shared_panel,
                          job);
    return REEL_OK;
}

static reel_status convolve(Context *context, Job *job) {
    const Tiling *t = &job->tiling;
    const int64_t filter_floats = PLANES * job->depth * job->columns;
    const bool shares_tiles = t->tiles <= job->columns / 2 || filter_floats > SHARED_FLOATS;
    const int64_t own_tiles = filter_floats > MANY_FLOATS ? 2 * OWN_TILES : OWN_TILES;
    job->blocks =
        shares_tiles ? divide_up(t->tiles, MAX_TILES) : even_chunks(divide_up(t->tiles, own_tiles));
    const int64_t tiles = tiles_of_block(t, job->blocks, 0).count;
    job->inputs = tile_planes(tiles, padded_depth_of(&t->source));
    job->sums = tile_planes(tiles, shares_tiles ? PANEL : job->columns);
    job->filters = planes_of(OWN_DEPTH, PANEL);
    fill_offsets(job->slots, tiles, PANEL);
    for (int64_t row = 0; row < t->source.fold; row++) {
        for (int64_t c = 0; c < t->source.run; c++)
            job->channels[row * t->source.run + c] =
                channel_offset(&job->inputs, row * t->source.padded_run + c);
    }
    Prepared prepared = {0};
    if (!shares_tiles || keeps_weights(context, job->arguments->w_version))
        TRY(share_filters(context, job, &prepared));
    const reel_status status =
        shares_tiles ? share_tiles(context, job)
                     : run_with_scratch(context, job->blocks,
                                        (PLANES + 1) * own_plane(job) * (int64_t)sizeof(float),
                                        convolve_own_tiles, job);
    block_free(prepared.block);
    return status;
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    atomic_bool spoiled = false;
    Job job = {arguments, pass == CONV_GRAD_DATA, VARIANT(tiling_of)(pass, arguments),
               .spoiled = &spoiled};
    job.depth = depth_of(&job.tiling.source);
    job.columns = depth_of(&job.tiling.target);
    job.panels = divide_up(job.columns, PANEL);
    Block *block;
    TRY(VARIANT(tiling_prepare)(context, &job.tiling, job.depth, &job.channels, &block));
    const reel_status status = convolve(context, &job);
    block_free(block);
    TRY(status);
    // The transforms spread a NaN or an infinity over its whole tile.
    if (atomic_load(&spoiled)) return VARIANT(direct).run(context, pass, arguments);
    convolution_activation_pass(context, pass, arguments);
    return REEL_OK;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    return pass != CONV_GRAD_FILTER && VARIANT(tiling_supports)(pass, arguments);
}

const ConvAlgorithm VARIANT(winograd) = {"winograd", supports, run};
