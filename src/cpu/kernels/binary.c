// Arithmetic, comparison and choice between two operands.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"
#include "cpu/walk.h"
#include "tensor/scalar.h"

#include <math.h>

#define POW(a, b) _Generic(a, float : powf, double : pow)(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define PAIR_CASE(kind, value)                                                                     \
    case kind:                                                                                     \
        INDEPENDENT for (int64_t i = 0; i < granules * GRANULE; i++) {                             \
            const Value a = left[i], b = right[i];                                                 \
            out[i] = value;                                                                        \
        }                                                                                          \
        break;

// A run for a table of functions. Its operands are `Stored` in memory and `Read` in the formulas.
#define DEFINE_PAIR_RUN(name, TABLE, Kind, Result, Stored, Read)                                   \
    static void name(const void *settings, const Buffer *operands, int64_t granules) {             \
        typedef Read Value;                                                                        \
        Result *out = host(operands[0]);                                                           \
        const Stored *left = host(operands[1]), *right = host(operands[2]);                        \
        switch (*(const Kind *)settings) { TABLE(PAIR_CASE) }                                      \
    }

#define DEFINE_WHERE_RUN(name, Bits)                                                               \
    static void name(const void *settings, const Buffer *operands, int64_t granules) {             \
        (void)settings;                                                                            \
        Bits *out = host(operands[0]);                                                             \
        const uint8_t *condition = host(operands[1]);                                              \
        const Bits *left = host(operands[2]), *right = host(operands[3]);                          \
        INDEPENDENT for (int64_t i = 0; i < granules * GRANULE; i++) {                             \
            const Bits a = left[i], b = right[i];                                                  \
            out[i] = condition[i] ? a : b;                                                         \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_PAIR_RUN(binary_f32, BINARY_FUNCTIONS, BinaryKind, float, float, float)
DEFINE_PAIR_RUN(binary_f64, BINARY_FUNCTIONS, BinaryKind, double, double, double)

DEFINE_PAIR_RUN(compare_f32, COMPARISONS, reel_comparison, uint8_t, float, float)
DEFINE_PAIR_RUN(compare_f64, COMPARISONS, reel_comparison, uint8_t, double, double)
DEFINE_PAIR_RUN(compare_int64, COMPARISONS, reel_comparison, uint8_t, int64_t, int64_t)
DEFINE_PAIR_RUN(compare_uint8, COMPARISONS, reel_comparison, uint8_t, uint8_t, uint8_t)
DEFINE_PAIR_RUN(compare_bool, COMPARISONS, reel_comparison, uint8_t, uint8_t, bool)

DEFINE_WHERE_RUN(where_8, uint8_t)
DEFINE_WHERE_RUN(where_32, uint32_t)
DEFINE_WHERE_RUN(where_64, uint64_t)

// `work` has all but its inputs.
static void walk_pair(Context *context, const Loop *loop, reel_dtype dtype, const Pair *pair,
                      Elementwise work) {
    const Element scalar = element_of(pair->scalar, dtype);
    for (int k = 1; k <= 2; k++) {
        const Buffer given = k == 1 ? pair->a : pair->b;
        work.is_scalar[k] = !given.address;
        work.operand[k] = given.address ? given : buffer_at(&scalar);
        work.size[k] = (int)reel_dtype_size(dtype);
    }
    walk(context, loop, &work);
}

reel_status VARIANT(binary)(Context *context, const Loop *loop, reel_dtype dtype, BinaryKind kind,
                            Buffer out, const Pair *operands) {
    const RunFunction run = dtype == REEL_FLOAT32 ? binary_f32 : binary_f64;
    walk_pair(context, loop, dtype, operands,
              (Elementwise){run, &kind, {out}, {(int)reel_dtype_size(dtype)}});
    return REEL_OK;
}

reel_status VARIANT(compare)(Context *context, const Loop *loop, reel_dtype dtype,
                             reel_comparison comparison, Buffer out, const Pair *operands) {
    static const RunFunction runs[] = {[REEL_FLOAT32] = compare_f32,
                                       [REEL_FLOAT64] = compare_f64,
                                       [REEL_INT64] = compare_int64,
                                       [REEL_UINT8] = compare_uint8,
                                       [REEL_BOOL] = compare_bool};
    walk_pair(context, loop, dtype, operands, (Elementwise){runs[dtype], &comparison, {out}, {1}});
    return REEL_OK;
}

reel_status VARIANT(where)(Context *context, const Loop *loop, reel_dtype dtype, Buffer out,
                           Buffer condition, Buffer a, Buffer b) {
    const int size = (int)reel_dtype_size(dtype);
    const RunFunction run = size == 1 ? where_8 : size == 4 ? where_32 : where_64;
    walk(context, loop, &(Elementwise){run, NULL, {out, condition, a, b}, {size, 1, size, size}});
    return REEL_OK;
}
