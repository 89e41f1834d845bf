#include "cpu/rig.h"

#include "cpu/variants.h"
#include "tensor/convert.h"

#include <float.h>
#include <stdlib.h>

bool rig_next(Rig *rig) {
    for (; rig->held > 0; rig->held--) {
        free(rig->data[rig->held - 1].allocation);
        free(rig->data[rig->held - 1].other);
    }
    if (!rig->started) {
        ASSERT_OK(context_open(&rig->context, REEL_CPU));
        rig->pool = thread_pool_new(3);
    }
    CpuVariant variants[MAX_CPU_VARIANTS];
    if (rig->started == rig->cases * cpu_variants(variants)) {
        thread_pool_free(rig->pool);
        context_close(&rig->context);
        return false;
    }
    rig->context.backend = variants[rig->started / rig->cases].backend;
    rig->number = rig->started++ % rig->cases;
    rig->dtype = rig->number % 2 ? REEL_FLOAT64 : REEL_FLOAT32;
    rig->epsilon = rig->number % 2 ? DBL_EPSILON : FLT_EPSILON;
    rig->draws = (Draws){.key = (uint64_t)rig->number};
    return true;
}

Data rig_output(Rig *rig, reel_dtype dtype, int64_t count) {
    const size_t skip = (size_t)(rig->held % 3) * reel_dtype_size(dtype);
    const size_t size = (size_t)count * reel_dtype_size(dtype);
    char *allocation = malloc(skip + size), *other = malloc(size);
    if (!allocation || !other || rig->held == RIG_MAX_DATA) abort();
    rig->data[rig->held].allocation = allocation;
    rig->data[rig->held].bytes = memset(allocation + skip, 0xFF, size);
    rig->data[rig->held].other = other;
    rig->data[rig->held++].size = size;
    return (Data){dtype, count, {(uintptr_t)(allocation + skip)}};
}

Data rig_normal(Rig *rig, int64_t count) {
    const Data data = rig_output(rig, rig->dtype, count);
    for (int64_t i = 0; i < count; i++) data_set(data, i, draw_normal(&rig->draws));
    return data;
}

Data rig_values(Rig *rig, const double *values, int64_t count) {
    const Data data = rig_output(rig, rig->dtype, count);
    for (int64_t i = 0; i < count; i++) data_set(data, i, values[i]);
    return data;
}

double data_get(Data data, int64_t i) {
    return read_double(data.dtype, host(data.buffer), i);
}

void data_set(Data data, int64_t i, double value) {
    write_double(data.dtype, host(data.buffer), i, value);
}

int64_t rig_pick(Rig *rig, const int64_t *choices, int64_t count) {
    return choices[draw_between(&rig->draws, 0, count - 1)];
}

void rig_sprinkle(Rig *rig, Data data, int64_t period, const double *values, int64_t count) {
    for (int64_t left = divide_up(data.count, period); left > 0; left--) {
        const int64_t place = draw_between(&rig->draws, 0, data.count - 1);
        data_set(data, place, values[draw_between(&rig->draws, 0, count - 1)]);
    }
}

// `other` holds the start during the first pass, and the first pass's result during the second.
bool rig_pass(Rig *rig, int pass) {
    for (int k = 0; k < rig->held; k++) {
        char *bytes = rig->data[k].bytes, *other = rig->data[k].other, spare[4096];
        const size_t size = rig->data[k].size;
        if (pass == 0) memcpy(other, bytes, size);
        for (size_t at = 0; pass == 1 && at < size; at += sizeof spare) {
            const size_t part = size - at < sizeof spare ? size - at : sizeof spare;
            memcpy(spare, bytes + at, part);
            memcpy(bytes + at, other + at, part);
            memcpy(other + at, spare, part);
        }
        if (pass == 2 && memcmp(bytes, other, size) != 0)
            ck_abort_msg("case %d: the thread count changes data %d", rig->number, k);
    }
    rig->context.threads = pass == 1 ? rig->pool : NULL;
    return pass < 2;
}

void assert_close_at(const char *file, int line, const Rig *rig, Data data, int64_t i,
                     double expected, double tolerance) {
    const double value = data_get(data, i);
    if (value == expected || (isnan(value) && isnan(expected))) return;
    if (isfinite(expected) && fabs(value - expected) <= tolerance) return;
    ck_abort_msg("%s:%d: variant %d, case %d: element %lld is %.17g, not %.17g within %g", file,
                 line, (rig->started - 1) / rig->cases, rig->number, (long long)i, value, expected,
                 tolerance);
}
