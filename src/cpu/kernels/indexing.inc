// A row from a constant number of terms, which is small enough to be added in their own dtype.
ALWAYS_INLINE void TYPED(mix_few)(Real *out, const Real *x, int64_t inner, const Term *terms,
                                  int count) {
    const Real *rows[4];
    Real weights[4];
    for (int k = 0; k < count; k++) {
        rows[k] = x + terms[k].from * inner;
        weights[k] = (Real)terms[k].weight;
    }
    INDEPENDENT for (int64_t i = 0; i < inner; i++) {
        Real total = count ? weights[0] * rows[0][i] : 0;
        for (int k = 1; k < count; k++) total += weights[k] * rows[k][i];
        out[i] = total;
    }
}

static void TYPED(mix_many)(Real *out, const Real *x, int64_t inner, const Term *terms,
                            int64_t count) {
    for (int64_t column = 0; column < inner; column += PANEL) {
        const int64_t width = min64(PANEL, inner - column);
        double totals[PANEL];
        memset(totals, 0, (size_t)width * sizeof *totals);
        for (int64_t k = 0; k < count; k++) {
            const Real *row = x + terms[k].from * inner + column;
            const double weight = terms[k].weight;
            INDEPENDENT for (int64_t i = 0; i < width; i++) totals[i] += weight * row[i];
        }
        INDEPENDENT for (int64_t i = 0; i < width; i++) out[column + i] = (Real)totals[i];
    }
}

ALWAYS_INLINE void TYPED(mix_row)(Real *out, const Real *x, int64_t inner, const Term *terms,
                                  int64_t count) {
    switch (count) {
    case 0: TYPED(mix_few)(out, x, inner, terms, 0); break;
    case 1: TYPED(mix_few)(out, x, inner, terms, 1); break;
    case 2: TYPED(mix_few)(out, x, inner, terms, 2); break;
    case 3: TYPED(mix_few)(out, x, inner, terms, 3); break;
    case 4: TYPED(mix_few)(out, x, inner, terms, 4); break;
    default: TYPED(mix_many)(out, x, inner, terms, count);
    }
}

static void TYPED(mix_rows)(const void *argument, int64_t first, int64_t end) {
    const MixJob *job = argument;
    const Mixture mixture = job->mixture;
    const int64_t inner = job->inner;
    Real *out = job->out;
    for (int64_t row = first; row < end;) {
        const int64_t outer = row / mixture.positions, start = outer * mixture.positions;
        const int64_t stop = min64(end, start + mixture.positions);
        const int64_t *starts = &mixture.starts[row - start];
        const Real *x = (const Real *)job->x + outer * mixture.sources * inner;
        for (; inner == 1 && row < stop; row++, starts++)
            TYPED(mix_row)(out + row, x, 1, mixture.terms + *starts, starts[1] - *starts);
        for (; row < stop; row++, starts++) TYPED(mix_row)
        (out + row * inner, x, inner, mixture.terms + *starts, starts[1] - *starts);
    }
    const Real *base = job->base;
    if (!base) return;
    INDEPENDENT for (int64_t i = first * inner; i < end * inner; i++) out[i] += base[i];
}

static void TYPED(scatter_panel)(const ScatterJob *job, Panel panel, double *totals) {
    const Selection selection = job->selection;
    const int64_t length = selection.lanes.length, inner = selection.lanes.inner;
    const int64_t *index = host(selection.index);
    const Real *part = job->part, *base = job->base;
    memset(totals, 0, (size_t)(length * panel.width) * sizeof *totals);
    for (int64_t row = 0; row < selection.count; row++) {
        const int64_t from = (panel.outer * selection.count + row) * inner + panel.column;
        for (int64_t i = 0; i < panel.width; i++) {
            const int64_t at = index[from + i];
            if (is_tied(&selection, at)) totals[at * panel.width + i] += part[from + i];
        }
    }
    // A panel as wide as the rows is one run.
    const int64_t run = panel.width == inner ? length * inner : panel.width;
    for (int64_t done = 0, to = panel.outer * length * inner + panel.column;
         done < length * panel.width; done += run, to += inner) {
        Real *out = (Real *)job->whole + to;
        INDEPENDENT for (int64_t i = 0; i < run; i++) {
            out[i] = (Real)(base ? base[to + i] + totals[done + i] : totals[done + i]);
        }
    }
}

static void TYPED(scatter_panels)(const void *argument, int64_t chunk, void *totals) {
    const ScatterJob *job = argument;
    const Lanes *lanes = &job->selection.lanes;
    const int64_t end = min64((chunk + 1) * job->panels_each, panel_count(lanes, SCATTER_PANEL));
    for (int64_t number = chunk * job->panels_each; number < end; number++)
        TYPED(scatter_panel)(job, panel_at(lanes, SCATTER_PANEL, number), totals);
}

ALWAYS_INLINE void TYPED(cumsum_panel)(const CumsumJob *job, Panel panel, int64_t width) {
    const int64_t length = job->lanes.length, inner = job->lanes.inner;
    const int64_t step = job->backwards ? -inner : inner;
    int64_t at = (panel.outer * length + (job->backwards ? length - 1 : 0)) * inner + panel.column;
    const Real *x = job->x;
    Real *out = job->out;
    double totals[PANEL];
    memset(totals, 0, (size_t)width * sizeof *totals);
    for (int64_t done = 0; done < length; done++, at += step) {
        INDEPENDENT for (int64_t i = 0; i < width; i++) {
            totals[i] += x[at + i];
            out[at + i] = (Real)totals[i];
        }
    }
}

static void TYPED(cumsum_panels)(const void *argument, int64_t first, int64_t end) {
    const CumsumJob *job = argument;
    for (int64_t number = first; number < end; number++) {
        const Panel panel = panel_at(&job->lanes, PANEL, number);
        if (panel.width == 1)
            TYPED(cumsum_panel)(job, panel, 1); // with its total in a register
        else
            TYPED(cumsum_panel)(job, panel, panel.width);
    }
}
