#include "cpu/argmax.h"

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
static int64_t rank_of(reel_dtype dtype, const void *x, int64_t i) {
    if (dtype == REEL_INT64) return ((const int64_t *)x)[i];
    const double value = read_double(dtype, x, i), size = fabs(value);
    int64_t bits;
    memcpy(&bits, &size, sizeof bits);
    return isnan(value) ? INT64_MAX : bits * (1 - 2 * (value < 0)); // no branch on the sign
}

static int64_t search_floats(const float *x, int64_t count) {
    int64_t place = 0;
    float best = x[0];
    for (int64_t i = 1; i < count && !isnan(best); i++) {
        if (x[i] <= best) continue;
        best = x[i];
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
            const int64_t rank = rank_of(job->dtype, job->x, start + row * lanes.inner + i);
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
            job->out[group] = search_floats((const float *)job->x + group * length, length);
        else
            search_group(job, group);
    }
}

void cpu_argmax(Context *context, const Lanes *lanes, reel_dtype dtype, Buffer out, Buffer x) {
    const ArgmaxJob job = {*lanes, dtype, divide_up(lanes->inner, GROUP), host(out), host(x)};
    run_ranges(context, lanes->outer * job.groups, lanes->length * min64(lanes->inner, GROUP),
               search_groups, &job);
}
