#ifndef OPS_BATCH_NORM_H
#define OPS_BATCH_NORM_H

#include <reel/norm.h>

// Checks a config, and fills in its defaults.
reel_status settle_batch_norm_config(reel_batch_norm_config *config);

#endif
