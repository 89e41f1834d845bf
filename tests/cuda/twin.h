// Calls a kernel on the CPU and on the GPU from the same data, and compares all that data
// afterwards:
//
//     for (Twin twin = {.cases = 100, .roundings = 4}; twin_next(&twin);) {
//         const Datum x = twin_normal(&twin, 10), out = twin_output(&twin, 10);
//         BOTH(softmax, &(Lanes){1, 10, 1}, twin.dtype, false, AT(out), AT(x));
//     }
//
// The CPU computes on 16-bit floats in float32. The GPU runs twice, and must repeat its bits.
#ifndef CUDA_TWIN_H
#define CUDA_TWIN_H

#include "support/test.h"
#include "tensor/context.h"

// Suites that need a GPU have tests only if REEL_TEST_DEVICE names one.
#define GPU_TESTS                                                                                  \
    static void add_gpu_tests(TCase *tests);                                                       \
    TESTS {                                                                                        \
        if (test_device() != REEL_CPU) add_gpu_tests(tests);                                       \
    }                                                                                              \
    static void add_gpu_tests(TCase *tests)

// An array on both devices.
typedef struct Datum {
    struct Datum *next;
    reel_dtype dtype, cpu_dtype;
    int64_t count;
    void *values; // in `dtype`: what the next kernel starts from
    void *cpu, *first_result;
    Block *block;
    Buffer gpu;
} * Datum;

typedef struct {
    int cases;
    // The tolerance: so many roundings of the arithmetic, on 1 + |value|, and one rounding to the
    // dtype, on `magnitude` + |value|. With no roundings, results must be equal.
    double roundings, magnitude;

    // The current case.
    int number;
    reel_dtype dtype; // each floating one in turn; within BOTH, as that device computes it
    Draws draws;
    bool misaligned; // data is aligned only to its elements

    reel_dtype case_dtype;
    Context cpu, gpu, *side;
    Datum data;
} Twin;

bool twin_next(Twin *twin);

// In the case's dtype.
Datum twin_output(Twin *twin, int64_t count); // of NaNs
Datum twin_normal(Twin *twin, int64_t count);

// In one dtype on both devices, with every bit set.
Datum twin_typed(Twin *twin, reel_dtype dtype, int64_t count);
Datum twin_wide_normal(Twin *twin, int64_t count);
reel_dtype twin_wide(const Twin *twin);

double datum_get(Datum datum, int64_t i);
void datum_set(Datum datum, int64_t i, double value);

// Puts a few NaNs, infinities and zeros in it.
void twin_sprinkle(Twin *twin, Datum datum);

#define DRAW(low, high) draw_between(&twin.draws, low, high)
#define PICK(...) ((const int64_t[]){__VA_ARGS__}[DRAW(0, REEL_ARGUMENT_COUNT(__VA_ARGS__) - 1)])

// The arguments are evaluated for each run, so they must not draw. Afterwards both devices go on
// from the GPU's results.
#define BOTH(kernel, ...)                                                                          \
    for (int twin_run = 0; twin_pass(&twin, twin_run, #kernel); twin_run++)                        \
    ASSERT_OK(twin.side->backend->kernel(twin.side, __VA_ARGS__))
bool twin_pass(Twin *twin, int run, const char *kernel);

// Its buffer on the device in hand; absent for NULL.
#define AT(datum) twin_buffer(&twin, datum)
Buffer twin_buffer(const Twin *twin, Datum datum);

#endif
