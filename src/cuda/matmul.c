// Products, on cuBLAS.
#include "cuda/session.h"
#include "cuda/table.h"

#include <cublas_v2.h>

// What NVIDIA recommends from Hopper on. Without it, cuBLAS would allocate inside a captured step.
#define WORKSPACE_BYTES ((size_t)32 << 20)

static reel_status blas_check(cublasStatus_t status, const char *action) {
    if (status == CUBLAS_STATUS_SUCCESS) return REEL_OK;
    if (status == CUBLAS_STATUS_ALLOC_FAILED)
        return fail(REEL_ERROR_MEMORY, "out of memory: cuBLAS cannot %s", action);
    return fail(REEL_ERROR_DEVICE, "cuBLAS cannot %s: %s", action, cublasGetStatusString(status));
}

static reel_status prepare_handle(Session *session, cudaStream_t stream) {
    if (!session->blas_workspace) {
        void *workspace = NULL;
        TRY(cuda_check(cudaMalloc(&workspace, WORKSPACE_BYTES), "allocate a workspace for cuBLAS"));
        session->blas_workspace = workspace;
    }
    if (!session->blas) {
        cublasHandle_t handle = NULL;
        TRY(blas_check(cublasCreate(&handle), "start"));
        session->blas = handle;
    }
    // Setting the stream discards the workspace, so it comes first.
    cublasStatus_t status = cublasSetStream(session->blas, stream);
    if (!status)
        status = cublasSetWorkspace(session->blas, session->blas_workspace, WORKSPACE_BYTES);
    if (!status)
        status = cublasSetMathMode(session->blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    return blas_check(status, "be set up");
}

static cudaDataType blas_type(reel_dtype dtype) {
    switch (dtype) {
    case REEL_FLOAT64: return CUDA_R_64F;
    case REEL_BFLOAT16: return CUDA_R_16BF;
    case REEL_FLOAT16: return CUDA_R_16F;
    default: return CUDA_R_32F;
    }
}

static cublasComputeType_t compute_type(const Context *context, reel_dtype dtype) {
    if (dtype == REEL_FLOAT64) return CUBLAS_COMPUTE_64F;
    return dtype == REEL_FLOAT32 && context->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
}

// A matrix's transpose, in cuBLAS's column-major terms.
typedef struct {
    cublasOperation_t operation;
    int64_t leading;
} Transposed;

static Transposed transpose(MatrixStrides strides, int64_t rows, int64_t columns) {
    if ((strides.column == 1 || columns == 1) && (strides.row >= columns || rows == 1))
        return (Transposed){CUBLAS_OP_N, max64(strides.row, columns)};
    return (Transposed){CUBLAS_OP_T, max64(strides.column, rows)};
}

// The row-major a * b is the column-major b' * a'.
static reel_status multiply(const Context *context, cublasHandle_t handle,
                            const MatmulArguments *product) {
    static const float floats[] = {1, 0};
    static const double doubles[] = {1, 0};
    const bool wide = product->dtype == REEL_FLOAT64;
    const void *one = wide ? (const void *)&doubles[0] : &floats[0];
    const void *zero = wide ? (const void *)&doubles[1] : &floats[1];
    const MatmulGeometry *g = &product->geometry;
    const Transposed a = transpose(g->a, g->m, g->k), b = transpose(g->b, g->k, g->n);
    const cudaDataType type = blas_type(product->dtype);
    const cublasComputeType_t compute = compute_type(context, product->dtype);
    void *left = device_pointer(product->b), *right = device_pointer(product->a);
    void *out = device_pointer(product->out);
    const cublasStatus_t status =
        g->batch == 1
            ? cublasGemmEx_64(handle, b.operation, a.operation, g->n, g->m, g->k, one, left, type,
                              b.leading, right, type, a.leading, zero, out, type, g->n, compute,
                              CUBLAS_GEMM_DEFAULT)
            : cublasGemmStridedBatchedEx_64(handle, b.operation, a.operation, g->n, g->m, g->k, one,
                                            left, type, b.leading, g->b.batch, right, type,
                                            a.leading, g->a.batch, zero, out, type, g->n,
                                            g->m * g->n, g->batch, compute, CUBLAS_GEMM_DEFAULT);
    return blas_check(status, "multiply");
}

reel_status cuda_matmul(Context *context, const MatmulArguments *product) {
    Session *session;
    Visit visit;
    TRY(session_visit(context, &session, &visit));
    reel_status status = prepare_handle(session, context_stream(context, &visit));
    if (!status) status = multiply(context, session->blas, product);
    TRY(visit_end(&visit, status));
    const MatmulGeometry *g = &product->geometry;
    return apply_epilogue(context, product->dtype, &product->epilogue, g->batch * g->m, g->n,
                          product->out);
}
