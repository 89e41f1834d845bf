// The elementwise kernels that compute, and random numbers.
#include "core/random.h"
#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/walk.cuh"

template <reel_dtype D> KERNEL unary(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    auto x = read_wide<D>(place, 1);
    activate(launch.function, x);
    write(place, narrow<D>(x));
}

template <reel_dtype D> KERNEL unary_gradient(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    auto gradient = read_wide<D>(place, 1);
    pull_back(launch.function, gradient, read_wide<D>(place, 2));
    write(place, narrow<D>(gradient));
}

template <reel_dtype D, int V>
DEVICE_INLINE Pack<Wide<D>, V> operand_or_scalar(const Place<V> &place, int k, Scalar scalar) {
    if (place.has(k)) return read_wide<D>(place, k);
    return pack_of<V>(std::is_integral_v<Wide<D>> ? Wide<D>(scalar.integer) : Wide<D>(scalar.real));
}

// Defines a case that sets `out` from the packs `left` and `right`.
#define PAIR_CASE(kind, value)                                                                     \
    case kind:                                                                                     \
        FOR_PACK(v, WIDTH<D>) {                                                                    \
            const Wide<D> a = left.at[v], b = right.at[v];                                         \
            out.at[v] = value;                                                                     \
        }                                                                                          \
        break;

template <reel_dtype D> KERNEL binary(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    const auto left = operand_or_scalar<D>(place, 1, launch.scalar);
    const auto right = operand_or_scalar<D>(place, 2, launch.scalar);
    Pack<Wide<D>, WIDTH<D>> out = {};
    switch (launch.kind) { BINARY_FUNCTIONS(PAIR_CASE) }
    write(place, narrow<D>(out));
}

template <reel_dtype D> KERNEL compare(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    const auto left = operand_or_scalar<D>(place, 1, launch.scalar);
    const auto right = operand_or_scalar<D>(place, 2, launch.scalar);
    Pack<uint8_t, WIDTH<D>> out = {};
    switch (launch.kind) { COMPARISONS(PAIR_CASE) }
    write(place, out);
}

template <reel_dtype D> KERNEL epilogue(GIVEN(ElementwiseLaunch) launch) {
    constexpr int V = WIDTH<D>;
    const Place<V> place(launch.walk);
    if (!place.count) return;
    auto sum = read_wide<D>(place, 0);
    if (place.has(1)) {
        const auto scale = place.template run<Wide<D>>(1).read();
        FOR_PACK(v, V) sum.at[v] *= scale.at[v];
    }
    if (place.has(2)) {
        const auto bias = place.template run<Wide<D>>(2).read();
        FOR_PACK(v, V) sum.at[v] += bias.at[v];
    }
    if (place.has(3)) {
        const auto addend = read_wide<D>(place, 3);
        FOR_PACK(v, V) sum.at[v] += addend.at[v];
    }
    activate(launch.function, sum);
    write(place, narrow<D>(sum));
}

template <reel_dtype D> KERNEL dropout(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    const WalkOperand &index = launch.walk.operand[2];
    const uint64_t key = resolve_key(launch.key), first = index.buffer.address + place.offset[2];
    const double rate = launch.scalar.real;
    auto x = read_wide<D>(place, 1);
    FOR_PACK(v, WIDTH<D>) {
        const float draw = random_uniform_float(key, first + (uint64_t)v * index.stride[0]);
        x.at[v] = draw < (float)rate ? 0 : x.at[v] / Wide<D>(1 - rate);
    }
    write(place, narrow<D>(x));
}

// Drops the bits of a uniform number that the dtype has no room for.
DEVICE_INLINE float cut_to(reel_dtype dtype, float value) {
    const int dropped = dtype == REEL_BFLOAT16 ? 16 : dtype == REEL_FLOAT16 ? 13 : 0;
    return float_of_bits(bits_of_float(value) >> dropped << dropped);
}

KERNEL random_numbers(GIVEN(RandomLaunch) launch) {
    const int64_t i = thread_number();
    if (i >= launch.count) return;
    const uint64_t key = resolve_key(launch.key);
    void *out = elements<void>(launch.out);
    if (launch.kind == RANDOM_INTEGER)
        write_int64(REEL_INT64, out, i, random_below(key, i, launch.limit));
    else if (launch.kind == RANDOM_NORMAL)
        write_double(launch.dtype, out, i, random_normal(key, i));
    else if (launch.dtype == REEL_FLOAT64)
        write_double(REEL_FLOAT64, out, i, random_uniform(key, i));
    else
        write_float(launch.dtype, out, i, cut_to(launch.dtype, random_uniform_float(key, i)));
}

Kernel unary_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(unary<D>); });
}

Kernel unary_gradient_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(unary_gradient<D>); });
}

Kernel binary_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(binary<D>); });
}

Kernel compare_kernel(reel_dtype dtype) {
    return for_dtype(dtype, [](auto D) { return kernel_of(compare<D>); });
}

Kernel epilogue_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(epilogue<D>); });
}

Kernel dropout_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(dropout<D>); });
}

Kernel random_kernel(void) {
    return kernel_of(random_numbers);
}
