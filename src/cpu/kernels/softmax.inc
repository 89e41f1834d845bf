// The logarithm subtracts twice, since the sum of its two terms would lose the smaller.
static void TYPED(softmax_lanes)(const void *argument, int64_t first, int64_t end) {
    const SoftmaxJob *job = argument;
    const int64_t length = job->lanes.length;
    for (int64_t lane = first; lane < end; lane++) {
        const Real *x = (const Real *)job->x + lane * length;
        Real *out = (Real *)job->out + lane * length;
        const Normaliser normaliser =
            VARIANT(TYPED(lane_normaliser))(x, length, job->logarithm ? NULL : out);
        if (job->logarithm) {
            const Real largest = (Real)normaliser.largest, log_sum = (Real)log(normaliser.sum);
            INDEPENDENT for (int64_t i = 0; i < length; i++) out[i] = x[i] - largest - log_sum;
        } else {
            const Real share = (Real)(1 / normaliser.sum);
            for (int64_t i = 0; i < length; i++) out[i] *= share;
        }
    }
}

static void TYPED(softmax_panel)(bool logarithm, Lines lines, Real *out, const Real *x) {
    const int64_t width = lines.width, end = lines.count * lines.stride;
    Real largest[PANEL], spare[PANEL];
    double sums[PANEL];
    for (int64_t i = 0; i < width; i++) largest[i] = x[i], sums[i] = 0;
    for (int64_t at = 0; at < end; at += lines.stride) { // a NaN reaches the sum in any case
        for (int64_t i = 0; i < width; i++)
            largest[i] = x[at + i] > largest[i] ? x[at + i] : largest[i];
    }
    for (int64_t at = 0; at < end; at += lines.stride) {
        Real *powers = logarithm ? spare : out + at;
        INDEPENDENT for (int64_t i = 0; i < width; i++) out[at + i] = x[at + i] - largest[i];
        VARIANT(TYPED(activate))((Activation){REEL_EXP}, powers, out + at, width);
        INDEPENDENT for (int64_t i = 0; i < width; i++) sums[i] += powers[i];
    }
    for (int64_t i = 0; i < width; i++) spare[i] = (Real)(logarithm ? log(sums[i]) : 1 / sums[i]);
    for (int64_t at = 0; at < end; at += lines.stride) {
        INDEPENDENT for (int64_t i = 0; i < width; i++) {
            out[at + i] = logarithm ? out[at + i] - spare[i] : out[at + i] * spare[i];
        }
    }
}

static void TYPED(softmax_panels)(const void *argument, int64_t first, int64_t end) {
    const SoftmaxJob *job = argument;
    for (int64_t index = first; index < end; index++) {
        const Lines lines = panel_at(&job->lanes, index);
        const Real *x = (const Real *)job->x + lines.offset;
        TYPED(softmax_panel)(job->logarithm, lines, (Real *)job->out + lines.offset, x);
    }
}

// Up to PANEL elements, given for each its lane's sum of g, or without the logarithm of g * y.
static void TYPED(gradient_line)(const SoftmaxJob *job, int64_t at, int64_t width,
                                 const Real *sums) {
    const Real *g = (const Real *)job->x + at, *y = (const Real *)job->y + at;
    Real *out = (Real *)job->out + at, powers[PANEL];
    if (job->logarithm) {
        VARIANT(TYPED(activate))((Activation){REEL_EXP}, powers, y, width);
        INDEPENDENT for (int64_t i = 0; i < width; i++) out[i] = g[i] - powers[i] * sums[i];
    } else {
        INDEPENDENT for (int64_t i = 0; i < width; i++) out[i] = y[i] * (g[i] - sums[i]);
    }
}

static void TYPED(gradient_lanes)(const void *argument, int64_t first, int64_t end) {
    const SoftmaxJob *job = argument;
    const int64_t length = job->lanes.length;
    for (int64_t at = first * length; at < end * length; at += length) {
        const Real *g = (const Real *)job->x + at, *y = (const Real *)job->y + at;
        const double sum = job->logarithm ? VARIANT(TYPED(lane_sum))(g, length)
                                          : VARIANT(TYPED(lane_dot))(g, y, length);
        Real sums[PANEL];
        for (int64_t i = 0; i < min64(length, PANEL); i++) sums[i] = (Real)sum;
        for (int64_t done = 0; done < length; done += PANEL)
            TYPED(gradient_line)(job, at + done, min64(PANEL, length - done), sums);
    }
}

static void TYPED(gradient_panels)(const void *argument, int64_t first, int64_t end) {
    const SoftmaxJob *job = argument;
    const Real *g = job->x, *y = job->y;
    const bool logarithm = job->logarithm;
    for (int64_t index = first; index < end; index++) {
        const Lines lines = panel_at(&job->lanes, index);
        const int64_t stop = lines.offset + lines.count * lines.stride;
        double totals[PANEL];
        Real sums[PANEL];
        for (int64_t i = 0; i < lines.width; i++) totals[i] = 0;
        for (int64_t at = lines.offset; at < stop; at += lines.stride) {
            for (int64_t i = 0; i < lines.width; i++)
                totals[i] += logarithm ? g[at + i] : g[at + i] * y[at + i];
        }
        for (int64_t i = 0; i < lines.width; i++) sums[i] = (Real)totals[i];
        for (int64_t at = lines.offset; at < stop; at += lines.stride)
            TYPED(gradient_line)(job, at, lines.width, sums);
    }
}
