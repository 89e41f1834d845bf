// One optimiser step, in one sweep over many parameters.
#include "cpu/kernels/formulas.h"
#include "cpu/kernels/kernels.h"
#include "cpu/ranges.h"

// Parameters are laid end to end, this many at a time, and the threads share the whole.
enum { GROUP = 64, CACHE_LINE_ELEMENTS = 16 };

typedef struct {
    UpdateKind kind;
    void (*apply)(UpdateKind kind, const UpdateFactors *factors, const UpdateItem *item,
                  int64_t first, int64_t end);
    const UpdateItem *items;
    UpdateFactors factors[GROUP];
    int64_t start[GROUP + 1];
} UpdateJob;

#define least_normal_f32 FLT_MIN
#define least_normal_f64 DBL_MIN

#define FACTOR_VARIABLE(name) const Real name = (Real)factors->name;

#define RULE_CASE(kind, states, statements)                                                        \
    case kind:                                                                                     \
        INDEPENDENT for (int64_t i = first; i < end; i++) {                                        \
            Real w = weight[i], g = gradient[i];                                                   \
            Real m = (states)&USES_M ? ms[i] : 0, v = (states)&USES_V ? vs[i] : 0;                 \
            Real u = (states)&USES_U ? us[i] : 0;                                                  \
            statements;                                                                            \
            weight[i] = w;                                                                         \
            if ((states)&USES_M) ms[i] = FABS(m) < least_m ? 0 : m;                                \
            if ((states)&USES_V) vs[i] = FABS(v) < least_v ? 0 : v;                                \
            if ((states)&USES_U) us[i] = FABS(u) < least_v ? 0 : u;                                \
        }                                                                                          \
        break;

#define TEMPLATE "cpu/kernels/update.inc"
#include "cpu/kernels/each_real.h"

static void update_range(const void *argument, int64_t first, int64_t end) {
    const UpdateJob *job = argument;
    for (int k = 0; job->start[k] < end; k++) {
        const int64_t from = max64(first - job->start[k], 0);
        const int64_t to = min64(end - job->start[k], job->items[k].count);
        if (from < to) job->apply(job->kind, &job->factors[k], &job->items[k], from, to);
    }
}

reel_status VARIANT(update)(Context *context, reel_dtype dtype, UpdateRule rule, Buffer rates,
                            const UpdateItem *items, size_t count, Buffer skip) {
    if (skip.address && *(const float *)host(skip) != 0) return REEL_OK;
    UpdateJob job = {.kind = rule.kind, .apply = BY_DTYPE(dtype, apply_rule)};
    for (size_t done = 0; done < count; done += GROUP) {
        const int64_t group = min64(GROUP, (int64_t)(count - done));
        job.items = items + done;
        for (int k = 0; k < group; k++) {
            int64_t *steps = host(job.items[k].steps);
            *steps += *steps < INT64_MAX;
            job.factors[k] = update_factors(rule, host(rates), *steps, host(job.items[k].state[2]));
            // Rounded up, so that every range starts on a whole vector of its parameter.
            job.start[k + 1] = job.start[k] + round_up(job.items[k].count, CACHE_LINE_ELEMENTS);
        }
        run_ranges(context, job.start[group], 2, update_range, &job);
    }
    return REEL_OK;
}
