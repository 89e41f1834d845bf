// Uses the newest thing that the module needs from each header and library. It is never run.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cudnn_graph.h>
#include <type_traits>

__global__ void convert(const __grid_constant__ float value, __nv_bfloat16 *out) {
    if constexpr (std::is_floating_point_v<float>) *out = __float2bfloat16_rn(value);
}

const void *volatile needed[] = {(void *)convert, (void *)cudaGetDriverEntryPointByVersion,
                                 (void *)cublasGemmStridedBatchedEx_64,
                                 (void *)cudnnBackendExecute};

int main() {
    return CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP;
}
