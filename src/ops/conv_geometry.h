// From a convolution's config and shapes to its checked geometry.
#ifndef OPS_CONV_GEOMETRY_H
#define OPS_CONV_GEOMETRY_H

#include "tensor/types.h"

#include <reel/conv.h>

// Everything that can be checked without the shapes. The kernel may be left out.
reel_status check_conv_config(const reel_conv_config *config, int axes, bool transposed);

// If `transposed`, the input is the geometry's y, and the geometry's x is the result.
reel_status conv_geometry(const reel_conv_config *config, const reel_shape *input,
                          const reel_shape *weight, bool transposed, ConvGeometry *geometry);

#endif
