// Connectionist temporal classification.
#include "cuda/kernels/ctc.h"

#include "cuda/launch.h"

static reel_status forward(Context *context, const CtcArguments *arguments, Buffer loss) {
    return launch_blocks(context, ctc_kernel(), arguments->batch, &(CtcLaunch){*arguments, loss});
}

static reel_status backward(Context *context, const CtcArguments *arguments,
                            const CtcGradient *gradient) {
    return launch_blocks(context, ctc_gradient_kernel(), arguments->batch,
                         &(CtcLaunch){*arguments, .gradient = *gradient});
}

const struct CtcKernels cuda_ctc = {forward, backward};
