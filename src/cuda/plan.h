// One convolution as a cuDNN graph, and an engine to run it.
#ifndef CUDA_PLAN_H
#define CUDA_PLAN_H

#include "cuda/kernels/arguments.h"
#include "cuda/module.h"

#include <cudnn_graph.h>

// A convolution that keeps cuDNN's rules: no padding is negative, and each output size follows
// from the rest. The tensors are as in ConvGeometry, and aligned to PACK_BYTES. Every field is an
// int64, so that problems can be hashed and compared as they lie.
typedef struct {
    int64_t pass, dtype, tf32;
    int64_t axes; // 2 or 3
    int64_t batch, in_channels, out_channels, groups;
    int64_t input[SPATIAL_AXES], output[SPATIAL_AXES], kernel[SPATIAL_AXES];
    int64_t stride[SPATIAL_AXES], dilation[SPATIAL_AXES];
    int64_t pad_lo[SPATIAL_AXES], pad_hi[SPATIAL_AXES];
} ConvProblem;

enum { TENSOR_X, TENSOR_W, TENSOR_Y, CONV_TENSORS };

// What to plan for: a handle's GPU, or else one that a DEVICEPROP descriptor describes.
typedef struct {
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t description;
} PlanTarget;

typedef struct {
    cudnnBackendDescriptor_t executable; // NULL if no engine will do
    int64_t workspace_bytes;
    int position; // the engine's, in cuDNN's order of preference
    cudnnBackendDescriptor_t tensors[CONV_TENSORS], convolution, operation, graph, config;
} Plan;

// Takes the first engine from `position` on that is deterministic, keeps the dtype's precision
// and needs a modest workspace.
reel_status plan_make(const PlanTarget *target, const ConvProblem *problem, int position,
                      Plan *plan);
void plan_free(Plan *plan); // leaves it empty

cudnnStatus_t plan_run(cudnnHandle_t handle, const Plan *plan, const Buffer tensors[CONV_TENSORS],
                       Buffer workspace);

// Whether cuDNN declined, as opposed to breaking down.
bool dnn_declined(cudnnStatus_t status);
reel_status dnn_check(cudnnStatus_t status, const char *action);

#endif
