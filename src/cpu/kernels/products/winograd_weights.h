// Filters to Winograd's planes, and their gradients back.
#ifndef CPU_KERNELS_PRODUCTS_WINOGRAD_WEIGHTS_H
#define CPU_KERNELS_PRODUCTS_WINOGRAD_WEIGHTS_H

#include "cpu/kernels/products/winograd_tiles.h"

// Some channels of y, and some of x's cells.
typedef struct {
    Share filters, inputs;
} Patch;

// Writes one panel of each plane: a row for each of the patch's channels of the source, and a
// column for each of the target. With `transposed`, those are y and x, and the taps are reversed.
void VARIANT(transform_filters)(const Tiling *tiling, bool transposed, const float *w, Patch patch,
                                float *panel, int64_t plane);

// Writes, or adds to, a patch of w from planes [filters, padded inputs] that hold just that.
// Returns whether the sums were finite.
bool VARIANT(collect_filters)(const Tiling *tiling, const Planes *planes, Patch patch, float *w,
                              bool accumulate);

#endif
