#ifndef OPS_LOSS_H
#define OPS_LOSS_H

#include <reel/loss.h>

reel_status check_reduction(reel_reduction reduction);

// Fails unless the shape is [batch, classes, ...] with some classes.
reel_status check_logits(const reel_shape *shape);

// The int64 numbers from 0 to end - 1.
reel_tensor count_up(reel_tape tape, int64_t end, reel_device device);

#endif
