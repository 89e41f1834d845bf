// Checking the sizes that a layer's constructor is given.
#ifndef LAYERS_COUNTS_H
#define LAYERS_COUNTS_H

#include "core/error.h"

#include <inttypes.h>

static inline reel_status check_positive(int64_t count, const char *what) {
    if (count > 0) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "the number of %s must be positive, but is %" PRId64, what,
                count);
}

#endif
