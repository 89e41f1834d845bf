// The argument of ctc.cu's kernels, which take a block for each sample.
#ifndef CUDA_KERNELS_CTC_H
#define CUDA_KERNELS_CTC_H

#include "cuda/kernels/grids.h"
#include "tensor/ctc_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    CtcArguments arguments;
    Buffer loss;
    CtcGradient gradient;
} CtcLaunch;

Kernel ctc_kernel(void);
Kernel ctc_gradient_kernel(void);

#ifdef __cplusplus
}
#endif

#endif
