#include "cpu/variants.h"

#include "core/error.h"
#include "cpu/convolution.h"

#include <stdlib.h>
#include <string.h>

extern const Backend table_avx512, table_avx2, table_baseline;
extern const ConvAlgorithms convolutions_avx512, convolutions_avx2, convolutions_baseline;

int cpu_variants(CpuVariant variants[MAX_CPU_VARIANTS]) {
    int count = 0;
#ifdef HAVE_VARIANT_avx512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        variants[count++] = (CpuVariant){"avx512", &table_avx512, &convolutions_avx512};
#endif
#ifdef HAVE_VARIANT_avx2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        variants[count++] = (CpuVariant){"avx2", &table_avx2, &convolutions_avx2};
#endif
#ifdef HAVE_VARIANT_baseline
    variants[count++] = (CpuVariant){"baseline", &table_baseline, &convolutions_baseline};
#endif
    return count;
}

const Backend *cpu_backend(void) {
    CpuVariant variants[MAX_CPU_VARIANTS];
    const int count = cpu_variants(variants);
    const char *forced = getenv("REEL_CPU_ISA");
    if (forced && !*forced) forced = NULL;
    for (int i = 0; i < count; i++) {
        if (!forced || strcmp(forced, variants[i].name) == 0) return variants[i].backend;
    }
    if (forced)
        reel_fail(REEL_ERROR_DEVICE,
                  "REEL_CPU_ISA is \"%s\", which is not one of avx512, avx2 and baseline that both "
                  "this build and this processor have",
                  forced);
    else
        reel_fail(REEL_ERROR_DEVICE, "this build has no kernels that this processor can run");
    return NULL;
}
