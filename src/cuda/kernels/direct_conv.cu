// The three convolutions straight from their definition, for the geometries that cuDNN cannot take.
#include "cuda/kernels/teams.cuh"

namespace {

// One product of a convolution, by its coordinates.
struct Term {
    int64_t sample, group, in_channel, out_channel; // the channels are within the group
    int64_t input[SPATIAL_AXES], output[SPATIAL_AXES], tap[SPATIAL_AXES];
};

DEVICE_INLINE int64_t take(int64_t &index, int64_t size) {
    const int64_t coordinate = index % size;
    index /= size;
    return coordinate;
}

DEVICE_INLINE void take(int64_t &index, const int64_t *size, int64_t *position) {
    FOR_PACK(i, SPATIAL_AXES)
    position[SPATIAL_AXES - 1 - i] = take(index, size[SPATIAL_AXES - 1 - i]);
}

DEVICE_INLINE int64_t flatten(int64_t index, const int64_t *size, const int64_t *position) {
    FOR_PACK(axis, SPATIAL_AXES) index = index * size[axis] + position[axis];
    return index;
}

struct Offsets {
    int64_t x, w, y; // x is negative where the product does not exist
};

// Where product `number` of the result's element `element` has its operands.
__device__ __noinline__ Offsets locate(const DirectConvLaunch &launch, int64_t element,
                                       int64_t number) {
    const ConvGeometry &g = launch.geometry;
    const int64_t ins = g.in_channels / g.groups, outs = g.out_channels / g.groups;
    Term t = {};
    if (launch.pass == CONV_FORWARD) {
        t.out_channel = take(element, outs);
        t.group = take(element, g.groups);
        take(element, g.output, t.output);
        t.sample = element;
        t.in_channel = take(number, ins);
        take(number, g.kernel, t.tap);
    } else if (launch.pass == CONV_GRAD_DATA) {
        t.in_channel = take(element, ins);
        t.group = take(element, g.groups);
        take(element, g.input, t.input);
        t.sample = element;
        t.out_channel = take(number, outs);
        take(number, g.kernel, t.tap);
    } else {
        t.in_channel = take(element, ins);
        take(element, g.kernel, t.tap);
        t.out_channel = take(element, outs);
        t.group = element;
        take(number, g.output, t.output);
        t.sample = number;
    }
    FOR_PACK(axis, SPATIAL_AXES) {
        const int64_t shift = t.tap[axis] * g.dilation[axis] - g.pad[axis];
        if (launch.pass == CONV_GRAD_DATA)
            t.output[axis] = (t.input[axis] - shift) / g.stride[axis];
        else
            t.input[axis] = t.output[axis] * g.stride[axis] + shift;
        if (t.input[axis] < 0 || t.input[axis] >= g.input[axis] || t.output[axis] < 0 ||
            t.output[axis] >= g.output[axis] ||
            t.output[axis] * g.stride[axis] + shift != t.input[axis])
            return {-1, 0, 0};
    }
    const int64_t out_channel = t.group * outs + t.out_channel;
    return {flatten(t.sample, g.input, t.input) * g.in_channels + t.group * ins + t.in_channel,
            flatten(out_channel, g.kernel, t.tap) * ins + t.in_channel,
            flatten(t.sample, g.output, t.output) * g.out_channels + out_channel};
}

template <reel_dtype D> struct DirectConv {
    using Launch = DirectConvLaunch;
    using State = Sum<Wide<D>>;

    DEVICE_INLINE void gather(const Launch &launch, const Member<1> &member, State (&sum)[1]) {
        member.each([&](int64_t number) {
            const Offsets at = locate(launch, member.lane, number);
            if (at.x < 0) return;
            const Wide<D> x = launch.pass == CONV_GRAD_DATA ? 1 : load<D>(launch.x, at.x);
            const Wide<D> w = launch.pass == CONV_GRAD_FILTER ? 1 : load<D>(launch.w, at.w);
            const Wide<D> y = launch.pass == CONV_FORWARD ? 1 : load<D>(launch.y, at.y);
            sum[0].value += x * w * y;
        });
    }

    DEVICE_INLINE void finish(const Launch &launch, int64_t element, State sum) {
        const ConvPass pass = launch.pass;
        store<D>(pass == CONV_FORWARD     ? launch.y
                 : pass == CONV_GRAD_DATA ? launch.x
                                          : launch.w,
                 element, sum.value);
    }
};

} // namespace

Reduction direct_conv_kernels(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return reduction_of<DirectConv<D>>(); });
}
