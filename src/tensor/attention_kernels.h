// The kernels of scaled dot-product attention. Their memory does not grow with queries * keys.
#ifndef TENSOR_ATTENTION_KERNELS_H
#define TENSOR_ATTENTION_KERNELS_H

#include "tensor/backend.h"

// A matrix for each item of the leading axes. Strides are in elements, and may be zero.
typedef struct {
    Buffer buffer;
    int64_t leading[REEL_MAX_RANK - 2], row, column;
} Matrices;

// A key is hidden from a query where `mask` is false, where `padding` is true, and if `causal`
// where it comes later. Weight (item, i, j) is dropped out as element (item * queries + i) * keys +
// j is by Backend.dropout.
typedef struct {
    reel_dtype dtype;
    reel_shape leading;
    int64_t items; // the count of `leading`
    int64_t queries, keys, features, outputs;
    bool causal;
    double scale, dropout;
    RandomKey random;
    Matrices query, key, value, out; // their column strides are 1
    Matrices mask, padding, bias;    // [queries, keys]: bool, bool and wide; each may be absent
    // Wide [items, queries, 2]. A weight is exp(score - the first) * the second, and both are zero
    // for a query that sees nothing. As one logarithm they would round away under a large bias.
    Buffer statistics;
} AttentionArguments;

// The first is given. No two elements of the others coincide, and every column stride is 1.
typedef struct {
    Matrices out, query, key, value;
} AttentionGradients;

struct AttentionKernels {
    // Writes `out` and the statistics.
    reel_status (*forward)(Context *context, const AttentionArguments *attention);
    reel_status (*backward)(Context *context, const AttentionArguments *attention,
                            const AttentionGradients *gradients);
};

// Where an item's matrix starts.
SHARED_INLINE int64_t matrix_offset(const AttentionArguments *attention, const Matrices *matrices,
                                    int64_t item) {
    int64_t offset = 0;
    for (int axis = attention->leading.rank - 1; axis >= 0; axis--) {
        offset += item % attention->leading.size[axis] * matrices->leading[axis];
        item /= attention->leading.size[axis];
    }
    return offset;
}

// How many keys the queries before `end` can see between them.
SHARED_INLINE int64_t keys_before(const AttentionArguments *attention, int64_t end) {
    return attention->causal ? min64(attention->keys, end) : attention->keys;
}

SHARED_INLINE uint64_t weight_index(const AttentionArguments *attention, int64_t item,
                                    int64_t query, int64_t key) {
    return (uint64_t)(item * attention->queries + query) * (uint64_t)attention->keys +
           (uint64_t)key;
}

#endif
