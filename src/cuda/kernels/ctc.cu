// Connectionist temporal classification. A block's threads share the states of each step.
#include "cuda/kernels/ctc.h"

#include "cuda/kernels/elements.cuh"

#define CTC_FUNCTION DEVICE_INLINE
#define CTC_ELEMENTS(Type, buffer) elements<Type>(buffer)
#include "tensor/ctc.inc"

namespace {

KERNEL losses(GIVEN(CtcLaunch) launch) {
    const CtcSample sample = ctc_sample(&launch.arguments, blockIdx.x);
    for (int64_t t = 0; t < sample.steps; t++) {
        for (int64_t s = threadIdx.x; s < sample.states; s += blockDim.x)
            ctc_write_alpha(&sample, t, s);
        __syncthreads();
    }
    if (threadIdx.x == 0) ctc_write_loss(&sample, launch.loss);
}

KERNEL gradients(GIVEN(CtcLaunch) launch) {
    const CtcSample sample = ctc_sample(&launch.arguments, blockIdx.x);
    for (int64_t t = sample.steps - 1; t >= 0; t--) {
        for (int64_t s = threadIdx.x; s < sample.states; s += blockDim.x)
            ctc_write_beta(&sample, launch.gradient.beta, t, s);
        __syncthreads();
    }
    // States share classes, so one thread adds up a whole step, in order.
    for (int64_t t = threadIdx.x; t < sample.steps; t += blockDim.x)
        ctc_write_gradient(&sample, &launch.gradient, t);
}

} // namespace

Kernel ctc_kernel(void) {
    return kernel_of(losses);
}

Kernel ctc_gradient_kernel(void) {
    return kernel_of(gradients);
}
