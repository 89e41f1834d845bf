// Recurrent cells along a sequence: a product and a kernel for each step.
#include "cuda/kernels/recurrent.h"

#include "cuda/launch.h"
#include "cuda/table.h"

static reel_status steps_forward(Context *context, RecurrentLaunch *launch) {
    const Recurrence *r = &launch->recurrence;
    const int64_t width = cell_gates(r->kind) * r->units, slot = r->batch * r->units;
    MatmulArguments product = {r->dtype,
                               {1, r->batch, width, r->units, {0, r->units, 1}, {0, 1, r->units}},
                               .b = r->weight,
                               .out = launch->product};
    for (launch->turn = 0; launch->turn < r->steps; launch->turn++) {
        product.a =
            buffer_plus(r->hidden, slot_at(r, launch->turn) * slot * element_bytes(r->dtype));
        TRY(cuda_matmul(context, &product));
        TRY(launch_threads(context, recurrent_kernel(r->dtype), slot, launch));
    }
    return REEL_OK;
}

static reel_status steps_backward(Context *context, RecurrentLaunch *launch) {
    const Recurrence *r = &launch->recurrence;
    const int64_t width = cell_gates(r->kind) * r->units;
    const int64_t step_bytes = r->batch * width * element_bytes(r->dtype);
    MatmulArguments product = {r->dtype,
                               {1, r->batch, r->units, width, {0, width, 1}, {0, r->units, 1}},
                               .b = r->weight,
                               .out = launch->product};
    launch->product = (Buffer){0};
    for (launch->turn = r->steps - 1;; launch->turn--) {
        TRY(launch_threads(context, recurrent_gradient_kernel(r->dtype), r->batch * r->units,
                           launch));
        if (launch->turn == 0) return REEL_OK;
        product.a = buffer_plus(launch->gradient.sums, step_at(r, launch->turn) * step_bytes);
        TRY(cuda_matmul(context, &product));
        launch->product = product.out;
    }
}

static reel_status run_pass(Context *context, const Recurrence *r,
                            const RecurrenceGradient *gradient) {
    RecurrentLaunch launch = {*r, gradient ? *gradient : (RecurrenceGradient){0}};
    const int64_t count = r->batch * cell_gates(r->kind) * r->units;
    struct Block *block;
    TRY(services->scratch_allocate(context, (size_t)(count * element_bytes(r->dtype)), &block,
                                   &launch.product));
    const reel_status status = (gradient ? steps_backward : steps_forward)(context, &launch);
    services->scratch_free(block);
    return status;
}

static reel_status forward(Context *context, const Recurrence *r) {
    return run_pass(context, r, NULL);
}

const struct RecurrentKernels cuda_recurrent = {forward, run_pass};
