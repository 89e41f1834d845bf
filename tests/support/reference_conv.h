// Products and convolutions as their definitions read, in float64.
#ifndef SUPPORT_REFERENCE_CONV_H
#define SUPPORT_REFERENCE_CONV_H

#include "cpu/convolution.h"

// Writes y, x or w, by the pass, from the other two.
void reference_conv(ConvPass pass, const ConvGeometry *geometry, double *x, double *w, double *y);

void reference_matmul(const MatmulGeometry *geometry, const double *a, const double *b,
                      double *out);

#endif
