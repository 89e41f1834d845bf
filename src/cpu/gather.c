#include "cpu/gather.h"

#include "cpu/ranges.h"
#include "tensor/scalar.h"

#include <inttypes.h>

reel_status cpu_check_indices(Context *context, const IndexNames *names, Buffer index,
                              int64_t count, int64_t limit) {
    (void)context;
    const int64_t *values = host(index);
    for (int64_t i = 0; i < count; i++) {
        if (values[i] >= 0 && values[i] < limit) continue;
        if (names->fault)
            return fail(REEL_ERROR_ARGUMENT, "%s at position %" PRId64 " %s", names->item, i,
                        names->fault);
        return fail(REEL_ERROR_ARGUMENT,
                    "%s %" PRId64 " at position %" PRId64 " is out of range for %" PRId64 " %s",
                    names->item, values[i], i, limit, names->unit);
    }
    return REEL_OK;
}

reel_status cpu_arange(Context *context, reel_dtype dtype, Scalar start, Scalar step, int64_t count,
                       Buffer out) {
    (void)context;
    for (int64_t i = 0; i < count; i++) write_arange(dtype, host(out), i, start, step);
    return REEL_OK;
}

reel_status cpu_map_sources(Context *context, const AxisMap *map, Buffer out) {
    (void)context;
    int64_t *sources = host(out);
    for (int64_t i = 0; i < map->output; i++) sources[i] = map_taps(map, i).first;
    return REEL_OK;
}

typedef struct {
    Selection selection;
    Element fill;
    char *part;
    const char *whole;
} GatherJob;

// The part's rows from `first` up to `end`. Inlined with a constant size, each copy is one move.
static inline __attribute__((always_inline)) void gather_sized(GatherJob job, int64_t first,
                                                               int64_t end, int64_t size) {
    const Selection *selection = &job.selection;
    const int64_t *index = host(selection->index), inner = selection->lanes.inner;
    const int64_t row_bytes = inner * size, lane_bytes = selection->lanes.length * row_bytes;
    const char *fill = (const char *)&job.fill;
    for (int64_t row = first; row < end;) {
        const int64_t outer = row / selection->count, start = outer * selection->count;
        const int64_t stop = min64(end, start + selection->count);
        const char *whole = job.whole + outer * lane_bytes;
        const int64_t index_start = selection->shared ? start : 0;
        for (; inner == 1 && row < stop; row++) {
            const int64_t at = index[row - index_start];
            memcpy(job.part + row * size, is_tied(selection, at) ? whole + at * size : fill,
                   (size_t)size);
        }
        for (; row < stop; row++) {
            char *to = job.part + row * row_bytes;
            if (selection->shared && is_tied(selection, index[row - start])) {
                memcpy(to, whole + index[row - start] * row_bytes, (size_t)row_bytes);
            } else if (selection->shared) {
                for (int64_t i = 0; i < inner; i++) memcpy(to + i * size, fill, (size_t)size);
            } else {
                for (int64_t i = 0; i < inner; i++) {
                    const int64_t at = index[row * inner + i];
                    memcpy(to + i * size,
                           is_tied(selection, at) ? whole + at * row_bytes + i * size : fill,
                           (size_t)size);
                }
            }
        }
    }
}

static void gather_rows(const void *argument, int64_t first, int64_t end) {
    const GatherJob *job = argument;
    switch (reel_dtype_size(job->selection.dtype)) {
    case 1: gather_sized(*job, first, end, 1); break;
    case 2: gather_sized(*job, first, end, 2); break;
    case 4: gather_sized(*job, first, end, 4); break;
    default: gather_sized(*job, first, end, 8);
    }
}

reel_status cpu_gather(Context *context, const Selection *selection, Scalar fill, Buffer part,
                       Buffer whole) {
    const GatherJob job = {*selection, element_of(fill, selection->dtype), host(part), host(whole)};
    run_ranges(context, selection->lanes.outer * selection->count, selection->lanes.inner,
               gather_rows, &job);
    return REEL_OK;
}
