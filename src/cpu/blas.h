// Products through OpenBLAS, in float32 or float64.
#ifndef CPU_BLAS_H
#define CPU_BLAS_H

#include "cpu/scratch.h"

// c[m, n] = a[m, k] * b[k, n], added to c if `accumulate`. Batch strides are not used.
typedef struct {
    reel_dtype dtype;
    int64_t m, n, k;
    const char *a, *b;
    char *c;
    MatrixStrides a_strides, b_strides;
    int64_t c_row;
    bool accumulate;
} BlasProduct;

// Works on the calling thread alone. Only for the chunks of blas_run().
void blas_multiply(const BlasProduct *product);

// As run_with_scratch(), once OpenBLAS can serve that many more callers.
reel_status blas_run(Context *context, int64_t chunks, int64_t bytes_each, ScratchFunction function,
                     const void *job);

// Without the epilogue.
reel_status blas_matmul(Context *context, const MatmulArguments *arguments);

static inline int64_t real_bytes(reel_dtype dtype) {
    return dtype == REEL_FLOAT64 ? sizeof(double) : sizeof(float);
}

#endif
