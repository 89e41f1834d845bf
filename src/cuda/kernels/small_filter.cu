// The float32 gradient of a small filter. A thread keeps a tile of it in registers, and sums that
// over its share of y's rows. Neighbouring threads have the same rows, and so share their reads.
#include "cuda/kernels/elements.cuh"

template <int INS> KERNEL small_filter(GIVEN(SmallFilterLaunch) launch) {
    constexpr int V = WIDTH<REEL_FLOAT32>;
    const ConvGeometry &g = launch.geometry;
    int32_t share = (int32_t)thread_number();
    const int32_t out = peel(share, launch.out_tiles) * TILE_OUTS;
    const int32_t in = peel(share, launch.in_tiles) * INS;
    const int32_t tap_w = peel(share, launch.kernel_width),
                  tap_h = peel(share, launch.kernel_height);
    if (share >= launch.shares) return;

    // Output column c meets input column c * stride + shift.
    const int64_t shift = tap_w * g.dilation[2] - g.pad[2];
    const int64_t first = max64(0, divide_up(-shift, g.stride[2]));
    const int32_t columns =
        (int32_t)max64(0, min64(g.output[2], divide_up(g.input[2] - shift, g.stride[2])) - first);
    Pack<float, INS> sums[TILE_OUTS] = {};
    for (int32_t row = share; row < g.batch * g.output[1]; row += launch.shares) {
        int32_t sample = row;
        const int64_t height =
            peel(sample, launch.output_height) * g.stride[1] + tap_h * g.dilation[1] - g.pad[1];
        if (height < 0 || height >= g.input[1]) continue;
        int64_t x_at = ((sample * g.input[1] + height) * g.input[2] + first * g.stride[2] + shift) *
                           g.in_channels +
                       in;
        int64_t y_at = (row * g.output[2] + first) * g.out_channels + out;
        _Pragma("unroll 4") for (int32_t column = 0; column < columns; column++) {
            const auto x = fetch<REEL_FLOAT32, INS>(launch.x, x_at).wide();
            FOR_PACK(pack, TILE_OUTS / V) {
                const auto y = fetch<REEL_FLOAT32, V>(launch.y, y_at + pack * V).wide();
                FOR_PACK(v, V) FOR_PACK(i, INS) sums[pack * V + v].at[i] += y.at[v] * x.at[i];
            }
            x_at += g.stride[2] * g.in_channels;
            y_at += g.out_channels;
        }
    }
    FOR_PACK(k, TILE_OUTS) {
        const int64_t filter = share * g.out_channels + out + k;
        const int64_t tap = (filter * g.kernel[1] + tap_h) * g.kernel[2] + tap_w;
        put<REEL_FLOAT32>(launch.partials, tap * g.in_channels + in, sums[k]);
    }
}

Kernel small_filter_kernel(bool packed) {
    return packed ? kernel_of(small_filter<WIDTH<REEL_FLOAT32>>) : kernel_of(small_filter<1>);
}
