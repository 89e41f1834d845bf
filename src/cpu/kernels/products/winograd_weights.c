#include "cpu/kernels/products/winograd_weights.h"

enum { ROWS = 256 / PANEL };

// A few rows of a panel for each folded tap.
typedef float Gathered[MAX_SIDE * MAX_SIDE][ROWS * PANEL];

static int64_t filter_floats(const Tiling *t, const Images *x) {
    return t->kernel * t->kernel * x->channels;
}

// The patch's inputs lie in one row of a cell.
static void gather_by_input(Gathered to, const Tiling *t, const float *w, Patch patch) {
    const Images *x = &t->source;
    const int64_t filter = filter_floats(t, x), rows = patch.inputs.count;
    if (patch.filters.count % LANES) memset(to, 0, (size_t)(t->taps * t->taps) * sizeof *to);
    const int64_t row = patch.inputs.first / x->run, at = patch.inputs.first % x->run;
    w += patch.filters.first * filter;
    for (int64_t i = 0; i < t->taps; i++) {
        for (int64_t j = 0; j < t->taps; j++, to++) {
            const Share tap = folded_tap(t, x, i, j, row, at);
            const int64_t real = clamp64(tap.count, 0, rows);
            if (real)
                VARIANT(transpose)(*to, PANEL, w + tap.first, filter, real, patch.filters.count);
            if (real < rows)
                memset(*to + real * PANEL, 0, (size_t)(rows - real) * PANEL * sizeof **to);
        }
    }
}

static void gather_by_filter(Gathered to, const Tiling *t, const float *w, Patch patch) {
    const Images *x = &t->target;
    const int64_t filter = filter_floats(t, x), last = t->taps - 1;
    w += patch.filters.first * filter;
    for (int64_t c = 0; c < patch.inputs.count; c += LANES) {
        const int64_t row = (patch.inputs.first + c) / x->run,
                      at = (patch.inputs.first + c) % x->run;
        for (int64_t i = 0; i <= last; i++) {
            for (int64_t j = 0; j <= last; j++) {
                const Share tap = folded_tap(t, x, last - i, last - j, row, at);
                for (int64_t l = 0; l < patch.filters.count; l++)
                    store(to[i * t->taps + j] + l * PANEL + c,
                          tap.count > 0 ? load_some(w + l * filter + tap.first, tap.count)
                                        : (Floats){0});
            }
        }
    }
}

ALWAYS_INLINE void transform_gathered(float *panel, int64_t plane, Gathered from, int64_t rows,
                                      int64_t columns, int side) {
    for (int64_t row = 0; row < rows * PANEL; row += PANEL) {
        for (int64_t at = row; at < row + columns; at += LANES) {
            Floats half[POINTS][MAX_SIDE], taps[MAX_SIDE], points[POINTS];
            UNROLLED for (int j = 0; j < side; j++) {
                UNROLLED for (int i = 0; i < side; i++) taps[i] = load(from[i * side + j] + at);
                evaluate(points, taps, side, true);
                UNROLLED for (int i = 0; i < POINTS; i++) half[i][j] = points[i];
            }
            float *to = panel + at;
            UNROLLED for (int i = 0; i < POINTS; i++) {
                evaluate(points, half[i], side, true);
                UNROLLED for (int j = 0; j < POINTS; j++, to += plane) store(to, points[j]);
            }
        }
    }
}

void VARIANT(transform_filters)(const Tiling *t, bool transposed, const float *w, Patch patch,
                                float *panel, int64_t plane) {
    Share *rows = transposed ? &patch.filters : &patch.inputs;
    const int64_t columns = transposed ? patch.inputs.count : patch.filters.count;
    const int64_t end = rows->first + rows->count, run = t->source.run;
    for (; rows->first < end; rows->first += rows->count, panel += rows->count * PANEL) {
        rows->count = min64(min64(ROWS, end - rows->first), run - rows->first % run);
        _Alignas(LINE_BYTES) Gathered gathered;
        (transposed ? gather_by_filter : gather_by_input)(gathered, t, w, patch);
        WITH_SIDE(t->taps, transform_gathered, panel, plane, gathered, rows->count, columns);
    }
}

static NEVER_INLINE void write_some(float *to, Floats value, int64_t count, bool accumulate) {
    store_some(to, accumulate ? load_some(to, count) + value : value, count);
}

// For one vector of inputs, from float `at` of a cell's row on.
ALWAYS_INLINE Floats collect_vector(const Tiling *t, const float *from, int64_t plane, int64_t row,
                                    int64_t at, float *filter, bool accumulate, int side) {
    Floats half[MAX_SIDE][POINTS], points[POINTS], taps[MAX_SIDE], total = {0};
    UNROLLED for (int i = 0; i < POINTS; i++) {
        UNROLLED for (int j = 0; j < POINTS; j++, from += plane) points[j] = load(from);
        collect(taps, points, side, true);
        UNROLLED for (int j = 0; j < side; j++) half[j][i] = taps[j];
    }
    UNROLLED for (int j = 0; j < side; j++) {
        collect(taps, half[j], side, true);
        UNROLLED for (int i = 0; i < side; i++) {
            const Share tap = folded_tap(t, &t->source, i, j, row, at);
            total += taps[i];
            if (__builtin_expect(tap.count >= LANES, 1))
                store(filter + tap.first,
                      accumulate ? load(filter + tap.first) + taps[i] : taps[i]);
            else if (tap.count > 0)
                write_some(filter + tap.first, taps[i], tap.count, accumulate);
        }
    }
    return total;
}

ALWAYS_INLINE bool collect_patch(Tiling t, Planes planes, Patch patch, float *w, bool accumulate,
                                 int side) {
    const int64_t padded = t.source.padded_run;
    Floats watched = {0};
    for (int64_t l = 0; l < patch.filters.count; l++) {
        float *filter = w + (patch.filters.first + l) * filter_floats(&t, &t.source);
        for (int64_t c = 0; c < patch.inputs.count; c += LANES) {
            const float *from = planes.data + channel_offset(&planes, c) + l * PANEL;
            const int64_t input = patch.inputs.first + c, row = input >= padded;
            watched =
                watch(watched, collect_vector(&t, from, planes.plane, row, input - row * padded,
                                              filter, accumulate, side));
        }
    }
    return all_finite(watched);
}

bool VARIANT(collect_filters)(const Tiling *t, const Planes *planes, Patch patch, float *w,
                              bool accumulate) {
    return WITH_SIDE(t->taps, collect_patch, *t, *planes, patch, w, accumulate);
}
