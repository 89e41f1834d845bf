// Gathering, scattering, maps along an axis, running sums and ranks.
#include "cuda/kernels/indexing.h"
#include "cuda/launch.h"
#include "cuda/session.h"
#include "cuda/table.h"
#include "tensor/scalar.h"

static Cells cells_of(int64_t outer, int64_t positions, int64_t columns) {
    return (Cells){outer * positions * columns, divisor_of(positions), divisor_of(columns)};
}

// For an argument that starts with its Cells.
static reel_status launch_cells(Context *context, Kernel kernel, Cells *argument) {
    return launch_threads(context, kernel, argument->count, argument);
}

// Of int64 or double.
static reel_status allocate_words(Context *context, int64_t count, struct Block **block,
                                  Buffer *buffer) {
    return services->scratch_allocate(context, (size_t)count * sizeof(int64_t), block, buffer);
}

static reel_status check_indices(Context *context, const IndexNames *names, Buffer index,
                                 int64_t count, int64_t limit) {
    CheckLaunch launch = {.index = index, .limit = limit};
    TRY(session_faults(context, names, &launch.faults));
    return launch_reduction(context, check_indices_kernels(), (Lanes){1, count, 1}, 1,
                            &launch.teams);
}

static reel_status arange(Context *context, reel_dtype dtype, Scalar start, Scalar step,
                          int64_t count, Buffer out) {
    return launch_threads(context, arange_kernel(), count,
                          &(ArangeLaunch){dtype, start, step, count, out});
}

static reel_status gather(Context *context, const Selection *selection, Scalar fill, Buffer part,
                          Buffer whole) {
    const int bytes = element_bytes(selection->dtype);
    const int64_t row_bytes = selection->lanes.inner * bytes;
    int unit = selection->shared ? PACK_BYTES : bytes;
    while (row_bytes % unit || !is_aligned(part, unit) || !is_aligned(whole, unit)) unit /= 2;
    GatherLaunch launch = {cells_of(selection->lanes.outer, selection->count, row_bytes / unit),
                           *selection, part, whole};
    const Element element = element_of(fill, selection->dtype);
    for (int at = 0; at < PACK_BYTES; at += bytes)
        memcpy((char *)launch.fill + at, &element, (size_t)bytes);
    return launch_cells(context, gather_kernel(unit), &launch.cells);
}

static reel_status rank(Context *context, const Lanes *lanes, reel_dtype dtype, int64_t k,
                        bool descending, Buffer out, Buffer x) {
    const int64_t length = lanes->length;
    MergeLaunch launch = {
        .dtype = dtype, .descending = descending, .length = length, .to = {1, 1, length}, .x = x};
    struct Block *read = NULL;
    reel_status status;
    do {
        launch.from = launch.to;
        const int64_t span = launch.from.span * MERGE_WAYS, pitch = min64(span, k);
        launch.to = (Runs){span, pitch, divide_up(length, span) * pitch, out};
        launch.cells = cells_of(lanes->outer, launch.from.slots, lanes->inner);
        struct Block *written = NULL;
        status = span >= length
                     ? REEL_OK
                     : allocate_words(context, lanes->outer * launch.to.slots * lanes->inner,
                                      &written, &launch.to.positions);
        if (!status) status = launch_cells(context, merge_kernel(), &launch.cells);
        services->scratch_free(read);
        read = written;
    } while (!status && launch.to.span < length);
    services->scratch_free(read);
    return status;
}

static reel_status scatter_add(Context *context, const Selection *selection, Buffer whole,
                               Buffer base, Buffer part) {
    const Lanes *lanes = &selection->lanes;
    const reel_dtype dtype = selection->dtype;
    const int64_t count = selection->count, size = lanes->outer * lanes->length * lanes->inner;
    const Loop all = {1, size, {size}, {{1}, {1}}};
    TRY(base.address ? cuda_copy(context, &all, dtype, whole, dtype, base)
                     : cuda_fill(context, &all, dtype, whole, (Scalar){0}));

    const Lanes indices =
        selection->shared ? (Lanes){1, count, 1} : (Lanes){lanes->outer, count, lanes->inner};
    const int64_t index_count = indices.outer * count * indices.inner;
    ScatterLaunch launch = {cells_of(lanes->outer, divide_up(count, SCATTER_PIECE), lanes->inner),
                            *selection, .whole = whole, .part = part};
    struct Block *block;
    TRY(allocate_words(context, index_count + launch.cells.count, &block, &launch.order));
    launch.partials = buffer_plus(launch.order, index_count * (int64_t)sizeof(int64_t));
    reel_status status =
        rank(context, &indices, REEL_INT64, count, false, launch.order, selection->index);
    if (!status && count > SCATTER_PIECE)
        status = launch_cells(context, scatter_pieces_kernel(dtype), &launch.cells);
    launch.cells = cells_of(lanes->outer, count, lanes->inner);
    if (!status) status = launch_cells(context, scatter_add_kernel(dtype), &launch.cells);
    services->scratch_free(block);
    return status;
}

static reel_status map_sources(Context *context, const AxisMap *map, Buffer out) {
    return launch_threads(context, map_sources_kernel(), map->output,
                          &(ResampleLaunch){.map = *map, .out = out});
}

static reel_status resample(Context *context, const Lanes *lanes, reel_dtype dtype,
                            const AxisMap *map, bool adjoint, Buffer out, Buffer x) {
    const bool packed = lanes->inner % PACK_WIDTH(dtype) == 0 &&
                        is_aligned((Buffer){out.address | x.address}, PACK_BYTES);
    ResampleLaunch launch = {cells_of(lanes->outer, adjoint ? map->input : map->output,
                                      lanes->inner / (packed ? PACK_WIDTH(dtype) : 1)),
                             *map, adjoint, out, x};
    return launch_cells(context, resample_kernel(dtype, packed), &launch.cells);
}

// A thread adds up the earlier pieces' totals and then its own piece, so the two are kept alike in
// length.
static reel_status cumsum(Context *context, const Lanes *lanes, reel_dtype dtype, bool backwards,
                          Buffer out, Buffer x) {
    enum { SHORTEST_PIECE = 32 };
    const int64_t piece = max64(SHORTEST_PIECE, (int64_t)sqrt((double)lanes->length));
    CumsumLaunch launch = {cells_of(lanes->outer, divide_up(lanes->length, piece), lanes->inner),
                           lanes->length, piece, backwards, .x = x};
    struct Block *block = NULL;
    reel_status status = REEL_OK;
    if (lanes->length > piece) {
        TRY(allocate_words(context, launch.cells.count, &block, &launch.totals));
        status = launch_cells(context, cumsum_kernel(dtype), &launch.cells);
    }
    launch.out = out;
    if (!status) status = launch_cells(context, cumsum_kernel(dtype), &launch.cells);
    services->scratch_free(block);
    return status;
}

extern const struct IndexingKernels cuda_indexing;

const struct IndexingKernels cuda_indexing = {.check_indices = check_indices,
                                              .arange = arange,
                                              .gather = gather,
                                              .scatter_add = scatter_add,
                                              .map_sources = map_sources,
                                              .resample = resample,
                                              .cumsum = cumsum,
                                              .rank = rank};
