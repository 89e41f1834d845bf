#ifndef OPS_COMPARE_H
#define OPS_COMPARE_H

#include <reel/arithmetic.h>

// The attributes of "compare".
typedef struct {
    reel_comparison comparison;
    double number; // if there is no second operand
} Comparison;

#endif
