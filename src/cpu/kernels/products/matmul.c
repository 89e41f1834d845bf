// Matrix products, in blocks of the result. With few rows, each block packs the panels of b as it
// needs them. With many, b is packed for all the blocks, a slab at a time.
#include "cpu/blas.h"
#include "cpu/kernels/products/panel.h"
#include "cpu/kernels/products/products.h"
#include "cpu/prepared.h"

enum {
    MAX_ROWS = 192,
    MIN_ROWS = 64,
    MAX_PANELS = 256 / PANEL,
    CHUNK_WORK = 1 << 17, // multiplications below which a chunk is not worth handing out

    // A block that packs no panels can be shorter and wider.
    MAX_SLAB_ROWS = 96,
    MIN_SLAB_ROWS = 32,
    SLAB_PANELS = 1024 / PANEL,
    SLAB_PARTS = 4,
    WIDE = 128 / PANEL, // panels that repay a copy of their block of a

    STRIP = TALL * DEPTH + LINE, // floats in one tile's rows of a transposed a
    AHEAD = 8                    // rows between those being fetched and those being copied
};

typedef struct {
    const MatmulArguments *arguments;
    Share panels, parts;  // of b's width and depth: the slab in hand, or all
    int64_t down, across; // blocks
    float *packed;        // those panels over that depth; NULL if each block packs its own
} Job;

typedef struct {
    float panel[DEPTH * PANEL];
    int64_t a_rows[MAX_ROWS], a_steps[DEPTH], c_rows[MAX_ROWS];
    float a[]; // a block of it, if that is copied
} Scratch;

// The rows of b in some parts.
static Share depth_of(const MatmulGeometry *g, Share parts) {
    const int64_t all = divide_up(g->k, DEPTH), first = share_of(g->k, all, parts.first).first;
    return (Share){first, share_of(g->k, all, parts.first + parts.count).first - first};
}

static void pack_part(const Job *job, float *to, int64_t item, int64_t panel, Share depth) {
    const MatmulGeometry *g = &job->arguments->geometry;
    const float *b = (float *)host(job->arguments->b) + item * g->b.batch + depth.first * g->b.row +
                     panel * PANEL * g->b.column;
    VARIANT(pack_panel)(to, b, g->b, depth.count, min64(PANEL, g->n - panel * PANEL));
}

static float *packed_at(const Job *job, int64_t panel, int64_t row) {
    const Share depth = depth_of(&job->arguments->geometry, job->parts);
    return job->packed + ((panel - job->panels.first) * depth.count + row - depth.first) * PANEL;
}

// There is a chunk for each panel. If b's rows are dense it takes a share of those instead, so that
// b is read in order either way.
static void pack_share(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const MatmulGeometry *g = &job->arguments->geometry;
    const Share depth = depth_of(g, job->parts), panels = job->panels;
    if (g->b.column != 1) {
        const int64_t panel = panels.first + chunk;
        pack_part(job, packed_at(job, panel, depth.first), 0, panel, depth);
        return;
    }
    const Share rows = share_of(depth.count, panels.count, chunk);
    for (int64_t done = 0; done < rows.count; done += AHEAD) {
        const Share some = {depth.first + rows.first + done, min64(AHEAD, rows.count - done)};
        float *to = packed_at(job, panels.first, some.first);
        for (int64_t i = 0; i < panels.count; i++)
            pack_part(job, to + i * depth.count * PANEL, 0, panels.first + i, some);
    }
}

// How a block reads its part of a. A copy's rows do not share cache sets, as a matrix's often do.
typedef enum {
    A_IN_PLACE,
    A_ROWS,
    A_COLUMNS, // the quickest copy of an a that is transposed
    A_STRIPS   // the quickest such copy to read: the rows of each tile, interleaved
} Form;

static Form form_of(const Job *job) {
    const bool wide = job->packed && job->panels.count >= WIDE * job->across;
    if (job->arguments->geometry.a.column == 1) return wide ? A_ROWS : A_IN_PLACE;
    return wide ? A_STRIPS : A_COLUMNS;
}

static void fetch_run(const float *from, int64_t ahead, int64_t count) {
    for (int64_t i = 0; i < count + LINE - 1; i += LINE)
        fetch((uintptr_t)from + (size_t)(ahead + i) * sizeof *from);
}

static void copy_to_strips(float *strip, const float *from, int64_t rows) {
    int64_t i = 0;
    // Eight floats are one move, and the next column overwrites those that are spare.
    for (; i + 8 <= rows; i += TALL, strip += STRIP) memcpy(strip, from + i, 8 * sizeof *from);
    for (int64_t j = 0; i + j < rows; j++) strip[j < TALL ? j : STRIP + j - TALL] = from[i + j];
}

static void copy_block(const Job *job, float *to, const float *a, int64_t rows, int64_t depth) {
    const MatrixStrides strides = job->arguments->geometry.a;
    const Form form = form_of(job);
    const int64_t runs = form == A_ROWS ? rows : depth, length = form == A_ROWS ? depth : rows;
    const int64_t stride = form == A_ROWS ? strides.row : strides.column;
    const int64_t to_stride =
        form == A_STRIPS ? TALL : spread_stride(form == A_ROWS ? DEPTH : rows);
    for (int64_t i = 0; i < runs; i++) {
        if (job->packed) fetch_run(a + i * stride, AHEAD * stride, length);
        if (form == A_STRIPS)
            copy_to_strips(to + i * to_stride, a + i * stride, length);
        else
            copy_run(to + i * to_stride, a + i * stride, length);
    }
}

static void fill_tables(const Job *job, Scratch *scratch, int64_t rows) {
    const MatmulGeometry *g = &job->arguments->geometry;
    const Form form = form_of(job);
    const int64_t row[] = {g->a.row, spread_stride(DEPTH), 1, 0};
    const int64_t step[] = {1, 1, spread_stride(rows), TALL};
    fill_offsets(scratch->a_rows, rows, row[form]);
    for (int64_t i = 0; form == A_STRIPS && i < rows; i++)
        scratch->a_rows[i] = i / TALL * STRIP + i % TALL;
    fill_offsets(scratch->a_steps, min64(g->k, DEPTH), step[form]);
    fill_offsets(scratch->c_rows, rows, g->n);
}

static void multiply_block(const void *argument, int64_t chunk, void *memory) {
    const Job *job = argument;
    const MatmulArguments *arguments = job->arguments;
    const MatmulGeometry *g = &arguments->geometry;
    Scratch *scratch = memory;
    const int64_t item = chunk / job->across / job->down;
    const Share rows = share_of(g->m, job->down, chunk / job->across % job->down);
    const Share panels = share_of(job->panels.count, job->across, chunk % job->across);
    const int64_t first_panel = job->panels.first + panels.first;
    const int64_t panel_floats = depth_of(g, job->parts).count * PANEL;
    fill_tables(job, scratch, rows.count);

    for (int64_t part = job->parts.first; part < job->parts.first + job->parts.count; part++) {
        const Share depth = depth_of(g, (Share){part, 1});
        const float *a = (float *)host(arguments->a) + item * g->a.batch + rows.first * g->a.row +
                         depth.first * g->a.column;
        if (form_of(job) != A_IN_PLACE) {
            copy_block(job, scratch->a, a, rows.count, depth.count);
            a = scratch->a;
        }
        const float *packed = job->packed ? packed_at(job, first_panel, depth.first) : NULL;
        for (int64_t i = 0; i < panels.count; i++) {
            if (!packed) pack_part(job, scratch->panel, item, first_panel + i, depth);
            const float *b = packed ? packed + i * panel_floats : scratch->panel;
            const int64_t column = (first_panel + i) * PANEL;
            const int64_t at = (item * g->m + rows.first) * g->n + column;
            const Finish finish = finish_from(&arguments->epilogue, column, at);
            const PanelProduct product = {
                .m = rows.count,
                .n = min64(PANEL, g->n - column),
                .k = depth.count,
                .a = a,
                .a_rows = scratch->a_rows,
                .a_steps = scratch->a_steps,
                .b = b,
                .c = (float *)host(arguments->out) + at,
                .c_rows = scratch->c_rows,
                .accumulate = part > 0,
                .finish = depth.first + depth.count == g->k ? &finish : NULL,
                .next_b = packed && i + 1 < panels.count ? b + panel_floats : NULL};
            VARIANT(multiply_panel)(&product);
        }
    }
}

static bool has_one_b(const MatmulGeometry *g) {
    return g->batch == 1 || !g->b.batch;
}

// Whether blocks would otherwise pack b again and again, or else be narrow and each copy a long a.
static bool shares_panels(const MatmulGeometry *g) {
    return has_one_b(g) &&
           (g->m > MAX_ROWS || (g->m >= 4 * MIN_SLAB_ROWS && g->a.column != 1 && g->k > DEPTH));
}

static void cut_blocks(Job *job) {
    const MatmulGeometry *g = &job->arguments->geometry;
    const int64_t panels = job->panels.count;
    const double work = (double)g->m * (double)g->n * (double)g->k;
    const int64_t wanted =
        work > CHUNK_WORK * WANTED_CHUNKS ? WANTED_CHUNKS : (int64_t)(work / CHUNK_WORK) + 1;
    if (shares_panels(g)) {
        job->down = even_chunks(
            clamp64(wanted / g->batch, divide_up(g->m, MAX_SLAB_ROWS), g->m / MIN_SLAB_ROWS));
        job->across = clamp64(wanted / (g->batch * job->down), 1, panels / WIDE);
        return;
    }
    job->down = divide_up(g->m, MAX_ROWS);
    job->across =
        clamp64(divide_up(wanted, g->batch * job->down), divide_up(panels, MAX_PANELS), panels);
    job->down = max64(job->down, min64(wanted / (g->batch * job->across), g->m / MIN_ROWS));
}

static reel_status multiply_blocks(Context *context, Job *job) {
    cut_blocks(job);
    const int64_t copied =
        form_of(job) == A_IN_PLACE ? 0 : spread_stride(MAX_ROWS) * spread_stride(DEPTH);
    return run_with_scratch(context, job->arguments->geometry.batch * job->down * job->across,
                            (int64_t)(sizeof(Scratch) + (size_t)copied * sizeof(float)),
                            multiply_block, job);
}

static int64_t packed_bytes(int64_t panels, int64_t depth) {
    return panels * depth * PANEL * (int64_t)sizeof(float);
}

static reel_status multiply_slabs(Context *context, Job job) {
    const MatmulGeometry *g = &job.arguments->geometry;
    const int64_t panels = job.panels.count, parts = job.parts.count;
    const int64_t wide = divide_up(panels, SLAB_PANELS), deep = divide_up(parts, SLAB_PARTS);
    const int64_t bytes = packed_bytes(divide_up(panels, wide), min64(g->k, SLAB_PARTS * DEPTH));
    Block *block;
    Buffer packed;
    TRY(scratch_allocate(context, (size_t)bytes, &block, &packed));
    job.packed = host(packed);
    reel_status status = REEL_OK;
    for (int64_t slab = 0; slab < wide * deep && !status; slab++) {
        job.panels = share_of(panels, wide, slab / deep);
        job.parts = share_of(parts, deep, slab % deep);
        run_if_worthwhile(context, g->k * g->n, job.panels.count, pack_share, &job);
        status = multiply_blocks(context, &job);
    }
    block_free(block);
    return status;
}

static reel_status use_kept_panels(Context *context, Job *job) {
    static const char maker;
    const MatmulArguments *arguments = job->arguments;
    const MatmulGeometry *g = &arguments->geometry;
    const WeightForm form = {
        arguments->b, arguments->b_version, &maker, {g->k, g->n, g->b.row, g->b.column}};
    Prepared prepared;
    TRY(prepared_get(context, &form, packed_bytes(job->panels.count, g->k), &prepared));
    job->packed = prepared.data;
    if (!prepared.filled) thread_pool_run(context->threads, job->panels.count, pack_share, job);
    return REEL_OK;
}

static reel_status matmul_f32(Context *context, const MatmulArguments *arguments) {
    const MatmulGeometry *g = &arguments->geometry;
    Job job = {arguments, {0, divide_up(g->n, PANEL)}, {0, divide_up(g->k, DEPTH)}};
    if (keeps_weights(context, arguments->b_version) && has_one_b(g))
        TRY(use_kept_panels(context, &job));
    TRY(shares_panels(g) && !job.packed ? multiply_slabs(context, job)
                                        : multiply_blocks(context, &job));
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
