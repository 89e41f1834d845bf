#ifndef OPS_ARITHMETIC_H
#define OPS_ARITHMETIC_H

#include <reel/arithmetic.h>

// weight * value, but zero wherever the weight is, even if the value is infinite.
reel_tensor weigh(reel_tape tape, reel_tensor weight, reel_tensor value);

#endif
