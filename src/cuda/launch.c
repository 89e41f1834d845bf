#include "cuda/launch.h"

#include "cuda/session.h"

#include <inttypes.h>

enum { WARP_THREADS = 32, MAX_SPLITS = 65535 };

typedef struct {
    int64_t blocks, splits; // the grid's x and y
    int threads;
} Grid;

static reel_status launch(Context *context, Kernel kernel, Grid grid, void *argument) {
    if (grid.blocks > INT32_MAX)
        return fail(REEL_ERROR_UNSUPPORTED, "a GPU cannot launch %" PRId64 " blocks", grid.blocks);
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    const cudaError_t error = cudaLaunchKernel(
        kernel, (dim3){(unsigned)grid.blocks, (unsigned)grid.splits, 1},
        (dim3){(unsigned)grid.threads, 1, 1}, &argument, 0, context_stream(context, &visit));
    return visit_end(&visit, cuda_check(error, "launch a kernel"));
}

reel_status launch_blocks(Context *context, Kernel kernel, int64_t blocks, void *argument) {
    return launch(context, kernel, (Grid){blocks, 1, BLOCK_THREADS}, argument);
}

reel_status launch_threads(Context *context, Kernel kernel, int64_t threads, void *argument) {
    const int block = (int)min64(BLOCK_THREADS, round_up(threads, WARP_THREADS));
    return launch(context, kernel, (Grid){divide_up(threads, block), 1, block}, argument);
}

// The exponent of the least power of two that reaches `value`, or `limit` if that is less.
static int bits_for(int64_t value, int limit) {
    int bits = 0;
    while (bits < limit && INT64_C(1) << bits < value) bits++;
    return bits;
}

Divisor divisor_of(int64_t value) {
    if (value > INT32_MAX) return (Divisor){.value = value};
    const int shift = bits_for(value, 31);
    const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
    return (Divisor){value, (uint32_t)((excess << 32) / (uint64_t)value + 1), (uint32_t)shift};
}

// Threads side by side read a cache line, of single elements or of packs. A reduction's second
// kernel has little to read, and does better with narrow teams in more blocks.
enum { ACROSS_ELEMENTS_BITS = 5, ACROSS_PACKS_BITS = 3, ACROSS_PARTIALS_BITS = 1 };

// Positions for one thread: the fewest worth a thread, the fewest worth another block, the most
// that is not worth a second kernel, and the most that a float32 sum may run to.
enum { FEW_POSITIONS = 4, SPLIT_POSITIONS = 8, UNSPLIT_POSITIONS = 32, MANY_POSITIONS = 512 };

enum { BUSY_BLOCKS = 1024 }; // about what a large GPU runs at once

static Grid form_teams(Lanes lanes, int width, int across_limit, Teams *teams) {
    const int64_t columns = lanes.inner / width, count = lanes.outer * columns;
    const int across = bits_for(columns, across_limit);
    const int along = bits_for(divide_up(lanes.length, FEW_POSITIONS), BLOCK_BITS - across);
    const int team_bits = (int)max64(across, bits_for(count, BLOCK_BITS - along));
    *teams = (Teams){count * width, lanes.length, lanes.inner, across, along, teams->partials};
    return (Grid){divide_up(count, INT64_C(1) << team_bits), 1, 1 << (team_bits + along)};
}

static Grid form_split_teams(Lanes lanes, int width, Teams *teams) {
    Grid grid =
        form_teams(lanes, width, width > 1 ? ACROSS_PACKS_BITS : ACROSS_ELEMENTS_BITS, teams);
    const int64_t positions = divide_up(lanes.length, INT64_C(1) << teams->along_bits);
    if (positions <= UNSPLIT_POSITIONS) return grid;
    const int64_t busy = min64(divide_up(BUSY_BLOCKS, grid.blocks), positions / SPLIT_POSITIONS);
    grid.splits = min64(max64(busy, divide_up(positions, MANY_POSITIONS)), MAX_SPLITS);
    return grid;
}

reel_status launch_whole_lanes(Context *context, Kernel kernel, Lanes lanes, Teams *argument) {
    return launch(context, kernel, form_teams(lanes, 1, ACROSS_ELEMENTS_BITS, argument), argument);
}

reel_status launch_lanes(Context *context, Kernel kernel, Lanes lanes, int width, Teams *argument) {
    return launch(context, kernel, form_split_teams(lanes, width, argument), argument);
}

reel_status launch_reduction(Context *context, Reduction kernels, Lanes lanes, int width,
                             Teams *argument) {
    const Grid grid = form_split_teams(lanes, width, argument);
    if (grid.splits == 1) return launch(context, kernels.gather, grid, argument);
    const Lanes partials = {1, grid.splits, argument->lanes};
    struct Block *block;
    TRY(services->scratch_allocate(context,
                                   (size_t)(partials.length * partials.inner) * PARTIAL_BYTES,
                                   &block, &argument->partials));
    reel_status status = launch(context, kernels.gather, grid, argument);
    if (!status)
        status = launch(context, kernels.combine,
                        form_teams(partials, 1, ACROSS_PARTIALS_BITS, argument), argument);
    services->scratch_free(block);
    return status;
}
