// Host memory for the caching allocator.
#include "core/sanitizer.h"
#include "cpu/cpu.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

reel_status cpu_reserve(reel_device device, size_t bytes, Buffer *segment) {
    (void)device;
    void *memory = NULL;
    if (SANITIZED) {
        // Reading what no kernel wrote then gives NaN.
        if (posix_memalign(&memory, 64, bytes) == 0) memset(memory, 0xFF, bytes);
    } else {
        memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) memory = NULL;
        if (memory) madvise(memory, bytes, MADV_HUGEPAGE);
    }
    if (!memory)
        return fail(REEL_ERROR_MEMORY, "out of memory: %zu bytes could not be allocated", bytes);
    *segment = (Buffer){(uintptr_t)memory};
    return REEL_OK;
}

void cpu_release(reel_device device, Buffer segment, size_t bytes) {
    (void)device;
    if (SANITIZED)
        free(host(segment));
    else
        munmap(host(segment), bytes);
}

// The caller's array may be the very one that a tensor wraps.
reel_status cpu_upload(Context *context, Buffer to, const void *from, size_t bytes) {
    (void)context;
    memmove(host(to), from, bytes);
    return REEL_OK;
}

reel_status cpu_download(Context *context, void *to, Buffer from, size_t bytes) {
    (void)context;
    memmove(to, host(from), bytes);
    return REEL_OK;
}
