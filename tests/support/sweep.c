#include "support/sweep.h"

#include "core/budget.h"
#include "core/memory.h"

#include <string.h>

bool sweep_next(MemorySweep *sweep) {
    if (sweep->spared && sweep->n == 1) ck_abort_msg("the work allocates nothing");
    if (!sweep->spared) sweep->n += sweep->n && sweep->stride ? sweep->stride : 1;
    return !sweep->spared;
}

void sweep_arm(const MemorySweep *sweep) {
    memory_fail_after(sweep->n);
}

bool sweep_failed(MemorySweep *sweep, reel_status status) {
    sweep->spared = memory_fail_after(0) > 0;
    const bool ran_out = status == REEL_ERROR_MEMORY && strstr(reel_last_error(), "out of memory");
    if (status ? sweep->spared || !ran_out : !sweep->spared && !sweep->may_absorb)
        ck_abort_msg("allocation %lld %s, and the work came to %s after \"%s\"",
                     (long long)sweep->n, sweep->spared ? "was not reached" : "failed",
                     reel_status_name(status), reel_last_error());
    return status;
}

size_t memory_held(void) {
    reel_memory_trim();
    return budget_used(0);
}
