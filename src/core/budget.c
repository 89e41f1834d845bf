#include "core/budget.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/sysinfo.h>

static _Atomic size_t taken[BUDGET_COUNT], limits[BUDGET_COUNT];

// The system may promise more than it has, and then kill the process that uses it.
static size_t machine_bytes = SIZE_MAX;

static void measure_machine(void) {
    struct sysinfo machine;
    if (sysinfo(&machine) == 0)
        machine_bytes = (machine.totalram + machine.totalswap) * machine.mem_unit;
}

static size_t default_limit(int budget) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure_machine);
    return budget == 0 ? machine_bytes : SIZE_MAX;
}

size_t budget_left(int budget) {
    const size_t set = atomic_load(&limits[budget]), limit = set ? set : default_limit(budget);
    const size_t used = atomic_load(&taken[budget]);
    return used < limit ? limit - used : 0;
}

reel_status budget_take(int budget, size_t bytes) {
    const size_t set = atomic_load(&limits[budget]), limit = set ? set : default_limit(budget);
    size_t before = atomic_load(&taken[budget]);
    do {
        if (bytes > limit || before > limit - bytes)
            return fail(REEL_ERROR_MEMORY,
                        "out of memory: %zu bytes, with %zu in use, would pass the %zu %s", bytes,
                        before, limit, set ? "of reel_memory_set_limit" : "that this machine has");
    } while (!atomic_compare_exchange_weak(&taken[budget], &before, before + bytes));
    return REEL_OK;
}

void budget_give_back(int budget, size_t bytes) {
    atomic_fetch_sub(&taken[budget], bytes);
}

void budget_set_limit(int budget, size_t bytes) {
    atomic_store(&limits[budget], bytes);
}
