ALWAYS_INLINE void TYPED(find_maximum)(const PoolJob *job, const Pixel *output, int64_t channel,
                                       int64_t width, Winners winners) {
    const int64_t channels = job->pool.channels, at = output->index * channels + channel;
    const int64_t first_tap =
        tap_number(&job->pool, job->window[0][output->at[0]].first,
                   job->window[1][output->at[1]].first, job->window[2][output->at[2]].first);
    Real best[BLOCK];
    int32_t narrow[BLOCK];
    int64_t wide[BLOCK];
    SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) {
        best[c] = -INFINITY;
        if (winners == BYTE_WINNERS) narrow[c] = (int32_t)first_tap;
        if (winners == WIDE_WINNERS) wide[c] = first_tap;
    }
    FOR_TAPS(job, output, 0, d) FOR_TAPS(job, output, 1, h) FOR_TAPS(job, output, 2, w) {
        const Real *x =
            (const Real *)job->x + input_under(job, output, d, h, w) * channels + channel;
        const int64_t tap = tap_number(&job->pool, d, h, w);
        SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) {
            const bool wins = (x[c] > best[c]) | (x[c] != x[c]);
            best[c] = wins ? x[c] : best[c];
            if (winners == BYTE_WINNERS) narrow[c] = wins ? (int32_t)tap : narrow[c];
            if (winners == WIDE_WINNERS) wide[c] = wins ? tap : wide[c];
        }
    }
    SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) {
        ((Real *)job->y)[at + c] = best[c];
        if (winners == BYTE_WINNERS) ((uint8_t *)job->winners)[at + c] = (uint8_t)narrow[c];
        if (winners == WIDE_WINNERS) ((int64_t *)job->winners)[at + c] = wide[c];
    }
}

// In float64, since a window may be a whole image.
ALWAYS_INLINE void TYPED(find_mean)(const PoolJob *job, const Pixel *output, int64_t channel,
                                    int64_t width, Winners winners) {
    (void)winners;
    const int64_t channels = job->pool.channels;
    double sum[BLOCK];
    SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) sum[c] = 0;
    FOR_TAPS(job, output, 0, d) FOR_TAPS(job, output, 1, h) FOR_TAPS(job, output, 2, w) {
        const Real *x =
            (const Real *)job->x + input_under(job, output, d, h, w) * channels + channel;
        SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) sum[c] += x[c];
    }
    const double divisor = divisor_of(job, output->at[0], output->at[1], output->at[2]);
    Real *y = (Real *)job->y + output->index * channels + channel;
    SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) y[c] = (Real)(sum[c] / divisor);
}

// Sums what an input won of each y that it went into; or, with no winners, its share of each.
ALWAYS_INLINE void TYPED(collect)(const PoolJob *job, const Pixel *input, int64_t channel,
                                  int64_t width, Winners winners) {
    const int64_t channels = job->pool.channels;
    Real sum[BLOCK];
    SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) sum[c] = 0;
    FOR_OUTPUTS(job, input, 0, d) FOR_OUTPUTS(job, input, 1, h) FOR_OUTPUTS(job, input, 2, w) {
        const int64_t depth = tap_between(job, 0, d, input->at[0]),
                      height = tap_between(job, 1, h, input->at[1]),
                      across = tap_between(job, 2, w, input->at[2]);
        if ((depth | height | across) < 0) continue;
        const int64_t tap = tap_number(&job->pool, depth, height, across);
        const int64_t at =
            pixel_index(job->pool.output, input->image, d, h, w) * channels + channel;
        const Real share = (Real)(1 / divisor_of(job, d, h, w));
        SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) {
            const Real y = ((const Real *)job->y)[at + c];
            if (winners == NO_WINNERS) sum[c] += y * share;
            if (winners == BYTE_WINNERS)
                sum[c] += ((const uint8_t *)job->winners)[at + c] == (uint8_t)tap ? y : 0;
            if (winners == WIDE_WINNERS)
                sum[c] += ((const int64_t *)job->winners)[at + c] == tap ? y : 0;
        }
    }
    Real *x = (Real *)job->x + input->index * channels + channel;
    SIDE_BY_SIDE for (int64_t c = 0; c < width; c++) x[c] = sum[c];
}

DEFINE_PIXELS(maxima, output, find_maximum, NO_WINNERS)
DEFINE_PIXELS(byte_maxima, output, find_maximum, BYTE_WINNERS)
DEFINE_PIXELS(wide_maxima, output, find_maximum, WIDE_WINNERS)
DEFINE_PIXELS(means, output, find_mean, NO_WINNERS)
DEFINE_PIXELS(shares, input, collect, NO_WINNERS)
DEFINE_PIXELS(byte_winnings, input, collect, BYTE_WINNERS)
DEFINE_PIXELS(wide_winnings, input, collect, WIDE_WINNERS)

static void TYPED(gather)(const void *argument, int64_t first, int64_t end) {
    const PoolJob *job = argument;
    const int64_t channels = job->pool.channels, *kernel = job->pool.kernel;
    for (Pixel pixel = pixel_at(job->pool.output, first); pixel.index < end;
         pixel_advance(job->pool.output, &pixel)) {
        for (int64_t c = 0, at = pixel.index * channels; c < channels; c++, at++) {
            const Pixel tap =
                pixel_at(kernel, job->wide_winners ? ((const int64_t *)job->winners)[at]
                                                   : ((const uint8_t *)job->winners)[at]);
            const int64_t input = input_under(job, &pixel, tap.at[0], tap.at[1], tap.at[2]);
            ((Real *)job->y)[at] = ((const Real *)job->x)[input * channels + c];
        }
    }
}
