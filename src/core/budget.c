#include "core/budget.h"

#include "core/machine.h"

#include <stdatomic.h>

static _Atomic size_t taken[BUDGET_COUNT], limits[BUDGET_COUNT];

// The system may promise more than it has, and then kill the process that uses it.
static size_t default_limit(int budget) {
    return budget == 0 ? machine_bytes() : SIZE_MAX;
}

size_t budget_used(int budget) {
    return atomic_load(&taken[budget]);
}

size_t budget_left(int budget) {
    const size_t set = atomic_load(&limits[budget]), limit = set ? set : default_limit(budget);
    const size_t used = budget_used(budget);
    return used < limit ? limit - used : 0;
}

reel_status budget_take(int budget, size_t bytes) {
    const size_t set = atomic_load(&limits[budget]), limit = set ? set : default_limit(budget);
    size_t before = atomic_load(&taken[budget]);
    do {
        if (bytes > limit || before > limit - bytes)
            return fail(REEL_ERROR_MEMORY,
                        "out of memory: %zu bytes, with %zu in use, would pass the %zu %s", bytes,
                        before, limit,
                        set ? "of reel_memory_set_limit" : "that this machine has for the process");
    } while (!atomic_compare_exchange_weak(&taken[budget], &before, before + bytes));
    return REEL_OK;
}

void budget_give_back(int budget, size_t bytes) {
    atomic_fetch_sub(&taken[budget], bytes);
}

void budget_set_limit(int budget, size_t bytes) {
    atomic_store(&limits[budget], bytes);
}
