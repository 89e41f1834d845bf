// A convolution and the BatchNorm after it, as one pass for evaluation.
#ifndef OPS_CONV_NORM_H
#define OPS_CONV_NORM_H

#include <reel/conv.h>
#include <reel/norm.h>

// Whether the tape records nothing, and such a BatchNorm would use its running statistics. A trace
// keeps the two apart, so that the BatchNorm's tensors keep their names.
bool conv_norm_folds(reel_tape tape, const reel_batch_norm_config *config);

// reel_batch_norm() of reel_conv(), where conv_norm_folds() holds, the convolution has no
// activation, and there are running statistics.
reel_tensor conv_norm(reel_tape tape, reel_tensor x, reel_tensor weight, reel_tensor bias,
                      const reel_conv_config *conv_config, const reel_batch_norm_tensors *tensors,
                      const reel_batch_norm_config *norm_config);

#endif
