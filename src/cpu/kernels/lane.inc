ALWAYS_INLINE double TYPED(fold_lane)(Fold fold, const Real *x, const Real *y, int64_t count) {
    double total = fold == FOLD_MAX ? -INFINITY : 0;
    int64_t done = 0;
    if (count >= 2 * STRANDS) {
        double strands[STRANDS];
        for (int i = 0; i < STRANDS; i++) strands[i] = total;
        for (; done + STRANDS <= count; done += STRANDS) {
            SIDE_BY_SIDE for (int i = 0; i < STRANDS; i++) strands[i] =
                folded(fold, strands[i], x[done + i], y[done + i]);
        }
        for (int i = 0; i < STRANDS; i++) total = folded(fold, total, strands[i], 1);
    }
    for (; done < count; done++) total = folded(fold, total, x[done], y[done]);
    return total;
}

double VARIANT(TYPED(lane_sum))(const Real *x, int64_t count) {
    return TYPED(fold_lane)(FOLD_SUM, x, x, count);
}

double VARIANT(TYPED(lane_dot))(const Real *x, const Real *y, int64_t count) {
    return TYPED(fold_lane)(FOLD_DOT, x, y, count);
}

double VARIANT(TYPED(lane_max))(const Real *x, int64_t count) {
    return TYPED(fold_lane)(FOLD_MAX, x, x, count);
}

Normaliser VARIANT(TYPED(lane_normaliser))(const Real *x, int64_t count, Real *powers) {
    const Real largest = (Real)VARIANT(TYPED(lane_max))(x, count);
    double sum = 0;
    for (int64_t done = 0; done < count; done += MAX_LINE) {
        const int64_t width = min64(MAX_LINE, count - done);
        Real spare[MAX_LINE], *line = powers ? powers + done : spare;
        INDEPENDENT for (int64_t i = 0; i < width; i++) line[i] = x[done + i] - largest;
        VARIANT(TYPED(activate))((Activation){REEL_EXP}, line, line, width);
        sum += VARIANT(TYPED(lane_sum))(line, width);
    }
    return (Normaliser){largest, sum};
}
