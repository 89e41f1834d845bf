// Working along lanes in Teams, and reducing them in an order that depends on the shape alone.
//
// What is reduced is a State: a plain struct with none(), and merge() to take in another.
#ifndef CUDA_KERNELS_TEAMS_CUH
#define CUDA_KERNELS_TEAMS_CUH

#include "cuda/kernels/elements.cuh"

// A thread's part in its team, which has V lanes.
template <int V> struct Member {
    const Teams &teams;
    int32_t rank;             // within the block's share of the team
    int64_t lane;             // the first; it is beyond the last for a team with nothing to do
    int64_t first, step, end; // the thread's positions along the lanes
    int64_t origin;           // of the first lane, in the dense array

    __device__ __forceinline__ explicit Member(const Teams &given) : teams(given) {
        const uint32_t across = teams.across_bits, along = teams.along_bits, t = threadIdx.x;
        const uint32_t team = (t >> (across + along) << across) + (t & ((1U << across) - 1));
        rank = (int32_t)(t >> across & ((1U << along) - 1));
        lane = ((int64_t)blockIdx.x * (blockDim.x >> along) + team) * V;
        first = ((int64_t)blockIdx.y << along) + rank;
        step = (int64_t)gridDim.y << along;
        end = lane < teams.lanes ? teams.length : 0;
        origin = lane + lane / teams.inner * teams.inner * (teams.length - 1);
    }

    __device__ __forceinline__ bool leads() const {
        return rank == 0 && end != 0;
    }

    __device__ __forceinline__ int64_t offset(int64_t position) const {
        return origin + position * teams.inner;
    }

    template <class Use> __device__ __forceinline__ void each(Use use) const {
        for (int64_t position = first; position < end; position += step) use(position);
    }

    // The same, but with several reads under way at once, which is what hides the memory's delay.
    template <int BATCH, class Read, class Use>
    __device__ __forceinline__ void each_read(Read read, Use use) const {
        _Pragma("unroll 1") for (int64_t start = first; start < end; start += BATCH * step) {
            decltype(read(start)) data[BATCH] = {};
            FOR_PACK(i, BATCH) {
                if (start + i * step < end) data[i] = read(start + i * step);
            }
            FOR_PACK(i, BATCH) {
                if (start + i * step < end) use(start + i * step, data[i]);
            }
        }
    }

    // Gives every thread the merger of its team's states within the block. All must call it.
    template <class State> __device__ __forceinline__ void merge(State (&states)[V]) const {
        if (teams.along_bits == 0) return;
        State *slots = shared_array<State, V * BLOCK_THREADS>() + threadIdx.x;
        FOR_PACK(v, V) slots[v * BLOCK_THREADS] = states[v];
        __syncthreads();
        _Pragma("unroll 1") for (int half = 1 << (teams.along_bits - 1); half; half /= 2) {
            if (rank < half) {
                FOR_PACK(v, V) {
                    states[v].merge(slots[v * BLOCK_THREADS + (half << teams.across_bits)]);
                    slots[v * BLOCK_THREADS] = states[v];
                }
            }
            __syncthreads();
        }
        FOR_PACK(v, V) states[v] = slots[v * BLOCK_THREADS - (rank << teams.across_bits)];
        __syncthreads();
    }
};

// The merger of term(position) over a lane that lies within one block.
template <class State, class Term> DEVICE_INLINE State fold(const Member<1> &member, Term term) {
    State state[1] = {State::none()};
    member.each([&](int64_t position) { state[0].merge(term(position)); });
    member.merge(state);
    return state[0];
}

template <class T> struct Sum {
    T value;

    DEVICE_INLINE Sum none() {
        return {0};
    }

    __device__ __forceinline__ void merge(const Sum &other) {
        value += other.value;
    }
};

template <class T> struct Maximum {
    T value;

    DEVICE_INLINE Maximum none() {
        return {T(-INFINITY)};
    }

    __device__ __forceinline__ void merge(const Maximum &other) {
        if (other.value > value || other.value != other.value) value = other.value;
    }
};

// A reduction is a struct with:
//     Launch and State, two types;
//     gather(launch, member, states), which takes the thread's own positions into the states;
//     finish(launch, lane, state), which writes a lane's result.
template <class R, int V>
DEVICE_INLINE void conclude(const typename R::Launch &launch, const Member<V> &member,
                            typename R::State (&states)[V]) {
    using State = typename R::State;
    static_assert(sizeof(State) <= PARTIAL_BYTES);
    member.merge(states);
    if (!member.leads()) return;
    if (gridDim.y == 1) {
        FOR_PACK(v, V) R::finish(launch, member.lane + v, states[v]);
    } else {
        State *partials = elements<State>(launch.teams.partials) + blockIdx.y * launch.teams.lanes;
        FOR_PACK(v, V) partials[member.lane + v] = states[v];
    }
}

template <class R, int V> KERNEL gather(GIVEN(typename R::Launch) launch) {
    const Member<V> member(launch.teams);
    typename R::State states[V];
    FOR_PACK(v, V) states[v] = R::State::none();
    if (member.first < member.end) R::gather(launch, member, states);
    conclude<R>(launch, member, states);
}

template <class R> KERNEL combine(GIVEN(typename R::Launch) launch) {
    using State = typename R::State;
    const Member<1> member(launch.teams);
    const State *partials = elements<State>(launch.teams.partials);
    State state[1] = {State::none()};
    member.each_read<4>([&](int64_t position) { return partials[member.offset(position)]; },
                        [&](int64_t, const State &partial) { state[0].merge(partial); });
    conclude<R>(launch, member, state);
}

template <class R, int V = 1> static Reduction reduction_of() {
    return {kernel_of(gather<R, V>), kernel_of(combine<R>)};
}

#endif
