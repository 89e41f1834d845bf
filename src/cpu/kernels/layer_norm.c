// Normalising within samples. With one position, a group is a dense run that stays in the cache
// from its sums to its result. With more, each channel is summed over the positions, the groups are
// made from those sums, and a second sweep writes the result.
#include "cpu/columns.h"
#include "cpu/kernels/simd.h"
#include "cpu/ranges.h"
#include "cpu/scratch.h"
#include "tensor/layer_norm_kernels.h"

#include <math.h>

enum {
    STRANDS = LANES,    // two vectors of float64 for each of a group's two sums
    SWEEPS = 3,         // the work on an element, in plain sweeps
    MIN_SHARE_ROWS = 8, // so that the shares' sums take less memory than x
};

typedef struct {
    LayerNormArguments norm;
    const void *gradient; // NULL in the forward pass
    void *out;            // y, or x's gradient
    void *weight_gradient, *bias_gradient;
    int64_t groups; // in a sample
    // Two sums for each channel, [shares, 2, channels], where a share is a sample if there are
    // several positions. Forward they are of the distance from a pivot and of its square, and
    // backward of the gradient and of its product with the normalised x.
    double *sums;
    int64_t shares;
} Job;

typedef struct {
    double first, second;
} Sums;

static int64_t sample_at(const LayerNormArguments *norm, int64_t offset) {
    return offset / (norm->positions * norm->channels);
}

static void keep_sums(const void *argument, int64_t first, int64_t count, Totals totals) {
    const Job *job = argument;
    const int64_t channels = job->norm.channels;
    double *sums = job->sums + first / channels * 2 * channels + first % channels;
    for (int k = 0; k < 2; k++)
        memcpy(sums + k * channels, totals[k], (size_t)count * sizeof *sums);
}

#define TEMPLATE "cpu/kernels/layer_norm.inc"
#include "cpu/kernels/each_real.h"

static reel_status allocate_sums(Context *context, Job *job, Block **block) {
    Buffer sums;
    TRY(scratch_allocate(context, (size_t)(job->shares * 2 * job->norm.channels) * sizeof(double),
                         block, &sums));
    job->sums = host(sums);
    return REEL_OK;
}

static reel_status sum_channels(Context *context, const Job *job, const Lanes *lanes) {
    const ColumnReduction reduction = {
        .totals = 2, .gather = BY_DTYPE(job->norm.dtype, gather), .finish = keep_sums, .job = job};
    return columns_reduce(context, lanes, &reduction);
}

static reel_status forward(Context *context, const LayerNormArguments *norm, Buffer y) {
    Job job = {*norm, .out = host(y), .groups = norm->channels / norm->width,
               .shares = norm->batch};
    const int64_t groups = norm->batch * job.groups;
    if (norm->positions == 1) {
        run_ranges(context, groups, SWEEPS * norm->width, BY_DTYPE(norm->dtype, normalise_runs),
                   &job);
        return REEL_OK;
    }
    const Lanes lanes = {norm->batch, norm->positions, norm->channels};
    Block *block;
    TRY(allocate_sums(context, &job, &block));
    const reel_status status = sum_channels(context, &job, &lanes);
    if (!status) {
        run_ranges(context, groups, norm->width, BY_DTYPE(norm->dtype, measure_groups), &job);
        columns_sweep(context, &lanes, BY_DTYPE(norm->dtype, normalise_lines), &job);
    }
    block_free(block);
    return status;
}

static reel_status backward(Context *context, const LayerNormArguments *norm,
                            const LayerNormGradients *gradients) {
    const int64_t worthwhile =
        min64(norm->batch / MIN_SHARE_ROWS, norm->batch * norm->channels / CHUNK_ELEMENTS);
    Job job = {.norm = *norm,
               .gradient = host(gradients->y),
               .out = host(gradients->x),
               .weight_gradient = host(gradients->weight),
               .bias_gradient = host(gradients->bias),
               .groups = norm->channels / norm->width,
               .shares = norm->positions == 1 ? clamp64(worthwhile, 1, MAX_THREADS) : norm->batch};
    const Lanes lanes = {norm->batch, norm->positions, norm->channels};
    Block *block;
    TRY(allocate_sums(context, &job, &block));
    const reel_status status = norm->positions == 1 ? REEL_OK : sum_channels(context, &job, &lanes);
    if (!status) {
        if (norm->positions == 1)
            thread_pool_run(context->threads, job.shares, BY_DTYPE(norm->dtype, gradient_runs),
                            &job);
        else if (job.out)
            columns_sweep(context, &lanes, BY_DTYPE(norm->dtype, gradient_lines), &job);
        run_ranges(context, norm->channels, job.shares, BY_DTYPE(norm->dtype, add_shares), &job);
    }
    block_free(block);
    return status;
}

extern const struct LayerNormKernels VARIANT(layer_norm);
const struct LayerNormKernels VARIANT(layer_norm) = {forward, backward};
