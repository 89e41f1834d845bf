// Max pooling with byte winners or none, and its gradient. A block of channels stays in registers
// while the links go by. It is BLOCK_VECTORS vectors, one vector, or the last part of a vector.
#define Vector TYPED(Vector)
#define Integers TYPED(Integers)
#define WIDTH ((int)(VECTOR_BYTES / sizeof(Real)))

typedef Real Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef RealBits Integers __attribute__((vector_size(VECTOR_BYTES)));

// Lanes past the block's channels do no harm, so as many are read as the tensor has `left`.
ALWAYS_INLINE Vector TYPED(read_vector)(const Real *from, int64_t left) {
    Vector vector;
    if (left >= WIDTH) {
        memcpy(&vector, from, sizeof vector);
        return vector;
    }
    Vector some = {0};
    memcpy(&some, from, (size_t)left * sizeof *from);
    return some;
}

ALWAYS_INLINE Integers TYPED(read_winners)(const uint8_t *from, int64_t left) {
    uint8_t some[WIDTH] = {0};
    if (left < WIDTH) from = memcpy(some, from, (size_t)left);
    Integers winners;
    for (int lane = 0; lane < WIDTH; lane++) winners[lane] = from[lane];
    return winners;
}

ALWAYS_INLINE void TYPED(write_vector)(Real *to, Vector vector, int lanes) {
    if (lanes == WIDTH) {
        memcpy(to, &vector, sizeof vector);
        return;
    }
#pragma GCC unroll 16
    for (int lane = 0; lane < WIDTH; lane++) {
        if (lane < lanes) to[lane] = vector[lane];
    }
}

ALWAYS_INLINE Integers TYPED(blend)(Integers mask, Integers yes, Integers no) {
    return (mask & yes) | (~mask & no);
}

ALWAYS_INLINE void TYPED(maxima_block)(const PixelRun *run, int64_t channel, int vectors, int lanes,
                                       bool notes) {
    const Real *x = run->linked;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        const int64_t to = run->offset + pixel * run->step + channel;
        Real *y = (Real *)run->filled + to;
        Vector best[BLOCK_VECTORS];
        Integers winner[BLOCK_VECTORS];
        for (int v = 0; v < vectors; v++) {
            best[v] = !notes && run->resumes ? TYPED(read_vector)(y + v * WIDTH, lanes)
                                             : (Vector){0} - INFINITY;
            winner[v] = (Integers){0} + (RealBits)run->links[0].tap;
        }
        for (int link = 0; link < run->count; link++) {
            const int64_t at = run->links[link].offset + pixel * run->link_step + channel;
            const Integers tap = (Integers){0} + (RealBits)run->links[link].tap;
            for (int v = 0; v < vectors; v++) {
                if (!run->overlaps) fetch_ahead(x + at, v);
                const Vector value = TYPED(read_vector)(
                    x + at + v * WIDTH, lanes == WIDTH ? WIDTH : run->linked_count - at);
                const Integers is_nan = value != value; // NOLINT(misc-redundant-expression)
                const Integers wins = (value > best[v]) | is_nan;
                best[v] = (Vector)TYPED(blend)(wins, (Integers)value, (Integers)best[v]);
                winner[v] = TYPED(blend)(wins, tap, winner[v]);
            }
        }
        RealBits taps[BLOCK_VECTORS * WIDTH];
        for (int v = 0; v < vectors; v++) {
            TYPED(write_vector)(y + v * WIDTH, best[v], lanes);
            memcpy(taps + v * WIDTH, &winner[v], sizeof winner[v]);
        }
        if (!notes) continue;
        uint8_t *winners = (uint8_t *)run->winners + to;
        for (int c = 0; c < vectors * lanes; c++) winners[c] = (uint8_t)taps[c];
    }
}

ALWAYS_INLINE void TYPED(winnings_block)(const PixelRun *run, int64_t channel, int vectors,
                                         int lanes) {
    const Real *y = run->linked;
    const uint8_t *winners = run->winners;
    for (int64_t pixel = 0; pixel < run->pixels; pixel++) {
        Vector sum[BLOCK_VECTORS] = {0};
        for (int link = 0; link < run->count; link++) {
            const int64_t at = run->links[link].offset + pixel * run->link_step + channel;
            const int64_t left = lanes == WIDTH ? WIDTH : run->linked_count - at;
            for (int v = 0; v < vectors; v++) {
                const Integers won = TYPED(read_winners)(winners + at + v * WIDTH, left) ==
                                     (RealBits)run->links[link].tap;
                sum[v] += (Vector)(won & (Integers)TYPED(read_vector)(y + at + v * WIDTH, left));
            }
        }
        Real *x = TYPED(filled_pixel)(run, pixel) + channel;
        for (int v = 0; v < vectors; v++) {
            fetch_ahead(x, v);
            TYPED(write_vector)(x + v * WIDTH, sum[v], lanes);
        }
    }
}

#define EACH_BLOCK(run, CALL)                                                                      \
    do {                                                                                           \
        int64_t channel = 0;                                                                       \
        for (; channel + BLOCK_VECTORS * WIDTH <= (run)->channels;                                 \
             channel += BLOCK_VECTORS * WIDTH)                                                     \
            CALL(BLOCK_VECTORS, WIDTH);                                                            \
        for (; channel + WIDTH <= (run)->channels; channel += WIDTH) CALL(1, WIDTH);               \
        if (channel < (run)->channels) CALL(1, (int)((run)->channels & (WIDTH - 1)));              \
    } while (0)

static void TYPED(maxima)(const PixelRun *restrict run) {
#define NOTING(vectors, lanes) TYPED(maxima_block)(run, channel, vectors, lanes, true)
#define ALONE(vectors, lanes) TYPED(maxima_block)(run, channel, vectors, lanes, false)
    if (run->winners)
        EACH_BLOCK(run, NOTING);
    else
        EACH_BLOCK(run, ALONE);
}

static void TYPED(winnings)(const PixelRun *restrict run) {
#define WINNINGS(vectors, lanes) TYPED(winnings_block)(run, channel, vectors, lanes)
    EACH_BLOCK(run, WINNINGS);
}

#undef Vector
#undef Integers
#undef WIDTH
