// Reducing one dense lane. Totals are kept in float64.
#ifndef CPU_KERNELS_LANE_H
#define CPU_KERNELS_LANE_H

#include "cpu/cpu.h"

// The sum of exp(x - largest) is `sum`. So softmax is exp(x - largest) / sum.
typedef struct {
    double largest, sum;
} Normaliser;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DECLARE_LANE_FUNCTIONS(Type, suffix)                                                       \
    double VARIANT(lane_sum_##suffix)(const Type *x, int64_t count);                               \
    double VARIANT(lane_dot_##suffix)(const Type *x, const Type *y, int64_t count);                \
    double VARIANT(lane_max_##suffix)(const Type *x, int64_t count); /* NaN wins */                \
    double VARIANT(lane_max_negated_##suffix)(const Type *x, int64_t count);                       \
    /* Leaves the exponentials in `powers`, unless that is NULL. */                                \
    Normaliser VARIANT(lane_normaliser_##suffix)(const Type *x, int64_t count, Type *powers);
// NOLINTEND(bugprone-macro-parentheses)

DECLARE_LANE_FUNCTIONS(float, f32)
DECLARE_LANE_FUNCTIONS(double, f64)

#endif
