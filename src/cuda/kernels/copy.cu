// The elementwise kernels that only move or convert data.
#include "cuda/kernels/walk.cuh"

template <reel_dtype D> KERNEL fill(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    Stored<D> value;
    if constexpr (std::is_integral_v<Wide<D>>)
        value = (Stored<D>)launch.scalar.integer;
    else
        write_double(D, &value, 0, launch.scalar.real);
    write(place, pack_of<WIDTH<D>>(value));
}

template <reel_dtype TO, reel_dtype FROM> KERNEL copy(GIVEN(ElementwiseLaunch) launch) {
    constexpr int V = WIDTH<TO> < WIDTH<FROM> ? WIDTH<TO> : WIDTH<FROM>;
    const Place<V> place(launch.walk);
    if (!place.count) return;
    const auto x = read<FROM>(place, 1);
    if constexpr (TO == FROM) {
        write(place, x);
    } else {
        Pack<Stored<TO>, V> out;
        FOR_PACK(v, V) convert_element(TO, out.at, v, FROM, x.at, v);
        write(place, out);
    }
}

template <reel_dtype D> KERNEL where(GIVEN(ElementwiseLaunch) launch) {
    const Place<WIDTH<D>> place(launch.walk);
    if (!place.count) return;
    const auto condition = read<REEL_BOOL>(place, 1);
    auto a = read<D>(place, 2);
    const auto b = read<D>(place, 3);
    FOR_PACK(v, WIDTH<D>) a.at[v] = condition.at[v] ? a.at[v] : b.at[v];
    write(place, a);
}

Kernel fill_kernel(reel_dtype dtype) {
    return for_dtype(dtype, [](auto D) { return kernel_of(fill<D>); });
}

template <reel_dtype TO> static Kernel copy_kernel_to(reel_dtype dtype) {
    return for_dtype(dtype, [](auto FROM) { return kernel_of(copy<TO, FROM>); });
}

Kernel copy_kernel(reel_dtype out_dtype, reel_dtype dtype) {
    return for_dtype(out_dtype, [=](auto TO) { return copy_kernel_to<TO>(dtype); });
}

Kernel where_kernel(reel_dtype dtype) {
    return for_dtype(dtype, [](auto D) { return kernel_of(where<D>); });
}
