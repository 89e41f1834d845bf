// The kernels that change a model: optimiser steps, loss scaling and running statistics.
#include "cuda/kernels/elements.cuh"

#define SQRT sqrt

static_assert(sizeof(TensorsLaunch) <= 4096);

DEVICE_INLINE bool has_faulted(Buffer faulted) {
    return faulted.address && *elements<int64_t>(faulted);
}

// A block's share of one of a launch's tensors.
struct Share {
    int32_t tensor, block, blocks;

    __device__ __forceinline__ explicit Share(const TensorsLaunch &launch) : tensor(0) {
        const int32_t number = (int32_t)blockIdx.x;
        for (int32_t end = launch.count; end - tensor > 1;) {
            const int32_t middle = (tensor + end) / 2;
            if (launch.first_block[middle] <= number)
                tensor = middle;
            else
                end = middle;
        }
        block = number - launch.first_block[tensor];
        blocks = launch.first_block[tensor + 1] - launch.first_block[tensor];
    }

    // Calls use(run) for each of the thread's packs, where run(buffer) is that pack of a tensor.
    template <reel_dtype D, class Use>
    __device__ __forceinline__ void each_pack(int64_t count, Use use) const {
        constexpr int V = WIDTH<D>;
        const int64_t step = (int64_t)blocks * BLOCK_THREADS * V;
        for (int64_t i = ((int64_t)block * BLOCK_THREADS + threadIdx.x) * V; i < count; i += step) {
            const int32_t left = (int32_t)min64(count - i, V);
            use([=](Buffer buffer) {
                return Run<Stored<D>, V>{elements<Stored<D>>(buffer) + i, 1, left,
                                         left == V && buffer.address % PACK_BYTES == 0};
            });
        }
    }
};

// Every block of a tensor needs the old count, and one must add to it. So each takes a ticket in
// the count's unused high bits as it reads, and the last puts those back. Gives the new count.
DEVICE_INLINE int64_t count_step(Buffer steps, int32_t blocks) {
    constexpr unsigned long long TICKET = 1ULL << 52;
    static_assert(TENSOR_BLOCKS < ~0ULL / TICKET);
    unsigned long long *counter = elements<unsigned long long>(steps);
    const unsigned long long seen = atomicAdd(counter, TICKET);
    if (seen / TICKET == blocks - 1ULL) atomicAdd(counter, 1 - blocks * TICKET);
    return (int64_t)(seen % TICKET) + 1;
}

#define DECLARE_FACTOR(name) const T name = T(factors->name);

#define RULE_CASE(kind, states, statements)                                                        \
    case kind:                                                                                     \
        share.each_pack<D>(item.count, [&](auto run) {                                             \
            Pack<T, WIDTH<D>> ws = run(item.weight).read(), gs = run(item.gradient).read();        \
            Pack<T, WIDTH<D>> ms = {}, vs = {}, us = {};                                           \
            if ((states)&USES_M) ms = run(item.state[0]).read();                                   \
            if ((states)&USES_V) vs = run(item.state[1]).read();                                   \
            if ((states)&USES_U) us = run(item.state[2]).read();                                   \
            FOR_PACK(i, WIDTH<D>) {                                                                \
                [[maybe_unused]] T &w = ws.at[i], &g = gs.at[i];                                   \
                [[maybe_unused]] T &m = ms.at[i], &v = vs.at[i], &u = us.at[i];                    \
                statements;                                                                        \
            }                                                                                      \
            run(item.weight).write(ws);                                                            \
            if ((states)&USES_M) run(item.state[0]).write(ms);                                     \
            if ((states)&USES_V) run(item.state[1]).write(vs);                                     \
            if ((states)&USES_U) run(item.state[2]).write(us);                                     \
        });                                                                                        \
        break;

template <reel_dtype D> KERNEL update(GIVEN(TensorsLaunch) launch) {
    using T = Stored<D>;
    if (has_faulted(launch.faulted)) return;
    if (launch.skip.address && *elements<float>(launch.skip) != 0) return;
    const Share share(launch);
    const UpdateItem &item = launch.items[share.tensor];
    UpdateFactors *factors = shared_array<UpdateFactors, 1>();
    if (threadIdx.x == 0) {
        const bool average = launch.rule.kind == UPDATE_AVERAGE;
        const bool nadam = launch.rule.kind == UPDATE_NADAM;
        *factors =
            update_factors(launch.rule, average ? nullptr : elements<UpdateRates>(launch.rates),
                           count_step(item.steps, share.blocks),
                           nadam ? elements<double>(item.state[2]) : nullptr);
    }
    __syncthreads();
    UPDATE_FACTORS(DECLARE_FACTOR)
    switch (launch.rule.kind) { UPDATE_RULES(RULE_CASE) }
}

KERNEL unscale(GIVEN(TensorsLaunch) launch) {
    const Share share(launch);
    const UpdateItem &item = launch.items[share.tensor];
    LossScaler *scaler = elements<LossScaler>(launch.scaler);
    const float scale = scaler->scale;
    bool finite = true;
    share.each_pack<REEL_FLOAT32>(item.count, [&](auto run) {
        auto gradient = run(item.gradient).read();
        FOR_PACK(v, WIDTH<REEL_FLOAT32>) {
            gradient.at[v] /= scale;
            finite = finite && isfinite(gradient.at[v]);
        }
        run(item.gradient).write(gradient);
    });
    if (!finite) scaler->overflow = 1; // whichever threads write this write the same
}

KERNEL rescale(GIVEN(Buffer) buffer) {
    LossScaler *scaler = elements<LossScaler>(buffer);
    if (threadIdx.x == 0) *scaler = scaler_after_step(*scaler);
}

KERNEL update_statistics(GIVEN(StatisticsLaunch) launch) {
    const StatisticsUpdate &given = launch.update;
    const int64_t channel = thread_number();
    if (channel >= given.channels || has_faulted(launch.faulted)) return;
    const auto follow = [&](Buffer running, Buffer batch, double correction) {
        const double old = read_double(given.running_dtype, elements<void>(running), channel);
        const double value = read_double(given.dtype, elements<void>(batch), channel) * correction;
        write_double(given.running_dtype, elements<void>(running), channel,
                     old + given.momentum * (value - old));
    };
    follow(given.running_mean, given.mean, 1);
    follow(given.running_variance, given.variance, given.correction);
    if (channel == 0 && given.count.address) *elements<uint64_t>(given.count) += 1;
}

Kernel update_kernel(reel_dtype dtype) {
    return dtype == REEL_FLOAT64 ? kernel_of(update<REEL_FLOAT64>)
                                 : kernel_of(update<REEL_FLOAT32>);
}

Kernel unscale_kernel(void) {
    return kernel_of(unscale);
}

Kernel rescale_kernel(void) {
    return kernel_of(rescale);
}

Kernel update_statistics_kernel(void) {
    return kernel_of(update_statistics);
}
