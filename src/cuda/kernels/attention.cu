// Attention a tile at a time, with a running softmax (Dao et al., 2022). A block keeps its rows'
// results in registers while it passes over the other sequence, so nothing is written twice: the
// gradient takes one launch for the queries, and one for the keys and values.
#include "cuda/kernels/attention.h"
#include "cuda/kernels/teams.cuh"

namespace {

// Threads form a square of this side, and products are staged this deep.
constexpr int SIDE = 16;
static_assert(SIDE * SIDE == BLOCK_THREADS);

// Some rows of one item's matrix. Beyond them and beyond its columns, it reads as zero.
template <reel_dtype D> struct Rows {
    Buffer buffer;
    int64_t origin, stride, columns;
    int count;

    __device__ __forceinline__ Wide<D> at(int row, int64_t column) const {
        return row < count && column < columns ? load<D>(buffer, origin + row * stride + column)
                                               : 0;
    }
};

// A block's work. Each thread holds a patch of every tile, R by R.
template <reel_dtype D> struct Block {
    using T = Wide<D>;
    static constexpr int TILE = ATTENTION_TILE(D), R = TILE / SIDE;
    using Patch = T[R][R];
    using Line = Pack<T, R>[SIDE + 1]; // a tile's width, and a spare pack to spread the banks

    const AttentionArguments &attention;
    const int down = int(threadIdx.x) / SIDE, across = int(threadIdx.x) % SIDE;
    const int64_t item, first_row, first_column;
    const int rows;
    const uint64_t random;
    const int64_t mask, padding, bias; // where the item's start
    Line *const left = shared_array<Line, TILE + SIDE>(), *const right = left + TILE;

    __device__ __forceinline__ explicit Block(const AttentionLaunch &launch)
        : attention(launch.attention), item(blockIdx.x / launch.slabs / launch.tiles),
          first_row(blockIdx.x / launch.slabs % launch.tiles * TILE),
          first_column(blockIdx.x % launch.slabs * TILE),
          rows(count_from(first_row, launch.by_keys ? attention.keys : attention.queries)),
          random(resolve_key(launch.random)), mask(origin_of(attention.mask)),
          padding(origin_of(attention.padding)), bias(origin_of(attention.bias)) {}

    DEVICE_INLINE int count_from(int64_t first, int64_t end) {
        return int(min64(TILE, end - first));
    }

    __device__ __forceinline__ int64_t origin_of(const Matrices &matrices) const {
        return matrices.buffer.address ? matrix_offset(&attention, &matrices, item) : 0;
    }

    __device__ __forceinline__ Rows<D> rows_of(const Matrices &matrices, int64_t columns) const {
        return {matrices.buffer, origin_of(matrices), matrices.row, columns, 0};
    }

    DEVICE_INLINE Rows<D> part(Rows<D> whole, int64_t first, int count) {
        whole.origin += first * whole.stride;
        whole.count = count;
        return whole;
    }

    // Calls use(i, j) for the elements of the thread's patch that lie within a tile's columns.
    template <class Use> __device__ __forceinline__ void each(int64_t columns, Use use) const {
        FOR_PACK(i, R) FOR_PACK(j, R) {
            if (down * R + i < rows && across * R + j < columns) use(i, j);
        }
    }

    // Adds the products of `depth` lines of `left`, from `first` on, with those of `right`.
    __device__ __forceinline__ void multiply_lines(Patch &sums, int first, int depth,
                                                   int64_t columns) const {
        __syncthreads();
        if (down * R < rows && across * R < columns) {
            _Pragma("unroll 4") for (int l = 0; l < depth; l++) {
                const Pack<T, R> a = left[first + l][down], b = right[l][across];
                FOR_PACK(i, R) FOR_PACK(j, R) sums[i][j] += a.at[i] * b.at[j];
            }
        }
        __syncthreads();
    }

    // sums += own * transpose(other).
    __device__ __forceinline__ void pair(Patch &sums, const Rows<D> &own,
                                         const Rows<D> &other) const {
        for (int64_t column = 0; column < own.columns; column += SIDE) {
            FOR_PACK(i, R) {
                left[across][down].at[i] = own.at(down * R + i, column + across);
                right[across][down].at[i] = other.at(down * R + i, column + across);
            }
            multiply_lines(sums, 0, int(min64(SIDE, own.columns - column)), other.count);
        }
    }

    // sums += weights * the block's slab of `other`.
    __device__ __forceinline__ void mix(Patch &sums, const Patch &weights,
                                        const Rows<D> &other) const {
        if (first_column >= other.columns) return;
        FOR_PACK(i, R) FOR_PACK(j, R) left[across * R + j][down].at[i] = weights[i][j];
        for (int row = 0; row < other.count; row += SIDE) {
            FOR_PACK(j, R) {
                right[down][across].at[j] = other.at(row + down, first_column + across * R + j);
            }
            multiply_lines(sums, row, int(min64(SIDE, other.count - row)),
                           other.columns - first_column);
        }
    }

    // Gives each thread the merger of its rows' values over the whole width.
    template <class Merge> __device__ __forceinline__ void along_rows(T (&values)[R], Merge merge) {
        FOR_PACK(i, R) right[across][down].at[i] = values[i];
        __syncthreads();
        FOR_PACK(i, R) values[i] = right[0][down].at[i];
        for (int other = 1; other < SIDE && down * R < rows; other++)
            FOR_PACK(i, R) values[i] = merge(values[i], right[other][down].at[i]);
        __syncthreads();
    }

    __device__ __forceinline__ void write(const Matrices &to, int64_t columns,
                                          const Patch &sums) const {
        const int64_t corner =
            origin_of(to) + (first_row + down * R) * to.row + first_column + across * R;
        each(columns - first_column,
             [&](int i, int j) { store<D>(to.buffer, corner + i * to.row + j, sums[i][j]); });
    }

    __device__ __forceinline__ T score(T product, int64_t query, int64_t key) const {
        const AttentionArguments &a = attention;
        const auto place = [&](const Matrices &m) { return query * m.row + key * m.column; };
        if ((a.causal && key > query) ||
            (a.mask.buffer.address && !load<REEL_BOOL>(a.mask.buffer, mask + place(a.mask))) ||
            (a.padding.buffer.address &&
             load<REEL_BOOL>(a.padding.buffer, padding + place(a.padding))))
            return T(-INFINITY);
        // Fused in so many words, so that both passes round alike.
        return fma(product, T(a.scale),
                   a.bias.buffer.address ? elements<T>(a.bias.buffer)[bias + place(a.bias)] : T(0));
    }

    __device__ __forceinline__ T dropout_factor(int64_t query, int64_t key) const {
        if (attention.dropout == 0) return 1;
        const float draw = random_uniform_float(random, weight_index(&attention, item, query, key));
        return draw < float(attention.dropout) ? 0 : 1 / T(1 - attention.dropout);
    }
};

template <reel_dtype D> KERNEL attend(GIVEN(AttentionLaunch) launch) {
    using T = Wide<D>;
    constexpr int R = Block<D>::R;
    const AttentionArguments &a = launch.attention;
    Block<D> block(launch);
    const Rows<D> query =
        block.part(block.rows_of(a.query, a.features), block.first_row, block.rows);
    const Rows<D> key = block.rows_of(a.key, a.features), value = block.rows_of(a.value, a.outputs);
    const int64_t row = block.first_row + block.down * R;
    const int64_t end = keys_before(&a, block.first_row + block.rows);
    T out[R][R] = {}, largest[R], sum[R] = {}; // the last over the thread's own columns
    FOR_PACK(i, R) largest[i] = T(-INFINITY);

    for (int64_t first = 0; first < end; first += block.TILE) {
        const int count = block.count_from(first, end);
        const int64_t column = first + block.across * R;
        T weights[R][R] = {}, shift[R];
        block.pair(weights, query, block.part(key, first, count));
        FOR_PACK(i, R) shift[i] = largest[i];
        block.each(count, [&](int i, int j) {
            weights[i][j] = block.score(weights[i][j], row + i, column + j);
            shift[i] = fmax(shift[i], weights[i][j]); // a NaN reaches the sum in any case
        });
        block.along_rows(shift, [](T x, T y) { return fmax(x, y); });
        FOR_PACK(i, R) {
            const T earlier = largest[i];
            largest[i] = shift[i];
            if (shift[i] == T(-INFINITY)) shift[i] = 0;
            const T shrink = exp(earlier - shift[i]);
            sum[i] *= shrink;
            FOR_PACK(j, R) out[i][j] *= shrink;
        }
        block.each(count, [&](int i, int j) {
            const T weight = exp(weights[i][j] - shift[i]);
            sum[i] += weight;
            weights[i][j] = weight * block.dropout_factor(row + i, column + j);
        });
        block.mix(out, weights, block.part(value, first, count));
    }

    block.along_rows(sum, [](T x, T y) { return x + y; });
    FOR_PACK(i, R) FOR_PACK(j, R) out[i][j] = sum[i] == 0 ? 0 : out[i][j] / sum[i];
    block.write(a.out, a.outputs, out);
    block.each(block.first_column == 0, [&](int i, int) {
        T *statistics = elements<T>(a.statistics) + 2 * (block.item * a.queries + row + i);
        statistics[0] = sum[i] == 0 ? 0 : largest[i];
        statistics[1] = sum[i] == 0 ? 0 : 1 / sum[i];
    });
}

template <reel_dtype D> KERNEL means(GIVEN(AttentionLaunch) launch) {
    using T = Wide<D>;
    const AttentionArguments &a = launch.attention;
    const Matrices &g = launch.gradients.out;
    const Member<1> member(launch.teams);
    const int64_t item = member.lane / a.queries, query = member.lane % a.queries;
    const int64_t out_row = matrix_offset(&a, &a.out, item) + query * a.out.row;
    const int64_t g_row = matrix_offset(&a, &g, item) + query * g.row;
    const Sum<T> sum = fold<Sum<T>>(member, [&](int64_t j) {
        return Sum<T>{load<D>(a.out.buffer, out_row + j) * load<D>(g.buffer, g_row + j)};
    });
    if (member.leads()) elements<T>(launch.means)[member.lane] = sum.value;
}

// Queries pair with keys to give the scores, and the output's gradient with values to give the
// weights' gradient. The block owns one side of both pairs.
template <reel_dtype D> KERNEL differentiate(GIVEN(AttentionLaunch) launch) {
    using T = Wide<D>;
    constexpr int R = Block<D>::R;
    const AttentionArguments &a = launch.attention;
    const AttentionGradients &to = launch.gradients;
    const bool by_keys = launch.by_keys;
    const Block<D> block(launch);
    const auto own = [&](const Matrices &matrices, int64_t columns) {
        return block.part(block.rows_of(matrices, columns), block.first_row, block.rows);
    };
    const Rows<D> own_features = own(by_keys ? a.key : a.query, a.features);
    const Rows<D> own_outputs = own(by_keys ? a.value : to.out, a.outputs);
    const Rows<D> features = block.rows_of(by_keys ? a.query : a.key, a.features);
    const Rows<D> outputs = block.rows_of(by_keys ? to.out : a.value, a.outputs);
    const int64_t row = block.first_row + block.down * R;
    const int64_t start = by_keys && a.causal ? block.first_row : 0;
    const int64_t end = by_keys ? a.queries : keys_before(&a, block.first_row + block.rows);
    T feature_gradient[R][R] = {}, value_gradient[R][R] = {};

    for (int64_t first = start; first < end; first += block.TILE) {
        const int count = block.count_from(first, end);
        const int64_t column = first + block.across * R;
        T weights[R][R] = {}, scores[R][R] = {}; // the second ends as the scores' gradient
        block.pair(weights, own_features, block.part(features, first, count));
        block.pair(scores, own_outputs, block.part(outputs, first, count));
        block.each(count, [&](int i, int j) {
            const int64_t query = by_keys ? column + j : row + i,
                          key = by_keys ? row + i : column + j;
            const int64_t lane = block.item * a.queries + query;
            const T *statistics = elements<T>(a.statistics) + 2 * lane;
            const T weight =
                exp(block.score(weights[i][j], query, key) - statistics[0]) * statistics[1];
            const T factor = block.dropout_factor(query, key);
            weights[i][j] = weight * factor;
            scores[i][j] =
                weight * (scores[i][j] * factor - elements<T>(launch.means)[lane]) * T(a.scale);
        });
        block.mix(feature_gradient, scores, block.part(features, first, count));
        if (by_keys) block.mix(value_gradient, weights, block.part(outputs, first, count));
    }
    block.write(by_keys ? to.key : to.query, a.features, feature_gradient);
    if (by_keys) block.write(to.value, a.outputs, value_gradient);
}

} // namespace

Kernel attention_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(attend<D>); });
}

Kernel attention_means_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(means<D>); });
}

Kernel attention_gradient_kernel(reel_dtype dtype) {
    return for_float(dtype, [](auto D) { return kernel_of(differentiate<D>); });
}
