#ifndef OPS_POOL_H
#define OPS_POOL_H

#include "tensor/geometry.h"

#include <reel/pool.h>

// The attributes of "pool".
typedef struct {
    bool is_max;
    const reel_pool_config *config;
    const reel_shape *size; // if adaptive
    bool settled;           // the geometry is known, and the two above are not looked at
    bool adjoint;           // from y to x
    PoolGeometry geometry;
} Pool;

#endif
