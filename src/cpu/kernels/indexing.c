// The indexing kernels that add. Each element of a result has one writer, which adds its terms in
// the order of their positions.
#include "cpu/gather.h"
#include "cpu/kernels/simd.h"
#include "cpu/mixture.h"
#include "cpu/ranges.h"
#include "cpu/scratch.h"

// How many neighbouring lanes have their float64 totals side by side.
enum { PANEL = 256, SCATTER_PANEL = 16 };

typedef struct {
    Mixture mixture;
    int64_t inner;
    void *out;
    const void *base, *x;
} MixJob;

typedef struct {
    Selection selection;
    int64_t panels_each;
    void *whole;
    const void *base, *part;
} ScatterJob;

typedef struct {
    Lanes lanes;
    bool backwards;
    void *out;
    const void *x;
} CumsumJob;

typedef struct {
    int64_t outer, column, width;
} Panel;

static int64_t panel_count(const Lanes *lanes, int64_t width) {
    return lanes->outer * divide_up(lanes->inner, width);
}

static Panel panel_at(const Lanes *lanes, int64_t width, int64_t number) {
    const int64_t across = divide_up(lanes->inner, width), column = number % across * width;
    return (Panel){number / across, column, min64(width, lanes->inner - column)};
}

#define TEMPLATE "cpu/kernels/indexing.inc"
#include "cpu/kernels/each_real.h"

// It frees the job's mixture.
static reel_status mix(Context *context, reel_dtype dtype, int64_t outer, const MixJob *job) {
    const Mixture *mixture = &job->mixture;
    run_ranges(context, outer * mixture->positions,
               job->inner * divide_up(mixture->sources, mixture->positions),
               BY_DTYPE(dtype, mix_rows), job);
    block_free(mixture->block);
    return REEL_OK;
}

static reel_status scatter_add(Context *context, const Selection *selection, Buffer whole,
                               Buffer base, Buffer part) {
    const Lanes *lanes = &selection->lanes;
    if (selection->shared) {
        MixJob job = {.inner = lanes->inner, host(whole), host(base), host(part)};
        TRY(mixture_of_selection(context, selection, &job.mixture));
        return mix(context, selection->dtype, lanes->outer, &job);
    }
    const int64_t width = min64(lanes->inner, SCATTER_PANEL);
    const int64_t each = divide_up(CHUNK_ELEMENTS, (lanes->length + selection->count) * width);
    return run_with_scratch(context, divide_up(panel_count(lanes, SCATTER_PANEL), each),
                            lanes->length * width * (int64_t)sizeof(double),
                            BY_DTYPE(selection->dtype, scatter_panels),
                            &(ScatterJob){*selection, each, host(whole), host(base), host(part)});
}

static reel_status resample(Context *context, const Lanes *lanes, reel_dtype dtype,
                            const AxisMap *map, bool adjoint, Buffer out, Buffer x) {
    MixJob job = {.inner = lanes->inner, .out = host(out), .x = host(x)};
    TRY(mixture_of_map(context, map, adjoint, &job.mixture));
    return mix(context, dtype, lanes->outer, &job);
}

static reel_status cumsum(Context *context, const Lanes *lanes, reel_dtype dtype, bool backwards,
                          Buffer out, Buffer x) {
    run_ranges(context, panel_count(lanes, PANEL), lanes->length * min64(lanes->inner, PANEL),
               BY_DTYPE(dtype, cumsum_panels), &(CumsumJob){*lanes, backwards, host(out), host(x)});
    return REEL_OK;
}

extern const struct IndexingKernels VARIANT(indexing);

const struct IndexingKernels VARIANT(indexing) = {.check_indices = cpu_check_indices,
                                                  .arange = cpu_arange,
                                                  .gather = cpu_gather,
                                                  .scatter_add = scatter_add,
                                                  .map_sources = cpu_map_sources,
                                                  .resample = resample,
                                                  .cumsum = cumsum,
                                                  .rank = cpu_rank};
