#include "support/product_check.h"

#include "core/random.h"
#include "cpu/blas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A quarter of what the replay files allow.
static const double FLOAT32_TOLERANCE = 5e-6, FLOAT64_TOLERANCE = 1e-13;

Operand operand_draw(Draws *draws, reel_dtype dtype, int64_t count) {
    const int64_t bytes = real_bytes(dtype);
    char *memory = malloc((size_t)((count + 1) * bytes));
    Operand operand = {
        dtype, count, {(uintptr_t)(memory + bytes)}, calloc((size_t)count, sizeof(double))};
    for (int64_t i = 0; i < count; i++) operand_set(&operand, i, draw_normal(draws));
    return operand; // NOLINT(clang-analyzer-unix.Malloc): the buffer holds `memory`
}

void operand_set(Operand *operand, int64_t index, double value) {
    if (operand->dtype == REEL_FLOAT64)
        operand->values[index] = ((double *)host(operand->buffer))[index] = value;
    else
        operand->values[index] = ((float *)host(operand->buffer))[index] = (float)value;
}

void operand_spoil(Draws *draws, Operand *operand) {
    const double spoilers[] = {NAN, INFINITY, -INFINITY};
    const int64_t index = draw_between(draws, 0, operand->count - 1);
    operand_set(operand, index, spoilers[draw_between(draws, 0, 2)]);
}

void operand_free(Operand *operand) {
    if (operand->count) free((char *)host(operand->buffer) - real_bytes(operand->dtype));
    free(operand->values);
}

void operand_poison(const Operand *operand) {
    memset(host(operand->buffer), 0xFF, (size_t)(operand->count * real_bytes(operand->dtype)));
}

static double computed(const Operand *operand, int64_t index) {
    return operand->dtype == REEL_FLOAT64 ? ((double *)host(operand->buffer))[index]
                                          : ((float *)host(operand->buffer))[index];
}

void assert_computed(const Operand *result, const char *what) {
    double error = 0, size = 0;
    for (int64_t i = 0; i < result->count; i++) {
        const double got = computed(result, i), want = result->values[i];
        if (isfinite(got) && isfinite(want)) {
            error += (got - want) * (got - want);
            size += want * want;
        } else if (got != want && !(isnan(got) && isnan(want))) {
            ck_abort_msg("%s: element %ld is %g, not %g", what, (long)i, got, want);
        }
    }
    // With few elements, the size may be small only by cancellation.
    const double relative = sqrt(error) / (sqrt(size) + sqrt((double)result->count));
    if (relative > (result->dtype == REEL_FLOAT64 ? FLOAT64_TOLERANCE : FLOAT32_TOLERANCE))
        ck_abort_msg("%s: the relative error is %g", what, relative);
}

uint64_t operand_hash(const Operand *operand) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < operand->count; i++) {
        const double value = computed(operand, i);
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        hash = random_bits(hash, bits);
    }
    return hash;
}

static Operand draw_or_absent(Draws *draws, reel_dtype dtype, int64_t count) {
    return draw_between(draws, 0, 1) ? operand_draw(draws, dtype, count) : (Operand){0};
}

DrawnEpilogue epilogue_draw(Draws *draws, Operand *sums, int64_t channels) {
    const Activation activations[] = {{REEL_IDENTITY}, {REEL_RELU}, {REEL_LEAKY_RELU, 0.25}};
    const Activation activation = activations[draw_between(draws, 0, 2)];
    const Operand scale = draw_or_absent(draws, sums->dtype, channels);
    const Operand bias = draw_or_absent(draws, sums->dtype, channels);
    const Operand addend = draw_or_absent(draws, sums->dtype, sums->count);
    for (int64_t i = 0; i < sums->count; i++) {
        double value = sums->values[i];
        if (scale.count) value *= scale.values[i % channels];
        if (bias.count) value += bias.values[i % channels];
        if (addend.count) value += addend.values[i];
        if (value < 0 && activation.kind != REEL_IDENTITY)
            value = activation.kind == REEL_RELU ? 0 : value * activation.parameter;
        sums->values[i] = value;
    }
    return (DrawnEpilogue){
        {scale.buffer, bias.buffer, addend.buffer, activation}, scale, bias, addend};
}

void epilogue_free(DrawnEpilogue *drawn) {
    operand_free(&drawn->scale);
    operand_free(&drawn->bias);
    operand_free(&drawn->addend);
}

Context variant_context(const CpuVariant *variant, ThreadPool *threads) {
    Context context;
    ASSERT_OK(context_open(&context, REEL_CPU));
    context.backend = variant->backend;
    context.threads = threads;
    return context;
}
