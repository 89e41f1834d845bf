// Maps along an axis, their adjoints, and running sums.
#include "cuda/kernels/cells.cuh"

namespace {

KERNEL map_sources(GIVEN(ResampleLaunch) launch) {
    if (thread_number() >= launch.map.output) return;
    elements<int64_t>(launch.out)[thread_number()] = map_taps(&launch.map, thread_number()).first;
}

// In resizing, the first output whose first tap is at least `input`. The estimate is only near,
// since it rounds otherwise than the map does.
DEVICE_INLINE int64_t first_reaching(const AxisMap &map, int64_t input) {
    if (input <= 0) return 0;
    if (input >= map.input || map.ratio == 0) return map.output;
    const double estimate = ceil((double(input) + map.shift) / map.ratio - map.shift);
    int64_t output = (int64_t)fmin(fmax(estimate, 0.0), double(map.output));
    while (output > 0 && map_taps(&map, output - 1).first >= input) output--;
    while (output < map.output && map_taps(&map, output).first < input) output++;
    return output;
}

// The outputs that may read an input, in order. Padding has some on `side` -1 and 1 too.
DEVICE_INLINE Span readers(const AxisMap &map, int64_t input, int side) {
    const int64_t last = map.input - 1, own = input + map.before;
    if (map.kind == MAP_NEAREST || map.kind == MAP_LINEAR)
        return {first_reaching(map, input - (map.kind == MAP_LINEAR)),
                first_reaching(map, input + 1)};
    if (map.kind == MAP_FLIP) return {last - input, last - input + 1};
    if (side == 0) return {max64(own, 0), min64(own + 1, map.output)};
    const Span border = side < 0 ? Span{0, map.before} : Span{map.before + map.input, map.output};
    const int64_t edge = side < 0 ? 0 : last;
    if (map.kind == MAP_REPLICATE) return input == edge ? border : Span{0, 0};
    const Span kept = map_kept(&map);
    const int64_t image = map.kind == MAP_REFLECT ? map.before + 2 * edge - input
                                                  : own + side * (kept.end - kept.first);
    return {max64(image, border.first), min64(image + 1, border.end)};
}

template <reel_dtype D, int V> KERNEL resample(GIVEN(ResampleLaunch) launch) {
    const AxisMap &map = launch.map;
    const Cell cell(launch.cells);
    if (!cell.exists) return;
    Pack<Wide<D>, V> total = pack_of<V>(Wide<D>(0));
    const auto add = [&](int64_t from, double weight) {
        const int64_t at = cell.offset(launch.cells, launch.adjoint ? map.output : map.input, from);
        const auto x = fetch<D, V>(launch.x, at * V).wide();
        FOR_PACK(v, V) total.at[v] += Wide<D>(weight) * x.at[v];
    };
    if (launch.adjoint) {
        const int sides = map.kind >= MAP_REFLECT && map.kind <= MAP_CIRCULAR;
        _Pragma("unroll 1") for (int side = -sides; side <= sides; side++) {
            const Span span = readers(map, cell.position, side);
            for (int64_t output = span.first; output < span.end; output++) {
                const Taps taps = map_taps(&map, output);
                if (taps.first == cell.position)
                    add(output, 1 - taps.fraction);
                else if (taps.fraction != 0)
                    add(output, taps.fraction);
            }
        }
    } else {
        const Taps taps = map_taps(&map, cell.position);
        add(taps.first, 1 - taps.fraction);
        if (taps.fraction != 0) add(taps.first + 1, taps.fraction);
    }
    put<D>(launch.out, cell.number * V, total);
}

template <reel_dtype D> KERNEL cumsum(GIVEN(CumsumLaunch) launch) {
    const Cells &cells = launch.cells;
    const Cell cell(cells);
    if (!cell.exists) return;
    const bool writes = launch.out.address != 0;
    double total = 0;
    for (int64_t piece = 0; writes && piece < cell.position; piece++)
        total += elements<double>(launch.totals)[cell.offset(cells, cells.positions.value, piece)];
    const int64_t end = min64((cell.position + 1) * launch.piece, launch.length);
    for (int64_t i = cell.position * launch.piece; i < end; i++) {
        const int64_t at =
            cell.offset(cells, launch.length, launch.backwards ? launch.length - 1 - i : i);
        total += load<D>(launch.x, at);
        if (writes) store<D>(launch.out, at, Wide<D>(total));
    }
    if (!writes) elements<double>(launch.totals)[cell.number] = total;
}

} // namespace

Kernel map_sources_kernel(void) {
    return kernel_of(map_sources);
}

Kernel resample_kernel(reel_dtype dtype, bool packed) {
    return for_float_width(dtype, packed, [](auto D, auto V) { return kernel_of(resample<D, V>); });
}

Kernel cumsum_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(cumsum<D>); });
}
