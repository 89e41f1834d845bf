ALWAYS_INLINE double TYPED(fold_lane)(Fold fold, const Real *x, const Real *y, int64_t count) {
    const Fold join = fold == FOLD_MAX || fold == FOLD_MAX_NEGATED ? FOLD_MAX : FOLD_SUM;
    double total = join == FOLD_MAX ? -INFINITY : 0;
    int64_t done = 0;
    if (count >= 2 * STRANDS) {
        double strands[STRANDS];
        for (int i = 0; i < STRANDS; i++) strands[i] = total;
        for (; done + STRANDS <= count; done += STRANDS) {
            SIDE_BY_SIDE for (int i = 0; i < STRANDS; i++) {
                strands[i] = folded(fold, strands[i], x[done + i], y[done + i]);
            }
        }
        for (int i = 0; i < STRANDS; i++) total = folded(join, total, strands[i], 1);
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

double VARIANT(TYPED(lane_max_negated))(const Real *x, int64_t count) {
    return TYPED(fold_lane)(FOLD_MAX_NEGATED, x, x, count);
}

// Quicker than lane_max, since it passes over a NaN, which reaches the sum in any case.
static Real TYPED(largest_number)(const Real *x, int64_t count) {
    Real largest = -INFINITY;
    int64_t done = 0;
    if (count >= 2 * STRANDS) {
        Real strands[STRANDS];
        for (int i = 0; i < STRANDS; i++) strands[i] = largest;
        for (; done + STRANDS <= count; done += STRANDS) {
            SIDE_BY_SIDE for (int i = 0; i < STRANDS; i++) {
                strands[i] = x[done + i] > strands[i] ? x[done + i] : strands[i];
            }
        }
        for (int i = 0; i < STRANDS; i++) largest = strands[i] > largest ? strands[i] : largest;
    }
    for (; done < count; done++) largest = x[done] > largest ? x[done] : largest;
    return largest;
}

Normaliser VARIANT(TYPED(lane_normaliser))(const Real *x, int64_t count, Real *powers) {
    const Real largest = TYPED(largest_number)(x, count);
    double sum = 0;
    for (int64_t done = 0; done < count; done += MAX_LINE) {
        const int64_t width = min64(MAX_LINE, count - done);
        Real spare[MAX_LINE], *line = powers ? powers + done : spare;
        INDEPENDENT for (int64_t i = 0; i < width; i++) line[i] = TYPED(exp)(x[done + i] - largest);
        sum += VARIANT(TYPED(lane_sum))(line, width);
    }
    return (Normaliser){largest, sum};
}
