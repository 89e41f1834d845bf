// Attention a block at a time, with a running softmax (Dao et al., 2022).
//
// Scores are held transposed, a row for each key and a panel of queries across. So the softmax runs
// down the rows with a query in each lane, and the result of one product is an operand of the next
// as it stands.
#include "core/random.h"
#include "cpu/kernels/elementary.h"
#include "cpu/kernels/lane.h"
#include "cpu/kernels/products/panel.h"
#include "tensor/attention_kernels.h"

// A tile has up to KEYS rows, and its columns in panels. The spare row spreads the panels over the
// sets of a cache.
enum { KEYS = 128, QUERIES = 64, TILE_PANEL = (KEYS + 1) * PANEL };

typedef struct {
    const AttentionArguments *attention;
    const AttentionGradients *gradients; // NULL in the forward pass
    uint64_t random;
    int64_t shares, round; // see backward()
} Job;

// One chunk's view of its item, and its scratch. The last group is for the backward pass.
typedef struct {
    const Job *job;
    const AttentionArguments *attention;
    int64_t item;
    Share queries, keys;    // the blocks in hand
    int64_t *rows, *across; // in a tile, element (i, j) is at rows[i] + across[j]
    void *key, *value, *weights;
    void *turned_query; // [panels of queries, features, PANEL], scaled

    void *query, *gradient, *score_gradient, *turned_gradient;
} Work;

// Lays the work out in `scratch`, unless that is NULL, and returns its size.
static int64_t lay_out(const Job *job, char *scratch, Work *work) {
    const AttentionArguments *a = job->attention;
    const int64_t widest = max64(max64(a->features, a->outputs), QUERIES);
    const int64_t features = divide_up(a->features, PANEL) * TILE_PANEL;
    const int64_t outputs = divide_up(a->outputs, PANEL) * TILE_PANEL;
    const int64_t scores = QUERIES / PANEL * TILE_PANEL;
    *work = (Work){job, a};
    const struct {
        void **place;
        int64_t count;
    } parts[] = {{&work->key, features},          {&work->value, outputs},
                 {&work->weights, scores},        {&work->turned_query, QUERIES * a->features},
                 {&work->query, features},        {&work->gradient, outputs},
                 {&work->score_gradient, scores}, {&work->turned_gradient, QUERIES * a->outputs}};
    int64_t bytes = 0;
    for (size_t i = 0; i < REEL_COUNT(parts) / (job->gradients ? 1 : 2); i++) {
        if (scratch) *parts[i].place = scratch + bytes;
        bytes += parts[i].count * (int64_t)reel_dtype_size(a->dtype);
    }
    if (scratch) {
        work->rows = (int64_t *)(scratch + bytes);
        work->across = work->rows + KEYS;
        fill_offsets(work->rows, KEYS, PANEL);
        for (int64_t j = 0; j < widest; j++) work->across[j] = j / PANEL * TILE_PANEL + j % PANEL;
    }
    return bytes + (KEYS + widest) * (int64_t)sizeof(int64_t);
}

static Share block_at(int64_t first, int64_t size, int64_t end) {
    return (Share){first, min64(size, end - first)};
}

// The queries of the panel that starts `at` into the block.
static Share panel_at(const Work *work, int64_t at) {
    return (Share){work->queries.first + at, min64(PANEL, work->queries.count - at)};
}

// How many of the keys in hand some query of a panel can see.
static int64_t keys_seen(const Work *work, Share panel) {
    return clamp64(keys_before(work->attention, panel.first + panel.count) - work->keys.first, 0,
                   work->keys.count);
}

// ---- What differs between the dtypes

// c[m, n] = a[m, k] * b[k, n], added to c if `accumulate`. b is part of a tile.
typedef struct {
    int64_t m, n, k;
    const void *a;
    const int64_t *a_rows, *a_steps;
    const void *b;
    void *c;
    int64_t c_row;
    bool accumulate;
} TileProduct;

static void multiply_f32(const TileProduct *p) {
    int64_t c_rows[KEYS];
    fill_offsets(c_rows, p->m, p->c_row);
    for (int64_t j = 0; j < p->n; j += PANEL) {
        const PanelProduct product = {.m = p->m,
                                      .n = min64(PANEL, p->n - j),
                                      .k = p->k,
                                      .a = p->a,
                                      .a_rows = p->a_rows,
                                      .a_steps = p->a_steps,
                                      .b = (const float *)p->b + j / PANEL * TILE_PANEL,
                                      .c = (float *)p->c + j,
                                      .c_rows = c_rows,
                                      .accumulate = p->accumulate};
        VARIANT(multiply_panel)(&product);
    }
}

static void multiply_f64(const TileProduct *p) {
    for (int64_t j = 0; j < p->n; j += PANEL) {
        for (int64_t i = 0; i < p->m; i++) {
            const double *a = (const double *)p->a + p->a_rows[i];
            const double *b = (const double *)p->b + j / PANEL * TILE_PANEL;
            double sums[PANEL] = {0}, *c = (double *)p->c + i * p->c_row + j;
            for (int64_t l = 0; l < p->k; l++, b += PANEL) {
                SIDE_BY_SIDE for (int v = 0; v < PANEL; v++) sums[v] += a[p->a_steps[l]] * b[v];
            }
            for (int64_t v = 0; v < min64(PANEL, p->n - j); v++)
                c[v] = p->accumulate ? c[v] + sums[v] : sums[v];
        }
    }
}

// panel[l * PANEL + j] = from[j * from_row + l].
static void turn_f32(float *panel, const float *from, int64_t from_row, int64_t k, int64_t n) {
    VARIANT(transpose)(panel, PANEL, from, from_row, k, n);
}

static void turn_f64(double *panel, const double *from, int64_t from_row, int64_t k, int64_t n) {
    for (int64_t j = 0; j < n; j++) {
        for (int64_t l = 0; l < k; l++) panel[l * PANEL + j] = from[j * from_row + l];
    }
}

// exp(x) for x <= 0. Far below the rounding of the largest weight, it is cut to zero, which keeps
// denormal numbers out of the products.
ALWAYS_INLINE float decay_f32(float x) {
    const float least = -64;
    const Exponential e = exponential(at_least(x, least), NO_TAIL);
    return pick(x < least, 0, (1 + e.excess) * power_of_two(e.exponent));
}

#define decay_f64 exp

#define TEMPLATE "cpu/kernels/attention.inc"
#include "cpu/kernels/each_real.h"

static Job job_of(const AttentionArguments *attention, const AttentionGradients *gradients) {
    return (Job){attention, gradients,
                 random_derive(attention->random.stream, attention->random.step)};
}

static reel_status forward(Context *context, const AttentionArguments *attention) {
    const Job job = job_of(attention, NULL);
    return run_with_scratch(context, attention->items * divide_up(attention->queries, QUERIES),
                            lay_out(&job, NULL, &(Work){0}), BY_DTYPE(attention->dtype, attend),
                            &job);
}

// Every pair of blocks adds to the gradients of both. Where there are too few items to occupy the
// threads, the blocks are dealt into shares, and each round pairs every share of the keys with a
// different share of the queries. So no two chunks write to one place, and the order is fixed.
static reel_status backward(Context *context, const AttentionArguments *attention,
                            const AttentionGradients *gradients) {
    Job job = job_of(attention, gradients);
    job.shares = clamp64(WANTED_CHUNKS / attention->items, 1,
                         divide_up(min64(attention->queries, attention->keys), KEYS));
    for (; job.round < job.shares; job.round++)
        TRY(run_with_scratch(context, attention->items * job.shares,
                             lay_out(&job, NULL, &(Work){0}),
                             BY_DTYPE(attention->dtype, differentiate), &job));
    return REEL_OK;
}

extern const struct AttentionKernels VARIANT(attention);
const struct AttentionKernels VARIANT(attention) = {forward, backward};
