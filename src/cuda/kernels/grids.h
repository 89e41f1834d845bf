// How a launch's threads are laid over the data. The host fills these in, and kernels read them.
#ifndef CUDA_KERNELS_GRIDS_H
#define CUDA_KERNELS_GRIDS_H

#include "tensor/backend.h"

// A function for the device. Each takes one struct, which arguments.h names.
typedef const struct KernelCode *Kernel;

enum { BLOCK_BITS = 8, BLOCK_THREADS = 1 << BLOCK_BITS, PACK_BYTES = 16 };

// Threads move data in packs of PACK_BYTES, or of eight elements where that is less.
#define PACK_WIDTH(dtype)                                                                          \
    ((dtype) == REEL_FLOAT64 || (dtype) == REEL_INT64 ? 2 : (dtype) == REEL_FLOAT32 ? 4 : 8)

// A positive number that kernels divide by. If it and the dividend are below 2^31, the quotient is
// (dividend + (dividend * multiplier >> 32)) >> shift (Granlund and Montgomery, 1994).
typedef struct {
    int64_t value;
    uint32_t multiplier, shift;
} Divisor;

typedef struct {
    Buffer buffer;
    int32_t stride[REEL_MAX_RANK];
    bool packed; // every whole pack is contiguous and aligned
} WalkOperand;

// A Loop small enough for 32-bit offsets, with its fastest axis first. A thread takes one pack.
typedef struct {
    int32_t rank, packs;
    int32_t length;              // of axis 0, in elements
    Divisor size[REEL_MAX_RANK]; // axis 0's is in packs
    WalkOperand operand[LOOP_OPERANDS];
} Walk;

// Lanes, shared out among teams. A team takes one lane, or a pack of neighbouring ones, and its
// threads take turns along it. In a block, 2^across_bits neighbouring threads are in different
// teams, and each team has 2^along_bits. A team goes on through the blocks of the grid's y axis.
typedef struct {
    int64_t lanes, length, inner; // lanes = outer * inner
    int32_t across_bits, along_bits;
    Buffer partials; // [grid's y, lanes]: what a reduction's first kernel leaves for its second
} Teams;

enum { PARTIAL_BYTES = 24 }; // the most that one of `partials` takes

// The second kernel runs only if the first needed more than one block for a lane.
typedef struct {
    Kernel gather, combine;
} Reduction;

#endif
