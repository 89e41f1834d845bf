// The pooling kernels that are plain loops over a pixel's channels.

ALWAYS_INLINE Real *TYPED(filled_pixel)(const PixelRun *run, int64_t pixel) {
    return (Real *)run->filled + run->offset + pixel * run->step;
}

ALWAYS_INLINE const Real *TYPED(linked_pixel)(const PixelRun *run, int64_t pixel, int link) {
    return (const Real *)run->linked + run->links[link].offset + pixel * run->link_step;
}

// In float64, since a window may be a whole image.
static void TYPED(means)(const PixelRun *run) {
    const double divisor = run->links[0].divisor;
    const bool resumes = run->resumes;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        for (int64_t first = 0; first < run->channels; first += PANEL) {
            const int64_t width = min64(PANEL, run->channels - first);
            const Real *x = TYPED(linked_pixel)(run, pixel, 0) + first;
            Real *y = TYPED(filled_pixel)(run, pixel) + first;
            double sum[PANEL];
            for (int64_t c = 0; c < width; c++) sum[c] = x[c];
            for (int link = 1; link < run->count; link++) {
                x = TYPED(linked_pixel)(run, pixel, link) + first;
                for (int64_t c = 0; c < width; c++) sum[c] += x[c];
            }
            for (int64_t c = 0; c < width; c++)
                y[c] = (Real)(sum[c] / divisor + (resumes ? y[c] : 0));
        }
    }
}

static void TYPED(shares)(const PixelRun *run) {
    const int64_t channels = run->channels;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        Real *x = TYPED(filled_pixel)(run, pixel);
        if (run->count == 0) memset(x, 0, (size_t)channels * sizeof *x);
        for (int link = 0; link < run->count; link++) {
            const Real *y = TYPED(linked_pixel)(run, pixel, link);
            const Real share = 1 / (Real)run->links[link].divisor;
            const bool adds = link > 0 || run->resumes;
            INDEPENDENT for (int64_t c = 0; c < channels; c++) {
                x[c] = adds ? x[c] + y[c] * share : y[c] * share;
            }
        }
    }
}

static void TYPED(wide_maxima)(const PixelRun *run) {
    const int64_t channels = run->channels;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        Real *y = TYPED(filled_pixel)(run, pixel);
        int64_t *winners = (int64_t *)run->winners + run->offset + pixel * run->step;
        for (int link = 0; link < run->count; link++) {
            const Real *x = TYPED(linked_pixel)(run, pixel, link);
            const int64_t tap = run->links[link].tap;
            if (link == 0 && !run->resumes) {
                INDEPENDENT for (int64_t c = 0; c < channels; c++) y[c] = x[c], winners[c] = tap;
            }
            INDEPENDENT for (int64_t c = 0; c < channels; c++) {
                const bool wins = (x[c] > y[c]) | (x[c] != x[c]);
                y[c] = wins ? x[c] : y[c];
                winners[c] = wins ? tap : winners[c];
            }
        }
    }
}

static void TYPED(wide_winnings)(const PixelRun *run) {
    const int64_t channels = run->channels;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        Real *x = TYPED(filled_pixel)(run, pixel);
        if (!run->resumes) memset(x, 0, (size_t)channels * sizeof *x);
        for (int link = 0; link < run->count; link++) {
            const Real *y = TYPED(linked_pixel)(run, pixel, link);
            const int64_t *winners =
                (const int64_t *)run->winners + (y - (const Real *)run->linked);
            const int64_t tap = run->links[link].tap;
            INDEPENDENT for (int64_t c = 0; c < channels; c++) x[c] += winners[c] == tap ? y[c] : 0;
        }
    }
}

ALWAYS_INLINE void TYPED(gather_as)(const PixelRun *run, bool wide) {
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        for (int64_t c = 0, at = run->offset + pixel * run->step; c < run->channels; c++, at++) {
            const int64_t tap =
                wide ? ((const int64_t *)run->winners)[at] : ((const uint8_t *)run->winners)[at];
            for (int link = 0; link < run->count; link++) {
                if (run->links[link].tap == tap)
                    ((Real *)run->filled)[at] = TYPED(linked_pixel)(run, pixel, link)[c];
            }
        }
    }
}

static void TYPED(gather)(const PixelRun *run) {
    TYPED(gather_as)(run, false);
}

static void TYPED(wide_gather)(const PixelRun *run) {
    TYPED(gather_as)(run, true);
}
