// A thread's place in a Walk.
#ifndef CUDA_KERNELS_WALK_CUH
#define CUDA_KERNELS_WALK_CUH

#include "cuda/kernels/elements.cuh"

template <int V> struct Place {
    const Walk &walk;
    int32_t offset[LOOP_OPERANDS];
    int32_t count; // of elements; zero for a thread beyond the end

    __device__ __forceinline__ explicit Place(const Walk &given) : walk(given), offset(), count(0) {
        if (thread_number() >= walk.packs) return;
        int32_t index = (int32_t)thread_number();
        const int32_t column = V * (walk.rank == 1 ? index : peel(index, walk.size[0]));
        count = walk.length - column < V ? walk.length - column : V;
        FOR_PACK(k, LOOP_OPERANDS) offset[k] = column * walk.operand[k].stride[0];
        _Pragma("unroll 1") for (int axis = 1; axis < walk.rank; axis++) {
            const int32_t coordinate = peel(index, walk.size[axis]);
            FOR_PACK(k, LOOP_OPERANDS) offset[k] += coordinate * walk.operand[k].stride[axis];
        }
    }

    __device__ __forceinline__ bool has(int k) const {
        return walk.operand[k].buffer.address != 0;
    }

    template <class T> __device__ __forceinline__ Run<T, V> run(int k) const {
        const WalkOperand &operand = walk.operand[k];
        return {elements<T>(operand.buffer) + offset[k], operand.stride[0], count,
                operand.packed && count == V};
    }
};

template <reel_dtype D, int V> DEVICE_INLINE Pack<Stored<D>, V> read(const Place<V> &place, int k) {
    return place.template run<Stored<D>>(k).read();
}

template <reel_dtype D, int V>
DEVICE_INLINE Pack<Wide<D>, V> read_wide(const Place<V> &place, int k) {
    return widen<D>(read<D>(place, k));
}

// To operand 0.
template <class T, int V> DEVICE_INLINE void write(const Place<V> &place, const Pack<T, V> &pack) {
    place.template run<T>(0).write(pack);
}

#endif
