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

#endif
