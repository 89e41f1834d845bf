// Operands that go with a tensor [batch, channels, ...].
#ifndef OPS_CHANNELS_H
#define OPS_CHANNELS_H

#include "tensor/array.h"

// Each of these passes an array that is absent.
reel_status check_per_channel(const Array *array, const char *role, int64_t channels);
reel_status check_residual(const Array *array, const reel_shape *shape);

// A tensor [channels] as [1, channels, 1, ...] of `rank` axes, ready to broadcast.
reel_tensor along_channels(reel_tape tape, reel_tensor values, int rank);

#endif
