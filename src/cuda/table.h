// The functions of the back-end table, whose types and meanings are in tensor/backend.h.
#ifndef CUDA_TABLE_H
#define CUDA_TABLE_H

#include "cuda/module.h"

// clang-format off
#define TABLE_FUNCTIONS(F)                                                                         \
    F(reserve) F(release) F(upload) F(download)                                                    \
    F(end_step) F(close) F(check_faults) F(aside) F(rejoin)                                        \
    F(capture_begin) F(capture_end) F(graph_launch) F(graph_free)                                  \
    F(fill) F(copy) F(unary) F(unary_gradient) F(binary) F(compare) F(where) F(random) F(dropout)  \
    F(reduce) F(softmax) F(softmax_gradient) F(cross_entropy) F(cross_entropy_gradient)            \
    F(matmul) F(conv) F(conv_grad_data) F(conv_grad_filter)                                        \
    F(max_pool) F(scatter_winners) F(gather_winners) F(mean_pool) F(mean_pool_gradient)            \
    F(norm_statistics) F(norm_apply) F(norm_gradient_sums) F(norm_gradient_apply)                  \
    F(update_statistics) F(update) F(unscale) F(rescale)
// clang-format on

#define DECLARE_FUNCTION(name) __typeof__(*((Backend *)0)->name) cuda_##name;
TABLE_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION

// Finishes the dense [rows, channels] sums of a product or convolution in place.
reel_status apply_epilogue(Context *context, reel_dtype dtype, const Epilogue *epilogue,
                           int64_t rows, int64_t channels, Buffer out);

#endif
