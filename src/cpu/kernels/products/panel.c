#include "cpu/kernels/products/panel.h"

enum { TALL = 6, SHORT = 4, UNROLL = 4 };

typedef Floats Sums[TALL][PANEL_VECTORS];

#define EACH_SUM(statement)                                                                        \
    UNROLLED for (int r = 0; r < rows; r++) {                                                      \
        UNROLLED for (int v = 0; v < vectors; v++) statement;                                      \
    }

// For a tile that lacks some of its rows or part of a vector.
static void store_ragged(const PanelProduct *p, int64_t first, int64_t rows, const float *sums) {
    const Finish finish = p->finish ? *p->finish : (Finish){0};
    for (int64_t r = 0; r < rows; r++, sums += PANEL) {
        const int64_t row = p->c_rows[first + r];
        int64_t j = 0;
        for (; j + LANES <= p->n; j += LANES) {
            const Floats sum =
                p->accumulate ? load(sums + j) + load(p->c + row + j) : load(sums + j);
            store(p->c + row + j, finish_vector(&finish, sum, j, row + j));
        }
        for (; j < p->n; j++) {
            const float sum = p->accumulate ? sums[j] + p->c[row + j] : sums[j];
            p->c[row + j] = finish_one(&finish, sum, j, row + j);
        }
    }
}

ALWAYS_INLINE void store_whole(const PanelProduct *p, int64_t first, Sums sums, int rows,
                               int vectors) {
    float *c = p->c;
    int64_t at[TALL];
    UNROLLED for (int r = 0; r < rows; r++) at[r] = p->c_rows[first + r];
    if (p->accumulate) EACH_SUM(sums[r][v] += load(c + at[r] + v * LANES))
    const Finish *finish = p->finish;
    if (finish) {
        if (finish->scale) EACH_SUM(sums[r][v] *= load(finish->scale + v * LANES))
        if (finish->bias) EACH_SUM(sums[r][v] += load(finish->bias + v * LANES))
        if (finish->addend) EACH_SUM(sums[r][v] += load(finish->addend + at[r] + v * LANES))
        if (finish->relu) EACH_SUM(sums[r][v] = rectify(sums[r][v]))
    }
    EACH_SUM(store(c + at[r] + v * LANES, sums[r][v]))
}

ALWAYS_INLINE void add_products(Sums sums, const float *const a[TALL], int64_t step, const float *b,
                                int rows, int vectors, bool by_column) {
    Floats right[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) right[v] = load(b + v * LANES);
    EACH_SUM(sums[r][v] +=
             (by_column ? load(a[r] + step + v * LANES) : splat(a[r][step])) * right[v])
}

// Rows past the last repeat it, and are dropped. Returns how far the fetching has got.
ALWAYS_INLINE uintptr_t multiply_tile(const PanelProduct *p, int64_t first, uintptr_t fetch,
                                      int rows, int vectors, bool by_column) {
    const int64_t present = min64(rows, p->m - first);
    const float *a[TALL];
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = p->a + p->a_rows[first + (rows == TALL && r < TALL - 1 ? r : min64(r, present - 1))];
    }
    Sums sums;
    EACH_SUM(sums[r][v] = (Floats){0})
    const float *b = p->b;
    const int64_t *step = p->a_steps, *end = step + p->k;
    for (int64_t left = p->k / UNROLL; left > 0; left--) {
        __builtin_prefetch((const void *)fetch, 0, 2); // NOLINT(performance-no-int-to-ptr)
        fetch += LINE * sizeof(float);
        UNROLLED for (int l = 0; l < UNROLL; l++) {
            add_products(sums, a, step[l], b + l * PANEL, rows, vectors, by_column);
        }
        step += UNROLL;
        b += UNROLL * PANEL;
    }
    for (; step < end; step++, b += PANEL)
        add_products(sums, a, *step, b, rows, vectors, by_column);

    if (present == rows && p->n == vectors * LANES) {
        store_whole(p, first, sums, rows, vectors);
    } else {
        float spilled[TALL * PANEL];
        EACH_SUM(store(spilled + r * PANEL + v * LANES, sums[r][v]))
        store_ragged(p, first, present, spilled);
    }
    return fetch;
}

// Any even number of rows but 2 is some tall tiles and up to two short ones.
ALWAYS_INLINE void multiply_rows(const PanelProduct *p, int vectors, bool by_column) {
    const uintptr_t start = p->upcoming ? (uintptr_t)p->upcoming : (uintptr_t)(p->b + p->k * PANEL);
    const uintptr_t end = p->upcoming ? UINTPTR_MAX : start + (size_t)p->k * PANEL * sizeof(float);
    uintptr_t fetch = start;
    int64_t first = 0;
    for (int64_t left = p->m; left > 2 * SHORT || left == TALL || left == TALL - 1; left -= TALL) {
        fetch = multiply_tile(p, first, fetch < end ? fetch : start, TALL, vectors, by_column);
        first += TALL;
    }
    for (; first < p->m; first += SHORT)
        fetch = multiply_tile(p, first, fetch < end ? fetch : start, SHORT, vectors, by_column);
}

// Each case is a function of its own, so that each has all the registers.
#define DEFINE_ROWS(name, vectors, by_column)                                                      \
    static __attribute__((noinline)) void name(const PanelProduct *p) {                            \
        multiply_rows(p, vectors, by_column);                                                      \
    }

DEFINE_ROWS(multiply_by_column, PANEL_VECTORS, true)
DEFINE_ROWS(multiply_whole, PANEL_VECTORS, false)
DEFINE_ROWS(multiply_one, 1, false)
#if PANEL_VECTORS > 2
DEFINE_ROWS(multiply_two, 2, false)
#endif

static void multiply_shallow(const PanelProduct *p) {
    if (p->by_column)
        multiply_by_column(p);
    else if (p->n <= LANES)
        multiply_one(p);
#if PANEL_VECTORS > 2
    else if (p->n <= 2 * LANES)
        multiply_two(p);
#endif
    else
        multiply_whole(p);
}

void VARIANT(multiply_panel)(const PanelProduct *product) {
    if (product->k <= DEPTH) {
        multiply_shallow(product);
        return;
    }
    const int64_t depth = round_up(divide_up(product->k, divide_up(product->k, DEPTH)), UNROLL);
    PanelProduct part = *product;
    for (int64_t done = 0; done < product->k; done += depth) {
        part.k = min64(depth, product->k - done);
        part.a_steps = product->a_steps + done;
        part.b = product->b + done * PANEL;
        part.accumulate = product->accumulate || done;
        part.finish = done + part.k == product->k ? product->finish : NULL;
        multiply_shallow(&part);
    }
}
