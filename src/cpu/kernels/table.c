// One instruction set's table of kernels.
#include "core/sanitizer.h"
#include "cpu/cpu.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/products/products.h"
#include "cpu/prepared.h"
#include "cpu/statistics.h"

#define DECLARE_FAMILY(type, name) extern const struct type VARIANT(name);
#define FAMILY_ENTRY(type, name) .name = &VARIANT(name),
KERNEL_FAMILIES(DECLARE_FAMILY)

extern const Backend VARIANT(table);

const Backend VARIANT(table) = {
    .alignment = 64,
    // Pages that are never touched cost nothing, and one large segment fragments least.
    .segment_bytes = SANITIZED ? 0 : (size_t)1 << 30,
    .reserve = cpu_reserve,
    .release = cpu_release,
    .upload = cpu_upload,
    .download = cpu_download,
    .end_step = prepared_end_step,
    .close = prepared_close,
    .fill = VARIANT(fill),
    .copy = VARIANT(copy),
    .unary = VARIANT(unary),
    .unary_gradient = VARIANT(unary_gradient),
    .binary = VARIANT(binary),
    .compare = VARIANT(compare),
    .where = VARIANT(where),
    .random = VARIANT(random),
    .dropout = VARIANT(dropout),
    .reduce = VARIANT(reduce),
    .softmax = VARIANT(softmax),
    .softmax_gradient = VARIANT(softmax_gradient),
    .cross_entropy = VARIANT(cross_entropy),
    .cross_entropy_gradient = VARIANT(cross_entropy_gradient),
    .matmul = VARIANT(matmul),
    .conv = VARIANT(conv),
    .conv_grad_data = VARIANT(conv_grad_data),
    .conv_grad_filter = VARIANT(conv_grad_filter),
    .max_pool = VARIANT(max_pool),
    .scatter_winners = VARIANT(scatter_winners),
    .gather_winners = VARIANT(gather_winners),
    .mean_pool = VARIANT(mean_pool),
    .mean_pool_gradient = VARIANT(mean_pool_gradient),
    .norm_statistics = VARIANT(norm_statistics),
    .norm_apply = VARIANT(norm_apply),
    .norm_gradient_sums = VARIANT(norm_gradient_sums),
    .norm_gradient_apply = VARIANT(norm_gradient_apply),
    .update_statistics = cpu_update_statistics,
    .update = VARIANT(update),
    .unscale = VARIANT(unscale),
    .rescale = VARIANT(rescale),
    KERNEL_FAMILIES(FAMILY_ENTRY)};
