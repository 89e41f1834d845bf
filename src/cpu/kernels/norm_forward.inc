ALWAYS_INLINE void TYPED(add_moments)(const Real *x, Lines group, const double *pivot,
                                      Totals totals) {
    INDEPENDENT for (int64_t i = 0; i < group.width; i++) {
        double sum = totals[0][i], squares = totals[1][i];
        for (int k = 0; k < group.count; k++) {
            const double distance = x[k * group.stride + i] - pivot[i];
            sum += distance;
            squares += distance * distance;
        }
        totals[0][i] = sum;
        totals[1][i] = squares;
    }
}

// The moments are about each channel's first value, so a large mean costs no accuracy.
static void TYPED(gather_moments)(const void *job, Lines lines, Totals totals) {
    const NormArguments *norm = job;
    const Real *x = host(norm->x);
    double pivot[MAX_LINE];
    for (int64_t i = 0; i < lines.width; i++)
        pivot[i] = i < norm->channels ? x[lines.column + i] : pivot[i - norm->channels];
    FOR_LINE_GROUPS(lines, TYPED(add_moments)(x + group.offset, group, pivot, totals));
}

static void TYPED(finish_moments)(const void *job, int64_t first, int64_t count, Totals totals) {
    const NormArguments *norm = job;
    const Real *pivot = host(norm->x);
    Real *mean = host(norm->mean), *variance = host(norm->variance);
    const double rows = (double)norm->rows;
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        const double distance = totals[0][i] / rows,
                     spread = totals[1][i] / rows - distance * distance;
        mean[first + i] = (Real)(pivot[first + i] + distance);
        variance[first + i] = (Real)(spread < 0 ? 0 : spread);
    }
}

ALWAYS_INLINE double TYPED(inverse_deviation)(const NormArguments *norm, int64_t channel) {
    return 1 / sqrt(((const Real *)host(norm->variance))[channel] + norm->eps);
}

static void TYPED(fill_coefficients)(const NormJob *job, int64_t extent) {
    const NormArguments *norm = job->norm;
    const Real *mean = host(norm->mean), *weight = host(norm->weight), *bias = host(norm->bias);
    const Real *sum = job->count ? host(job->gradient->sum) : NULL;
    const Real *product_sum = job->count ? host(job->gradient->product_sum) : NULL;
    const double share = job->count ? 1 / (double)job->count : 0;
    Real *out[COEFFICIENTS];
    for (int k = 0; k < COEFFICIENTS; k++) out[k] = job->coefficient[k];
    for (int64_t c = 0; c < norm->channels; c++) {
        const double inverse = TYPED(inverse_deviation)(norm, c);
        out[MEAN][c] = mean[c];
        out[SCALE][c] = (Real)(weight ? inverse * weight[c] : inverse);
        out[SHIFT][c] = bias ? bias[c] : 0;
        out[D_MEAN][c] = sum ? (Real)(sum[c] * share) : 0;
        out[D_SLOPE][c] = product_sum ? (Real)(product_sum[c] * share * inverse) : 0;
    }
    for (int k = 0; k < COEFFICIENTS; k++) {
        for (int64_t done = norm->channels; done < extent; done *= 2)
            memcpy(out[k] + done, out[k], (size_t)min64(done, extent - done) * sizeof(Real));
    }
}

// The coefficients of one run of Lines.
typedef struct {
    const Real *mean, *scale, *shift, *d_mean, *d_slope;
} TYPED(Coefficients);

ALWAYS_INLINE TYPED(Coefficients) TYPED(coefficients_of)(const NormJob *job, Lines lines) {
    const Real *at[COEFFICIENTS];
    for (int k = 0; k < COEFFICIENTS; k++) at[k] = (const Real *)job->coefficient[k] + lines.column;
    return (TYPED(Coefficients)){at[MEAN], at[SCALE], at[SHIFT], at[D_MEAN], at[D_SLOPE]};
}

// The backward pass finds ReLU's mask from this again, so its rounding is not left to the compiler.
ALWAYS_INLINE Real TYPED(normalised)(TYPED(Coefficients) channel, int64_t i, Real x) {
    return TYPED(multiply_add)(x - channel.mean[i], channel.scale[i], channel.shift[i]);
}

ALWAYS_INLINE void TYPED(apply_as)(const NormJob *job, Lines lines, bool adds, bool rectifies) {
    const TYPED(Coefficients) channel = TYPED(coefficients_of)(job, lines);
    const Real *x = host(job->norm->x), *residual = host(job->residual);
    Real *y = host(job->out);
    for (int64_t line = 0, at = lines.offset; line < lines.count; line++, at += lines.stride) {
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) {
            Real value = TYPED(normalised)(channel, i, x[at + i]);
            if (adds) value += residual[at + i];
            y[at + i] = rectifies ? TYPED(relu_value)(value, 0) : value;
        }
        if (!rectifies)
            VARIANT(TYPED(activate))(job->norm->activation, y + at, y + at, lines.width);
    }
}

static void TYPED(apply)(const void *argument, Lines lines) {
    const NormJob *job = argument;
    const bool adds = job->residual.address, rectifies = job->norm->activation.kind == REEL_RELU;
    if (adds && rectifies)
        TYPED(apply_as)(job, lines, true, true);
    else if (adds)
        TYPED(apply_as)(job, lines, true, false);
    else if (rectifies)
        TYPED(apply_as)(job, lines, false, true);
    else
        TYPED(apply_as)(job, lines, false, false);
}
