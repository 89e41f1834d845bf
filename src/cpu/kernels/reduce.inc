static void TYPED(reduce_lanes)(const void *argument, int64_t first, int64_t end) {
    const ReduceJob *job = argument;
    for (int64_t lane = first; lane < end; lane++) {
        const Real *x = (const Real *)job->x + lane * job->length;
        double total;
        switch (job->kind) {
        case REDUCE_MAX: total = VARIANT(TYPED(lane_max))(x, job->length); break;
        case REDUCE_MIN: total = VARIANT(TYPED(lane_max_negated))(x, job->length); break;
        case REDUCE_SUM_OF_SQUARES: total = VARIANT(TYPED(lane_dot))(x, x, job->length); break;
        default: total = VARIANT(TYPED(lane_sum))(x, job->length);
        }
        ((Real *)job->out)[lane] = (Real)(total / job->divisor);
    }
}

ALWAYS_INLINE void TYPED(add_lines)(ReduceKind kind, const Real *x, Lines group, double *totals) {
    INDEPENDENT for (int64_t i = 0; i < group.width; i++) {
        double total = totals[i];
        for (int k = 0; k < group.count; k++)
            total = joined(kind, total, term(kind, x[group.offset + k * group.stride + i]));
        totals[i] = total;
    }
}

static void TYPED(gather)(const void *argument, Lines lines, Totals totals) {
    const ReduceJob *job = argument;
    if (job->kind == REDUCE_MAX)
        FOR_LINE_GROUPS(lines, TYPED(add_lines)(REDUCE_MAX, job->x, group, totals[0]));
    else if (job->kind == REDUCE_MIN)
        FOR_LINE_GROUPS(lines, TYPED(add_lines)(REDUCE_MIN, job->x, group, totals[0]));
    else if (job->kind == REDUCE_SUM_OF_SQUARES)
        FOR_LINE_GROUPS(lines, TYPED(add_lines)(REDUCE_SUM_OF_SQUARES, job->x, group, totals[0]));
    else
        FOR_LINE_GROUPS(lines, TYPED(add_lines)(REDUCE_SUM, job->x, group, totals[0]));
}

static void TYPED(finish)(const void *argument, int64_t first, int64_t count, Totals totals) {
    const ReduceJob job = *(const ReduceJob *)argument;
    Real *out = (Real *)job.out + first;
    INDEPENDENT for (int64_t i = 0; i < count; i++) out[i] = (Real)(totals[0][i] / job.divisor);
}
