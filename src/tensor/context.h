// Finding a device's back end and allocator.
#ifndef TENSOR_CONTEXT_H
#define TENSOR_CONTEXT_H

#include "core/error.h"
#include "tensor/block_cache.h"

// Readies a context on one thread, loading the device's back end if this is its first use. Close
// it afterwards; closing a zeroed context does nothing.
reel_status context_open(Context *context, reel_device device);
void context_close(Context *context);

// A kernel's temporary memory, uninitialised. Free it with block_free().
reel_status scratch_allocate(Context *context, size_t bytes, Block **block, Buffer *buffer);

#endif
