// The indexing kernels that only move and compare, which all variants share.
#ifndef CPU_GATHER_H
#define CPU_GATHER_H

#include "cpu/cpu.h"
#include "tensor/indexing_kernels.h"

#define INDEXING_KERNEL(entry) __typeof__(*((struct IndexingKernels *)0)->entry)

INDEXING_KERNEL(check_indices) cpu_check_indices;
INDEXING_KERNEL(arange) cpu_arange;
INDEXING_KERNEL(gather) cpu_gather;
INDEXING_KERNEL(map_sources) cpu_map_sources;
INDEXING_KERNEL(rank) cpu_rank;

#endif
