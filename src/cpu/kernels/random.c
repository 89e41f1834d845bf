// Random numbers and dropout.
#include "core/random.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"
#include "cpu/ranges.h"
#include "cpu/walk.h"

// About how many elements could be copied while one number is drawn.
enum { DRAW_COST = 8 };

typedef struct {
    RandomKind kind;
    uint64_t key;
    int64_t limit;
    void *out;
} DrawJob;

typedef struct {
    uint64_t key;
    double rate;
} Dropout;

#define uniform_f32 random_uniform_float
#define uniform_f64 random_uniform

#define TEMPLATE "cpu/kernels/random.inc"
#include "cpu/kernels/each_real.h"

static void draw_integers(const void *argument, int64_t first, int64_t end) {
    const DrawJob job = *(const DrawJob *)argument;
    int64_t *out = job.out;
    for (int64_t i = first; i < end; i++) out[i] = random_below(job.key, (uint64_t)i, job.limit);
}

reel_status VARIANT(random)(Context *context, reel_dtype dtype, RandomKind kind, RandomKey key,
                            int64_t limit, int64_t count, Buffer out) {
    const DrawJob job = {kind, random_derive(key.stream, key.step), limit, host(out)};
    run_ranges(context, count, DRAW_COST,
               kind == RANDOM_INTEGER ? draw_integers : BY_DTYPE(dtype, draw_reals), &job);
    return REEL_OK;
}

reel_status VARIANT(dropout)(Context *context, const Loop *loop, reel_dtype dtype, RandomKey key,
                             double rate, Buffer out, Buffer x) {
    const int size = (int)reel_dtype_size(dtype);
    const Dropout dropout = {random_derive(key.stream, key.step), rate};
    walk(context, loop,
         &(Elementwise){BY_DTYPE(dtype, dropout_run), &dropout, {out, x}, {size, size, OFFSETS}});
    return REEL_OK;
}
