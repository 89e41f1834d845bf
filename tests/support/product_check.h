// What the tests of the CPU's products and convolutions share.
#ifndef SUPPORT_PRODUCT_CHECK_H
#define SUPPORT_PRODUCT_CHECK_H

#include "cpu/cpu.h"
#include "cpu/variants.h"
#include "support/test.h"

// An operand as a kernel sees it, with no slack and only its element's alignment, and the same
// numbers in float64.
typedef struct {
    reel_dtype dtype;
    int64_t count;
    Buffer buffer;
    double *values;
} Operand;

Operand operand_draw(Draws *draws, reel_dtype dtype, int64_t count); // standard normal
void operand_set(Operand *operand, int64_t index, double value);
void operand_spoil(Draws *draws, Operand *operand); // with a NaN or an infinity
void operand_free(Operand *operand);

// Overwrites the buffer with NaNs, which shows up any element that a kernel leaves out.
void operand_poison(const Operand *operand);

// Fails unless the buffer's NaNs and infinities are those of `values`, and the rest is close.
void assert_computed(const Operand *result, const char *what);

// A digest of the buffer's bits.
uint64_t operand_hash(const Operand *operand);

typedef struct {
    Epilogue epilogue;
    Operand scale, bias, addend;
} DrawnEpilogue;

// Draws an epilogue, and applies it to the values of `sums`.
DrawnEpilogue epilogue_draw(Draws *draws, Operand *sums, int64_t channels);
void epilogue_free(DrawnEpilogue *drawn);

Context variant_context(const CpuVariant *variant, ThreadPool *threads);

#endif
