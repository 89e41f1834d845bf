#include "tensor/cuda_module.h"

#include "core/beside.h"
#include "core/memory.h"
#include "interface_hash.h"
#include "tensor/context.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static const HostServices services = {INTERFACE_HASH, reel_fail,        memory_allocate,
                                      memory_free,    scratch_allocate, block_free};

static const Backend *backend;
static int device_count;

// A module is never unloaded, since CUDA's libraries leave threads and exit handlers behind.
static reel_status open_module(const char *path) {
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module) return fail(REEL_ERROR_DEVICE, "the CUDA module cannot be loaded: %s", dlerror());
    BackendEntry entry;
    *(void **)&entry = dlsym(module, BACKEND_ENTRY_NAME);
    if (!entry) return fail(REEL_ERROR_DEVICE, "%s is not Reel's CUDA module", path);
    return entry(&services, &backend, &device_count);
}

static reel_status open_module_beside_library(void) {
    char room[PATH_MAX];
    const char *path = path_beside_library("libreel_cuda.so", room);
    if (access(path, F_OK) != 0)
        return fail(REEL_ERROR_DEVICE,
                    "there is no CUDA module (libreel_cuda.so) beside the library: build Reel "
                    "with -DREEL_CUDA=ON, which needs the CUDA toolkit and cuDNN, or set "
                    "REEL_CUDA_MODULE");
    if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL)) // far cheaper than cuBLAS
        return fail(REEL_ERROR_DEVICE, "no NVIDIA driver is installed (%s)", dlerror());
    return open_module(path);
}

static reel_status check_usable(reel_device device) {
    const char *chosen = secure_getenv("REEL_CUDA_MODULE");
    if (!backend) TRY(chosen && *chosen ? open_module(chosen) : open_module_beside_library());
    if ((int)device - REEL_CUDA < device_count) return REEL_OK;
    return fail(REEL_ERROR_DEVICE, "the last GPU here is cuda:%d", device_count - 1);
}

const Backend *cuda_backend(reel_device device) {
    const reel_status status = check_usable(device);
    if (status)
        reel_fail(status, "%s cannot be used: %s", reel_device_name(device), reel_last_error());
    return status ? NULL : backend;
}

int cuda_device_count(void) {
    return device_count;
}
