// Noting bad data for the host to report.
#ifndef CUDA_KERNELS_FAULTS_CUH
#define CUDA_KERNELS_FAULTS_CUH

#include "cuda/kernels/elements.cuh"

// Only one thread of a launch may call this, and launches do not overlap.
DEVICE_INLINE void note_fault(const Faults &faults, int64_t value, int64_t position,
                              int64_t limit) {
    int64_t *faulted = elements<int64_t>(faults.faulted);
    if (*faulted) return;
    *faulted = 1;
    volatile FaultRecord *record = elements<FaultRecord>(faults.record);
    record->names = faults.names;
    record->value = value;
    record->position = position;
    record->limit = limit;
    __threadfence_system();
    record->noted = 1;
}

#endif
