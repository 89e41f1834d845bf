#include "cpu/kernels/products/windows.h"

enum { WINDOW_FLOATS = 48 << 10, LAST = WINDOW_AXES - 1 };

bool VARIANT(windows_support)(ConvPass pass, const ConvArguments *arguments) {
    int64_t phases = 1;
    for (int i = 0; i < SPATIAL_AXES && pass == CONV_GRAD_DATA && phases <= MAX_PHASES; i++)
        phases *= arguments->geometry.stride[i];
    return arguments->dtype == REEL_FLOAT32 && phases <= MAX_PHASES;
}

static int64_t tap_offset(const Windows *w, const WindowAxis *axis, int64_t tap) {
    const int64_t offset = tap * axis->dilation - axis->pad;
    return w->transposed ? divide_up(-offset, axis->phases) : offset;
}

static int64_t lowest_offset(const Windows *w, const WindowAxis *axis) {
    return tap_offset(w, axis, w->transposed ? axis->kernel - 1 : 0);
}

static int64_t highest_offset(const Windows *w, const WindowAxis *axis) {
    return tap_offset(w, axis, w->transposed ? 0 : axis->kernel - 1);
}

static void cut_into_boxes(Windows *w, int64_t pixel_floats, int64_t most, int64_t widest) {
    w->floats = pixel_floats;
    w->box = w->boxes = 1;
    for (int i = LAST; i >= 0; i--) {
        WindowAxis *axis = &w->axes[i];
        const int64_t positions = divide_up(axis->target, axis->phases);
        axis->box = divide_up(
            positions, divide_up(positions, i == LAST ? min64(most, widest) : most / w->box));
        axis->boxes = divide_up(positions, axis->box);

        const int64_t stretch =
            (axis->box - 1) * axis->stride + highest_offset(w, axis) - lowest_offset(w, axis) + 1;
        axis->in_strips = axis->kernel * axis->box < stretch;
        axis->cells = min64(axis->kernel * axis->box, stretch);
        axis->cell_floats = w->floats;
        w->floats *= axis->cells;
        w->box *= axis->box;
        w->boxes *= axis->boxes;
    }
}

Windows VARIANT(windows_plan)(ConvPass pass, const ConvArguments *arguments, int64_t pixel_floats,
                              BoxLimits limits) {
    const ConvGeometry *g = &arguments->geometry;
    const bool back = pass == CONV_GRAD_DATA;
    Windows w = {.axes = {{g->batch, g->batch, 1, 1, 1, 1, 0}},
                 .transposed = back,
                 .source = host(back ? arguments->y : arguments->x),
                 .target = host(back ? arguments->x : arguments->y),
                 .source_channels = back ? g->out_channels : g->in_channels,
                 .target_channels = back ? g->in_channels : g->out_channels,
                 .taps = volume(g->kernel),
                 .phases = back ? volume(g->stride) : 1};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        w.axes[i + 1] = (WindowAxis){.source = back ? g->output[i] : g->input[i],
                                     .target = back ? g->input[i] : g->output[i],
                                     .phases = back ? g->stride[i] : 1,
                                     .stride = back ? 1 : g->stride[i],
                                     .kernel = g->kernel[i],
                                     .dilation = g->dilation[i],
                                     .pad = g->pad[i]};
    }
    const int64_t widest = g->axes > 1 ? limits.widest : MAX_BOX;
    cut_into_boxes(&w, pixel_floats, limits.most, widest);
    while (w.floats > WINDOW_FLOATS && w.box > limits.least)
        cut_into_boxes(&w, pixel_floats, max64(w.box * 3 / 4, limits.least), widest);
    return w;
}

static void first_positions(const Windows *w, int64_t box, int64_t first[WINDOW_AXES]) {
    for (int i = LAST; i >= 0; i--) {
        first[i] = box % w->axes[i].boxes * w->axes[i].box;
        box /= w->axes[i].boxes;
    }
}

bool VARIANT(windows_use_source)(Windows *w) {
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &w->axes[i];
        const int64_t last = (divide_up(axis->target, axis->phases) - 1) * axis->stride;
        if (axis->in_strips || lowest_offset(w, axis) < 0 ||
            last + highest_offset(w, axis) >= axis->source)
            return false;
    }
    for (int64_t i = LAST, floats = w->source_channels; i >= 0; floats *= w->axes[i--].source)
        w->axes[i].cell_floats = floats;
    w->floats = 0;
    return true;
}

const float *VARIANT(window_in_source)(const Windows *w, int64_t box) {
    int64_t first[WINDOW_AXES];
    first_positions(w, box, first);
    const float *window = w->source;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &w->axes[i];
        window += (first[i] * axis->stride + lowest_offset(w, axis)) * axis->cell_floats;
    }
    return window;
}

typedef struct {
    const Windows *windows;
    int64_t first[WINDOW_AXES];
    Share channels;
} Filling;

static void clear(float *to, int64_t count) {
    if (count) memset(to, 0, (size_t)count * sizeof *to);
}

// Fills `count` cells along axis i from elements at, at + step, ... of `line`, the source's index
// over the axes before.
static void fill_cells(const Filling *f, int i, int64_t line, int64_t at, int64_t step,
                       int64_t count, float *to);

static void fill_axis(const Filling *f, int i, int64_t line, float *to) {
    const Windows *w = f->windows;
    const WindowAxis *axis = &w->axes[i];
    const int64_t origin = f->first[i] * axis->stride;
    if (!axis->in_strips) {
        fill_cells(f, i, line, origin + lowest_offset(w, axis), 1, axis->cells, to);
        return;
    }
    for (int64_t tap = 0; tap < axis->kernel; tap++)
        fill_cells(f, i, line, origin + tap_offset(w, axis, tap), axis->stride, axis->box,
                   to + tap * axis->box * axis->cell_floats);
}

static void fill_cells(const Filling *f, int i, int64_t line, int64_t at, int64_t step,
                       int64_t count, float *to) {
    const Windows *w = f->windows;
    const int64_t size = w->axes[i].source, floats = w->axes[i].cell_floats;
    const int64_t begin = clamp64(divide_up(-at, step), 0, count);
    const int64_t end = clamp64(divide_up(size - at, step), begin, count);
    clear(to, begin * floats);
    clear(to + end * floats, (count - end) * floats);
    if (begin == end) return;
    const int64_t first = line * size + at + begin * step, channels = f->channels.count;
    to += begin * floats;
    if (i < LAST) {
        for (int64_t cell = 0; cell < end - begin; cell++)
            fill_axis(f, i + 1, first + cell * step, to + cell * floats);
        return;
    }
    const float *from = w->source + first * w->source_channels + f->channels.first;
    const int64_t from_step = step * w->source_channels;
    if (from_step == channels && floats == channels) {
        copy_run(to, from, (end - begin) * channels);
        return;
    }
    for (int64_t cell = 0; cell < end - begin; cell++)
        copy_run(to + cell * floats, from + cell * from_step, channels);
}

void VARIANT(window_fill)(const Windows *windows, int64_t box, Share channels, float *window) {
    Filling filling = {.windows = windows, .channels = channels};
    first_positions(windows, box, filling.first);
    fill_axis(&filling, 0, 0, window);
}

static int64_t last_pixel(const Windows *w, int64_t box, bool in_target) {
    int64_t first[WINDOW_AXES], pixel = 0;
    first_positions(w, box, first);
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &w->axes[i];
        const int64_t size = in_target ? axis->target : axis->source;
        const int64_t end = in_target
                                ? (first[i] + axis->box) * axis->phases
                                : first[i] * axis->stride + lowest_offset(w, axis) + axis->cells;
        pixel = pixel * size + clamp64(end, 1, size) - 1;
    }
    return pixel;
}

Share VARIANT(window_advance)(const Windows *w, int64_t box, bool in_target) {
    bool skips = box + 1 == w->boxes;
    for (int i = 0; i < WINDOW_AXES; i++) skips |= w->axes[i].in_strips && !in_target;
    if (skips) return (Share){0};
    const int64_t channels = in_target ? w->target_channels : w->source_channels;
    const int64_t from = last_pixel(w, box, in_target), to = last_pixel(w, box + 1, in_target);
    return (Share){(from + 1) * channels, max64(to - from, 0) * channels};
}

void VARIANT(window_positions)(const Windows *w, int64_t box, int64_t phase, Positions *positions) {
    int64_t first[WINDOW_AXES], *in_window = positions->in_window,
                                *in_target = positions->in_target;
    first_positions(w, box, first);
    int64_t count = 1, origin = 0, target_floats = w->target_channels;
    in_window[0] = in_target[0] = 0;
    // Each axis repeats the list of those inside it.
    for (int i = LAST; i >= 0; i--) {
        const WindowAxis *axis = &w->axes[i];
        const int64_t start = first[i] * axis->phases + phase % axis->phases;
        const int64_t length = clamp64(divide_up(axis->target - start, axis->phases), 0, axis->box);
        const int64_t window_step = (axis->in_strips ? 1 : axis->stride) * axis->cell_floats;
        const int64_t target_step = axis->phases * target_floats;
        for (int64_t q = 1; q < length; q++) {
            INDEPENDENT
            for (int64_t j = 0; j < count; j++) {
                in_window[q * count + j] = in_window[j] + q * window_step;
                in_target[q * count + j] = in_target[j] + q * target_step;
            }
        }
        count *= length;
        origin += start * target_floats;
        target_floats *= axis->target;
        phase /= axis->phases;
    }
    for (int64_t j = 0; j < count; j++) in_target[j] += origin;
    positions->count = count;
}

// Returns the tap's offset in the window.
static int64_t locate_tap(const Windows *w, int64_t index, int64_t *phase) {
    int64_t offset = 0, phases_inside = 1;
    *phase = 0;
    for (int i = LAST; i > 0; i--) {
        const WindowAxis *axis = &w->axes[i];
        const int64_t tap = index % axis->kernel, along = tap_offset(w, axis, tap);
        offset += (axis->in_strips ? tap * axis->box : along - lowest_offset(w, axis)) *
                  axis->cell_floats;
        if (w->transposed)
            *phase += (along * axis->phases + tap * axis->dilation - axis->pad) * phases_inside;
        phases_inside *= axis->phases;
        index /= axis->kernel;
    }
    return offset;
}

reel_status VARIANT(window_taps)(Context *context, const Windows *w, int64_t depth, Taps *taps) {
    *taps = (Taps){0};
    Buffer memory;
    TRY(scratch_allocate(context, (size_t)(w->taps * (depth + 1)) * sizeof(int64_t), &taps->block,
                         &memory));
    taps->index = host(memory);
    taps->steps = taps->index + w->taps;
    int64_t phase, placed[MAX_PHASES] = {0};
    for (int64_t index = 0; index < w->taps; index++) {
        locate_tap(w, index, &phase);
        taps->starts[phase + 1]++;
    }
    for (phase = 0; phase < w->phases; phase++) taps->starts[phase + 1] += taps->starts[phase];
    for (int64_t index = 0; index < w->taps; index++) {
        const int64_t offset = locate_tap(w, index, &phase);
        const int64_t place = taps->starts[phase] + placed[phase]++;
        taps->index[place] = index;
        for (int64_t c = 0; c < depth; c++) taps->steps[place * depth + c] = offset + c;
    }
    return REEL_OK;
}

bool VARIANT(weights_suit_padding)(const Windows *windows, const float *weights, int64_t count) {
    if (!windows->transposed) return true;
    Floats watched = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) watched = watch(watched, load(weights + i));
    for (; i < count; i++) watched = watch(watched, splat(weights[i]));
    return all_finite(watched);
}
