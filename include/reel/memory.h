// Freed memory is cached for reuse, so that a steady training step asks the system for none.
#ifndef REEL_MEMORY_H
#define REEL_MEMORY_H

#include <reel/types.h>

// Bytes held by live tensors and kernels' scratch on a device, or -1 on failure.
REEL_API int64_t reel_memory_in_use(reel_device device);

// Returns cached memory that nothing uses to the system, on every device.
REEL_API void reel_memory_trim(void);

#endif
