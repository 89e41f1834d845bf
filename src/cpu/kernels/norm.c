// Batch normalisation: two sweeps forward, and two backward.
#include "cpu/columns.h"
#include "cpu/kernels/activate.h"
#include "cpu/kernels/formulas.h"
#include "cpu/kernels/kernels.h"

// Per channel, repeated out to columns_extent(). With `centred` for x - MEAN,
//     y = activation(centred * SCALE + SHIFT + residual)
//     x's gradient = (d - D_MEAN - centred * D_SLOPE) * SCALE
enum { MEAN, SCALE, SHIFT, D_MEAN, D_SLOPE, COEFFICIENTS };

// Where the backward loops get d. ReLU is common enough to be part of them. Any other activation's
// gradient is worked out beforehand, a few lines at a time.
typedef enum { D_GIVEN, D_RELU_OF_X, D_RELU_OF_Y } Source;

typedef struct {
    const NormArguments *norm;
    const NormGradient *gradient;
    int64_t count; // as norm_gradient_apply's
    Buffer out, residual;
    void *coefficient[COEFFICIENTS];
} NormJob;

static Lanes lanes_of(const NormArguments *norm) {
    return (Lanes){1, norm->rows, norm->channels};
}

static Source source_of(const NormJob *job) {
    if (job->norm->activation.kind != REEL_RELU) return D_GIVEN;
    return job->gradient->had_residual ? D_RELU_OF_Y : D_RELU_OF_X;
}

#define TEMPLATE "cpu/kernels/norm_forward.inc"
#include "cpu/kernels/each_real.h"

#define TEMPLATE "cpu/kernels/norm_backward.inc"
#include "cpu/kernels/each_real.h" // NOLINT(readability-duplicate-include)

static reel_status find_coefficients(Context *context, NormJob *job, Block **block) {
    const Lanes lanes = lanes_of(job->norm);
    const int64_t extent = columns_extent(&lanes);
    const size_t bytes = (size_t)round_up(extent, 16) * reel_dtype_size(job->norm->dtype);
    Buffer scratch;
    TRY(scratch_allocate(context, COEFFICIENTS * bytes, block, &scratch));
    for (size_t k = 0; k < COEFFICIENTS; k++)
        job->coefficient[k] = (char *)host(scratch) + k * bytes;
    BY_DTYPE(job->norm->dtype, fill_coefficients)(job, extent);
    return REEL_OK;
}

static reel_status sweep(Context *context, NormJob *job,
                         void (*visit)(const void *job, Lines lines)) {
    const Lanes lanes = lanes_of(job->norm);
    Block *block;
    TRY(find_coefficients(context, job, &block));
    columns_sweep(context, &lanes, visit, job);
    block_free(block);
    return REEL_OK;
}

reel_status VARIANT(norm_statistics)(Context *context, const NormArguments *norm) {
    const Lanes lanes = lanes_of(norm);
    return columns_reduce(context, &lanes,
                          &(ColumnReduction){2, false, BY_DTYPE(norm->dtype, gather_moments),
                                             BY_DTYPE(norm->dtype, finish_moments), norm});
}

reel_status VARIANT(norm_apply)(Context *context, const NormArguments *norm, Buffer y,
                                Buffer residual) {
    NormJob job = {.norm = norm, .out = y, .residual = residual};
    return sweep(context, &job, BY_DTYPE(norm->dtype, apply));
}

reel_status VARIANT(norm_gradient_sums)(Context *context, const NormArguments *norm,
                                        const NormGradient *gradient) {
    const Lanes lanes = lanes_of(norm);
    NormJob job = {.norm = norm, .gradient = gradient};
    Block *block;
    TRY(find_coefficients(context, &job, &block));
    const reel_status status =
        columns_reduce(context, &lanes,
                       &(ColumnReduction){2, false, BY_DTYPE(norm->dtype, gather_sums),
                                          BY_DTYPE(norm->dtype, finish_sums), &job});
    block_free(block);
    return status;
}

reel_status VARIANT(norm_gradient_apply)(Context *context, const NormArguments *norm,
                                         const NormGradient *gradient, int64_t count,
                                         Buffer x_gradient, Buffer residual_gradient) {
    NormJob job = {norm, gradient, x_gradient.address ? count : 0, x_gradient, residual_gradient};
    return sweep(context, &job, BY_DTYPE(norm->dtype, apply_gradient));
}
