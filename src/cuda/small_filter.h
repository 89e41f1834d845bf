// The gradient of a small filter in strict float32. The engines that cuDNN offers for it without
// tensor cores or atomics never split the long sum, which leaves most of a GPU idle.
#ifndef CUDA_SMALL_FILTER_H
#define CUDA_SMALL_FILTER_H

#include "cuda/module.h"

bool is_small_filter(const Context *context, const ConvArguments *conv);
reel_status small_filter_gradient(Context *context, const ConvArguments *conv);

#endif
