// Reductions along lanes.
#include "cpu/argmax.h"
#include "cpu/columns.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lane.h"
#include "cpu/kernels/simd.h"
#include "cpu/ranges.h"
#include "tensor/indexing_kernels.h"

typedef struct {
    ReduceKind kind;
    int64_t length;
    double divisor;
    void *out;
    const void *x;
} ReduceJob;

ALWAYS_INLINE double joined(ReduceKind kind, double a, double b) {
    return finds_extreme(kind) ? larger(a, b) : a + b;
}

// A minimum is the maximum of the negatives, with a divisor of -1.
ALWAYS_INLINE double term(ReduceKind kind, double x) {
    return kind == REDUCE_SUM_OF_SQUARES ? x * x : kind == REDUCE_MIN ? -x : x;
}

#define TEMPLATE "cpu/kernels/reduce.inc"
#include "cpu/kernels/each_real.h"

reel_status VARIANT(reduce)(Context *context, const Lanes *lanes, reel_dtype dtype, ReduceKind kind,
                            Buffer out, Buffer x) {
    if (finds_position(kind)) {
        cpu_argmax(context, lanes, dtype, kind == REDUCE_ARGMIN, out, x);
        return REEL_OK;
    }
    const double divisor = kind == REDUCE_MEAN  ? (double)lanes->length
                           : kind == REDUCE_MIN ? -1
                                                : 1;
    const ReduceJob job = {kind, lanes->length, divisor, host(out), host(x)};
    // A longer lane is a matrix of one column, which the threads can share.
    if (lanes->inner == 1 && lanes->length <= 2 * CHUNK_ELEMENTS) {
        run_ranges(context, lanes->outer, lanes->length, BY_DTYPE(dtype, reduce_lanes), &job);
        return REEL_OK;
    }
    return columns_reduce(context, lanes,
                          &(ColumnReduction){1, finds_extreme(kind), BY_DTYPE(dtype, gather),
                                             BY_DTYPE(dtype, finish), &job});
}
