// Convolution and its data gradient as products of windows and packed filters.
#include "cpu/kernels/products/direct.h"

#include <stdatomic.h>

typedef struct {
    _Alignas(64) atomic_bool unsuitable; // see weights_suit_padding()
    _Alignas(64) float panels[];         // [group][panel][tap, in order of phase][depth][PANEL]
} Filters;

typedef struct {
    const ConvArguments *arguments;
    Grouping grouping;
    Windows windows;
    Taps taps;
    Filters *filters;
    bool in_place; // windows are not copied
} Job;

typedef struct {
    Positions positions;
    _Alignas(64) float window[];
} Scratch;

static float *filter_panel(const Job *job, int64_t group, int64_t panel, int64_t tap) {
    const Grouping *s = &job->grouping;
    return job->filters->panels +
           ((group * s->panels + panel) * job->windows.taps + tap) * s->depth * PANEL;
}

static void pack_filters(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const Job *job = argument;
    const Grouping *s = &job->grouping;
    const int64_t group = chunk / s->panels, panel = chunk % s->panels, taps = job->windows.taps;
    const int64_t n = panel_columns(s, panel);
    const bool by_rows = job->windows.transposed && !s->depthwise;
    const MatrixStrides strides = by_rows ? (MatrixStrides){.row = taps * s->columns, .column = 1}
                                          : (MatrixStrides){.row = 1, .column = taps * s->depth};
    const float *w = (float *)host(job->arguments->w) + group * taps * s->depth * s->columns +
                     panel * PANEL * strides.column;
    if (!job->windows.transposed) {
        VARIANT(pack_panel)(filter_panel(job, group, panel, 0), w, strides, taps * s->depth, n);
        return;
    }
    for (int64_t tap = 0; tap < taps; tap++) {
        const float *from = w + job->taps.index[tap] * (by_rows ? s->columns : 1);
        VARIANT(pack_panel)(filter_panel(job, group, panel, tap), from, strides, s->depth, n);
    }
    // Each chunk checks an equal part of the weights, which need not be the part that it packed.
    const Share part =
        share_of(s->groups * taps * s->depth * s->columns, s->groups * s->panels, chunk);
    if (!VARIANT(weights_suit_padding)(&job->windows, (float *)host(job->arguments->w) + part.first,
                                       part.count))
        atomic_store(&job->filters->unsuitable, true);
}

static void convolve_box(const void *argument, int64_t chunk, void *memory) {
    const Job *job = argument;
    const Grouping *s = &job->grouping;
    const Windows *windows = &job->windows;
    Scratch *scratch = memory;
    const int64_t group = chunk / s->across % s->groups, box = chunk / s->across / s->groups;
    const Share panels = share_of(s->panels, s->across, chunk % s->across);
    const float *window = job->in_place ? VARIANT(window_in_source)(windows, box) : scratch->window;
    if (!job->in_place) fill_group_window(s, windows, box, group, panels, scratch->window);
    const int64_t parts =
        windows->phases * divide_up(windows->taps * s->depth, windows->phases * DEPTH);
    Lookahead lookahead = next_box(s, windows, box, chunk,
                                   divide_up(windows->box, TALL) * parts * panels.count, false);
    for (int64_t phase = 0; phase < windows->phases; phase++) {
        VARIANT(window_positions)(windows, box, phase, &scratch->positions);
        const int64_t first_tap = job->taps.starts[phase];
        for (int64_t i = 0; i < panels.count; i++) {
            const int64_t panel = panels.first + i, channel = group * s->columns + panel * PANEL;
            const Finish finish = finish_from(&job->arguments->epilogue, channel, channel);
            const int64_t next = i + 1 < panels.count ? panel + 1 : panels.first;
            const PanelProduct product = {.m = scratch->positions.count,
                                          .n = panel_columns(s, panel),
                                          .k = (job->taps.starts[phase + 1] - first_tap) * s->depth,
                                          .a = window + (s->depthwise ? i * PANEL : 0),
                                          .a_rows = scratch->positions.in_window,
                                          .a_steps = job->taps.steps + first_tap * s->depth,
                                          .b = filter_panel(job, group, panel, first_tap),
                                          .c = windows->target + channel,
                                          .c_rows = scratch->positions.in_target,
                                          .by_column = s->depthwise,
                                          .finish = &finish,
                                          .next_b = filter_panel(job, group, next, first_tap),
                                          .lookahead = &lookahead};
            VARIANT(multiply_panel)(&product);
        }
    }
}

static reel_status prepare_filters(Context *context, Job *job, Prepared *prepared) {
    const ConvGeometry *g = &job->arguments->geometry;
    const Grouping *s = &job->grouping;
    WeightForm form = {job->arguments->w,
                       job->arguments->w_version,
                       &VARIANT(direct),
                       {job->windows.transposed, g->groups, g->in_channels, g->out_channels}};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        int64_t *settings = form.settings + 4 * (i + 1);
        settings[0] = g->kernel[i];
        if (!job->windows.transposed) continue;
        settings[1] = g->stride[i];
        settings[2] = g->dilation[i];
        settings[3] = g->pad[i];
    }
    const int64_t floats = s->groups * s->panels * job->windows.taps * s->depth * PANEL;
    TRY(prepared_get(context, &form, (int64_t)(sizeof(Filters) + (size_t)floats * sizeof(float)),
                     prepared));
    job->filters = prepared->data;
    if (prepared->filled) return REEL_OK;
    atomic_init(&job->filters->unsuitable, false);
    run_if_worthwhile(context, floats, s->groups * s->panels, pack_filters, job);
    return REEL_OK;
}

static reel_status convolve(Context *context, ConvPass pass, const Job *job) {
    if (atomic_load(&job->filters->unsuitable))
        return VARIANT(unfolded).run(context, pass, job->arguments);
    const int64_t chunks = job->windows.boxes * job->grouping.groups * job->grouping.across;
    TRY(run_with_scratch(context, chunks,
                         (int64_t)(sizeof(Scratch) + (size_t)job->windows.floats * sizeof(float)),
                         convolve_box, job));
    convolution_activation_pass(context, pass, job->arguments);
    return REEL_OK;
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    Job job = {arguments, grouping_of(pass, g)};
    const int64_t positions = g->batch * volume(g->output);
    const BoxLimits limits = {clamp64(positions / WANTED_CHUNKS, 96, 512), 64, MAX_BOX};
    job.windows = VARIANT(windows_plan)(pass, arguments, window_pixel(&job.grouping), limits);
    job.in_place = g->groups == 1 && VARIANT(windows_use_source)(&job.windows);
    split_panels(&job.grouping, job.windows.boxes);
    TRY(VARIANT(window_taps)(context, &job.windows, job.grouping.depth, &job.taps));
    Prepared prepared;
    reel_status status = prepare_filters(context, &job, &prepared);
    if (!status) status = convolve(context, pass, &job);
    block_free(prepared.block);
    block_free(job.taps.block);
    return status;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    return pass != CONV_GRAD_FILTER && VARIANT(windows_support)(pass, arguments);
}

const ConvAlgorithm VARIANT(direct) = {"direct", supports, run};
