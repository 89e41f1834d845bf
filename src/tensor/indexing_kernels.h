// The kernels that read, add and order elements by position. The rules of tensor/backend.h hold.
#ifndef TENSOR_INDEXING_KERNELS_H
#define TENSOR_INDEXING_KERNELS_H

#include "tensor/axis_map.h"
#include "tensor/backend.h"
#include "tensor/convert.h"

// For "embedding: index 7 at position 2 is out of range for 5 rows". It is static, since a GPU's
// fault is reported later.
typedef struct IndexNames {
    const char *operation, *item, *unit;
    const char *fault; // if set, in place of the range: "the label at position 2 is the blank"
} IndexNames;

// Ties `whole` [outer, length, inner] to `part` [outer, count, inner], both dense. An index that is
// out of range, or is `skipped`, ties nothing. `length` may be zero.
typedef struct {
    reel_dtype dtype;
    Lanes lanes; // of the whole
    int64_t count;
    Buffer index; // [count] if `shared`, and otherwise laid out as the part
    bool shared;
    int64_t skipped;
} Selection;

struct IndexingKernels {
    // An index outside 0 to limit - 1 is REEL_ERROR_ARGUMENT on the CPU and a fault on a GPU.
    reel_status (*check_indices)(Context *context, const IndexNames *names, Buffer index,
                                 int64_t count, int64_t limit);
    // out[i] = start + i * step, in any dtype.
    reel_status (*arange)(Context *context, reel_dtype dtype, Scalar start, Scalar step,
                          int64_t count, Buffer out);
    // For any dtype. What is tied to nothing becomes `fill`.
    reel_status (*gather)(Context *context, const Selection *selection, Scalar fill, Buffer part,
                          Buffer whole);
    // Writes `base`, or zeros if it is absent, plus the part.
    reel_status (*scatter_add)(Context *context, const Selection *selection, Buffer whole,
                               Buffer base, Buffer part);
    // Writes the first tap of each of a map's outputs, as int64.
    reel_status (*map_sources)(Context *context, const AxisMap *map, Buffer out);
    // Applies a linear map, or any map's adjoint, to the lanes of x.
    reel_status (*resample)(Context *context, const Lanes *lanes, reel_dtype dtype,
                            const AxisMap *map, bool adjoint, Buffer out, Buffer x);
    // Running sums, kept in float64, from the start of each lane or from its end.
    reel_status (*cumsum)(Context *context, const Lanes *lanes, reel_dtype dtype, bool backwards,
                          Buffer out, Buffer x);
    // Writes the int64 [outer, k, inner] positions of the k elements of each lane that come first
    // by sort_key(), for any dtype. Equal elements keep their order.
    reel_status (*rank)(Context *context, const Lanes *lanes, reel_dtype dtype, int64_t k,
                        bool descending, Buffer out, Buffer x);
};

SHARED_INLINE bool finds_position(ReduceKind kind) {
    return kind == REDUCE_ARGMAX || kind == REDUCE_ARGMIN;
}

SHARED_INLINE bool finds_extreme(ReduceKind kind) {
    return kind == REDUCE_MAX || kind == REDUCE_MIN;
}

SHARED_INLINE bool is_search(ReduceKind kind) {
    return finds_position(kind) || finds_extreme(kind);
}

SHARED_INLINE bool is_tied(const Selection *selection, int64_t index) {
    return index >= 0 && index < selection->lanes.length && index != selection->skipped;
}

// A number that orders as element i does, with every NaN above all else; or in the reverse order.
SHARED_INLINE int64_t sort_key(reel_dtype dtype, const void *x, int64_t i, bool descending) {
    const int64_t flip = -(int64_t)descending;
    if (dtype == REEL_INT64) return ((const int64_t *)x)[i] ^ flip;
    const double value = read_double(dtype, x, i), size = fabs(value);
    int64_t bits;
    memcpy(&bits, &size, sizeof bits);
    // No branch on the sign.
    return (value != value ? INT64_MAX : bits * (1 - 2 * (value < 0))) ^ flip;
}

SHARED_INLINE void write_arange(reel_dtype dtype, void *out, int64_t i, Scalar start, Scalar step) {
    if (dtype == REEL_INT64 || dtype == REEL_UINT8 || dtype == REEL_BOOL)
        write_int64(dtype, out, i,
                    (int64_t)((uint64_t)start.integer + (uint64_t)i * (uint64_t)step.integer));
    else
        write_double(dtype, out, i, fma((double)i, step.real, start.real));
}

#endif
