// A thread's place among Cells.
#ifndef CUDA_KERNELS_CELLS_CUH
#define CUDA_KERNELS_CELLS_CUH

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/indexing.h"

struct Cell {
    int64_t number, outer, position, column;
    bool exists;

    __device__ __forceinline__ explicit Cell(const Cells &cells)
        : number(thread_number()), outer(0), position(0), column(0), exists(number < cells.count) {
        if (exists && cells.count <= INT32_MAX)
            locate(cells, (int32_t)number);
        else if (exists)
            locate(cells, number);
    }

    template <class Index> __device__ __forceinline__ void locate(const Cells &cells, Index index) {
        column = peel(index, cells.columns);
        position = peel(index, cells.positions);
        outer = index;
    }

    // Of position `at` in the same lane of an array whose lanes have another length.
    __device__ __forceinline__ int64_t offset(const Cells &cells, int64_t length,
                                              int64_t at) const {
        return (outer * length + at) * cells.columns.value + column;
    }
};

#endif
