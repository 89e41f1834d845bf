// Stands in for cuBLAS's products, which are column-major.
#include "operand.h"

#include <cublas_v2.h>

struct cublasContext {
    int device;
    cudaStream_t stream = nullptr;
    void *workspace = nullptr;
    size_t workspace_bytes = 0;
    cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace {

reel_dtype dtype_of(cudaDataType type) {
    switch (type) {
    case CUDA_R_32F: return REEL_FLOAT32;
    case CUDA_R_64F: return REEL_FLOAT64;
    case CUDA_R_16BF: return REEL_BFLOAT16;
    case CUDA_R_16F: return REEL_FLOAT16;
    default: violation("a product's type is a real floating one");
    }
}

// op(matrix), which is rows by columns, for each of a batch.
struct Matrices {
    int64_t row_stride, column_stride, batch_stride;
    Operand operand;

    Matrices(const void *pointer, cudaDataType type, cublasOperation_t operation, int64_t rows,
             int64_t columns, int64_t leading, int64_t stride, int64_t batch)
        : row_stride(operation == CUBLAS_OP_N ? 1 : leading),
          column_stride(operation == CUBLAS_OP_N ? leading : 1), batch_stride(stride),
          operand(pointer, dtype_of(type), index(batch - 1, rows - 1, columns - 1) + 1, 1) {
        require(leading >= (operation == CUBLAS_OP_N ? rows : columns),
                "a leading dimension is at least the number of rows stored");
    }

    int64_t index(int64_t item, int64_t row, int64_t column) const {
        return item * batch_stride + row * row_stride + column * column_stride;
    }
};

} // namespace

const char *cublasGetStatusString(cublasStatus_t) {
    return "an emulated failure";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    require_unsafe_call_allowed();
    *handle = new cublasContext{current_device()};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    handle->workspace_bytes = 0;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    handle->workspace = workspace;
    handle->workspace_bytes = bytes;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int64_t m,
    int64_t n, int64_t k, const void *alpha, const void *a_pointer, cudaDataType a_type,
    int64_t lda, long long a_stride, const void *b_pointer, cudaDataType b_type, int64_t ldb,
    long long b_stride, const void *beta, void *c_pointer, cudaDataType c_type, int64_t ldc,
    long long c_stride, int64_t batch, cublasComputeType_t compute, cublasGemmAlgo_t) {
    const Locked locked;
    const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32, wide = a_type == CUDA_R_64F;
    require(handle->device == current_device(), "a handle is used with its own GPU current");
    require(handle->workspace_bytes, "cuBLAS is given a workspace after its stream");
    require(handle->math == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
            "sums keep their precision");
    require(m > 0 && n > 0 && k > 0 && batch > 0, "no product is empty");
    require(a_type == b_type && a_type == c_type &&
                (wide   ? compute == CUBLAS_COMPUTE_64F
                 : tf32 ? a_type == CUDA_R_32F
                        : compute == CUBLAS_COMPUTE_32F),
            "a product's types go together");
    const reel_dtype factor = wide ? REEL_FLOAT64 : REEL_FLOAT32;
    require(read_double(factor, alpha, 0) == 1 && read_double(factor, beta, 0) == 0,
            "alpha and beta are 1 and 0, in the compute type");
    require(batch == 1 || c_stride >= ldc * n, "a batch's results do not overlap");
    const Matrices a(a_pointer, a_type, a_operation, m, k, lda, a_stride, batch);
    const Matrices b(b_pointer, b_type, b_operation, k, n, ldb, b_stride, batch);
    const Matrices c(c_pointer, c_type, CUBLAS_OP_N, m, n, ldc, c_stride, batch);
    enqueue_computation(handle->stream,
                        workspace_user(handle->workspace, handle->workspace_bytes, 256));
    enqueue_computation(handle->stream, [=] {
        const std::vector<double> as = a.operand.read(tf32), bs = b.operand.read(tf32);
        for (int64_t item = 0; item < batch; item++) {
            for (int64_t j = 0; j < n; j++) {
                for (int64_t i = 0; i < m; i++) {
                    double sum = 0;
                    for (int64_t p = 0; p < k; p++)
                        sum += as[a.index(item, i, p)] * bs[b.index(item, p, j)];
                    write_double(c.operand.dtype, c.operand.memory, c.index(item, i, j), sum);
                }
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                               cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k,
                               const void *alpha, const void *a, cudaDataType a_type, int64_t lda,
                               const void *b, cudaDataType b_type, int64_t ldb, const void *beta,
                               void *c, cudaDataType c_type, int64_t ldc,
                               cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx_64(handle, a_operation, b_operation, m, n, k, alpha, a,
                                         a_type, lda, 0, b, b_type, ldb, 0, beta, c, c_type, ldc, 0,
                                         1, compute, algorithm);
}
