// Elementwise arithmetic and comparisons. Shapes broadcast as in NumPy. Operands must have one
// dtype and one device: nothing converts silently.
#ifndef REEL_ARITHMETIC_H
#define REEL_ARITHMETIC_H

#include <reel/types.h>

REEL_API reel_tensor reel_add(reel_tape tape, reel_tensor a, reel_tensor b);
REEL_API reel_tensor reel_sub(reel_tape tape, reel_tensor a, reel_tensor b);
REEL_API reel_tensor reel_mul(reel_tape tape, reel_tensor a, reel_tensor b);
REEL_API reel_tensor reel_div(reel_tape tape, reel_tensor a, reel_tensor b);
REEL_API reel_tensor reel_pow(reel_tape tape, reel_tensor a, reel_tensor b);

// NaN propagates, and a tie shares the gradient equally.
REEL_API reel_tensor reel_minimum(reel_tape tape, reel_tensor a, reel_tensor b);
REEL_API reel_tensor reel_maximum(reel_tape tape, reel_tensor a, reel_tensor b);

// Either bound may be infinite. The gradient passes where low <= x <= high.
REEL_API reel_tensor reel_clamp(reel_tape tape, reel_tensor x, double low, double high);

// With a number on the right.
REEL_API reel_tensor reel_add_scalar(reel_tape tape, reel_tensor a, double b);
REEL_API reel_tensor reel_sub_scalar(reel_tape tape, reel_tensor a, double b);
REEL_API reel_tensor reel_mul_scalar(reel_tape tape, reel_tensor a, double b);
REEL_API reel_tensor reel_div_scalar(reel_tape tape, reel_tensor a, double b);
REEL_API reel_tensor reel_pow_scalar(reel_tape tape, reel_tensor a, double b);

// With a number on the left.
REEL_API reel_tensor reel_scalar_sub(reel_tape tape, double a, reel_tensor b);
REEL_API reel_tensor reel_scalar_div(reel_tape tape, double a, reel_tensor b);
REEL_API reel_tensor reel_scalar_pow(reel_tape tape, double a, reel_tensor b);

// Only REEL_NOT_EQUAL holds for a NaN.
typedef enum reel_comparison {
    REEL_EQUAL = 0,
    REEL_NOT_EQUAL = 1,
    REEL_LESS = 2,
    REEL_LESS_EQUAL = 3,
    REEL_GREATER = 4,
    REEL_GREATER_EQUAL = 5
} reel_comparison;

// A bool tensor, from operands of any one dtype. An integer dtype must hold the number exactly.
REEL_API reel_tensor reel_compare(reel_tape tape, reel_tensor a, reel_comparison comparison,
                                  reel_tensor b);
REEL_API reel_tensor reel_compare_scalar(reel_tape tape, reel_tensor a, reel_comparison comparison,
                                         double b);

// a where the bool tensor `condition` holds, and b elsewhere.
REEL_API reel_tensor reel_where(reel_tape tape, reel_tensor condition, reel_tensor a,
                                reel_tensor b);

#endif
