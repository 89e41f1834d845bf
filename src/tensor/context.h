// Finding a device's back end and allocator.
#ifndef TENSOR_CONTEXT_H
#define TENSOR_CONTEXT_H

#include "core/error.h"
#include "tensor/block_cache.h"

// Readies a context on one thread, loading the device's back end if this is its first use. Close
// it afterwards; closing a zeroed context does nothing.
reel_status context_open(Context *context, reel_device device);
void context_close(Context *context);

// As context_open(), for a tape, which may do so inside a step.
reel_status context_open_for_tape(Context *context, reel_device device);

// Says whether this thread is in a reel_step's function, where only a tape may do any work.
void set_inside_step(bool inside);

// Fails there, saying that `action` ("stepping a schedule") could not be replayed.
reel_status check_outside_step(const char *action);

// A kernel's temporary memory, uninitialised. Free it with block_free().
reel_status scratch_allocate(Context *context, size_t bytes, Block **block, Buffer *buffer);

#endif
