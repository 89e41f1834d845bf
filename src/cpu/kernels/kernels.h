// The entries of the table that are neither products nor memory. tensor/backend.h describes them.
#ifndef CPU_KERNELS_KERNELS_H
#define CPU_KERNELS_KERNELS_H

#include "cpu/cpu.h"

// The function type of an entry.
#define KERNEL(entry) __typeof__(*((Backend *)0)->entry)

KERNEL(fill) VARIANT(fill);
KERNEL(copy) VARIANT(copy);
KERNEL(unary) VARIANT(unary);
KERNEL(unary_gradient) VARIANT(unary_gradient);
KERNEL(binary) VARIANT(binary);
KERNEL(compare) VARIANT(compare);
KERNEL(where) VARIANT(where);
KERNEL(random) VARIANT(random);
KERNEL(dropout) VARIANT(dropout);
KERNEL(reduce) VARIANT(reduce);
KERNEL(softmax) VARIANT(softmax);
KERNEL(softmax_gradient) VARIANT(softmax_gradient);
KERNEL(cross_entropy) VARIANT(cross_entropy);
KERNEL(cross_entropy_gradient) VARIANT(cross_entropy_gradient);
KERNEL(max_pool) VARIANT(max_pool);
KERNEL(scatter_winners) VARIANT(scatter_winners);
KERNEL(gather_winners) VARIANT(gather_winners);
KERNEL(mean_pool) VARIANT(mean_pool);
KERNEL(mean_pool_gradient) VARIANT(mean_pool_gradient);
KERNEL(norm_statistics) VARIANT(norm_statistics);
KERNEL(norm_apply) VARIANT(norm_apply);
KERNEL(norm_gradient_sums) VARIANT(norm_gradient_sums);
KERNEL(norm_gradient_apply) VARIANT(norm_gradient_apply);
KERNEL(update) VARIANT(update);
KERNEL(unscale) VARIANT(unscale);
KERNEL(rescale) VARIANT(rescale);

#endif
