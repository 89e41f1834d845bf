// Sharing numbered items of work among the threads.
#ifndef CPU_RANGES_H
#define CPU_RANGES_H

#include "cpu/cpu.h"

// About how many elements make a chunk that is worth handing to another thread.
enum { CHUNK_ELEMENTS = 16384 };

typedef void (*RangeFunction)(const void *job, int64_t first, int64_t end);

// Covers the items below `count`, each of which is about as much work as `elements` elements of a
// plain sweep. The ranges depend on these two numbers alone.
void run_ranges(Context *context, int64_t count, int64_t elements, RangeFunction function,
                const void *job);

#endif
