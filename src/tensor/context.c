#include "tensor/context.h"

#include "core/budget.h"
#include "core/memory.h"
#include "tensor/cuda_module.h"
#include "tensor/types.h"

#include <pthread.h>
#include <reel/memory.h>

typedef struct {
    const Backend *backend;
    BlockCache *cache;
} Device;

static Device devices[DEVICE_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const Backend *find_backend(reel_device device) {
    return device == REEL_CPU ? cpu_backend() : cuda_backend(device);
}

static _Thread_local bool inside_step;

void set_inside_step(bool inside) {
    inside_step = inside;
}

reel_status check_outside_step(const char *action) {
    if (!inside_step) return REEL_OK;
    return fail(REEL_ERROR_STATE,
                "%s could not be replayed, so a reel_step's function may not do it: do it outside, "
                "and pass tensors as the step's inputs and outputs",
                action);
}

reel_status context_open(Context *context, reel_device device) {
    *context = (Context){0};
    TRY(check_outside_step("work that is not on the tape"));
    return context_open_for_tape(context, device);
}

reel_status context_open_for_tape(Context *context, reel_device device) {
    *context = (Context){0};
    TRY(check_device(device));
    Device *entry = &devices[device_number(device)];
    pthread_mutex_lock(&lock);
    if (!entry->backend) entry->backend = find_backend(device);
    if (entry->backend && !entry->cache)
        entry->cache = block_cache_new(entry->backend, device, entry->backend->segment_bytes);
    if (entry->cache)
        *context = (Context){.backend = entry->backend, .device = device, .cache = entry->cache};
    pthread_mutex_unlock(&lock);
    return context->backend ? REEL_OK : last_failure();
}

void context_close(Context *context) {
    if (context->backend && context->backend->close) context->backend->close(context);
    *context = (Context){0};
}

reel_status scratch_allocate(Context *context, size_t bytes, Block **block, Buffer *buffer) {
    return block_allocate(context->cache, bytes, block, buffer);
}

reel_status reel_device_status(reel_device device) {
    Context context;
    TRY(context_open(&context, device));
    context_close(&context);
    return REEL_OK;
}

int64_t reel_memory_in_use(reel_device device) {
    Context context;
    if (context_open(&context, device)) return -1;
    const size_t bytes = block_cache_usage(context.cache).in_use;
    context_close(&context);
    return (int64_t)bytes;
}

reel_status reel_memory_set_limit(reel_device device, int64_t bytes) {
    static_assert((int)BUDGET_COUNT == DEVICE_COUNT, "each device has a budget");
    if (check_device(device)) return error_locate("%s", __func__);
    if (bytes < 0) return fail(REEL_ERROR_ARGUMENT, "%s: the limit is negative", __func__);
    budget_set_limit(device_number(device), (size_t)bytes);
    return REEL_OK;
}

void reel_memory_trim(void) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < DEVICE_COUNT; i++) {
        if (devices[i].cache) block_cache_trim(devices[i].cache);
    }
    pthread_mutex_unlock(&lock);
    memory_trim();
}
