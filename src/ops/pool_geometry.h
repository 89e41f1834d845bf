// From a pooling config and an input's shape to the checked geometry.
#ifndef OPS_POOL_GEOMETRY_H
#define OPS_POOL_GEOMETRY_H

#include "tensor/types.h"

#include <reel/pool.h>

// Everything that can be checked without the input.
reel_status check_pool_config(const reel_pool_config *config, int axes, bool is_max);

reel_status pool_geometry(const reel_pool_config *config, const reel_shape *input, bool is_max,
                          PoolGeometry *geometry);

reel_status adaptive_pool_geometry(const reel_shape *size, const reel_shape *input,
                                   PoolGeometry *geometry);

#endif
