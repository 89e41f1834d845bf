// Softmax, its logarithm and their gradients. Dense lanes are worked one by one, and strided lanes
// a panel of neighbours at a time.
#include "cpu/columns.h"
#include "cpu/kernels/activate.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lane.h"
#include "cpu/kernels/simd.h"
#include "cpu/ranges.h"

enum { PANEL = 256, SWEEPS = 4 };

typedef struct {
    Lanes lanes;
    bool logarithm;
    void *out;
    const void *x, *y; // backward, x is the gradient
} SoftmaxJob;

static Lines panel_at(const Lanes *lanes, int64_t index) {
    const int64_t panels = divide_up(lanes->inner, PANEL), column = index % panels * PANEL;
    return (Lines){index / panels * lanes->length * lanes->inner + column, lanes->inner,
                   lanes->length, min64(PANEL, lanes->inner - column), column};
}

#define TEMPLATE "cpu/kernels/softmax.inc"
#include "cpu/kernels/each_real.h"

static reel_status run(Context *context, const SoftmaxJob *job, RangeFunction dense,
                       RangeFunction strided) {
    const Lanes *lanes = &job->lanes;
    run_ranges(context, lanes->outer * divide_up(lanes->inner, PANEL),
               SWEEPS * lanes->length * min64(lanes->inner, PANEL),
               lanes->inner == 1 ? dense : strided, job);
    return REEL_OK;
}

reel_status VARIANT(softmax)(Context *context, const Lanes *lanes, reel_dtype dtype, bool logarithm,
                             Buffer out, Buffer x) {
    const SoftmaxJob job = {*lanes, logarithm, host(out), host(x)};
    return run(context, &job, BY_DTYPE(dtype, softmax_lanes), BY_DTYPE(dtype, softmax_panels));
}

reel_status VARIANT(softmax_gradient)(Context *context, const Lanes *lanes, reel_dtype dtype,
                                      bool logarithm, Buffer out, Buffer gradient, Buffer y) {
    const SoftmaxJob job = {*lanes, logarithm, host(out), host(gradient), host(y)};
    return run(context, &job, BY_DTYPE(dtype, gradient_lanes), BY_DTYPE(dtype, gradient_panels));
}
