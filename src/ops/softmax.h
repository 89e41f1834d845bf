#ifndef OPS_SOFTMAX_H
#define OPS_SOFTMAX_H

#include "tensor/array.h"

// The attributes of "softmax".
typedef struct {
    int axis;
    bool logarithm;
    Layout layout;
    Lanes lanes;
} Softmax;

#endif
