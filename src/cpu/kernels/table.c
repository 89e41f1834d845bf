// One instruction set's table of kernels.
#include "core/sanitizer.h"
#include "cpu/cpu.h"
#include "cpu/kernels/kernels.h"

extern const Backend VARIANT(table);

const Backend VARIANT(table) = {
    .alignment = 64,
    // Pages that are never touched cost nothing, and one large segment fragments least.
    .segment_bytes = ADDRESS_SANITIZER ? 0 : (size_t)1 << 30,
    .reserve = cpu_reserve,
    .release = cpu_release,
    .upload = cpu_upload,
    .download = cpu_download,
    .fill = VARIANT(fill),
    .copy = VARIANT(copy),
    .unary = VARIANT(unary),
    .unary_gradient = VARIANT(unary_gradient),
    .binary = VARIANT(binary),
    .compare = VARIANT(compare),
    .where = VARIANT(where),
};
