// Walking a Loop. An elementwise kernel is written for dense runs alone: the walk cuts the loop
// into tiles, shares them among the threads, and stages in the cache each operand that is not
// dense.
#ifndef CPU_WALK_H
#define CPU_WALK_H

#include "cpu/cpu.h"

// A run is a whole number of granules. So its loop has no scalar remainder, which the compiler
// might round differently, and an element's result cannot depend on its place.
enum { GRANULE = 16 };

// Writes operands[0], which may be one of the others.
typedef void (*RunFunction)(const void *settings, const Buffer *operands, int64_t granules);

// In place of an element size: the operand is not memory, and a run gets its offsets, as int64.
enum { OFFSETS = -1 };

typedef struct {
    RunFunction run; // NULL to copy operand 1
    const void *settings;
    Buffer operand[LOOP_OPERANDS];
    int size[LOOP_OPERANDS];       // of an element, in bytes; 0 after the last operand
    bool is_scalar[LOOP_OPERANDS]; // one element, whatever the loop's strides say
} Elementwise;

static inline Buffer buffer_at(const void *pointer) {
    return (Buffer){(uintptr_t)pointer};
}

void walk(Context *context, const Loop *loop, const Elementwise *work);

// For dense operands, on the calling thread.
void walk_dense(const Elementwise *work, int64_t count);

#endif
