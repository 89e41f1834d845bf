#ifndef OPS_LOSS_H
#define OPS_LOSS_H

#include <reel/loss.h>

reel_status check_reduction(reel_reduction reduction);

// Fails unless the shape is [batch, classes, ...] with some classes.
reel_status check_logits(const reel_shape *shape);

#endif
