// Softmax with cross-entropy against labels, and its gradient.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lane.h"
#include "cpu/kernels/simd.h"
#include "cpu/ranges.h"
#include "tensor/convert.h"

#include <inttypes.h>

// A row is as much work as this many sweeps over it, and as this many elements more.
enum { ROW_SWEEPS = 4, ROW_OVERHEAD = 128 };

typedef struct {
    const CrossEntropyArguments *arguments;
    void *out; // forward, each row's loss in float64
} LossJob;

static int64_t label_of(const CrossEntropyArguments *arguments, int64_t row) {
    return ((const int64_t *)host(arguments->labels))[row];
}

static bool is_ignored(const CrossEntropyArguments *arguments, int64_t label) {
    return arguments->ignore && label == arguments->ignore_index;
}

static double class_weight(const CrossEntropyArguments *arguments, int64_t label) {
    const void *weights = host(arguments->class_weight);
    return weights ? read_double(arguments->dtype, weights, label) : 1;
}

static reel_status check_labels(const CrossEntropyArguments *arguments) {
    for (int64_t row = 0; row < arguments->rows; row++) {
        const int64_t label = label_of(arguments, row);
        if ((label < 0 || label >= arguments->classes) && !is_ignored(arguments, label))
            return fail(REEL_ERROR_ARGUMENT,
                        "label %" PRId64 " at position %" PRId64 " is out of range for %" PRId64
                        " classes",
                        label, row, arguments->classes);
    }
    return REEL_OK;
}

// A target of zero cancels even a logarithm of minus infinity.
static double weighed(double target, double value) {
    return target == 0 ? 0 : target * value;
}

#define TEMPLATE "cpu/kernels/cross_entropy.inc"
#include "cpu/kernels/each_real.h"

static void run_rows(Context *context, const CrossEntropyArguments *arguments,
                     RangeFunction function, Buffer out) {
    run_ranges(context, arguments->rows, ROW_SWEEPS * arguments->classes + ROW_OVERHEAD, function,
               &(LossJob){arguments, host(out)});
}

static double mean_divisor(const CrossEntropyArguments *arguments) {
    double sum = 0;
    for (int64_t row = 0; row < arguments->rows; row++) {
        const int64_t label = label_of(arguments, row);
        if (!is_ignored(arguments, label)) sum += class_weight(arguments, label);
    }
    return sum;
}

reel_status VARIANT(cross_entropy)(Context *context, const CrossEntropyArguments *arguments) {
    TRY(check_labels(arguments));
    Block *block;
    Buffer scratch;
    TRY(scratch_allocate(context, (size_t)arguments->rows * sizeof(double), &block, &scratch));
    const reel_dtype dtype = arguments->dtype;
    run_rows(context, arguments, BY_DTYPE(dtype, row_losses), scratch);
    const double *losses = host(scratch);
    const double divisor = arguments->reduction == REEL_REDUCE_MEAN ? mean_divisor(arguments) : 1;
    write_double(dtype, host(arguments->divisor), 0, divisor);
    if (arguments->reduction == REEL_REDUCE_NONE) {
        for (int64_t row = 0; row < arguments->rows; row++)
            write_double(dtype, host(arguments->loss), row, losses[row]);
    } else {
        write_double(dtype, host(arguments->loss), 0,
                     VARIANT(lane_sum_f64)(losses, arguments->rows) / divisor);
    }
    block_free(block);
    return REEL_OK;
}

reel_status VARIANT(cross_entropy_gradient)(Context *context,
                                            const CrossEntropyArguments *arguments, Buffer out) {
    TRY(check_labels(arguments));
    run_rows(context, arguments, BY_DTYPE(arguments->dtype, row_gradients), out);
    return REEL_OK;
}
