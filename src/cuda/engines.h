// Running a convolution on cuDNN, with the engine that the session has chosen for it.
#ifndef CUDA_ENGINES_H
#define CUDA_ENGINES_H

#include "cuda/plan.h"

// `ran` becomes false if cuDNN has no engine for the problem.
reel_status engine_convolve(Context *context, const ConvProblem *problem,
                            const Buffer tensors[CONV_TENSORS], bool *ran);

#endif
