// Winograd's F(4, 3): four outputs of a three-tap filter from six multiplications. Applied along
// both axes, it gives a 4x4 tile of outputs from 36 multiplications in place of 144.
//
// The points are 0, A, -A, B, -B and infinity, in that order. These lose about a third as much to
// rounding as the customary 1 and 2.
#ifndef CPU_KERNELS_PRODUCTS_WINOGRAD_TRANSFORMS_H
#define CPU_KERNELS_PRODUCTS_WINOGRAD_TRANSFORMS_H

#include "cpu/kernels/simd.h"

enum { TAPS = 3, TILE = 4, POINTS = 6, PLANES = POINTS * POINTS };

static const float A = 0.625F, A2 = 0.390625F, A3 = 0.244140625F, B = 1.5F, B2 = 2.25F, B3 = 3.375F;

// The reciprocal of the product of a point's distances to the others.
#define SCALE_0 (1 / (A2 * B2))
#define SCALE_A (1 / (2 * A2 * (A2 - B2)))
#define SCALE_B (1 / (2 * B2 * (B2 - A2)))

ALWAYS_INLINE void inputs_to_points(Floats to[POINTS], const Floats d[POINTS]) {
    const Floats even_a = d[4] - B2 * d[2], odd_a = d[3] - B2 * d[1];
    const Floats even_b = d[4] - A2 * d[2], odd_b = d[3] - A2 * d[1];
    to[0] = even_a - A2 * (d[2] - B2 * d[0]);
    to[1] = even_a + A * odd_a;
    to[2] = even_a - A * odd_a;
    to[3] = even_b + B * odd_b;
    to[4] = even_b - B * odd_b;
    to[5] = (d[5] - B2 * d[3]) - A2 * odd_a;
}

ALWAYS_INLINE void taps_to_points(Floats to[POINTS], const Floats g[TAPS]) {
    const Floats even_a = SCALE_A * g[0] + SCALE_A * A2 * g[2];
    const Floats even_b = SCALE_B * g[0] + SCALE_B * B2 * g[2];
    to[0] = SCALE_0 * g[0];
    to[1] = even_a + SCALE_A * A * g[1];
    to[2] = even_a - SCALE_A * A * g[1];
    to[3] = even_b + SCALE_B * B * g[1];
    to[4] = even_b - SCALE_B * B * g[1];
    to[5] = g[2];
}

// The first point reaches only the first output, and the last only the last.
ALWAYS_INLINE void points_to_outputs(Floats to[TILE], const Floats m[POINTS]) {
    const Floats sum_a = m[1] + m[2], gap_a = m[1] - m[2], sum_b = m[3] + m[4], gap_b = m[3] - m[4];
    to[0] = m[0] + sum_a + sum_b;
    to[1] = A * gap_a + B * gap_b;
    to[2] = A2 * sum_a + B2 * sum_b;
    to[3] = m[5] + A3 * gap_a + B3 * gap_b;
}

// The filter gradient uses the transposes of the last two.
ALWAYS_INLINE void outputs_to_points(Floats to[POINTS], const Floats y[TILE]) {
    const Floats even_a = y[0] + A2 * y[2], odd_a = y[1] + A2 * y[3];
    const Floats even_b = y[0] + B2 * y[2], odd_b = y[1] + B2 * y[3];
    to[0] = y[0];
    to[1] = even_a + A * odd_a;
    to[2] = even_a - A * odd_a;
    to[3] = even_b + B * odd_b;
    to[4] = even_b - B * odd_b;
    to[5] = y[3];
}

ALWAYS_INLINE void points_to_taps(Floats to[TAPS], const Floats m[POINTS]) {
    const Floats sum_a = m[1] + m[2], gap_a = m[1] - m[2], sum_b = m[3] + m[4], gap_b = m[3] - m[4];
    to[0] = SCALE_0 * m[0] + SCALE_A * sum_a + SCALE_B * sum_b;
    to[1] = SCALE_A * A * gap_a + SCALE_B * B * gap_b;
    to[2] = m[5] + SCALE_A * A2 * sum_a + SCALE_B * B2 * sum_b;
}

#endif
