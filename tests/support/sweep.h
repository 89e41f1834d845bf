// Failing each allocation of some work in turn, until the work gets through undisturbed:
//
//     for (MemorySweep sweep = {0}; sweep_next(&sweep);) {
//         sweep_arm(&sweep);
//         if (sweep_failed(&sweep, work())) assert_nothing_changed();
//     }
#ifndef SUPPORT_SWEEP_H
#define SUPPORT_SWEEP_H

#include "support/test.h"

typedef struct {
    int64_t stride;  // between the allocations that fail; default 1
    bool may_absorb; // the work may succeed without what it was refused

    int64_t n; // the allocation that fails in this round, from 1
    bool spared;
} MemorySweep;

// False after a round with fewer than n allocations, which must not be the first.
bool sweep_next(MemorySweep *sweep);

// The n-th allocation from now fails.
void sweep_arm(const MemorySweep *sweep);

// Disarms. The work must have come to REEL_ERROR_MEMORY if it reached that allocation, and
// otherwise to REEL_OK.
bool sweep_failed(MemorySweep *sweep, reel_status status);

// All that the library holds on the host once its caches are empty: elements, objects and the
// smallest blocks alike.
size_t memory_held(void);

#endif
