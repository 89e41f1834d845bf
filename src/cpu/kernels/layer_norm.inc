// Groups are numbered through the whole batch.
static Real *TYPED(statistics_of)(const Job *job, int64_t group) {
    return (Real *)host(job->norm.statistics) + 2 * group;
}

// A group is summed as distances from its first element, so that a large mean costs no digits.
static Real TYPED(pivot_of)(const Job *job, int64_t group) {
    const LayerNormArguments *norm = &job->norm;
    const Real *sample =
        (Real *)host(norm->x) + group / job->groups * norm->positions * norm->channels;
    return norm->centred ? sample[group % job->groups * norm->width] : 0;
}

static void TYPED(set_statistics)(const Job *job, int64_t group, Real pivot, Sums sums) {
    const double count = (double)(job->norm.positions * job->norm.width);
    const double shift = job->norm.centred ? sums.first / count : 0;
    const double variance = sums.second / count - shift * shift;
    Real *statistics = TYPED(statistics_of)(job, group);
    statistics[0] = (Real)(pivot + shift);
    statistics[1] = (Real)(1 / sqrt((variance < 0 ? 0 : variance) + job->norm.eps));
}

// ---- One position

// The sums of a and of a * (x - origin), where a is g * weight, or without g is x - origin too.
ALWAYS_INLINE Sums TYPED(sum_run)(const Real *x, Real origin, const Real *g, const Real *weight,
                                  int64_t count) {
    double first[STRANDS] = {0}, second[STRANDS] = {0};
#define ADD_TERM(strand, i)                                                                        \
    const double distance = x[i] - origin;                                                         \
    const double a = !g ? distance : weight ? g[i] * weight[i] : g[i];                             \
    first[strand] += a;                                                                            \
    second[strand] += a * distance
    int64_t done = 0;
    for (; done + STRANDS <= count; done += STRANDS) {
        SIDE_BY_SIDE for (int i = 0; i < STRANDS; i++) {
            ADD_TERM(i, done + i);
        }
    }
    for (; done < count; done++) {
        ADD_TERM(0, done);
    }
#undef ADD_TERM
    Sums sums = {0};
    for (int i = 0; i < STRANDS; i++) sums.first += first[i], sums.second += second[i];
    return sums;
}

static const Real *TYPED(from_channel)(Buffer values, int64_t channel) {
    return values.address ? (Real *)host(values) + channel : NULL;
}

static void TYPED(normalise_runs)(const void *argument, int64_t first, int64_t end) {
    const Job *job = argument;
    const int64_t width = job->norm.width;
    for (int64_t group = first; group < end; group++) {
        const Real *x = (Real *)host(job->norm.x) + group * width;
        const Real *weight = TYPED(from_channel)(job->norm.weight, group % job->groups * width);
        const Real *bias = TYPED(from_channel)(job->norm.bias, group % job->groups * width);
        const Real pivot = TYPED(pivot_of)(job, group);
        TYPED(set_statistics)(job, group, pivot, TYPED(sum_run)(x, pivot, NULL, NULL, width));
        const Real *statistics = TYPED(statistics_of)(job, group);
        const Real mean = statistics[0], inverse = statistics[1];
        Real *y = (Real *)job->out + group * width;
        INDEPENDENT for (int64_t i = 0; i < width; i++) {
            y[i] = (x[i] - mean) * inverse * (weight ? weight[i] : 1) + (bias ? bias[i] : 0);
        }
    }
}

// x's gradient is scale * g * weight - offset - slope * (x - mean).
typedef struct {
    Real mean, scale, offset, slope;
} TYPED(Factors);

// From the group's sums of g * weight, and of its product with the normalised x.
static TYPED(Factors) TYPED(factors_of)(const Job *job, int64_t group, Sums sums) {
    const Real *statistics = TYPED(statistics_of)(job, group);
    const double share = statistics[1] / (double)(job->norm.positions * job->norm.width);
    return (TYPED(Factors)){statistics[0], statistics[1],
                            job->norm.centred ? (Real)(sums.first * share) : 0,
                            (Real)(sums.second * share * statistics[1])};
}

static void TYPED(gradient_run)(const Job *job, int64_t group, double *sums) {
    const int64_t width = job->norm.width, channel = group % job->groups * width;
    const Real *x = (Real *)host(job->norm.x) + group * width;
    const Real *g = (const Real *)job->gradient + group * width;
    const Real *weight = TYPED(from_channel)(job->norm.weight, channel);
    const Real *statistics = TYPED(statistics_of)(job, group);
    const Real mean = statistics[0], inverse = statistics[1];
    double *plain = sums + channel, *products = plain + job->norm.channels;
    INDEPENDENT for (int64_t i = 0; i < width; i++) {
        plain[i] += g[i];
        products[i] += g[i] * ((x[i] - mean) * inverse);
    }
    if (!job->out) return;
    Sums run = weight ? TYPED(sum_run)(x, mean, g, weight, width)
                      : TYPED(sum_run)(x, mean, g, NULL, width);
    run.second *= inverse;
    const TYPED(Factors) f = TYPED(factors_of)(job, group, run);
    Real *out = (Real *)job->out + group * width;
    INDEPENDENT for (int64_t i = 0; i < width; i++) {
        out[i] = f.scale * (weight ? g[i] * weight[i] : g[i]) - f.offset - f.slope * (x[i] - mean);
    }
}

static void TYPED(gradient_runs)(const void *argument, int64_t share, int worker) {
    (void)worker;
    const Job *job = argument;
    const Share groups = share_of(job->norm.batch * job->groups, job->shares, share);
    double *sums = job->sums + share * 2 * job->norm.channels;
    memset(sums, 0, (size_t)(2 * job->norm.channels) * sizeof *sums);
    for (int64_t i = 0; i < groups.count; i++) TYPED(gradient_run)(job, groups.first + i, sums);
}

// ---- Several positions

#define CHANNEL_OF(lines, i) (((lines).column + (i)) % job->norm.channels)
#define GROUP_OF(lines, i)                                                                         \
    (sample_at(&job->norm, (lines).offset) * job->groups + CHANNEL_OF(lines, i) / job->norm.width)

static void TYPED(gather)(const void *argument, Lines lines, Totals totals) {
    const Job *job = argument;
    Real origin[MAX_LINE], scale[MAX_LINE];
    for (int64_t i = 0; i < lines.width; i++) {
        const int64_t group = GROUP_OF(lines, i);
        origin[i] =
            job->gradient ? TYPED(statistics_of)(job, group)[0] : TYPED(pivot_of)(job, group);
        scale[i] = job->gradient ? TYPED(statistics_of)(job, group)[1] : 1;
    }
    for (int64_t line = 0, at = lines.offset; line < lines.count; line++, at += lines.stride) {
        const Real *x = (Real *)host(job->norm.x) + at;
        const Real *g = job->gradient ? (const Real *)job->gradient + at : NULL;
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) {
            const double distance = (x[i] - origin[i]) * scale[i], a = g ? g[i] : distance;
            totals[0][i] += a;
            totals[1][i] += a * distance;
        }
    }
}

// Over a group's channels, each multiplied by its weight unless that is NULL.
static Sums TYPED(sum_group)(const Job *job, int64_t group, const Real *weight) {
    const int64_t channels = job->norm.channels, first = group % job->groups * job->norm.width;
    const double *sample = job->sums + group / job->groups * 2 * channels;
    Sums sums = {0};
    for (int64_t c = first; c < first + job->norm.width; c++) {
        sums.first += sample[c] * (weight ? weight[c] : 1);
        sums.second += sample[channels + c] * (weight ? weight[c] : 1);
    }
    return sums;
}

static void TYPED(measure_groups)(const void *job, int64_t first, int64_t end) {
    for (int64_t group = first; group < end; group++) {
        const Sums sums = TYPED(sum_group)(job, group, NULL);
        TYPED(set_statistics)(job, group, TYPED(pivot_of)(job, group), sums);
    }
}

static void TYPED(normalise_lines)(const void *argument, Lines lines) {
    const Job *job = argument;
    const Real *weight = host(job->norm.weight), *bias = host(job->norm.bias);
    Real mean[MAX_LINE], scale[MAX_LINE], shift[MAX_LINE];
    for (int64_t i = 0; i < lines.width; i++) {
        const Real *statistics = TYPED(statistics_of)(job, GROUP_OF(lines, i));
        mean[i] = statistics[0];
        scale[i] = statistics[1] * (weight ? weight[CHANNEL_OF(lines, i)] : 1);
        shift[i] = bias ? bias[CHANNEL_OF(lines, i)] : 0;
    }
    for (int64_t line = 0, at = lines.offset; line < lines.count; line++, at += lines.stride) {
        const Real *x = (Real *)host(job->norm.x) + at;
        Real *y = (Real *)job->out + at;
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) {
            y[i] = (x[i] - mean[i]) * scale[i] + shift[i];
        }
    }
}

static void TYPED(gradient_lines)(const void *argument, Lines lines) {
    const Job *job = argument;
    const Real *weight = host(job->norm.weight);
    Real mean[MAX_LINE], scale[MAX_LINE], offset[MAX_LINE], slope[MAX_LINE];
    TYPED(Factors) f = {0};
    for (int64_t i = 0, known = -1; i < lines.width; i++) {
        const int64_t group = GROUP_OF(lines, i);
        if (group != known) f = TYPED(factors_of)(job, group, TYPED(sum_group)(job, group, weight));
        known = group;
        mean[i] = f.mean, offset[i] = f.offset, slope[i] = f.slope;
        scale[i] = f.scale * (weight ? weight[CHANNEL_OF(lines, i)] : 1);
    }
    for (int64_t line = 0, at = lines.offset; line < lines.count; line++, at += lines.stride) {
        const Real *x = (Real *)host(job->norm.x) + at, *g = (const Real *)job->gradient + at;
        Real *out = (Real *)job->out + at;
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) {
            out[i] = scale[i] * g[i] - offset[i] - slope[i] * (x[i] - mean[i]);
        }
    }
}

#undef CHANNEL_OF
#undef GROUP_OF

// ---- The gradients of the weight and the bias

static void TYPED(add_shares)(const void *argument, int64_t first, int64_t end) {
    const Job *job = argument;
    const int64_t channels = job->norm.channels;
    double *totals = job->sums;
    for (int64_t k = 2; k < 2 * job->shares; k++) {
        INDEPENDENT for (int64_t c = first; c < end; c++) {
            totals[k % 2 * channels + c] += totals[k * channels + c];
        }
    }
    for (int64_t c = first; c < end; c++) {
        ((Real *)job->bias_gradient)[c] = (Real)totals[c];
        ((Real *)job->weight_gradient)[c] = (Real)totals[channels + c];
    }
}
