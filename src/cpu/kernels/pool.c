// Pooling and its gradients.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"
#include "cpu/windows.h"

// How many channels' means are summed at once, and how many vectors' maxima fit in registers.
enum { PANEL = 256, BLOCK_VECTORS = 4 };

enum { FETCH_DISTANCE = 4096, CACHE_LINE = 64 };

// Pooling hops between rows and pixels, which the processor's own prefetching follows poorly.
ALWAYS_INLINE void fetch_ahead(const void *block, int vector) {
    const uintptr_t offset = (uintptr_t)vector * VECTOR_BYTES;
    if (offset % CACHE_LINE == 0)
        __builtin_prefetch(host((Buffer){(uintptr_t)block + offset + FETCH_DISTANCE}));
}

#define TEMPLATE "cpu/kernels/pool_plain.inc"
#include "cpu/kernels/each_real.h"

#define TEMPLATE "cpu/kernels/pool_vectors.inc"
#include "cpu/kernels/each_real.h" // NOLINT(readability-duplicate-include)

static bool has_wide_winners(const PoolGeometry *pool) {
    return pool_winner_dtype(pool) == REEL_INT64;
}

reel_status VARIANT(max_pool)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                              Buffer y, Buffer winners, Buffer x) {
    const bool wide = winners.address && has_wide_winners(pool);
    return windows_run(context, pool, FILL_OUTPUT,
                       wide ? BY_DTYPE(dtype, wide_maxima) : BY_DTYPE(dtype, maxima), y, winners,
                       x);
}

reel_status VARIANT(scatter_winners)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                     Buffer x, Buffer winners, Buffer y) {
    return windows_run(context, pool, FILL_INPUT,
                       has_wide_winners(pool) ? BY_DTYPE(dtype, wide_winnings)
                                              : BY_DTYPE(dtype, winnings),
                       x, winners, y);
}

reel_status VARIANT(gather_winners)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                    Buffer y, Buffer winners, Buffer x) {
    return windows_run(context, pool, FILL_OUTPUT,
                       has_wide_winners(pool) ? BY_DTYPE(dtype, wide_gather)
                                              : BY_DTYPE(dtype, gather),
                       y, winners, x);
}

reel_status VARIANT(mean_pool)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                               Buffer y, Buffer x) {
    return windows_run(context, pool, FILL_OUTPUT, BY_DTYPE(dtype, means), y, (Buffer){0}, x);
}

reel_status VARIANT(mean_pool_gradient)(Context *context, const PoolGeometry *pool,
                                        reel_dtype dtype, Buffer x, Buffer y) {
    return windows_run(context, pool, FILL_INPUT, BY_DTYPE(dtype, shares), x, (Buffer){0}, y);
}
