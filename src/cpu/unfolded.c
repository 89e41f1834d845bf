// The general convolution: windows become the rows of a matrix, which OpenBLAS multiplies.
#include "cpu/blas.h"
#include "cpu/convolution.h"

#include <string.h>

enum {
    MAX_ROWS = 64,               // windows unfolded at a time...
    UNFOLDED_ELEMENTS = 1 << 18, // ...or fewer, to stay within this
    FILTER_BLOCK = 64,           // filters whose gradient one chunk sums
    MAX_SLICES = 16,
    PARTIAL_ELEMENTS = 1 << 20
};

typedef struct {
    const ConvGeometry *g;
    reel_dtype dtype;
    char *x, *w, *y;
    int64_t bytes;           // of an element
    int64_t inputs, outputs; // channels in a group
    int64_t depth, rows;     // of the unfolded matrix
    int64_t positions;       // in y, over the whole batch
    // The filter gradient is summed over slices of the positions: the first into w itself.
    int64_t slices;
    char *partials;
} Job;

static void add_run(reel_dtype dtype, void *to, const void *from, int64_t count) {
    if (dtype == REEL_FLOAT64) {
        for (int64_t i = 0; i < count; i++) ((double *)to)[i] += ((const double *)from)[i];
    } else {
        for (int64_t i = 0; i < count; i++) ((float *)to)[i] += ((const float *)from)[i];
    }
}

// Copies the window of one position of y into `row`; or with `fold`, adds `row` to that window.
static void visit_window(const Job *job, int64_t group, int64_t position, char *row, bool fold) {
    const ConvGeometry *g = job->g;
    int64_t origin[SPATIAL_AXES];
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        origin[axis] = position % g->output[axis] * g->stride[axis] - g->pad[axis];
        position /= g->output[axis];
    }
    const int64_t pixel = g->in_channels * job->bytes, run = job->inputs * job->bytes;
    char *image = job->x + position * volume(g->input) * pixel + group * run;
    for (int64_t i = 0, d = origin[0]; i < g->kernel[0]; i++, d += g->dilation[0]) {
        for (int64_t j = 0, h = origin[1]; j < g->kernel[1]; j++, h += g->dilation[1]) {
            const bool inside = d >= 0 && d < g->input[0] && h >= 0 && h < g->input[1];
            for (int64_t k = 0, w = origin[2]; k < g->kernel[2];
                 k++, w += g->dilation[2], row += run) {
                if (!inside || w < 0 || w >= g->input[2]) {
                    if (!fold) memset(row, 0, (size_t)run);
                    continue;
                }
                char *x = image + ((d * g->input[1] + h) * g->input[2] + w) * pixel;
                if (fold)
                    add_run(job->dtype, x, row, job->inputs);
                else
                    memcpy(row, x, (size_t)run);
            }
        }
    }
}

static void visit_windows(const Job *job, int64_t group, Share positions, char *matrix, bool fold) {
    for (int64_t i = 0; i < positions.count; i++)
        visit_window(job, group, positions.first + i, matrix + i * job->depth * job->bytes, fold);
}

static char *y_at(const Job *job, int64_t position, int64_t channel) {
    return job->y + (position * job->g->out_channels + channel) * job->bytes;
}

static void forward_chunk(const void *argument, int64_t chunk, void *matrix) {
    const Job *job = argument;
    const int64_t group = chunk % job->g->groups, first = chunk / job->g->groups * job->rows;
    const Share positions = {first, min64(job->rows, job->positions - first)};
    visit_windows(job, group, positions, matrix, false);
    blas_multiply(&(BlasProduct){.dtype = job->dtype,
                                 .m = positions.count,
                                 .n = job->outputs,
                                 .k = job->depth,
                                 .a = matrix,
                                 .b = job->w + group * job->outputs * job->depth * job->bytes,
                                 .c = y_at(job, first, group * job->outputs),
                                 .a_strides = {.row = job->depth, .column = 1},
                                 .b_strides = {.row = 1, .column = job->depth},
                                 .c_row = job->g->out_channels});
}

// Windows overlap, so a chunk is a whole group of a whole image.
static void grad_data_chunk(const void *argument, int64_t chunk, void *matrix) {
    const Job *job = argument;
    const ConvGeometry *g = job->g;
    const int64_t group = chunk % g->groups, image = chunk / g->groups;
    for (int64_t i = image * volume(g->input); i < (image + 1) * volume(g->input); i++)
        memset(job->x + (i * g->in_channels + group * job->inputs) * job->bytes, 0,
               (size_t)(job->inputs * job->bytes));
    const int64_t end = (image + 1) * volume(g->output);
    for (int64_t first = image * volume(g->output); first < end; first += job->rows) {
        const Share positions = {first, min64(job->rows, end - first)};
        blas_multiply(&(BlasProduct){.dtype = job->dtype,
                                     .m = positions.count,
                                     .n = job->depth,
                                     .k = job->outputs,
                                     .a = y_at(job, first, group * job->outputs),
                                     .b = job->w + group * job->outputs * job->depth * job->bytes,
                                     .c = matrix,
                                     .a_strides = {.row = g->out_channels, .column = 1},
                                     .b_strides = {.row = job->depth, .column = 1},
                                     .c_row = job->depth});
        visit_windows(job, group, positions, matrix, true);
    }
}

static char *filter_in_slice(const Job *job, int64_t slice, int64_t filter) {
    const int64_t size = job->depth * job->bytes;
    return slice ? job->partials + ((slice - 1) * job->g->out_channels + filter) * size
                 : job->w + filter * size;
}

static void grad_filter_chunk(const void *argument, int64_t chunk, void *matrix) {
    const Job *job = argument;
    const int64_t blocks = divide_up(job->outputs, FILTER_BLOCK);
    const int64_t group = chunk / blocks % job->g->groups, slice = chunk / blocks / job->g->groups;
    const Share filters = share_of(job->outputs, blocks, chunk % blocks);
    const int64_t filter = group * job->outputs + filters.first;
    const Share all = share_of(job->positions, job->slices, slice);
    for (int64_t done = 0; done < all.count; done += job->rows) {
        const Share positions = {all.first + done, min64(job->rows, all.count - done)};
        visit_windows(job, group, positions, matrix, false);
        blas_multiply(&(BlasProduct){.dtype = job->dtype,
                                     .m = filters.count,
                                     .n = job->depth,
                                     .k = positions.count,
                                     .a = y_at(job, positions.first, filter),
                                     .b = matrix,
                                     .c = filter_in_slice(job, slice, filter),
                                     .a_strides = {.row = 1, .column = job->g->out_channels},
                                     .b_strides = {.row = job->depth, .column = 1},
                                     .c_row = job->depth,
                                     .accumulate = done > 0});
    }
}

static reel_status grad_filter(Context *context, Job *job, int64_t matrix_bytes) {
    const int64_t count = job->g->out_channels * job->depth;
    job->slices =
        clamp64(min64(PARTIAL_ELEMENTS / count, job->positions / (4 * MAX_ROWS)), 1, MAX_SLICES);
    Block *block;
    Buffer partials;
    TRY(scratch_allocate(context, (size_t)((job->slices - 1) * count * job->bytes), &block,
                         &partials));
    job->partials = host(partials);
    const int64_t chunks = job->slices * job->g->groups * divide_up(job->outputs, FILTER_BLOCK);
    const reel_status status = blas_run(context, chunks, matrix_bytes, grad_filter_chunk, job);
    for (int64_t slice = 1; slice < job->slices && !status; slice++)
        add_run(job->dtype, job->w, filter_in_slice(job, slice, 0), count);
    block_free(block);
    return status;
}

reel_status unfolded_convolution(Context *context, ConvPass pass, const ConvArguments *arguments) {
    const ConvGeometry *g = &arguments->geometry;
    Job job = {.g = g,
               .dtype = arguments->dtype,
               .x = host(arguments->x),
               .w = host(arguments->w),
               .y = host(arguments->y),
               .bytes = real_bytes(arguments->dtype),
               .inputs = g->in_channels / g->groups,
               .outputs = g->out_channels / g->groups,
               .positions = g->batch * volume(g->output)};
    job.depth = volume(g->kernel) * job.inputs;
    job.rows = clamp64(UNFOLDED_ELEMENTS / job.depth, 1, MAX_ROWS);
    const int64_t matrix_bytes = job.rows * job.depth * job.bytes;
    if (pass == CONV_GRAD_FILTER) return grad_filter(context, &job, matrix_bytes);
    if (pass == CONV_GRAD_DATA)
        return blas_run(context, g->batch * g->groups, matrix_bytes, grad_data_chunk, &job);
    return blas_run(context, divide_up(job.positions, job.rows) * g->groups, matrix_bytes,
                    forward_chunk, &job);
}
