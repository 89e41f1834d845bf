// Ending a product or convolution with its Epilogue.
#ifndef CPU_KERNELS_PRODUCTS_EPILOGUE_H
#define CPU_KERNELS_PRODUCTS_EPILOGUE_H

#include "cpu/cpu.h"
#include "cpu/kernels/products/vectors.h"

// As a pass of its own, over the sums in a dense out[rows, channels].
void VARIANT(epilogue_pass)(Context *context, const Epilogue *epilogue, reel_dtype dtype,
                            Buffer out, int64_t rows, int64_t channels);

// The part of a float32 epilogue that kernels apply in registers: all but an activation other than
// ReLU, which is left to activation_pass().
typedef struct {
    const float *scale, *bias, *addend;
    bool relu;
} Finish;

// For the part of the output that starts at `offset`, which is in `channel`.
static inline Finish finish_from(const Epilogue *epilogue, int64_t channel, int64_t offset) {
    const float *scale = host(epilogue->scale), *bias = host(epilogue->bias);
    const float *addend = host(epilogue->addend);
    return (Finish){scale ? scale + channel : NULL, bias ? bias + channel : NULL,
                    addend ? addend + offset : NULL, epilogue->activation.kind == REEL_RELU};
}

ALWAYS_INLINE Floats rectify(Floats value) {
    return (Floats)(~(value < 0) & (Mask)value);
}

ALWAYS_INLINE Floats finish_vector(const Finish *finish, Floats sum, int64_t channel,
                                   int64_t offset) {
    if (finish->scale) sum *= load(finish->scale + channel);
    if (finish->bias) sum += load(finish->bias + channel);
    if (finish->addend) sum += load(finish->addend + offset);
    return finish->relu ? rectify(sum) : sum;
}

// Finishes the first `count` lanes, and stores them at out[offset].
void VARIANT(finish_some)(const Finish *finish, float *out, Floats sum, int64_t channel,
                          int64_t offset, int64_t count);

static inline void activation_pass(Context *context, const Epilogue *epilogue, Buffer out,
                                   int64_t count) {
    const Epilogue rest = {.activation = epilogue->activation};
    if (rest.activation.kind == REEL_RELU) return;
    VARIANT(epilogue_pass)(context, &rest, REEL_FLOAT32, out, count, 1);
}

#endif
