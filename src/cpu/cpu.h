// What every part of the CPU back end shares.
//
// The files in kernels/ are compiled once for each instruction set, with CPU_VARIANT set to its
// name, and variants.c picks one set's table at run time.
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include "core/threads.h"
#include "tensor/context.h"

// The name that an external symbol of kernels/ has in this variant.
#define VARIANT(name) VARIANT_PASTE(name, CPU_VARIANT)
#define VARIANT_PASTE(name, variant) VARIANT_PASTED(name, variant)
#define VARIANT_PASTED(name, variant) name##_##variant

// Only here is a buffer a pointer.
static inline void *host(Buffer buffer) {
    return (void *)buffer.address; // NOLINT(performance-no-int-to-ptr)
}

// The memory functions of the table, which all variants share.
reel_status cpu_reserve(reel_device device, size_t bytes, Buffer *segment);
void cpu_release(reel_device device, Buffer segment, size_t bytes);
reel_status cpu_upload(Context *context, Buffer to, const void *from, size_t bytes);
reel_status cpu_download(Context *context, void *to, Buffer from, size_t bytes);

#endif
