// Pooling and its gradients. Each pixel is filled a block of channels at a time.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"
#include "cpu/windows.h"

// As many channels as fit in registers.
enum { BLOCK = 4 * LANES };

typedef enum { NO_WINNERS, BYTE_WINNERS, WIDE_WINNERS } Winners;

ALWAYS_INLINE int64_t tap_number(const PoolGeometry *pool, int64_t depth, int64_t height,
                                 int64_t width) {
    return (depth * pool->kernel[1] + height) * pool->kernel[2] + width;
}

// The input pixel under a tap of an output's window.
ALWAYS_INLINE int64_t input_under(const PoolJob *job, const Pixel *output, int64_t depth,
                                  int64_t height, int64_t width) {
    const int64_t *dilation = job->pool.dilation;
    return pixel_index(job->pool.input, output->image,
                       job->window[0][output->at[0]].origin + depth * dilation[0],
                       job->window[1][output->at[1]].origin + height * dilation[1],
                       job->window[2][output->at[2]].origin + width * dilation[2]);
}

// The tap at which an output's window meets an input that it spans, or -1 if it steps over it.
ALWAYS_INLINE int64_t tap_between(const PoolJob *job, int axis, int64_t output, int64_t input) {
    const int64_t distance = input - job->window[axis][output].origin,
                  dilation = job->pool.dilation[axis];
    if (dilation <= 1) return distance;
    return distance % dilation ? -1 : distance / dilation;
}

ALWAYS_INLINE double divisor_of(const PoolJob *job, int64_t depth, int64_t height, int64_t width) {
    return (double)job->window[0][depth].divisor * (double)job->window[1][height].divisor *
           (double)job->window[2][width].divisor;
}

// NOLINTBEGIN(bugprone-macro-parentheses): these declare the names that they are given
#define FOR_TAPS(job, output, axis, tap)                                                           \
    for (int64_t tap = (job)->window[axis][(output)->at[axis]].first;                              \
         tap < (job)->window[axis][(output)->at[axis]].end; tap++)

#define FOR_OUTPUTS(job, input, axis, output)                                                      \
    for (int64_t output = (job)->reach[axis][(input)->at[axis]].first;                             \
         output < (job)->reach[axis][(input)->at[axis]].end; output++)

// Defines a RangeFunction that calls `fill(job, pixel, channel, width, ...)`, with a constant width
// for all but a pixel's last block.
#define DEFINE_PIXELS(name, size, fill, variety)                                                   \
    static void TYPED(name)(const void *argument, int64_t first, int64_t end) {                    \
        const PoolJob job = *(const PoolJob *)argument;                                            \
        for (Pixel pixel = pixel_at(job.pool.size, first); pixel.index < end;                      \
             pixel_advance(job.pool.size, &pixel)) {                                               \
            const int64_t rest = job.pool.channels % BLOCK, whole = job.pool.channels - rest;      \
            for (int64_t channel = 0; channel < whole; channel += BLOCK)                           \
                TYPED(fill)(&job, &pixel, channel, BLOCK, variety);                                \
            if (rest > 0) TYPED(fill)(&job, &pixel, whole, rest, variety);                         \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define TEMPLATE "cpu/kernels/pool.inc"
#include "cpu/kernels/each_real.h"

static bool has_wide_winners(const PoolGeometry *pool) {
    return pool_winner_dtype(pool) == REEL_INT64;
}

reel_status VARIANT(max_pool)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                              Buffer y, Buffer winners, Buffer x) {
    RangeFunction function = BY_DTYPE(dtype, maxima);
    if (winners.address)
        function =
            has_wide_winners(pool) ? BY_DTYPE(dtype, wide_maxima) : BY_DTYPE(dtype, byte_maxima);
    return windows_run(context, pool, EACH_OUTPUT, function, x, y, winners);
}

reel_status VARIANT(scatter_winners)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                     Buffer x, Buffer winners, Buffer y) {
    const RangeFunction function =
        has_wide_winners(pool) ? BY_DTYPE(dtype, wide_winnings) : BY_DTYPE(dtype, byte_winnings);
    return windows_run(context, pool, EACH_INPUT, function, x, y, winners);
}

reel_status VARIANT(gather_winners)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                                    Buffer y, Buffer winners, Buffer x) {
    return windows_run(context, pool, EACH_OUTPUT, BY_DTYPE(dtype, gather), x, y, winners);
}

reel_status VARIANT(mean_pool)(Context *context, const PoolGeometry *pool, reel_dtype dtype,
                               Buffer y, Buffer x) {
    return windows_run(context, pool, EACH_OUTPUT, BY_DTYPE(dtype, means), x, y, (Buffer){0});
}

reel_status VARIANT(mean_pool_gradient)(Context *context, const PoolGeometry *pool,
                                        reel_dtype dtype, Buffer x, Buffer y) {
    return windows_run(context, pool, EACH_INPUT, BY_DTYPE(dtype, shares), x, y, (Buffer){0});
}
