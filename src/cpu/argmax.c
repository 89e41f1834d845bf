#include "cpu/argmax.h"

#include "cpu/ranges.h"
#include "tensor/indexing_kernels.h"

// Neighbouring lanes go together, so that each cache line is read once.
enum { GROUP = 64 };

typedef struct {
    Lanes lanes;
    reel_dtype dtype;
    bool minimum;
    int64_t groups;
    int64_t *out;
    const void *x;
} ArgmaxJob;

// The element to find has the highest rank, and a NaN is found first in either direction.
static int64_t rank_of(const ArgmaxJob *job, int64_t i) {
    const int64_t key = sort_key(job->dtype, job->x, i, job->minimum);
    return key == INT64_MIN && job->dtype != REEL_INT64 ? INT64_MAX : key;
}

static int64_t search_floats(const float *x, int64_t count, float sign) {
    int64_t place = 0;
    float best = sign * x[0];
    for (int64_t i = 1; i < count && !isnan(best); i++) {
        if (sign * x[i] <= best) continue;
        best = sign * x[i];
        place = i;
    }
    return place;
}

static void search_group(const ArgmaxJob *job, int64_t group) {
    const Lanes lanes = job->lanes;
    const int64_t outer = group / job->groups, column = group % job->groups * GROUP;
    const int64_t count = min64(GROUP, lanes.inner - column);
    const int64_t start = outer * lanes.length * lanes.inner + column;
    int64_t best[GROUP], *out = job->out + outer * lanes.inner + column;
    for (int64_t row = 0; row < lanes.length; row++) {
        for (int64_t i = 0; i < count; i++) {
            const int64_t rank = rank_of(job, start + row * lanes.inner + i);
            if (row > 0 && rank <= best[i]) continue;
            best[i] = rank;
            out[i] = row;
        }
    }
}

static void search_groups(const void *argument, int64_t first, int64_t end) {
    const ArgmaxJob *job = argument;
    for (int64_t group = first; group < end; group++) {
        const int64_t length = job->lanes.length;
        if (job->dtype == REEL_FLOAT32 && job->lanes.inner == 1)
            job->out[group] = search_floats((const float *)job->x + group * length, length,
                                            job->minimum ? -1 : 1);
        else
            search_group(job, group);
    }
}

void cpu_argmax(Context *context, const Lanes *lanes, reel_dtype dtype, bool minimum, Buffer out,
                Buffer x) {
    const ArgmaxJob job = {*lanes,    dtype,  minimum, divide_up(lanes->inner, GROUP),
                           host(out), host(x)};
    run_ranges(context, lanes->outer * job.groups, lanes->length * min64(lanes->inner, GROUP),
               search_groups, &job);
}
