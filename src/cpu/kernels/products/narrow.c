// For a target with too few channels to fill a vector. Each pixel of a window is multiplied by all
// the taps at once, which do fill one, and each element of the target then adds up its products.
#include "cpu/kernels/products/algorithms.h"
#include "cpu/kernels/products/windows.h"

enum { MAX_CHANNELS = 4, MAX_COLUMNS = 1024, CELLS_AT_ONCE = 96 };

// A pixel of the window holds the source's channels, and from `products` on, a column for each tap
// and channel of the target.
typedef struct {
    const ConvArguments *arguments;
    Windows windows;
    Taps taps;
    int64_t columns, products, pixel;
    int64_t tap_columns, channel_columns; // the order of the columns is that of the weights
    int64_t cells[CELLS_AT_ONCE], *channels;
    float *panels;
} Job;

typedef struct {
    Positions positions;
    _Alignas(64) float window[];
} Scratch;

static void multiply_pixels(const Job *job, float *window) {
    const int64_t cells = job->windows.floats / job->pixel, depth = job->windows.source_channels;
    for (int64_t cell = 0; cell < cells; cell += CELLS_AT_ONCE) {
        for (int64_t column = 0; column < job->columns; column += PANEL) {
            const PanelProduct product = {.m = min64(CELLS_AT_ONCE, cells - cell),
                                          .n = min64(PANEL, round_up(job->columns - column, LANES)),
                                          .k = depth,
                                          .a = window + cell * job->pixel,
                                          .a_rows = job->cells,
                                          .a_steps = job->channels,
                                          .b = job->panels + column * depth,
                                          .c = window + cell * job->pixel + job->products + column,
                                          .c_rows = job->cells};
            VARIANT(multiply_panel)(&product);
        }
    }
}

static void add_taps(const Job *job, int64_t phase, int64_t channel, const Scratch *scratch) {
    const Positions *positions = &scratch->positions;
    const float *products = scratch->window + job->products + channel * job->channel_columns;
    const Finish finish = finish_from(&job->arguments->epilogue, channel, channel);
    const int64_t count = positions->count;
    float sums[MAX_BOX];
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int64_t tap = job->taps.starts[phase]; tap < job->taps.starts[phase + 1]; tap++) {
        const float *from =
            products + job->taps.steps[tap] + job->taps.index[tap] * job->tap_columns;
        for (int64_t i = 0; i < count; i++) sums[i] += from[positions->in_window[i]];
    }
    const float scale = finish.scale ? *finish.scale : 1, bias = finish.bias ? *finish.bias : 0;
    for (int64_t i = 0; i < count; i++) sums[i] = sums[i] * scale + bias;
    for (int64_t i = 0; finish.addend && i < count; i++)
        sums[i] += finish.addend[positions->in_target[i]];
    for (int64_t i = 0; finish.relu && i < count; i++) sums[i] = sums[i] < 0 ? 0 : sums[i];
    float *target = job->windows.target + channel;
    for (int64_t i = 0; i < count; i++) target[positions->in_target[i]] = sums[i];
}

static void convolve_box(const void *argument, int64_t box, void *memory) {
    const Job *job = argument;
    const Windows *windows = &job->windows;
    Scratch *scratch = memory;
    VARIANT(window_fill)(windows, box, (Share){0, windows->source_channels}, scratch->window);
    multiply_pixels(job, scratch->window);
    for (int64_t phase = 0; phase < windows->phases; phase++) {
        VARIANT(window_positions)(windows, box, phase, &scratch->positions);
        for (int64_t channel = 0; channel < windows->target_channels; channel++)
            add_taps(job, phase, channel, scratch);
    }
}

static reel_status convolve(Context *context, Job *job) {
    const int64_t depth = job->windows.source_channels;
    const int64_t floats = round_up(job->columns, PANEL) * depth;
    Block *block;
    Buffer memory;
    TRY(scratch_allocate(context, (size_t)floats * sizeof(float) + (size_t)depth * sizeof(int64_t),
                         &block, &memory));
    job->panels = host(memory);
    job->channels = (int64_t *)(job->panels + floats);
    fill_offsets(job->channels, depth, 1);
    fill_offsets(job->cells, CELLS_AT_ONCE, job->pixel);
    const MatrixStrides strides = job->windows.transposed
                                      ? (MatrixStrides){.row = job->columns, .column = 1}
                                      : (MatrixStrides){.row = 1, .column = depth};
    for (int64_t column = 0; column < job->columns; column += PANEL) {
        const float *from = (float *)host(job->arguments->w) + column * strides.column;
        const int64_t n = min64(PANEL, job->columns - column);
        VARIANT(pack_panel)(job->panels + column * depth, from, strides, depth, n);
    }
    const reel_status status =
        run_with_scratch(context, job->windows.boxes,
                         (int64_t)(sizeof(Scratch) + (size_t)job->windows.floats * sizeof(float)),
                         convolve_box, job);
    block_free(block);
    return status;
}

static reel_status run(Context *context, ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    const bool back = pass == CONV_GRAD_DATA;
    const int64_t taps = volume(g->kernel), depth = back ? g->out_channels : g->in_channels;
    Job job = {.arguments = arguments,
               .columns = taps * target_channels(pass, g),
               .products = round_up(depth, LANES),
               .tap_columns = back ? g->in_channels : 1,
               .channel_columns = back ? 1 : taps};
    job.pixel = job.products + round_up(job.columns, LANES);
    // The rim of a window is multiplied too, so boxes are large and not too flat.
    job.windows = VARIANT(windows_plan)(pass, arguments, job.pixel, (BoxLimits){MAX_BOX, 256, 32});
    if (!VARIANT(weights_suit_padding)(&job.windows, host(arguments->w), job.columns * depth))
        return VARIANT(unfolded).run(context, pass, arguments);
    TRY(VARIANT(window_taps)(context, &job.windows, 1, &job.taps));
    const reel_status status = convolve(context, &job);
    block_free(job.taps.block);
    if (!status) convolution_activation_pass(context, pass, arguments);
    return status;
}

static bool supports(ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    const int64_t channels = target_channels(pass, g);
    return pass != CONV_GRAD_FILTER && VARIANT(windows_support)(pass, arguments) &&
           g->groups == 1 && channels <= MAX_CHANNELS &&
           channels * volume(g->kernel) <= MAX_COLUMNS;
}

const ConvAlgorithm VARIANT(narrow) = {"narrow", supports, run};
