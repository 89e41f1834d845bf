#ifndef OPS_ARITHMETIC_H
#define OPS_ARITHMETIC_H

#include "tensor/functions.h"

#include <reel/arithmetic.h>

// A scalar with the dtype and device of `like`; or `like` itself, if that is a failed handle.
reel_tensor number_like(reel_tape tape, reel_tensor like, double value);

// weight * value, but zero wherever the weight is, even if the value is infinite.
reel_tensor weigh(reel_tape tape, reel_tensor weight, reel_tensor value);

// The attributes of an operation with a number. Those of one with two tensors are a BinaryKind.
typedef struct {
    BinaryKind kind;
    double number;
    bool number_first;
} WithScalar;

#endif
