// The module's one entry.
#include "core/sanitizer.h"
#include "cuda/device.h"
#include "cuda/table.h"
#include "interface_hash.h"

const HostServices *services;

#define TABLE_ENTRY(name) .name = cuda_##name,
#define DECLARE_FAMILY(type, name) extern const struct type cuda_##name;
#define FAMILY_ENTRY(type, name) .name = &cuda_##name,
KERNEL_FAMILIES(DECLARE_FAMILY)

static const Backend table = {.computes_half = true,
                              .alignment = 256,
                              .segment_bytes = SANITIZED ? 0 : (size_t)128 << 20,
                              TABLE_FUNCTIONS(TABLE_ENTRY) KERNEL_FAMILIES(FAMILY_ENTRY)};

reel_status cuda_check(cudaError_t error, const char *action) {
    if (error == cudaSuccess) return REEL_OK;
    if (error == cudaErrorMemoryAllocation)
        return fail(REEL_ERROR_MEMORY, "out of memory: CUDA cannot %s", action);
    return fail(REEL_ERROR_DEVICE, "CUDA cannot %s: %s", action, cudaGetErrorString(error));
}

static reel_status count_devices(int *count) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return fail(REEL_ERROR_DEVICE, "no NVIDIA driver is installed");
    const cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaErrorInsufficientDriver)
        return fail(REEL_ERROR_DEVICE,
                    "the NVIDIA driver is too old: it serves CUDA %d.%d, and this build needs %d",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (error == cudaErrorNoDevice || (error == cudaSuccess && *count == 0))
        return fail(REEL_ERROR_DEVICE, "the NVIDIA driver finds no GPU");
    return cuda_check(error, "count the GPUs");
}

__attribute__((visibility("default"))) __typeof__(*(BackendEntry)0) reel_backend_open;

reel_status reel_backend_open(const HostServices *host, const Backend **backend, int *devices) {
    if (host->interface != INTERFACE_HASH)
        return (host->fail)(REEL_ERROR_DEVICE,
                            "the CUDA module is from another build of Reel: build or install it "
                            "together with the library");
    services = host;
    TRY(count_devices(devices));
    TRY(find_driver_functions());
    *backend = &table;
    return REEL_OK;
}
