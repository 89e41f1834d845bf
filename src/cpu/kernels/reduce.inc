static void TYPED(reduce_lanes)(const void *argument, int64_t first, int64_t end) {
    const ReduceJob *job = argument;
    for (int64_t lane = first; lane < end; lane++) {
        const Real *x = (const Real *)job->x + lane * job->length;
        double total;
        switch (job->kind) {
        case REDUCE_MAX: total = VARIANT(TYPED(lane_max))(x, job->length); break;
        case REDUCE_SUM_OF_SQUARES: total = VARIANT(TYPED(lane_dot))(x, x, job->length); break;
        default: total = VARIANT(TYPED(lane_sum))(x, job->length);
        }
        ((Real *)job->out)[lane] = (Real)(total / job->divisor);
    }
}

// Four lines at a time, which spares loads and stores of the totals.
ALWAYS_INLINE void TYPED(gather_as)(ReduceKind kind, const Real *x, Lines lines, double *totals) {
    int64_t line = 0;
    for (; line + 4 <= lines.count; line += 4) {
        const Real *at = x + line * lines.stride;
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) {
            double total = totals[i];
            for (int k = 0; k < 4; k++)
                total = joined(kind, total, term(kind, at[k * lines.stride + i]));
            totals[i] = total;
        }
    }
    for (; line < lines.count; line++) {
        INDEPENDENT for (int64_t i = 0; i < lines.width; i++) totals[i] =
            joined(kind, totals[i], term(kind, x[line * lines.stride + i]));
    }
}

static void TYPED(gather)(const void *argument, Lines lines, Totals totals) {
    const ReduceJob *job = argument;
    const Real *x = (const Real *)job->x + lines.offset;
    switch (job->kind) {
    case REDUCE_MAX: TYPED(gather_as)(REDUCE_MAX, x, lines, totals[0]); break;
    case REDUCE_SUM_OF_SQUARES: TYPED(gather_as)(REDUCE_SUM_OF_SQUARES, x, lines, totals[0]); break;
    default: TYPED(gather_as)(REDUCE_SUM, x, lines, totals[0]);
    }
}

static void TYPED(finish)(const void *argument, int64_t first, int64_t count, Totals totals) {
    const ReduceJob job = *(const ReduceJob *)argument;
    Real *out = (Real *)job.out + first;
    INDEPENDENT for (int64_t i = 0; i < count; i++) out[i] = (Real)(totals[0][i] / job.divisor);
}
