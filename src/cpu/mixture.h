// A sparse matrix that makes each position along an axis from a few others. Scattering whole rows,
// resizing and the gradient of padding are all such.
#ifndef CPU_MIXTURE_H
#define CPU_MIXTURE_H

#include "cpu/cpu.h"
#include "tensor/indexing_kernels.h"

typedef struct {
    int64_t from;
    double weight;
} Term;

// Position p has the terms from starts[p] up to starts[p + 1], in the order of their sources.
typedef struct {
    int64_t sources, positions;
    int64_t *starts;
    Term *terms;
    Block *block; // holds both, and is the caller's to free
} Mixture;

reel_status mixture_of_selection(Context *context, const Selection *selection, Mixture *mixture);
reel_status mixture_of_map(Context *context, const AxisMap *map, bool adjoint, Mixture *mixture);

#endif
