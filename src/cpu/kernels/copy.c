// Filling, copying and converting.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"
#include "cpu/walk.h"
#include "tensor/scalar.h"

typedef struct {
    reel_dtype to, from;
} Conversion;

// Each case makes a dtype a constant, so that every pair of them gets a loop of its own.
// clang-format off
#define CASE_FOR_EACH_DTYPE(F)                                                                     \
    F(REEL_FLOAT32) F(REEL_FLOAT64) F(REEL_INT64) F(REEL_UINT8) F(REEL_BOOL) F(REEL_BFLOAT16)      \
    F(REEL_FLOAT16) default: break;
#define TO_CASE(dtype) case dtype: convert(dtype, from, operands, count); break;
#define FROM_CASE(dtype) case dtype: convert_from(conversion->to, dtype, operands, count); break;
// clang-format on

ALWAYS_INLINE void convert(reel_dtype to, reel_dtype from, const Buffer *operands, int64_t count) {
    void *out = host(operands[0]);
    const void *x = host(operands[1]);
    if (to == from) return; // a plain copy never comes here
    INDEPENDENT for (int64_t i = 0; i < count; i++) convert_element(to, out, i, from, x, i);
}

ALWAYS_INLINE void convert_from(reel_dtype to, reel_dtype from, const Buffer *operands,
                                int64_t count) {
    switch (to) { CASE_FOR_EACH_DTYPE(TO_CASE) }
}

__attribute__((flatten)) static void convert_run(const void *settings, const Buffer *operands,
                                                 int64_t granules) {
    const Conversion *conversion = settings;
    const int64_t count = granules * GRANULE;
    switch (conversion->from) { CASE_FOR_EACH_DTYPE(FROM_CASE) }
}

reel_status VARIANT(copy)(Context *context, const Loop *loop, reel_dtype out_dtype, Buffer out,
                          reel_dtype dtype, Buffer x) {
    const Elementwise work = {
        .run = out_dtype == dtype ? NULL : convert_run,
        .settings = &(Conversion){out_dtype, dtype},
        .operand = {out, x},
        .size = {(int)reel_dtype_size(out_dtype), (int)reel_dtype_size(dtype)}};
    walk(context, loop, &work);
    return REEL_OK;
}

reel_status VARIANT(fill)(Context *context, const Loop *loop, reel_dtype dtype, Buffer out,
                          Scalar value) {
    const int size = (int)reel_dtype_size(dtype);
    const Element element = element_of(value, dtype);
    walk(context, loop,
         &(Elementwise){.operand = {out, buffer_at(&element)},
                        .size = {size, size},
                        .is_scalar = {[1] = true}});
    return REEL_OK;
}
