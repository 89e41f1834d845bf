// Stands in for src/cuda/kernels/dialect.cuh, so that a host compiler can build the kernels.
#ifndef CUDA_KERNELS_DIALECT_CUH
#define CUDA_KERNELS_DIALECT_CUH

#include "cuda/kernels/grids.h"
#include "tensor/convert.h"
#include "threads.h"

#include <type_traits>

#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __syncthreads barrier
#define __threadfence_system()

#define KERNEL static void
#define GIVEN(Type) const Type &

template <class Launch> static Kernel kernel_of(void (*function)(const Launch &)) {
    const auto any = reinterpret_cast<void (*)()>(function);
    return register_kernel({reinterpret_cast<void (*)(const void *)>(any), sizeof(Launch)});
}

__attribute__((no_sanitize("address", "undefined"))) inline void *reach(uintptr_t address) {
    const uintptr_t tag = address >> TAG_SHIFT;
    if (tag != running_tag && tag != PINNED_TAG) violation("a kernel uses its own GPU's memory");
    return untagged(address);
}

template <class T> static T *elements(Buffer buffer) {
    return static_cast<T *>(reach(buffer.address));
}

// Each block finds it full of NaNs.
template <class T, int COUNT> static T *shared_array() {
    static_assert(sizeof(T) * COUNT <= 48 << 10);
    static T array[COUNT];
    static uint64_t owner;
    if (owner != block_serial) memset(static_cast<void *>(array), 0xFF, sizeof array);
    owner = block_serial;
    return array;
}

inline void store_pack_bytes(void *place, const void *pack) {
    require(reinterpret_cast<uintptr_t>(place) % PACK_BYTES == 0, "a wide store is aligned");
    memcpy(place, pack, PACK_BYTES);
}

inline unsigned long long atomicAdd(unsigned long long *place, unsigned long long amount) {
    return (*place += amount) - amount;
}

#define widen_float16 float_from_float16
#define round_to_float16 float16_from_float
#define round_to_bfloat16 bfloat16_from_float

#endif
