// What the kernels use of CUDA C++, beyond its keywords, its index variables, barriers and one
// atomic. The tests' emulator has a header of the same name, with which a host compiler builds
// them.
#ifndef CUDA_KERNELS_DIALECT_CUH
#define CUDA_KERNELS_DIALECT_CUH

#include "cuda/kernels/grids.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL static __global__ __launch_bounds__(BLOCK_THREADS) void

// A kernel's parameter, which can be indexed and referred to without being copied.
#define GIVEN(Type) const __grid_constant__ Type

template <class Launch> static Kernel kernel_of(void (*function)(Launch)) {
    return reinterpret_cast<Kernel>(function);
}

// Only here is a buffer a pointer. Knowing its address space, the compiler uses quicker loads.
// __cvta_global_to_generic() would say the same, but sends nvcc 13.0 into an endless loop.
template <class T> static __device__ T *elements(Buffer buffer) {
    T *const first = reinterpret_cast<T *>(buffer.address);
    __builtin_assume(__isGlobal(first));
    return first;
}

// The block's shared array. Every use of one type and count in a kernel is the same array.
template <class T, int COUNT> static __device__ T *shared_array() {
    __shared__ T array[COUNT];
    return array;
}

// An assignment would often be compiled to a store for each element.
static __device__ inline void store_pack_bytes(void *place, const void *pack) {
    uint4 bits;
    memcpy(&bits, pack, sizeof bits);
    __stwb(static_cast<uint4 *>(place), bits);
}

// The conversions of tensor/convert.h, as single instructions.
static __device__ inline float widen_float16(uint16_t half) {
    return __half2float(__ushort_as_half(half));
}

static __device__ inline uint16_t round_to_float16(float value) {
    return __half_as_ushort(__float2half_rn(value));
}

static __device__ inline uint16_t round_to_bfloat16(float value) {
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

#endif
