// A Scalar as one element in memory.
#ifndef TENSOR_SCALAR_H
#define TENSOR_SCALAR_H

#include "tensor/convert.h"
#include "tensor/types.h"

typedef union {
    float float32;
    double float64;
    int64_t int64;
    uint16_t half;
    uint8_t byte;
} Element;

static inline Element element_of(Scalar scalar, reel_dtype dtype) {
    Element element = {.int64 = 0};
    if (dtype_is_float(dtype))
        write_double(dtype, &element, 0, scalar.real);
    else
        write_int64(dtype, &element, 0, scalar.integer);
    return element;
}

#endif
