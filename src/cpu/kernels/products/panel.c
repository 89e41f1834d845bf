#include "cpu/kernels/products/panel.h"

enum { SHORT = 4, UNROLL = 4, FETCH_BYTES = PANEL * sizeof(float) / 4 };

typedef Floats Sums[TALL][PANEL_VECTORS];

#define EACH_SUM(...)                                                                              \
    UNROLLED for (int r = 0; r < rows; r++) {                                                      \
        UNROLLED for (int v = 0; v < vectors; v++) __VA_ARGS__;                                    \
    }

// For a tile that lacks some of its rows or part of a vector.
static void store_ragged(const PanelProduct *p, int64_t first, int64_t rows, const float *sums) {
    const Finish finish = p->finish ? *p->finish : (Finish){0};
    for (int64_t j = 0; j < p->n; j += LANES) {
        const int64_t count = min64(LANES, p->n - j);
        const Floats scale = finish.scale ? load_some(finish.scale + j, count) : splat(1);
        const Floats bias = finish.bias ? load_some(finish.bias + j, count) : splat(0);
        for (int64_t r = 0; r < rows; r++) {
            const int64_t at = p->c_rows[first + r] + j;
            Floats sum = load(sums + r * PANEL + j);
            if (p->accumulate) sum += load_some(p->c + at, count);
            sum = sum * scale + bias;
            if (finish.addend) sum += load_some(finish.addend + at, count);
            store_some(p->c + at, finish.relu ? rectify(sum) : sum, count);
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

ALWAYS_INLINE void store_packed(float *c, Sums sums, bool accumulate, int64_t present, int rows,
                                int vectors) {
    if (accumulate) EACH_SUM(if (r < present) sums[r][v] += load(c + r * PANEL + v * LANES))
    EACH_SUM(if (r < present) store(c + r * PANEL + v * LANES, sums[r][v]))
}

// What is fixed when the loops below are compiled.
typedef struct {
    int vectors;
    bool by_column, packed;
} Shape;

// Left to itself, GCC lets the sums of an unrolled loop wander between registers, and runs out.
ALWAYS_INLINE Floats multiply_add(Floats sum, Floats left, Floats right) {
#if defined(__FMA__) && VECTOR_BYTES == 32
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
    return sum;
#else
    return sum + left * right;
#endif
}

ALWAYS_INLINE void add_products(Sums sums, const float *const a[TALL], int64_t step, const float *b,
                                int rows, Shape shape) {
    const int vectors = shape.vectors;
    Floats right[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) right[v] = load(b + v * LANES);
    EACH_SUM(sums[r][v] = multiply_add(
                 sums[r][v], shape.by_column ? load(a[r] + step + v * LANES) : splat(a[r][step]),
                 right[v]))
}

// Rows beyond those `present` repeat the last, and are dropped. Meanwhile a quarter of a panel as
// deep as this one is fetched, from `next` on.
ALWAYS_INLINE void multiply_tile(const PanelProduct *restrict p, int64_t first, int64_t present,
                                 uintptr_t next, int rows, Shape shape) {
    const int vectors = shape.vectors;
    const float *a[TALL], *b = p->b;
    UNROLLED for (int r = 0; r < rows; r++) a[r] = p->a + p->a_rows[first + min64(r, present - 1)];
    if (p->lookahead) look_ahead(p->lookahead);
    if (!shape.packed && first + 3 * TALL <= p->m) {
        const int64_t *later = p->c_rows + first + 2 * TALL;
        EACH_SUM(if (v * LANES % LINE == 0) fetch((uintptr_t)(p->c + later[r] + v * LANES)))
    }
    Sums sums;
    EACH_SUM(sums[r][v] = (Floats){0})
    const int64_t *step = p->a_steps, *end = step + p->k;
    for (const int64_t *whole = step + (p->k & -UNROLL); step < whole; step += UNROLL) {
        UNROLLED for (int i = 0; i < PANEL / LINE; i++) fetch(next + (size_t)i * LINE_BYTES);
        UNROLLED for (int l = 0; l < UNROLL; l++)
            add_products(sums, a, step[l], b + l * PANEL, rows, shape);
        next += UNROLL * FETCH_BYTES;
        b += UNROLL * PANEL;
    }
    for (; step < end; step++, b += PANEL) add_products(sums, a, *step, b, rows, shape);
    if (shape.packed) {
        store_packed(p->c + first * PANEL, sums, p->accumulate, present, rows, vectors);
    } else if (present == rows && p->n == vectors * LANES) {
        store_whole(p, first, sums, rows, vectors);
    } else {
        float spilled[TALL * PANEL];
        EACH_SUM(store(spilled + r * PANEL + v * LANES, sums[r][v]))
        store_ragged(p, first, present, spilled);
    }
}

// Any even number of rows but 2 is some tall tiles and up to two short ones.
ALWAYS_INLINE void multiply_rows(const PanelProduct *restrict p, Shape shape) {
    uintptr_t next = (uintptr_t)(p->next_b ? p->next_b : p->b);
    const uintptr_t last = next + (size_t)p->k * 3 * FETCH_BYTES;
    int64_t first = 0;
    for (int64_t left = p->m; left > 2 * SHORT || left == TALL || left == TALL - 1;
         left -= TALL, first += TALL) {
        multiply_tile(p, first, left < TALL ? TALL - 1 : TALL, next, TALL, shape);
        if (next < last) next += (size_t)p->k * FETCH_BYTES;
    }
    for (; first < p->m; first += SHORT) {
        multiply_tile(p, first, min64(SHORT, p->m - first), next, SHORT, shape);
        if (next < last) next += (size_t)p->k * FETCH_BYTES;
    }
}

typedef void (*Kernel)(const PanelProduct *p);

// A kernel for a result that is not packed, and one for a result that is.
#define DEFINE_KERNELS(name, vectors, by_column)                                                   \
    static void name##_anywhere(const PanelProduct *p) {                                           \
        multiply_rows(p, (Shape){vectors, by_column, false});                                      \
    }                                                                                              \
    static void name##_packed(const PanelProduct *p) {                                             \
        multiply_rows(p, (Shape){vectors, by_column, true});                                       \
    }                                                                                              \
    static const Kernel name[] = {name##_anywhere, name##_packed}

DEFINE_KERNELS(by_column, PANEL_VECTORS, true);
DEFINE_KERNELS(whole_panel, PANEL_VECTORS, false);
DEFINE_KERNELS(one_vector, 1, false);
#if PANEL_VECTORS > 2
DEFINE_KERNELS(two_vectors, 2, false);
#endif

static const Kernel *kernels_for(const PanelProduct *p) {
    if (p->by_column) return by_column;
    if (p->n <= LANES) return one_vector;
#if PANEL_VECTORS > 2
    if (p->n <= 2 * LANES) return two_vectors;
#endif
    return whole_panel;
}

void VARIANT(multiply_panel)(const PanelProduct *product) {
    const Kernel kernel = kernels_for(product)[!product->c_rows];
    if (product->k <= DEPTH) {
        kernel(product);
        return;
    }
    const int64_t depth = round_up(divide_up(product->k, divide_up(product->k, DEPTH)), UNROLL);
    PanelProduct part = *product;
    for (int64_t done = 0; done < product->k; done += depth) {
        part.k = min64(depth, product->k - done);
        part.a_steps = product->a_steps + done;
        part.b = product->b + done * PANEL;
        part.accumulate = product->accumulate || done;
        const bool last = done + part.k == product->k;
        part.finish = last ? product->finish : NULL;
        part.next_b = last ? product->next_b : part.b + part.k * PANEL;
        kernel(&part);
    }
}

int64_t VARIANT(multiply_adds)(int64_t rounds) {
    const int rows = TALL, vectors = PANEL_VECTORS;
    volatile Floats unknown = splat(0.5F);
    const Floats factor = unknown;
    Sums sums;
    EACH_SUM(sums[r][v] = unknown)
    for (int64_t round = 0; round < rounds; round++)
        EACH_SUM(sums[r][v] = sums[r][v] * factor + factor)
    EACH_SUM(unknown = sums[r][v])
    return rounds * TALL * PANEL;
}
