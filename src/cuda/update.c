// Optimiser steps, loss scaling and running statistics. A launch carries its list of tensors in its
// argument, so none of these needs memory or a copy.
#include "cuda/launch.h"
#include "cuda/session.h"
#include "cuda/table.h"

// Adds a tensor to the launch, which it sends off when that is full or the tensor is the last.
static reel_status add_tensor(Context *context, Kernel kernel, reel_dtype dtype,
                              TensorsLaunch *launch, UpdateItem item, bool last) {
    const int64_t wanted = divide_up(item.count, BLOCK_THREADS * PACK_WIDTH(dtype));
    const int32_t blocks =
        launch->first_block[launch->count] + (int32_t)min64(max64(wanted, 1), TENSOR_BLOCKS);
    launch->items[launch->count++] = item;
    launch->first_block[launch->count] = blocks;
    if (!last && launch->count < LAUNCH_TENSORS) return REEL_OK;
    TRY(launch_blocks(context, kernel, blocks, launch));
    launch->count = 0;
    return REEL_OK;
}

reel_status cuda_update(Context *context, reel_dtype dtype, UpdateRule rule, Buffer rates,
                        const UpdateItem *items, size_t count, Buffer skip) {
    TensorsLaunch launch = {
        .rule = rule, .rates = rates, .faulted = context_faulted(context), .skip = skip};
    for (size_t i = 0; i < count; i++)
        TRY(add_tensor(context, update_kernel(dtype), dtype, &launch, items[i], i + 1 == count));
    return REEL_OK;
}

reel_status cuda_unscale(Context *context, const GradientItem *items, size_t count, Buffer scaler) {
    TensorsLaunch launch = {.scaler = scaler};
    for (size_t i = 0; i < count; i++) {
        const UpdateItem item = {.count = items[i].count, .gradient = items[i].gradient};
        TRY(add_tensor(context, unscale_kernel(), REEL_FLOAT32, &launch, item, i + 1 == count));
    }
    return REEL_OK;
}

reel_status cuda_rescale(Context *context, Buffer scaler) {
    return launch_threads(context, rescale_kernel(), 1, &scaler);
}

reel_status cuda_update_statistics(Context *context, const StatisticsUpdate *update) {
    StatisticsLaunch launch = {*update, context_faulted(context)};
    return launch_threads(context, update_statistics_kernel(), update->channels, &launch);
}
