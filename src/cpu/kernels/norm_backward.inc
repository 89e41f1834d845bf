// Element i of a line, which lies at `at` in x and y.
ALWAYS_INLINE Real TYPED(d_of)(Source source, Real g, TYPED(Coefficients) channel, int64_t i,
                               const Real *x, const Real *y, int64_t at) {
    if (source == D_GIVEN) return g;
    return TYPED(relu_gradient)(
        g, source == D_RELU_OF_Y ? y[at] : TYPED(normalised)(channel, i, x[at]), 0);
}

// Writes one line of d.
static void TYPED(find_d)(const NormJob *job, Real *d, int64_t at, int64_t width) {
    const Real *g = (const Real *)host(job->gradient->gradient) + at, *y = host(job->gradient->y);
    VARIANT(TYPED(activation_gradient))(job->norm->activation, d, g, y ? y + at : g, width);
}

ALWAYS_INLINE void TYPED(add_sums)(const NormJob *job, Source source, Lines group, Real *given,
                                   Totals totals) {
    const TYPED(Coefficients) channel = TYPED(coefficients_of)(job, group);
    const Real *x = host(job->norm->x), *y = host(job->gradient->y);
    const Real *g = (const Real *)host(job->gradient->gradient) + group.offset;
    int64_t g_stride = group.stride;

    if (source == D_GIVEN && job->norm->activation.kind != REEL_IDENTITY) {
        for (int k = 0; k < group.count; k++) {
            const int64_t at = group.offset + k * group.stride;
            TYPED(find_d)(job, given + k * group.width, at, group.width);
        }
        g = given;
        g_stride = group.width;
    }
    INDEPENDENT for (int64_t i = 0; i < group.width; i++) {
        Real sum = 0, product_sum = 0;
        for (int k = 0; k < group.count; k++) {
            const int64_t at = group.offset + k * group.stride + i;
            const Real d = TYPED(d_of)(source, g[k * g_stride + i], channel, i, x, y, at);
            sum += d;
            product_sum += d * (x[at] - channel.mean[i]);
        }
        totals[0][i] += sum;
        totals[1][i] += product_sum;
    }
}

static void TYPED(gather_sums)(const void *job, Lines lines, Totals totals) {
    const Source source = source_of(job);
    Real given[LINES_AT_ONCE * MAX_LINE];
    if (source == D_GIVEN)
        FOR_LINE_GROUPS(lines, TYPED(add_sums)(job, D_GIVEN, group, given, totals));
    else if (source == D_RELU_OF_X)
        FOR_LINE_GROUPS(lines, TYPED(add_sums)(job, D_RELU_OF_X, group, given, totals));
    else
        FOR_LINE_GROUPS(lines, TYPED(add_sums)(job, D_RELU_OF_Y, group, given, totals));
}

static void TYPED(finish_sums)(const void *argument, int64_t first, int64_t count, Totals totals) {
    const NormJob *job = argument;
    Real *sum = host(job->gradient->sum), *product_sum = host(job->gradient->product_sum);
    INDEPENDENT for (int64_t i = 0; i < count; i++) {
        sum[first + i] = (Real)totals[0][i];
        product_sum[first + i] =
            (Real)(totals[1][i] * TYPED(inverse_deviation)(job->norm, first + i));
    }
}

// One line of x's gradient; and of the residual's, if the mask comes from y.
ALWAYS_INLINE void TYPED(gradient_line)(const NormJob *job, Source source, Lines lines, int64_t at,
                                        const Real *g) {
    const TYPED(Coefficients) channel = TYPED(coefficients_of)(job, lines);
    const Real *x = host(job->norm->x), *y = host(job->gradient->y);
    Real *out = host(job->out), *residual = host(job->residual);
    INDEPENDENT for (int64_t i = 0; i < lines.width; i++) {
        const Real d = TYPED(d_of)(source, g[i], channel, i, x, y, at + i);
        const Real centred = x[at + i] - channel.mean[i];
        out[at + i] = (d - channel.d_mean[i] - centred * channel.d_slope[i]) * channel.scale[i];
        if (source == D_RELU_OF_Y) residual[at + i] = d;
    }
}

// The same in separate steps, for any activation and any choice of outputs.
static void TYPED(general_gradient_line)(const NormJob *job, Lines lines, int64_t at,
                                         const Real *d) {
    Real spare[MAX_LINE], *out = host(job->out), *residual = host(job->residual);
    if (residual || job->norm->activation.kind != REEL_IDENTITY) {
        Real *found = residual ? residual + at : spare;
        TYPED(find_d)(job, found, at, lines.width);
        d = found;
    }
    if (job->count) {
        TYPED(gradient_line)(job, D_GIVEN, lines, at, d);
    } else if (out) {
        const Real *scale = TYPED(coefficients_of)(job, lines).scale;
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) out[at + i] = d[i] * scale[i];
    }
}

static void TYPED(apply_gradient)(const void *argument, Lines lines) {
    const NormJob *job = argument;
    const Source source = job->count ? source_of(job) : D_GIVEN;
    for (int64_t line = 0, at = lines.offset; line < lines.count; line++, at += lines.stride) {
        const Real *g = (const Real *)host(job->gradient->gradient) + at;
        if (source == D_RELU_OF_X && !job->residual.address)
            TYPED(gradient_line)(job, D_RELU_OF_X, lines, at, g);
        else if (source == D_RELU_OF_Y && job->residual.address)
            TYPED(gradient_line)(job, D_RELU_OF_Y, lines, at, g);
        else
            TYPED(general_gradient_line)(job, lines, at, g);
    }
}
