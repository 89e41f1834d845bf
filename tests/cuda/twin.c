#include "cuda/twin.h"

#include "tensor/convert.h"
#include "tensor/types.h"

#include <stdlib.h>

static size_t bytes_of(Datum datum) {
    return (size_t)datum->count * reel_dtype_size(datum->dtype);
}

bool twin_next(Twin *twin) {
    static const reel_dtype dtypes[] = {REEL_FLOAT32, REEL_FLOAT64, REEL_BFLOAT16, REEL_FLOAT16};
    for (Datum datum = twin->data; datum; datum = twin->data) {
        twin->data = datum->next;
        block_free(datum->block);
        free(datum->values);
        free(datum->cpu);
        free(datum->first_result);
        free(datum);
    }
    if (twin->gpu.backend) {
        twin->number++;
    } else {
        ASSERT_OK(context_open(&twin->cpu, REEL_CPU));
        ASSERT_OK(context_open(&twin->gpu, test_device()));
    }
    if (twin->number == twin->cases) {
        context_close(&twin->cpu);
        context_close(&twin->gpu);
        return false;
    }
    twin->dtype = twin->case_dtype = dtypes[twin->number % 4];
    twin->draws = (Draws){.key = (uint64_t)twin->number};
    twin->misaligned = draw_between(&twin->draws, 0, 3) == 0;
    return true;
}

static void *host_array(reel_dtype dtype, int64_t count) {
    void *array = malloc((size_t)count * reel_dtype_size(dtype));
    if (!array) abort();
    return memset(array, 0xFF, (size_t)count * reel_dtype_size(dtype));
}

static Datum datum_new(Twin *twin, reel_dtype dtype, reel_dtype cpu_dtype, int64_t count) {
    Datum datum = malloc(sizeof *datum);
    if (!datum) abort();
    *datum = (struct Datum){twin->data,
                            dtype,
                            cpu_dtype,
                            count,
                            host_array(dtype, count),
                            host_array(cpu_dtype, count),
                            host_array(dtype, count)};
    const size_t skip =
        twin->misaligned ? (size_t)draw_between(&twin->draws, 0, 3) * reel_dtype_size(dtype) : 0;
    ASSERT_OK(scratch_allocate(&twin->gpu, skip + bytes_of(datum), &datum->block, &datum->gpu));
    datum->gpu.address += skip;
    return twin->data = datum;
}

reel_dtype twin_wide(const Twin *twin) {
    return dtype_wide(twin->case_dtype);
}

Datum twin_output(Twin *twin, int64_t count) {
    return datum_new(twin, twin->case_dtype, twin_wide(twin), count);
}

Datum twin_typed(Twin *twin, reel_dtype dtype, int64_t count) {
    return datum_new(twin, dtype, dtype, count);
}

static Datum draw_into(Twin *twin, Datum datum) {
    for (int64_t i = 0; i < datum->count; i++) datum_set(datum, i, draw_normal(&twin->draws));
    return datum;
}

Datum twin_normal(Twin *twin, int64_t count) {
    return draw_into(twin, twin_output(twin, count));
}

Datum twin_wide_normal(Twin *twin, int64_t count) {
    return draw_into(twin, twin_typed(twin, twin_wide(twin), count));
}

double datum_get(Datum datum, int64_t i) {
    return read_double(datum->dtype, datum->values, i);
}

void datum_set(Datum datum, int64_t i, double value) {
    write_double(datum->dtype, datum->values, i, value);
}

void twin_sprinkle(Twin *twin, Datum datum) {
    static const double oddities[] = {NAN, INFINITY, -INFINITY, 0, -0.0, NAN};
    for (size_t i = 0; i < REEL_COUNT(oddities); i++)
        datum_set(datum, draw_between(&twin->draws, 0, datum->count - 1), oddities[i]);
}

Buffer twin_buffer(const Twin *twin, Datum datum) {
    if (!datum) return (Buffer){0};
    return twin->side == &twin->cpu ? (Buffer){(uintptr_t)datum->cpu} : datum->gpu;
}

static double epsilon_of(reel_dtype dtype) {
    switch (dtype) {
    case REEL_FLOAT32: return 0x1p-23;
    case REEL_FLOAT64: return 0x1p-52;
    case REEL_BFLOAT16: return 0x1p-7;
    case REEL_FLOAT16: return 0x1p-10;
    default: return 0;
    }
}

static void compare(const Twin *twin, Datum datum, int place, const char *kernel) {
    if (memcmp(datum->values, datum->first_result, bytes_of(datum)) != 0)
        ck_abort_msg("%s, case %d: the GPU does not repeat its bits", kernel, twin->number);
    if (datum->dtype == datum->cpu_dtype && memcmp(datum->values, datum->cpu, bytes_of(datum)) == 0)
        return;
    const double arithmetic = twin->roundings * epsilon_of(dtype_wide(datum->dtype));
    const double storage = twin->roundings > 0 ? epsilon_of(datum->dtype) : 0;
    for (int64_t i = 0; i < datum->count; i++) {
        union {
            double wide;
            float single;
            uint16_t half;
        } rounded;
        convert_element(datum->dtype, &rounded, 0, datum->cpu_dtype, datum->cpu, i);
        const double got = datum_get(datum, i), want = read_double(datum->dtype, &rounded, 0);
        const double tolerance =
            arithmetic * (1 + fabs(want)) + storage * (twin->magnitude + fabs(want));
        const bool same = datum->dtype == REEL_INT64
                              ? ((int64_t *)datum->values)[i] == ((int64_t *)datum->cpu)[i]
                              : got == want || (isnan(got) && isnan(want));
        if (same || (tolerance > 0 && isfinite(want) && fabs(got - want) <= tolerance)) continue;
        ck_abort_msg("%s, case %d, in %s: element %lld of the array %d from last is %.17g, not "
                     "%.17g within %g",
                     kernel, twin->number, reel_dtype_name(datum->dtype), (long long)i, place, got,
                     want, tolerance);
    }
}

bool twin_pass(Twin *twin, int run, const char *kernel) {
    Context *gpu = &twin->gpu;
    int place = 0;
    for (Datum datum = twin->data; datum; datum = datum->next, place++) {
        const size_t bytes = bytes_of(datum);
        if (run == 0 && datum->dtype == datum->cpu_dtype) memcpy(datum->cpu, datum->values, bytes);
        for (int64_t i = 0; run == 0 && datum->dtype != datum->cpu_dtype && i < datum->count; i++)
            convert_element(datum->cpu_dtype, datum->cpu, i, datum->dtype, datum->values, i);
        if (run >= 2)
            ASSERT_OK(gpu->backend->download(gpu, run == 2 ? datum->first_result : datum->values,
                                             datum->gpu, bytes));
        if (run == 1 || run == 2)
            ASSERT_OK(gpu->backend->upload(gpu, datum->gpu, datum->values, bytes));
        if (run == 3) compare(twin, datum, place, kernel);
    }
    twin->side = run == 0 ? &twin->cpu : gpu;
    twin->dtype = run == 0 ? twin_wide(twin) : twin->case_dtype;
    return run < 3;
}
