// For backward rules whose kernel writes several gradients at once.
#ifndef OPS_FUSED_H
#define OPS_FUSED_H

#include "autograd/operation.h"

// Unless `status` is a failure, gives each of the first `count` operands that needs a gradient its
// array of `made`. It releases them all, and returns `status`.
static inline reel_status backward_results(Backward *pass, reel_status status, Array *made,
                                           size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (pass->operands[i].needed && !status)
            pass->operands[i].gradient = backward_result(pass, REEL_OK, &made[i]);
        array_release(&made[i]);
    }
    return status;
}

#endif
