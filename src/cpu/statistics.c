#include "cpu/statistics.h"

#include "tensor/convert.h"

static void blend(const StatisticsUpdate *update, Buffer running, Buffer batch, double factor) {
    for (int64_t c = 0; c < update->channels; c++) {
        const double old = read_double(update->running_dtype, host(running), c);
        const double seen = read_double(update->dtype, host(batch), c) * factor;
        write_double(update->running_dtype, host(running), c,
                     old + update->momentum * (seen - old));
    }
}

reel_status cpu_update_statistics(Context *context, const StatisticsUpdate *update) {
    (void)context;
    blend(update, update->running_mean, update->mean, 1);
    blend(update, update->running_variance, update->variance, update->correction);
    // Unsigned, since a loaded count may be anything and must not overflow.
    if (update->count.address) ++*(uint64_t *)host(update->count);
    return REEL_OK;
}
