// Calls the CPU's kernels directly, on every variant that this processor can run:
//
//     for (Rig rig = {.cases = 100}; rig_next(&rig);) {
//         const Data x = rig_normal(&rig, 10), out = rig_output(&rig, rig.dtype, 1);
//         RUN(&rig, reduce, &(Lanes){1, 10, 1}, rig.dtype, REDUCE_SUM, out.buffer, x.buffer);
//     }
#ifndef CPU_RIG_H
#define CPU_RIG_H

#include "cpu/cpu.h"
#include "support/test.h"

// Aligned only to its element, and with nothing to spare after it.
typedef struct {
    reel_dtype dtype;
    int64_t count;
    Buffer buffer;
} Data;

enum { RIG_MAX_DATA = 512 };

typedef struct {
    int cases;

    // The current case. Every variant gets the same draws.
    int number;
    reel_dtype dtype; // float32 and float64 in turn
    double epsilon;   // of that dtype
    Draws draws;
    Context context;

    int started, held;
    ThreadPool *pool;
    struct {
        char *allocation, *bytes, *other;
        size_t size;
    } data[RIG_MAX_DATA];
} Rig;

// Frees the last case's data. After the last case of the last variant, it returns false.
bool rig_next(Rig *rig);

Data rig_output(Rig *rig, reel_dtype dtype, int64_t count); // every bit set: NaN, for floats
Data rig_normal(Rig *rig, int64_t count);
Data rig_values(Rig *rig, const double *values, int64_t count);

double data_get(Data data, int64_t i);
void data_set(Data data, int64_t i, double value);

// Puts one of `values` in about one place in `period`.
void rig_sprinkle(Rig *rig, Data data, int64_t period, const double *values, int64_t count);

// One of the numbers given.
#define RIG_PICK(rig, ...)                                                                         \
    rig_pick(rig, (const int64_t[]){__VA_ARGS__},                                                  \
             sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
int64_t rig_pick(Rig *rig, const int64_t *choices, int64_t count);

// Runs a kernel on one thread, and again from the same start on three, which must give the same
// bits.
#define RUN(rig, kernel, ...)                                                                      \
    for (int run_pass = 0; rig_pass(rig, run_pass); run_pass++)                                    \
    ASSERT_OK((rig)->context.backend->kernel(&(rig)->context, __VA_ARGS__))
bool rig_pass(Rig *rig, int pass);

// Element i is within `roundings` times epsilon times `scale` of `expected`. A NaN or an infinity
// must be matched as such.
#define ASSERT_CLOSE(rig, data, i, expected, roundings, scale)                                     \
    assert_close_at(__FILE__, __LINE__, rig, data, i, expected,                                    \
                    (roundings) * (rig)->epsilon * (scale))
#define ASSERT_SAME(rig, data, i, expected) ASSERT_CLOSE(rig, data, i, expected, 0, 0)
void assert_close_at(const char *file, int line, const Rig *rig, Data data, int64_t i,
                     double expected, double tolerance);

#endif
