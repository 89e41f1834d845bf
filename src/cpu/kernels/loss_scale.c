// Loss scaling.
#include "cpu/kernels/kernels.h"
#include "cpu/ranges.h"

#include <stdatomic.h>

typedef struct {
    float *gradient;
    float scale;
    atomic_bool *overflow;
} UnscaleJob;

static void unscale_range(const void *argument, int64_t first, int64_t end) {
    const UnscaleJob job = *(const UnscaleJob *)argument;
    int overflow = 0;
    for (int64_t i = first; i < end; i++) {
        job.gradient[i] /= job.scale;
        overflow |= !(fabsf(job.gradient[i]) <= FLT_MAX);
    }
    if (overflow) *job.overflow = true;
}

reel_status VARIANT(unscale)(Context *context, const GradientItem *items, size_t count,
                             Buffer scaler) {
    LossScaler *state = host(scaler);
    atomic_bool overflow = false;
    for (size_t i = 0; i < count; i++) {
        const UnscaleJob job = {host(items[i].gradient), state->scale, &overflow};
        run_ranges(context, items[i].count, 1, unscale_range, &job);
    }
    if (overflow) state->overflow = 1;
    return REEL_OK;
}

reel_status VARIANT(rescale)(Context *context, Buffer scaler) {
    (void)context;
    LossScaler *state = host(scaler);
    *state = scaler_after_step(*state);
    return REEL_OK;
}
