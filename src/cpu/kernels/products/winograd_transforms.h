// Winograd's F(m, r) on six points: m outputs of a filter of r taps, m + r = 7, from six
// multiplications. Along both axes, a 3x3 filter gives 4x4 outputs from 36 in place of 144.
//
// The points are 0, A, -A, B, -B and infinity, in that order. A and B are chosen to lose less to
// rounding than the customary 1 and 2.
#ifndef CPU_KERNELS_PRODUCTS_WINOGRAD_TRANSFORMS_H
#define CPU_KERNELS_PRODUCTS_WINOGRAD_TRANSFORMS_H

#include "cpu/kernels/products/panel.h"

enum { POINTS = 6, PLANES = POINTS * POINTS, MIN_SIDE = 2, MAX_SIDE = POINTS + 1 - MIN_SIDE };

// Calls function(..., side) with a side, of a filter or a tile, that the compiler knows.
#define WITH_SIDE(side, function, ...)                                                             \
    ((side) == 2   ? function(__VA_ARGS__, 2)                                                      \
     : (side) == 3 ? function(__VA_ARGS__, 3)                                                      \
     : (side) == 4 ? function(__VA_ARGS__, 4)                                                      \
                   : function(__VA_ARGS__, 5))

static const float POINT_A = 0.625F, POINT_B = 1.5F;

ALWAYS_INLINE void inputs_to_points(Floats to[POINTS], const Floats d[POINTS]) {
    const float a2 = POINT_A * POINT_A, b2 = POINT_B * POINT_B;
    const Floats even_a = d[4] - b2 * d[2], odd_a = d[3] - b2 * d[1];
    const Floats even_b = d[4] - a2 * d[2], odd_b = d[3] - a2 * d[1];
    to[0] = even_a - a2 * (d[2] - b2 * d[0]);
    to[1] = even_a + POINT_A * odd_a;
    to[2] = even_a - POINT_A * odd_a;
    to[3] = even_b + POINT_B * odd_b;
    to[4] = even_b - POINT_B * odd_b;
    to[5] = (d[5] - b2 * d[3]) - a2 * odd_a;
}

// Whatever is on the filter's side is divided by the product of the point's distances to the
// others.
ALWAYS_INLINE float scale_at(float point, bool of_filter) {
    const float a2 = POINT_A * POINT_A, b2 = POINT_B * POINT_B, square = point * point;
    if (!of_filter) return 1;
    return 1 / (point == 0 ? a2 * b2 : 2 * square * (2 * square - a2 - b2));
}

// The polynomial with these coefficients, at each point.
ALWAYS_INLINE void evaluate(Floats to[POINTS], const Floats *c, int count, bool of_filter) {
    to[0] = scale_at(0, of_filter) * c[0];
    UNROLLED for (int pair = 0; pair < 2; pair++) {
        const float point = pair ? POINT_B : POINT_A, scale = scale_at(point, of_filter);
        const float square = point * point;
        Floats even = scale * c[0], odd = c[1];
        if (count > 2) even += scale * square * c[2];
        if (count > 3) odd += square * c[3];
        if (count > 4) even += scale * square * square * c[4];
        to[2 * pair + 1] = even + scale * point * odd;
        to[2 * pair + 2] = even - scale * point * odd;
    }
    to[POINTS - 1] = c[count - 1];
}

// The transpose of evaluate(). The first point reaches only the first result, and the last only
// the last.
ALWAYS_INLINE void collect(Floats *to, const Floats m[POINTS], int count, bool of_filter) {
    const Floats by_a[] = {m[1] + m[2], m[1] - m[2]}, by_b[] = {m[3] + m[4], m[3] - m[4]};
    float a = scale_at(POINT_A, of_filter), b = scale_at(POINT_B, of_filter);
    UNROLLED for (int i = 0; i < count; i++, a *= POINT_A, b *= POINT_B) {
        Floats sum = a * by_a[i % 2];
        if (i == 0) sum += scale_at(0, of_filter) * m[0];
        if (i == count - 1) sum += m[POINTS - 1];
        to[i] = sum + b * by_b[i % 2];
    }
}

#endif
