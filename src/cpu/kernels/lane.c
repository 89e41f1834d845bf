#include "cpu/kernels/lane.h"

#include "cpu/columns.h"
#include "cpu/kernels/elementary.h"

typedef enum { FOLD_SUM, FOLD_DOT, FOLD_MAX, FOLD_MAX_NEGATED } Fold;

// Four vectors of float64 totals, which hide each other's latency.
enum { STRANDS = 2 * LANES };

ALWAYS_INLINE double folded(Fold fold, double total, double x, double y) {
    if (fold == FOLD_MAX_NEGATED) return larger(total, -x);
    return fold == FOLD_MAX ? larger(total, x) : total + (fold == FOLD_DOT ? x * y : x);
}

#define TEMPLATE "cpu/kernels/lane.inc"
#include "cpu/kernels/each_real.h"
