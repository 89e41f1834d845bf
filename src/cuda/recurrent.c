// The steps of recurrent cells.
#include "cuda/kernels/recurrent.h"

#include "cuda/launch.h"

static reel_status step(Context *context, const Recurrence *r, int64_t turn, Buffer product) {
    RecurrentLaunch launch = {*r, .turn = turn, .product = product};
    return launch_threads(context, recurrent_kernel(r->dtype), r->batch * r->units, &launch);
}

static reel_status step_gradient(Context *context, const Recurrence *r,
                                 const RecurrenceGradient *gradient, int64_t turn, Buffer product) {
    RecurrentLaunch launch = {*r, *gradient, turn, product};
    return launch_threads(context, recurrent_gradient_kernel(r->dtype), r->batch * r->units,
                          &launch);
}

const struct RecurrentKernels cuda_recurrent = {step, step_gradient};
