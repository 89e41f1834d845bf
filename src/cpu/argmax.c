#include "cpu/argmax.h"

#include "cpu/kernels/simd.h"
#include "cpu/ranges.h"
#include "tensor/convert.h"

// Neighbouring lanes go together, so that each cache line is read once.
enum { GROUP = 64 };

typedef struct {
    Lanes lanes;
    reel_dtype dtype;
    int64_t groups;
    int64_t *out;
    const void *x;
} ArgmaxJob;

// A number that orders as the element does, with every NaN above all else.
ALWAYS_INLINE int64_t rank_of(reel_dtype dtype, const void *x, int64_t i) {
    if (dtype == REEL_INT64) return ((const int64_t *)x)[i];
    const double value = read_double(dtype, x, i), size = fabs(value);
    int64_t bits;
    memcpy(&bits, &size, sizeof bits);
    return isnan(value) ? INT64_MAX : value < 0 ? -bits : bits;
}

ALWAYS_INLINE void search_group(const ArgmaxJob *job, reel_dtype dtype, int64_t group) {
    const Lanes lanes = job->lanes;
    const int64_t outer = group / job->groups, column = group % job->groups * GROUP;
    const int64_t count = min64(GROUP, lanes.inner - column);
    const int64_t start = outer * lanes.length * lanes.inner + column;
    int64_t best[GROUP], *out = job->out + outer * lanes.inner + column;
    for (int64_t row = 0; row < lanes.length; row++) {
        for (int64_t i = 0; i < count; i++) {
            const int64_t rank = rank_of(dtype, job->x, start + row * lanes.inner + i);
            if (row > 0 && rank <= best[i]) continue;
            best[i] = rank;
            out[i] = row;
        }
    }
}

static void search_groups(const void *argument, int64_t first, int64_t end) {
    const ArgmaxJob *job = argument;
    for (int64_t group = first; group < end; group++) {
        if (job->dtype == REEL_FLOAT32)
            search_group(job, REEL_FLOAT32, group);
        else
            search_group(job, job->dtype, group);
    }
}

void cpu_argmax(Context *context, const Lanes *lanes, reel_dtype dtype, Buffer out, Buffer x) {
    const ArgmaxJob job = {*lanes, dtype, divide_up(lanes->inner, GROUP), host(out), host(x)};
    run_ranges(context, lanes->outer * job.groups, lanes->length * min64(lanes->inner, GROUP),
               search_groups, &job);
}
