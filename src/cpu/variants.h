// The instruction sets that the kernels are compiled for.
#ifndef CPU_VARIANTS_H
#define CPU_VARIANTS_H

#include "tensor/backend.h"

typedef struct {
    const char *name; // as REEL_CPU_ISA takes it
    const Backend *backend;
    const struct ConvAlgorithms *convolutions;
} CpuVariant;

enum { MAX_CPU_VARIANTS = 4 };

// Lists those of this build that this processor can run, fastest first, and returns their number.
int cpu_variants(CpuVariant variants[MAX_CPU_VARIANTS]);

#endif
