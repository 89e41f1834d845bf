// Matrix products: blocks of the result, each from panels of b that are packed as they are needed.
#include "cpu/blas.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/kernels/products/products.h"
#include "cpu/prepared.h"

enum {
    MAX_ROWS = 192,
    MIN_ROWS = 64,
    MAX_PANELS = 256 / PANEL,
    CHUNK_WORK = 1 << 17 // multiplications below which a chunk is not worth handing out
};

typedef struct {
    const MatmulArguments *arguments;
    int64_t panels, down, across; // the last two count blocks
    float *packed;                // all of b, if it is kept
} Job;

typedef struct {
    float panel[DEPTH * PANEL];
    int64_t a_rows[MAX_ROWS], a_steps[DEPTH], c_rows[MAX_ROWS];
    float
        a[]; // for an `a` that is transposed: a block of it, whose columns do not share cache sets
} Scratch;

static void pack_part(const Job *job, float *to, int64_t item, int64_t panel, Share depth) {
    const MatmulGeometry *g = &job->arguments->geometry;
    const float *b = (float *)host(job->arguments->b) + item * g->b.batch + depth.first * g->b.row +
                     panel * PANEL * g->b.column;
    VARIANT(pack_panel)(to, b, g->b, depth.count, min64(PANEL, g->n - panel * PANEL));
}

static void pack_kept_panel(const void *argument, int64_t panel, int worker) {
    (void)worker;
    const Job *job = argument;
    const int64_t k = job->arguments->geometry.k;
    pack_part(job, job->packed + panel * k * PANEL, 0, panel, (Share){0, k});
}

static void multiply_block(const void *argument, int64_t chunk, void *memory) {
    const Job *job = argument;
    const MatmulArguments *arguments = job->arguments;
    const MatmulGeometry *g = &arguments->geometry;
    Scratch *scratch = memory;
    const int64_t item = chunk / job->across / job->down, parts = divide_up(g->k, DEPTH);
    const Share rows = share_of(g->m, job->down, chunk / job->across % job->down);
    const Share panels = share_of(job->panels, job->across, chunk % job->across);
    const bool copies_a = g->a.column != 1;
    const int64_t a_column = copies_a ? spread_stride(rows.count) : 1;
    fill_offsets(scratch->a_rows, rows.count, g->a.row);
    fill_offsets(scratch->a_steps, min64(g->k, DEPTH), a_column);
    fill_offsets(scratch->c_rows, rows.count, g->n);

    for (int64_t part = 0; part < parts; part++) {
        const Share depth = share_of(g->k, parts, part);
        const float *a = (float *)host(arguments->a) + item * g->a.batch + rows.first * g->a.row +
                         depth.first * g->a.column;
        for (int64_t l = 0; copies_a && l < depth.count; l++)
            copy_run(scratch->a + l * a_column, a + l * g->a.column, rows.count);
        for (int64_t panel = panels.first; panel < panels.first + panels.count; panel++) {
            if (!job->packed) pack_part(job, scratch->panel, item, panel, depth);
            const int64_t column = panel * PANEL, at = (item * g->m + rows.first) * g->n + column;
            const Finish finish = finish_from(&arguments->epilogue, column, at);
            const float *b =
                job->packed ? job->packed + (panel * g->k + depth.first) * PANEL : scratch->panel;
            const PanelProduct product = {.m = rows.count,
                                          .n = min64(PANEL, g->n - column),
                                          .k = depth.count,
                                          .a = copies_a ? scratch->a : a,
                                          .a_rows = scratch->a_rows,
                                          .a_steps = scratch->a_steps,
                                          .b = b,
                                          .c = (float *)host(arguments->out) + at,
                                          .c_rows = scratch->c_rows,
                                          .accumulate = part > 0,
                                          .finish = part == parts - 1 ? &finish : NULL};
            VARIANT(multiply_panel)(&product);
        }
    }
}

static reel_status use_kept_panels(Context *context, Job *job) {
    static const char maker;
    const MatmulArguments *arguments = job->arguments;
    const MatmulGeometry *g = &arguments->geometry;
    const WeightForm form = {
        arguments->b, arguments->b_version, &maker, {g->k, g->n, g->b.row, g->b.column}};
    Prepared prepared;
    TRY(prepared_get(context, &form, job->panels * g->k * PANEL * (int64_t)sizeof(float),
                     &prepared));
    job->packed = prepared.data;
    if (!prepared.filled) thread_pool_run(context->threads, job->panels, pack_kept_panel, job);
    return REEL_OK;
}

static reel_status matmul_f32(Context *context, const MatmulArguments *arguments) {
    const MatmulGeometry *g = &arguments->geometry;
    Job job = {arguments, divide_up(g->n, PANEL), divide_up(g->m, MAX_ROWS)};
    const double work = (double)g->m * (double)g->n * (double)g->k;
    const int64_t wanted =
        work > CHUNK_WORK * WANTED_CHUNKS ? WANTED_CHUNKS : (int64_t)(work / CHUNK_WORK) + 1;
    job.across = clamp64(divide_up(wanted, g->batch * job.down), divide_up(job.panels, MAX_PANELS),
                         job.panels);
    const int64_t wanted_down = wanted / (g->batch * job.across);
    job.down = max64(job.down, min64(wanted_down, g->m / MIN_ROWS));
    if (keeps_weights(context, arguments->b_version) && (g->batch == 1 || !g->b.batch))
        TRY(use_kept_panels(context, &job));
    const int64_t copied = g->a.column == 1 ? 0 : DEPTH * spread_stride(MAX_ROWS);
    TRY(run_with_scratch(context, g->batch * job.down * job.across,
                         (int64_t)(sizeof(Scratch) + (size_t)copied * sizeof(float)),
                         multiply_block, &job));
    activation_pass(context, &arguments->epilogue, arguments->out, g->batch * g->m * g->n);
    return REEL_OK;
}

reel_status VARIANT(matmul)(Context *context, const MatmulArguments *a) {
    if (a->dtype == REEL_FLOAT32) return matmul_f32(context, a);
    const MatmulGeometry *g = &a->geometry;
    TRY(blas_matmul(context, a));
    VARIANT(epilogue_pass)(context, &a->epilogue, a->dtype, a->out, g->batch * g->m, g->n);
    return REEL_OK;
}
