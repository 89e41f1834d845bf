// Freed memory is cached for reuse, so that a steady training step asks the system for none.
#ifndef REEL_MEMORY_H
#define REEL_MEMORY_H

#include <reel/types.h>

// Bytes held by live tensors and kernels' scratch on a device, or -1 on failure.
REEL_API int64_t reel_memory_in_use(reel_device device);

// Has a call fail with REEL_ERROR_MEMORY rather than take a device's memory in use past `bytes`. On
// the CPU that counts all that the library allocates, down to a tape's record. Zero restores the
// default: for the CPU the machine's memory and swap, or the limit of the process's control group
// (a container's, say) if that is less; and whatever a GPU can give.
REEL_API REEL_MUST_CHECK reel_status reel_memory_set_limit(reel_device device, int64_t bytes);

// Returns cached memory that nothing uses to the system, on every device.
REEL_API void reel_memory_trim(void);

#endif
