// What convolution and pooling share: settings with an entry for each spatial axis.
#ifndef OPS_SPATIAL_H
#define OPS_SPATIAL_H

#include "tensor/types.h"

// The bound on every size and setting, which keeps their products within 64 bits.
#define SPATIAL_LIMIT INT32_MAX

// Fails unless the shape is [batch, channels, 1 to 3 spatial sizes], each of the latter positive.
reel_status check_spatial_shape(const reel_shape *shape, const char *role);

// The first `axes` entries are all positive or, unless `required`, all zero. The rest are zero.
reel_status check_positive_setting(const int64_t setting[SPATIAL_AXES], const char *name, int axes,
                                   bool required);

// The first `axes` entries are at least `low`. The rest are zero.
reel_status check_amounts(const int64_t setting[SPATIAL_AXES], const char *name, int axes,
                          int64_t low);

bool any_is_set(const int64_t setting[SPATIAL_AXES]);

// Moves `axes` entries to the end of a geometry's array. Leading entries, and zeros, become
// `usual`.
void spatial_align(int64_t aligned[SPATIAL_AXES], const int64_t *given, int axes, int64_t usual);

// [first, second, the last `axes` of `sizes`].
reel_shape spatial_shape(int64_t first, int64_t second, const int64_t sizes[SPATIAL_AXES],
                         int axes);

#endif
