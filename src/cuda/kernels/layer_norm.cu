// Normalising within samples. Both passes take two sums over each group and then map its elements,
// so they share their kernels.
#include "cuda/kernels/layer_norm.h"
#include "cuda/kernels/teams.cuh"

namespace {

// Forward, of the distance from the group's first element and of its square, so that a large mean
// costs no digits. Backward, of the gradient and of its product with the normalised x.
struct Sums {
    double first, second;

    DEVICE_INLINE Sums none() {
        return {0, 0};
    }

    __device__ __forceinline__ void merge(const Sums &other) {
        first += other.first;
        second += other.second;
    }
};

template <reel_dtype D> struct Group {
    using T = Wide<D>;
    const LayerNormLaunch &launch;
    const LayerNormArguments &norm;
    const bool backward;
    int64_t sample, number; // the latter through the whole batch
    T mean, inverse;        // forward, the pivot and 1 until the group is measured
    T offset, slope;        // x's gradient is inverse * (g * weight - offset - slope * normal)

    __device__ __forceinline__ Group(const LayerNormLaunch &given, int64_t of_sample, int64_t group)
        : launch(given), norm(given.norm), backward(given.gradients.y.address != 0),
          sample(of_sample), number(of_sample * (norm.channels / norm.width) + group), mean(0),
          inverse(1), offset(0), slope(0) {
        if (backward)
            read_statistics();
        else if (norm.centred)
            mean = load<D>(norm.x, place(0, group * norm.width));
    }

    __device__ __forceinline__ int64_t place(int64_t position, int64_t channel) const {
        return (sample * norm.positions + position) * norm.channels + channel;
    }

    __device__ __forceinline__ void read_statistics() {
        mean = elements<T>(norm.statistics)[2 * number];
        inverse = elements<T>(norm.statistics)[2 * number + 1];
    }

    __device__ __forceinline__ T weight(int64_t channel) const {
        return norm.weight.address ? elements<T>(norm.weight)[channel] : 1;
    }

    __device__ __forceinline__ T normal(int64_t at) const {
        return (load<D>(norm.x, at) - mean) * inverse;
    }

    __device__ __forceinline__ Sums terms(int64_t at) const {
        const double distance = normal(at);
        const double factor = backward ? load<D>(launch.gradients.y, at) : distance;
        return {factor, factor * distance};
    }

    __device__ __forceinline__ Sums over_positions(int64_t channel) const {
        if (norm.positions == 1) return terms(place(0, channel));
        return elements<Sums>(launch.channel_sums)[sample * norm.channels + channel];
    }

    __device__ __forceinline__ void take(const Sums &sums) {
        const double count = double(norm.positions * norm.width);
        const double first = norm.centred ? sums.first / count : 0, second = sums.second / count;
        if (backward) {
            offset = T(first);
            slope = T(second);
        } else {
            const double variance = second - first * first;
            mean = T(mean + first);
            inverse = T(1 / sqrt((variance < 0 ? 0 : variance) + norm.eps));
        }
    }

    __device__ __forceinline__ void write(int64_t position, int64_t channel) const {
        const int64_t at = place(position, channel);
        T value;
        if (backward)
            value = inverse * (load<D>(launch.gradients.y, at) * weight(channel) - offset -
                               slope * normal(at));
        else
            value = normal(at) * weight(channel) +
                    (norm.bias.address ? elements<T>(norm.bias)[channel] : 0);
        store<D>(launch.out, at, value);
    }
};

template <reel_dtype D> struct ChannelSums {
    using Launch = LayerNormLaunch;
    using State = Sums;

    DEVICE_INLINE void gather(const Launch &launch, const Member<1> &member, State (&sums)[1]) {
        const LayerNormArguments &norm = launch.norm;
        const Group<D> group(launch, member.lane / norm.channels,
                             member.lane % norm.channels / norm.width);
        member.each([&](int64_t position) { sums[0].merge(group.terms(member.offset(position))); });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t lane, const State &sums) {
        elements<Sums>(launch.channel_sums)[lane] = sums;
    }
};

template <reel_dtype D> KERNEL groups(GIVEN(LayerNormLaunch) launch) {
    const LayerNormArguments &norm = launch.norm;
    const Member<1> member(launch.teams);
    const int64_t lane = min64(member.lane, launch.teams.lanes - 1); // idle teams meet barriers too
    const int64_t count = norm.channels / norm.width, first = lane % count * norm.width;
    Group<D> group(launch, lane / count, lane % count);
    const Sums sums = fold<Sums>(member, [&](int64_t i) {
        const Sums channel = group.over_positions(first + i);
        const double weight = group.backward ? group.weight(first + i) : 1;
        return Sums{channel.first * weight, channel.second * weight};
    });
    group.take(sums);
    if (member.leads() && !group.backward) {
        elements<Wide<D>>(norm.statistics)[2 * lane] = group.mean;
        elements<Wide<D>>(norm.statistics)[2 * lane + 1] = group.inverse;
    }
    if (norm.positions == 1)
        member.each([&](int64_t i) { group.write(0, first + i); });
    else if (member.leads())
        elements<Sums>(launch.group_sums)[lane] = sums;
}

template <reel_dtype D> KERNEL apply(GIVEN(LayerNormLaunch) launch) {
    const LayerNormArguments &norm = launch.norm;
    const Member<1> member(launch.teams);
    if (member.first >= member.end) return;
    const int64_t channel = member.lane % norm.channels;
    Group<D> group(launch, member.lane / norm.channels, channel / norm.width);
    if (group.backward)
        group.take(elements<Sums>(launch.group_sums)[group.number]);
    else
        group.read_statistics();
    member.each([&](int64_t position) { group.write(position, channel); });
}

template <reel_dtype D> struct ParameterSums {
    using Launch = LayerNormLaunch;
    using State = Sums;

    DEVICE_INLINE void gather(const Launch &launch, const Member<1> &member, State (&sums)[1]) {
        const int64_t group = member.lane / launch.norm.width;
        member.each([&](int64_t sample) {
            sums[0].merge(Group<D>(launch, sample, group).over_positions(member.lane));
        });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t channel, const State &sums) {
        elements<Wide<D>>(launch.gradients.bias)[channel] = Wide<D>(sums.first);
        elements<Wide<D>>(launch.gradients.weight)[channel] = Wide<D>(sums.second);
    }
};

} // namespace

Reduction layer_norm_channel_kernels(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return reduction_of<ChannelSums<D>>(); });
}

Kernel layer_norm_apply_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(apply<D>); });
}

Kernel layer_norm_group_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(groups<D>); });
}

Reduction layer_norm_parameter_kernels(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return reduction_of<ParameterSums<D>>(); });
}
