// Reductions over some axes, or REEL_ALL_AXES. With `keepdim` those axes stay, with size 1.
#ifndef REEL_REDUCE_H
#define REEL_REDUCE_H

#include <reel/types.h>

// Over no elements, a sum is 0 and a mean is NaN.
REEL_API reel_tensor reel_sum(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);
REEL_API reel_tensor reel_mean(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);

// NaN propagates, and ties share the gradient equally. No elements is an error.
REEL_API reel_tensor reel_max(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);
REEL_API reel_tensor reel_min(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);

// The int64 position of the first maximum or minimum along an axis, or of the first NaN.
REEL_API reel_tensor reel_argmax(reel_tape tape, reel_tensor x, int axis, bool keepdim);
REEL_API reel_tensor reel_argmin(reel_tape tape, reel_tensor x, int axis, bool keepdim);

// sum((x - mean)^2) / max(n - correction, 0) over n elements, and its square root. A correction of
// 1 is PyTorch's default, and 0 gives the population's. Both stay accurate where the mean dwarfs
// the spread. Where the standard deviation is zero, so is its gradient.
REEL_API reel_tensor reel_variance(reel_tape tape, reel_tensor x, double correction, reel_axes axes,
                                   bool keepdim);
REEL_API reel_tensor reel_std(reel_tape tape, reel_tensor x, double correction, reel_axes axes,
                              bool keepdim);

// sum(|x|^p)^(1 / p). For p = INFINITY it is the largest |x|, for -INFINITY the smallest, and for 0
// the number of elements that are not zero. Elements that are zero get a gradient of zero.
REEL_API reel_tensor reel_vector_norm(reel_tape tape, reel_tensor x, double p, reel_axes axes,
                                      bool keepdim);

// log(sum(exp(x))), without overflow. Over no elements, or only minus infinities, it is minus
// infinity; the latter get a gradient of NaN, as in PyTorch.
REEL_API reel_tensor reel_logsumexp(reel_tape tape, reel_tensor x, reel_axes axes, bool keepdim);

// The sums along an axis up to each element, in x's shape.
REEL_API reel_tensor reel_cumsum(reel_tape tape, reel_tensor x, int axis);

// The k largest elements along an axis, largest first, or the k smallest, smallest first; so the
// whole length sorts. Equal elements keep their order, and NaN is larger than everything. It takes
// every dtype. Unless `indices` is NULL, it gets their int64 positions, or a failed handle.
REEL_API reel_tensor reel_top_k(reel_tape tape, reel_tensor x, int axis, int64_t k, bool smallest,
                                reel_tensor *indices);

#endif
