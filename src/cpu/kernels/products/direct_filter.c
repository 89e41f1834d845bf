// The filter gradient as products of windows and packed gradients. Slices of the boxes are summed
// apart, and then added in order.
#include "cpu/kernels/products/direct.h"

enum { PARTIAL_FLOATS = 1 << 19 };

typedef struct {
    float *w;
    Grouping grouping;
    Windows windows;
    Taps taps;
    int64_t rows, slices;

    float *partials; // [slice][group][panel][rows][PANEL]
} Job;

typedef struct {
    Positions positions;
    _Alignas(64) float gradient[DEPTH * PANEL];
    float window[];
} Scratch;

static int64_t slice_floats(const Job *job) {
    return job->grouping.groups * job->grouping.panels * job->rows * PANEL;
}

static float *partial_panel(const Job *job, int64_t slice, int64_t group, int64_t panel) {
    return job->partials + slice * slice_floats(job) +
           (group * job->grouping.panels + panel) * job->rows * PANEL;
}

static void pack_gradient(float *panel, const float *y, const Positions *positions, int64_t n) {
    for (int64_t l = 0; l < positions->count; l++, panel += PANEL) {
        if (n == PANEL) {
            copy_run(panel, y + positions->in_target[l], PANEL);
        } else {
            store(panel + n / LANES * LANES, (Floats){0});
            copy_run(panel, y + positions->in_target[l], n);
        }
    }
}

static void sum_slice(const void *argument, int64_t chunk, void *memory) {
    const Job *job = argument;
    const Grouping *s = &job->grouping;
    Scratch *scratch = memory;
    const int64_t group = chunk / s->across % s->groups, slice = chunk / s->across / s->groups;
    const Share panels = share_of(s->panels, s->across, chunk % s->across);
    const Share boxes = share_of(job->windows.boxes, job->slices, slice);
    for (int64_t box = boxes.first; box < boxes.first + boxes.count; box++) {
        fill_group_window(s, &job->windows, box, group, panels, scratch->window);
        VARIANT(window_positions)(&job->windows, box, 0, &scratch->positions);
        Lookahead lookahead =
            next_box(s, &job->windows, box, chunk, divide_up(job->rows, TALL) * panels.count, true);
        for (int64_t i = 0; i < panels.count; i++) {
            const int64_t panel = panels.first + i, n = panel_columns(s, panel);
            pack_gradient(scratch->gradient,
                          job->windows.target + group * s->columns + panel * PANEL,
                          &scratch->positions, n);
            const PanelProduct product = {.m = job->rows,
                                          .n = n,
                                          .k = scratch->positions.count,
                                          .a = scratch->window + (s->depthwise ? i * PANEL : 0),
                                          .a_rows = job->taps.steps,
                                          .a_steps = scratch->positions.in_window,
                                          .b = scratch->gradient,
                                          .c = partial_panel(job, slice, group, panel),

                                          .by_column = s->depthwise,
                                          .accumulate = box > boxes.first,
                                          .lookahead = &lookahead};
            VARIANT(multiply_panel)(&product);
        }
    }
}

static void add_slices(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const Grouping *s = &job->grouping;
    const int64_t group = chunk / s->panels, panel = chunk % s->panels, n = panel_columns(s, panel);
    float *sum = partial_panel(job, 0, group, panel);
    for (int64_t slice = 1; slice < job->slices; slice++) {
        const float *part = partial_panel(job, slice, group, panel);
        for (int64_t row = 0; row < job->rows * PANEL; row += PANEL) {
            for (int64_t i = row; i < row + n; i += LANES)
                store(sum + i, load(sum + i) + load(part + i));
        }
    }
    float *w = job->w + (group * s->columns + panel * PANEL) * job->rows;
    VARIANT(transpose)(w, job->rows, sum, PANEL, n, job->rows);
}

static reel_status sum_and_add(Context *context, Job *job) {
    const Grouping *s = &job->grouping;
    const int64_t floats = job->slices * slice_floats(job);
    Block *block;
    Buffer memory;
    TRY(scratch_allocate(context, (size_t)floats * sizeof(float), &block, &memory));
    job->partials = host(memory);

    const reel_status status = run_with_scratch(
        context, job->slices * s->groups * s->across,
        (int64_t)(sizeof(Scratch) + (size_t)job->windows.floats * sizeof(float)), sum_slice, job);
    if (!status) run_if_worthwhile(context, floats, s->groups * s->panels, add_slices, job);
    block_free(block);
    return status;
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    Job job = {host(arguments->w), grouping_of(pass, &arguments->geometry)};
    // The product steps from pixel to pixel, so they must not share cache sets.
    const int64_t pixel = window_pixel(&job.grouping);
    job.windows =
        VARIANT(windows_plan)(pass, arguments, pixel > 2 * LINE ? spread_stride(pixel) : pixel,
                              (BoxLimits){DEPTH, 64, MAX_BOX});
    job.rows = job.windows.taps * job.grouping.depth;
    job.slices = clamp64(PARTIAL_FLOATS / slice_floats(&job), 1,
                         min64(job.windows.boxes, 2 * WANTED_CHUNKS));
    split_panels(&job.grouping, job.slices);
    TRY(VARIANT(window_taps)(context, &job.windows, job.grouping.depth, &job.taps));
    const reel_status status = sum_and_add(context, &job);
    block_free(job.taps.block);
    return status;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    return pass == CONV_GRAD_FILTER && VARIANT(windows_support)(pass, arguments);
}

const ConvAlgorithm VARIANT(direct_filter) = {"direct", supports, run};
